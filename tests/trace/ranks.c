/* The jobs that the tests of counters and traces observe: ranks CASE [ARGUMENT]. */
#include "tests/conformance/check.h"
#include "tests/trace/audit.h"
#include "tests/trace/names.h"

#include <dlfcn.h>
#include <math.h>
#include <signal.h>
#include <time.h>
#include <unistd.h>

enum { LARGE = 300000, BATCHED = 100, NAP_MS = 30, ROUNDS = 5 };

static long handled;
static time_t real_time_error;

/* Replaces the C library's for libam too, as on a host whose clock is wrong. */
int clock_gettime(clockid_t clock, struct timespec *time)
{
    int (*real)(clockid_t, struct timespec *) = dlsym(RTLD_NEXT, "clock_gettime");
    int result = real(clock, time);
    time->tv_sec += clock == CLOCK_REALTIME ? real_time_error : 0;
    return result;
}

static double true_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (double)((now.tv_sec - real_time_error) % 1000000) + (double)now.tv_nsec / 1e9;
}

static void count(am_t *am, const am_msg_t *msg, void *user)
{
    (void)am;
    CHECK(user == &handled);
    handled += (long)msg->count;
}

static void forward(am_t *am, const am_msg_t *msg, void *user)
{
    am_id_t plain;
    OK(am_lookup(am, "plain", &plain));
    OK(am_send(am, next_rank(am), plain, msg->data, msg->size, 0));
    count(am, msg, user);
}

static void *place(am_t *am, int source, size_t bytes, void *user)
{
    static uint64_t room[LARGE / sizeof(uint64_t) + 1];
    (void)am, (void)source;
    CHECK(user == &handled && bytes <= sizeof room);
    return room;
}

static void send_one_sided(am_t *am, am_remote_t *remote, char *data, am_id_t id)
{
    const am_shape_t shape = {10, 1, {3}, {16}, {32}};
    OK(am_put(am, remote, 0, data, 1000, 0, NULL));
    OK(am_get(am, data + 2000, remote, 2000, 200, 0, NULL));
    OK(am_atomic(am, remote, 4096, 8, AM_ATOMIC_ADD, 1, 0, NULL, 0, NULL));
    OK(am_put_notify(am, remote, 5000, data, 40, id, data, 21, 0, NULL));
    OK(am_put_strided(am, remote, 6000, data, &shape, id, data, 22, 0, NULL));
    OK(am_get_strided(am, data + 7000, remote, 7000, &shape, 0, NULL));
    CHECK(am_put(am, remote, SIZE_MAX, data, 1, 0, NULL) == AM_ERR_ARG);
}

static void check_counters(am_t *am)
{
    const uint64_t plain_bytes = 0 + 8 + 1000 + LARGE + 24 + 5000 + 100000 + 33 + 21 + 22 + 12;
    const uint64_t messages = 11 + 1 + 1 + 2 * BATCHED + 2;
    const uint64_t bytes = plain_bytes + 12 + LARGE + 1 + 16 * BATCHED + 9 * BATCHED + 5 + 6;
    am_peer_stats_t to, from, self;
    CHECK(am_peer_stats(am, next_rank(am), &to) == 1 &&
          am_peer_stats(am, previous_rank(am), &from) == 1);
    CHECK(am_peer_stats(am, am_rank(am), &self) == 1 && am_peer_stats(am, am_size(am), &self) == 0);
    CHECK(to.sent.count == messages && to.sent.bytes == bytes);
    CHECK(from.received.count == messages && from.received.bytes == bytes);
    CHECK(to.one_sided.count == 6 && to.one_sided.bytes == 1000 + 200 + 8 + 40 + 30 + 30);
    CHECK(self.sent.count == 1 && self.received.bytes == 3);

    am_handler_stats_t plain = stats_of(am, "plain"), runs = stats_of(am, "runs");
    CHECK(plain.calls == 11 + BATCHED + 1 && plain.received.count == plain.calls);
    CHECK(plain.received.bytes == plain_bytes + 16 * BATCHED + 3 && plain.seconds > 0);
    CHECK(runs.received.count == BATCHED && runs.calls < BATCHED);
    CHECK(stats_of(am, "held").received.bytes == 5 + 6);

    am_stats_t stats;
    OK(am_stats(am, &stats));
    CHECK(stats.all_peers.sent.count == messages + 1 && handled == (long)messages + 1);
    CHECK(stats.all_peers.received.bytes == bytes + 3 && stats.all_peers.one_sided.count == 6);
    CHECK(stats.sizes[0] == 1 && stats.sizes[4] == BATCHED + 3 && stats.sizes[19] == 2);
}

