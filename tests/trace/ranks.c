/* The jobs that the tests of counters and traces observe: ranks CASE [NUMBER]. */
#include "tests/trace/names.h"

#include <am/am.h>

#include <dlfcn.h>
#include <err.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#define CHECK(condition)                                                                           \
    ((condition) ? (void)0 : errx(1, "line %d: %s (%s)", __LINE__, #condition, am_last_error()))
#define OK(call) CHECK((call) >= 0)

enum { LARGE = 300000, BATCHED = 100, NAP_MS = 30, ROUNDS = 5 };

static am_t *am;
static int me, size, next, previous;
static long number, handled;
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

static void count(am_t *unused, const am_msg_t *msg, void *user)
{
    (void)unused;
    CHECK(user == &handled);
    handled += (long)msg->count;
}

static am_id_t serve(const char *name, am_handler_t *handler)
{
    am_id_t id;
    OK(am_register(am, name, handler, &handled, &id));
    return id;
}

static void forward(am_t *unused, const am_msg_t *msg, void *user)
{
    am_id_t plain;
    OK(am_lookup(am, "plain", &plain));
    OK(am_send(am, next, plain, msg->data, msg->size, 0));
    count(unused, msg, user);
}

static void *place(am_t *unused, int source, size_t bytes, void *user)
{
    static uint64_t room[LARGE / sizeof(uint64_t) + 1];
    (void)unused, (void)source;
    CHECK(user == &handled && bytes <= sizeof room);
    return room;
}

static am_handler_stats_t stats_of(const char *name)
{
    am_handler_stats_t stats;
    for (int i = 0; am_handler_stats(am, i, &stats) == 1; i++)
        if (strcmp(stats.name, name) == 0)
            return stats;
    errx(1, "no counters for %s", name);
}

static void send_one_sided(am_remote_t *remote, char *data, am_id_t id)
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

static void check_counters(void)
{
    const uint64_t plain_bytes = 0 + 8 + 1000 + LARGE + 24 + 5000 + 100000 + 33 + 21 + 22 + 12;
    const uint64_t messages = 11 + 1 + 1 + 2 * BATCHED + 2;
    const uint64_t bytes = plain_bytes + 12 + LARGE + 1 + 16 * BATCHED + 9 * BATCHED + 5 + 6;
    am_peer_stats_t to, from, self;
    CHECK(am_peer_stats(am, next, &to) == 1 && am_peer_stats(am, previous, &from) == 1);
    CHECK(am_peer_stats(am, me, &self) == 1 && am_peer_stats(am, size, &self) == 0);
    CHECK(to.sent.count == messages && to.sent.bytes == bytes);
    CHECK(from.received.count == messages && from.received.bytes == bytes);
    CHECK(to.one_sided.count == 6 && to.one_sided.bytes == 1000 + 200 + 8 + 40 + 30 + 30);
    CHECK(self.sent.count == 1 && self.received.bytes == 3);

    am_handler_stats_t plain = stats_of("plain"), runs = stats_of("runs");
    CHECK(plain.calls == 11 + BATCHED + 1 && plain.received.count == plain.calls);
    CHECK(plain.received.bytes == plain_bytes + 16 * BATCHED + 3 && plain.seconds > 0);
    CHECK(runs.received.count == BATCHED && runs.calls < BATCHED);
    CHECK(stats_of("held").received.bytes == 5 + 6);

    am_stats_t stats;
    OK(am_stats(am, &stats));
    CHECK(stats.all_peers.sent.count == messages + 1 && handled == (long)messages + 1);
    CHECK(stats.all_peers.received.bytes == bytes + 3 && stats.all_peers.one_sided.count == 6);
    CHECK(stats.sizes[0] == 1 && stats.sizes[4] == BATCHED + 3 && stats.sizes[19] == 2);
}

/* Every way to send, to the next rank. With number 1, to memory that it cannot map. */
static void every_kind(void)
{
    static uint64_t private[1024];
    static char data[LARGE + 1];
    void *lent, *reserved;
    am_mem_t *mem, *shared;
    am_remote_t **remotes = calloc((size_t)size, sizeof(am_remote_t *));
    am_id_t plain = serve("plain", count), forwarding = serve("forward", forward), runs, placed,
            held;
    OK(am_register_with(am, "runs", count, NULL, &handled, AM_RUNS, &runs));
    OK(am_register_with(am, "placed", count, place, &handled, 0, &placed));
    OK(am_lookup(am, "held", &held));
    OK(am_mem_alloc(am, LARGE, &lent, &mem));
    shared = mem;
    if (number)
        OK(am_mem_register(am, private, sizeof private, &shared));
    CHECK(remotes && am_mem_share(am, shared, remotes) == AM_OK);

    OK(am_send(am, next, held, data, 5, 0));
    OK(am_send(am, next, held, data, 6, AM_BATCH));
    const size_t sizes[] = {0, 8, 1000, LARGE};
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++)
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
    OK(am_send(am, me, plain, data, 3, 0));
    CHECK(am_send(am, next, plain, data, 8, ~0U) == AM_ERR_ARG);
    send_one_sided(remotes[next], data + 100000, plain);
    CHECK(am_quiesce(am) == AM_ERR_HANDLER);
    serve("held", count);
    OK(am_quiesce(am));
    check_counters();
    free(remotes);
}

static void uncounted(void)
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

static void nap(am_t *unused, const am_msg_t *msg, void *user)
{
    usleep(NAP_MS * 1000);
    count(unused, msg, user);
}

/* Each activity takes a known time at least, and together they take no more than has passed. */
static void activities(void)
{
    const double least = 0.98 * NAP_MS / 1000, start = true_seconds();
    am_id_t id = serve("nap", nap);
    am_stats_t before, after;
    OK(am_stats(am, &before));
    usleep(NAP_MS * 1000);
    CHECK(am_wait(am, NAP_MS) == 0);
    OK(am_send(am, me, id, NULL, 0, 0));
    CHECK(am_wait(am, -1) == 1);
    for (after = before; after.seconds[AM_IN_POLLS] < least; OK(am_stats(am, &after)))
        for (int i = 0; i < 1000; i++)
            OK(am_poll(am));
    double sum = 0, passed = true_seconds() - start;
    for (int i = 0; i < AM_ACTIVITIES; i++)
        sum += after.seconds[i] - before.seconds[i];
    CHECK(after.seconds[AM_IN_PROGRAM] >= least && after.seconds[AM_IN_HANDLERS] >= least);
    CHECK(after.seconds[AM_IN_WAITS] > 0 && stats_of("nap").seconds >= least);
    CHECK(after.seconds[AM_IN_WAITS] + after.seconds[AM_IN_POLLS] >= 1.5 * least);
    CHECK(sum >= 3.5 * least && sum <= 1.05 * passed);
}

/* Rank 1 stays away until rank 0 has been refused, and then for a while longer. */
static void stall(void)
{
    am_id_t id = serve("plain", count);
    const char *flag = getenv("FLAG");
    CHECK(flag);
    if (me == 1) {
        while (access(flag, F_OK) != 0)
            usleep(1000);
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
    FILE *file = fopen(flag, "w");
    CHECK(peer.sent.count == sent && file && fclose(file) == 0);
    OK(am_send(am, 1, id, data, sizeof data, 0));
    CHECK(am_peer_stats(am, 1, &peer) == 1 && peer.stalls == 1);
    CHECK(am_stats(am, &stats) == AM_OK && stats.seconds[AM_IN_STALLS] > 0);
}

/* The rank with the number computes while the others wait for it. */
static void straggle(void)
{
    am_id_t slow = serve("slow", nap), quick = serve("quick", count);
    char data[100] = "";
    for (int round = 0; round < ROUNDS; round++) {
        OK(am_send(am, next, quick, data, sizeof data, 0));
        if (me == number)
            usleep(4 * NAP_MS * 1000);
        OK(am_barrier(am));
    }
    if (me == 0)
        OK(am_send(am, 0, slow, NULL, 0, 0));
    OK(am_quiesce(am));
    am_stats_t stats;
    CHECK(am_stats(am, &stats) == AM_OK && stats.collectives > ROUNDS);
    CHECK(stats.all_peers.collective.count >= ROUNDS && stats.seconds[AM_IN_COLLECTIVES] > 0);
}

static void odd_names(void)
{
    char longest[1025] = "";
    memset(longest, 'n', sizeof longest - 1);
    for (size_t i = 0; i < ODD_NAME_COUNT; i++)
        OK(am_send(am, next, serve(odd_name_list[i].given, count), NULL, 0, 0));
    OK(am_send(am, next, serve(longest, count), NULL, 0, 0));
}

static void die(am_t *unused, const am_msg_t *msg, void *user)
{
    (void)unused, (void)msg, (void)user;
    raise(SIGKILL);
}

static void flood(void)
{
    am_id_t id = serve("plain", count);
    for (long i = 0; i < number; i++)
        OK(am_send(am, next, id, &i, sizeof i, 0));
    OK(am_quiesce(am));
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    CHECK(stats_of("plain").calls == (uint64_t)number && handled == number);
    if (me == 0)
        printf("peak_kib: %ld\n", usage.ru_maxrss);
}

static void crash(void)
{
    am_id_t fatal = serve("fatal", die);
    flood();
    if (me == 0)
        OK(am_send(am, 1, fatal, NULL, 0, 0));
    while (am_wait(am, -1) >= 0)
        continue;
}

/* A token goes round. Then each rank sends itself a mark, and says when that truly was. */
static void relay(void)
{
    am_id_t token = serve("token", count), mark = serve("mark", count);
    for (long lap = 0; lap < number; lap++) {
        while (handled < lap + (me > 0))
            OK(am_wait(am, -1));
        OK(am_send(am, next, token, NULL, 0, 0));
        OK(am_flush(am));
    }
    double before = true_seconds();
    OK(am_send(am, me, mark, NULL, 0, 0));
    printf("mark %d %.6f %.6f\n", me, before, true_seconds());
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {{"every_kind", every_kind}, {"uncounted", uncounted}, {"activities", activities},
                 {"stall", stall},           {"straggle", straggle},   {"odd_names", odd_names},
                 {"flood", flood},           {"crash", crash},         {"relay", relay}};
    const char *error = getenv("REAL_TIME_ERROR");
    real_time_error = error ? strtol(error, NULL, 10) : 0;
    number = argc > 2 ? strtol(argv[2], NULL, 10) : 0;
    CHECK(argc > 1);
    OK(am_init(&am, NULL));
    me = am_rank(am);
    size = am_size(am);
    next = (me + 1) % size;
    previous = (me + size - 1) % size;
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        if (strcmp(argv[1], cases[i].name) == 0) {
            cases[i].run();
            OK(am_finalize(am));
            return 0;
        }
    }
    errx(2, "no case is called %s", argv[1]);
}