/* Every way to send, to the next rank. With an argument, to memory that it cannot map. */
static void every_kind(am_t *am)
{
    static uint64_t private[1024];
    static char data[LARGE + 1];
    void *lent, *reserved;
    am_mem_t *mem, *shared;
    am_remote_t *remotes[MAX_RANKS];
    int next = next_rank(am);
    am_id_t plain = serve(am, "plain", count, &handled),
            forwarding = serve(am, "forward", forward, &handled), runs, placed, held;
    OK(am_register_with(am, "runs", count, NULL, &handled, AM_RUNS, &runs));
    OK(am_register_with(am, "placed", count, place, &handled, 0, &placed));
    OK(am_lookup(am, "held", &held));
    OK(am_mem_alloc(am, LARGE, &lent, &mem));
    shared = mem;
    if (options.arguments[0])
        OK(am_mem_register(am, private, sizeof private, &shared));
    OK(am_mem_share(am, shared, remotes));

    OK(am_send(am, next, held, data, 5, 0));
    OK(am_send(am, next, held, data, 6, AM_BATCH));
    const size_t sizes[] = {0, 8, 1000, LARGE};
    for (size_t i = 0; i < LENGTH(sizes); i++)
        OK(am_send(am, next, plain, data, sizes[i], 0));
    for (int i = 0; i < 2 * BATCHED; i++)
        OK(am_send(am, next, i < BATCHED ? plain : runs, data, i < BATCHED ? 16 : 9, AM_BATCH));
    OK(am_send_zc(am, next, plain, data, 24, 0, NULL));
    OK(am_send_zc(am, next, plain, data, 5000, 0, NULL));
    OK(am_send_zc(am, next, plain, lent, 100000, 0, NULL));
    OK(am_reserve(am, next, plain, 64, 0, &reserved));
    OK(am_commit(am, 33));
    OK(am_reserve(am, next, plain, 64, 0, &reserved));
    OK(am_commit(am, AM_CANCEL));
    OK(am_send(am, next, placed, data, LARGE + 1, 0));
    OK(am_send(am, next, forwarding, data, 12, 0));
    OK(am_send(am, am_rank(am), plain, data, 3, 0));
    CHECK(am_send(am, next, plain, data, 8, ~0U) == AM_ERR_ARG);
    send_one_sided(am, remotes[next], data + 100000, plain);
    CHECK(am_quiesce(am) == AM_ERR_HANDLER);
    serve(am, "held", count, &handled);
    OK(am_quiesce(am));
    check_counters(am);
}

static void uncounted(am_t *am)
{
    am_stats_t stats;
    am_peer_stats_t peer;
    am_handler_stats_t handler;
    CHECK(am_stats(am, &stats) == AM_ERR_STATE && strstr(am_last_error(), "AM_COUNTERS"));
    CHECK(am_peer_stats(am, 0, &peer) == AM_ERR_STATE);
    CHECK(am_handler_stats(am, 0, &handler) == AM_ERR_STATE);
    CHECK(am_stats(NULL, &stats) == AM_ERR_ARG && am_stats(am, NULL) == AM_ERR_ARG);
    CHECK(am_peer_stats(am, -1, &peer) == AM_ERR_ARG &&
          am_handler_stats(am, 0, NULL) == AM_ERR_ARG);
}

static void nap(am_t *am, const am_msg_t *msg, void *user)
{
    usleep(NAP_MS * 1000);
    count(am, msg, user);
}

/* Each activity takes a known time at least, and together they take no more than has passed. */
static void activities(am_t *am)
{
    const double least = 0.98 * NAP_MS / 1000, start = true_seconds();
    am_id_t id = serve(am, "nap", nap, &handled);
    am_stats_t before, after;
    OK(am_stats(am, &before));
    usleep(NAP_MS * 1000);
    CHECK(am_wait(am, NAP_MS) == 0);
    OK(am_send(am, am_rank(am), id, NULL, 0, 0));
    CHECK(am_wait(am, -1) == 1);
    for (after = before; after.seconds[AM_IN_POLLS] < least; OK(am_stats(am, &after)))
        for (int i = 0; i < 1000; i++)
            OK(am_poll(am));
    double sum = 0, passed = true_seconds() - start;
    for (int i = 0; i < AM_ACTIVITIES; i++)
        sum += after.seconds[i] - before.seconds[i];
    CHECK(after.seconds[AM_IN_PROGRAM] >= least && after.seconds[AM_IN_HANDLERS] >= least);
    CHECK(after.seconds[AM_IN_WAITS] > 0 && stats_of(am, "nap").seconds >= least);
    CHECK(after.seconds[AM_IN_WAITS] + after.seconds[AM_IN_POLLS] >= 1.5 * least);
    CHECK(sum >= 3.5 * least && sum <= 1.05 * passed);
}

/* Rank 1 stays away until rank 0 has been refused, and then for a while longer. */
static void stall(am_t *am)
{
    am_id_t id = serve(am, "plain", count, &handled);
    const char *flag = options.arguments[0];
    CHECK(flag);
    if (am_rank(am) == 1) {
        await_mark(flag, NULL);
        usleep(10 * NAP_MS * 1000);
        return;
    }
    uint64_t sent = 0;
    for (; am_send(am, 1, id, NULL, 0, AM_TRY) == AM_OK; sent++)
        continue;
    static char data[4 << 20];
    am_stats_t stats;
    am_peer_stats_t peer;
    CHECK(am_peer_stats(am, 1, &peer) == 1 && peer.refusals == 1 && peer.stalls == 0);
    EQUAL(peer.sent.count, sent);
    leave_mark(flag);
    OK(am_send(am, 1, id, data, sizeof data, 0));
    CHECK(am_peer_stats(am, 1, &peer) == 1 && peer.stalls == 1);
    CHECK(am_stats(am, &stats) == AM_OK && stats.seconds[AM_IN_STALLS] > 0);
}

/* The argument's rank computes while the others wait for it. */
static void straggle(am_t *am)
{
    am_id_t slow = serve(am, "slow", nap, &handled), quick = serve(am, "quick", count, &handled);
    char data[100] = "";
    for (int round = 0; round < ROUNDS; round++) {
        OK(am_send(am, next_rank(am), quick, data, sizeof data, 0));
        if (am_rank(am) == number_argument())
            usleep(4 * NAP_MS * 1000);
        OK(am_barrier(am));
    }
    if (am_rank(am) == 0)
        OK(am_send(am, 0, slow, NULL, 0, 0));
    OK(am_quiesce(am));
    am_stats_t stats;
    CHECK(am_stats(am, &stats) == AM_OK && stats.collectives > ROUNDS);
    CHECK(stats.all_peers.collective.count >= ROUNDS && stats.seconds[AM_IN_COLLECTIVES] > 0);
}

static void odd_names(am_t *am)
{
    char longest[1025] = "";
    memset(longest, 'n', sizeof longest - 1);
    for (size_t i = 0; i < ODD_NAME_COUNT; i++)
        OK(am_send(am, next_rank(am), serve(am, odd_name_list[i].given, count, &handled), NULL, 0,
                   0));
    OK(am_send(am, next_rank(am), serve(am, longest, count, &handled), NULL, 0, 0));
}

static void die(am_t *am, const am_msg_t *msg, void *user)
{
    (void)am, (void)msg, (void)user;
    raise(SIGKILL);
}

static void flood(am_t *am)
{
    long number = number_argument();
    am_id_t id = serve(am, "plain", count, &handled);
    for (long i = 0; i < number; i++)
        OK(am_send(am, next_rank(am), id, &i, sizeof i, 0));
    OK(am_quiesce(am));
    CHECK(stats_of(am, "plain").calls == (uint64_t)number && handled == number);
    if (am_rank(am) == 0)
        printf("peak_kib: %zu\n", peak_memory() / KIB);
}

static void crash(am_t *am)
{
    am_id_t fatal = serve(am, "fatal", die, &handled);
    flood(am);
    if (am_rank(am) == 0)
        OK(am_send(am, 1, fatal, NULL, 0, 0));
    while (am_wait(am, -1) >= 0)
        continue;
}

/* A token goes round. Then each rank sends itself a mark, and says when that truly was. */
static void relay(am_t *am)
{
    am_id_t token = serve(am, "token", count, &handled), mark = serve(am, "mark", count, &handled);
    for (long lap = 0; lap < number_argument(); lap++) {
        while (handled < lap + (am_rank(am) > 0))
            OK(am_wait(am, -1));
        OK(am_send(am, next_rank(am), token, NULL, 0, 0));
        OK(am_flush(am));
    }
    double before = true_seconds();
    OK(am_send(am, am_rank(am), mark, NULL, 0, 0));
    printf("mark %d %.6f %.6f\n", am_rank(am), before, true_seconds());
}

static bool recording = true;

static void switch_trace(am_t *am)
{
    recording = !recording;
    OK(recording ? am_trace_start(am) : am_trace_stop(am));
}

static void count_and_switch(am_t *am, const am_msg_t *msg, void *user)
{
    if (draw(&options.seed, 200) == 0)
        switch_trace(am);
    count(am, msg, user);
}

/* Sizes vary, so a send that is paired with the wrong handler shows. The argument is the seed. */
static void flicker(am_t *am)
{
    static char data[200];
    am_id_t ids[3] = {serve(am, "plain", count, &handled),
                      serve(am, "switch", count_and_switch, &handled)};
    OK(am_register_with(am, "runs", count, NULL, &handled, AM_RUNS, &ids[2]));
    uint64_t *seed = &options.seed;
    long recorded = 0;
    *seed = mix((uint64_t)(number_argument() * MAX_RANKS + am_rank(am)));
    for (int step = 0; step < 400; step++) {
        int rank = (int)draw(seed, (uint64_t)am_size(am));
        unsigned flags = AM_TRY | (draw(seed, 2) ? AM_BATCH : 0); /* no handler runs meanwhile */
        size_t size = draw(seed, draw(seed, 2) ? 40 : sizeof data);
        am_id_t id = ids[draw(seed, LENGTH(ids))];
        for (uint64_t left = 1 + draw(seed, flags & AM_BATCH ? 20 : 2); left; left--) {
            recorded += am_send(am, rank, id, data, size, flags) == AM_OK && recording;
            if (draw(seed, 100) == 0)
                switch_trace(am);
        }
        OK((draw(seed, 2) ? am_trace_begin : am_trace_end)(am, draw(seed, 2) ? "a" : "b"));
        if (draw(seed, 4) == 0)
            OK(step % 50 ? am_poll(am) : am_wait(am, 0));
        if (step % 50 == 0)
            OK(am_barrier(am));
    }
    OK(am_quiesce(am));
    OK(am_allreduce(am, NULL, &recorded, &recorded, 1, AM_INT64, AM_SUM, NULL));
    if (am_rank(am) == 0)
        printf("recorded: %ld\n", recorded);
}

/* Works without AM_TRACE too. */
static void regions(am_t *am)
{
    char longest[1026] = "";
    memset(longest, 'n', sizeof longest - 1);
    FAILS(am_trace_begin(am, longest), AM_ERR_ARG);
    ERROR_SAYS("am_trace_begin: a region's name has from 1 to 1024 bytes");
    FAILS(am_trace_begin(am, ""), AM_ERR_ARG);
    FAILS(am_trace_end(am, NULL), AM_ERR_ARG);
    FAILS(am_trace_begin(NULL, "a"), AM_ERR_ARG);
    FAILS(am_trace_stop(NULL), AM_ERR_ARG);
    FAILS(am_trace_start(NULL), AM_ERR_ARG);
    OK(am_trace_begin(am, longest + 1));
    OK(am_trace_end(am, longest + 1));
    OK(am_trace_begin(am, "whole"));
    for (int i = 0; i < 3; i++) {
        OK(am_trace_begin(am, "<step>"));
        OK(am_trace_begin(am, "<step>"));
        usleep(NAP_MS * 1000 / 3);
        OK(am_trace_end(am, "<step>"));
        OK(am_trace_end(am, "<step>"));
    }
    OK(am_trace_start(am));
    OK(am_trace_stop(am));
    OK(am_trace_stop(am));
    double stopped = true_seconds();
    OK(am_trace_begin(am, "unseen"));
    usleep(10 * NAP_MS * 1000);
    OK(am_trace_end(am, "unseen"));
    printf("gap: %f\n", true_seconds() - stopped);
    OK(am_trace_start(am));
    OK(am_barrier(am));
    OK(am_trace_end(am, "whole"));
}

/* It fills many blocks. With a second argument, it dies at the end. */
static void long_run(am_t *am)
{
    static char data[251];
    am_id_t id = serve(am, "plain", count, &handled);
    OK(am_trace_begin(am, "opening"));
    OK(am_trace_end(am, "opening"));
    OK(am_trace_begin(am, "middle"));
    for (long i = 0; i < number_argument(); i++) {
        OK(am_send(am, next_rank(am), id, data, (size_t)i % sizeof data, 0));
        if (i % 1000 == 0)
            OK(am_quiesce(am));
    }
    OK(am_quiesce(am));
    OK(am_trace_end(am, "middle"));
    OK(am_trace_begin(am, "closing"));
    OK(am_trace_end(am, "closing"));
    if (options.arguments[1])
        OK(am_send(am, am_rank(am), serve(am, "fatal", die, NULL), NULL, 0, 0));
}

/* Arguments: how many messages of how many bytes. Half of them go to an AM_RUNS handler. */
static void batches(am_t *am)
{
    static char data[200];
    long number = number_argument();
    am_id_t ids[2] = {serve(am, "plain", count, &handled)};
    OK(am_register_with(am, "runs", count, NULL, &handled, AM_RUNS, &ids[1]));
    for (long i = 0; i < number; i++) {
        OK(am_send(am, (int)(i % am_size(am)), ids[i < number / 2], data,
                   strtoul(options.arguments[1], NULL, 10), AM_BATCH));
        if (i % 16 == 0)
            OK(am_poll(am));
    }
    OK(am_quiesce(am));
}

static void work(int steps)
{
    for (volatile uint64_t value = 1; steps > 0; steps--)
        value = value * value + 3;
}

static void work_briefly(am_t *am, const am_msg_t *msg, void *steps)
{
    (void)am, (void)msg;
    work(*(const int *)steps);
}

static double seconds_between(const am_stats_t *before, const am_stats_t *after, am_activity_t in)
{
    return after->seconds[in] - before->seconds[in];
}

/*
 * Its calls come too close together for all to be timed. In turn the handler and the program do the
 * work, and then the rank only polls. Most rounds must be right: one that lost its core may not be.
 */
static void sampled(am_t *am)
{
    static const am_activity_t busiest[] = {AM_IN_HANDLERS, AM_IN_PROGRAM, AM_IN_POLLS};
    enum { STEPS = 200, TRIALS = 21 };
    int in_handler = 0;
    am_id_t id = serve(am, "brief", work_briefly, &in_handler);
    for (size_t kind = 0; kind < LENGTH(busiest); kind++) {
        int right = 0;
        in_handler = kind == 0 ? STEPS : 0;
        for (int trial = 0; trial < TRIALS; trial++) {
            am_stats_t before, after;
            double start = true_seconds(), sum = 0;
            OK(am_stats(am, &before));
            for (int i = 0; i < (kind < 2 ? 2000 : 100000); i++) {
                CHECK(kind == 2 || am_send(am, 0, id, NULL, 0, 0) == AM_OK);
                CHECK(am_poll(am) >= 0);
                work(kind == 1 ? STEPS : 0);
            }
            OK(am_stats(am, &after));
            for (int i = 0; i < AM_ACTIVITIES; i++)
                sum += seconds_between(&before, &after, i);
            right += seconds_between(&before, &after, busiest[kind]) > sum / 2 &&
                     fabs(sum / (true_seconds() - start) - 1) < 0.2;
        }
        if (2 * right < TRIALS)
            fail(HERE, "activity %d had most of the time in %d trials", busiest[kind], right);
    }
    EQUAL(stats_of(am, "brief").calls, 2 * TRIALS * 2000);
}

static atomic_int stage;

static void await_stage(int wanted)
{
    while (atomic_load(&stage) < wanted)
        usleep(100);
}

static void outlast_a_send(am_t *am, const am_msg_t *msg, void *user)
{
    atomic_store(&stage, 1);
    await_stage(2);
    count(am, msg, user);
}

/* With a progress thread: sends come and go while its handler runs. */
static void overlapping(am_t *am)
{
    am_id_t slow = serve(am, "slow", outlast_a_send, &handled),
            plain = serve(am, "plain", count, &handled);
    am_stats_t before, after;
    OK(am_send(am, 0, slow, NULL, 0, 0));
    await_stage(1);
    OK(am_trace_begin(am, "meanwhile"));
    for (int i = 0; i < BATCHED; i++)
        OK(am_send(am, 0, plain, &i, sizeof i, i % 50 ? AM_BATCH : 0));
    usleep(NAP_MS * 1000);
    CHECK(am_stats(am, &before) == AM_OK && before.all_peers.sent.count == BATCHED + 1);
    CHECK(before.seconds[AM_IN_HANDLERS] > 0.98 * NAP_MS / 1000);
    atomic_store(&stage, 2);
    OK(am_quiesce(am));
    OK(am_trace_end(am, "meanwhile"));
    OK(am_stats(am, &before));
    usleep(NAP_MS * 1000);
    CHECK(am_stats(am, &after) == AM_OK && after.all_peers.received.count == BATCHED + 1);
    CHECK(seconds_between(&before, &after, AM_IN_PROGRAM) > 0.98 * NAP_MS / 1000);
}

int main(int argc, char **argv)
{
    (void)argc;
    static const struct test_case cases[] = {
        CASE(every_kind),  CASE(uncounted), CASE(activities), CASE(stall),   CASE(straggle),
        CASE(odd_names),   CASE(flood),     CASE(crash),      CASE(relay),   CASE(flicker),
        CASE(regions),     CASE(long_run),  CASE(audited),    CASE(batches), CASE(sampled),
        CASE(overlapping), END_OF_CASES,
    };
    const char *error = getenv("REAL_TIME_ERROR");
    real_time_error = error ? strtol(error, NULL, 10) : 0;
    return run_named_case(cases, argv);
}
