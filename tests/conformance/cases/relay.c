/* AM_RELAY. Where a job is too small to relay, these cases show that the flag is harmless. */
#include "tests/conformance/cases/cases.h"

#include <pthread.h>

#define LARGEST (300 * KIB) /* more than any packet */

/* Each message's size and bytes follow from its two ranks and its number between them. */
struct traffic {
    am_t *am;
    am_id_t single, runs;
    long sent[MAX_RANKS], arrived[MAX_RANKS];
};

static uint64_t key_of(int source, int destination, long number)
{
    return mix(options.seed + (uint64_t)(source * MAX_RANKS + destination)) + (uint64_t)number;
}

/* The same for some messages in a row, so that runs form. */
static size_t size_of(int source, int destination, long number)
{
    uint64_t state = key_of(source, destination, number / 4);
    uint64_t sort = draw(&state, 400);
    if (sort == 0)
        return draw(&state, LARGEST);
    return sort < 8 ? draw(&state, 6 * KIB) : sort < 120 ? draw(&state, 70) : 8;
}

static int send_by(struct traffic *traffic, int call, int rank, am_id_t id, char *data, size_t size,
                   unsigned flags)
{
    am_t *am = traffic->am;
    if (call == 0) {
        struct iovec parts[] = {{data, size / 3}, {data + size / 3, size - size / 3}};
        return am_sendv(am, rank, id, parts, 2, flags);
    }
    if (call == 1) {
        am_counter_t done = AM_COUNTER_INIT;
        int status = am_send_zc(am, rank, id, data, size, flags, &done);
        return status < 0 ? status : am_counter_wait(am, &done);
    }
    if (call > 2)
        return am_send(am, rank, id, data, size, flags);
    void *buffer;
    int status = am_reserve(am, rank, id, size + 5, flags, &buffer);
    if (status < 0)
        return status;
    memcpy(buffer, data, size);
    return am_commit(am, size);
}

static void send_next(struct traffic *traffic, int rank, int call, unsigned flags)
{
    static _Thread_local char data[LARGEST];
    long number = traffic->sent[rank]++;
    size_t size = size_of(am_rank(traffic->am), rank, number);
    fill(data, size, key_of(am_rank(traffic->am), rank, number));
    am_id_t id = number / 16 % 2 ? traffic->runs : traffic->single;
    int status;
    while ((status = send_by(traffic, call, rank, id, data, size, flags)) == AM_AGAIN)
        OK(am_poll(traffic->am));
    OK(status);
}

static void check_messages(am_t *am, const am_msg_t *msg, void *user)
{
    struct traffic *traffic = user;
    EQUAL((uintptr_t)msg->data % 8, 0);
    for (size_t i = 0; i < msg->count; i++) {
        long number = traffic->arrived[msg->source]++;
        EQUAL(msg->size, size_of(msg->source, am_rank(am), number));
        CHECK(is_filled((const char *)msg->data + i * ((msg->size + 7) / 8 * 8), msg->size,
                        key_of(msg->source, am_rank(am), number)));
    }
}

static void check_counts(am_t *am, const struct traffic *traffic)
{
    long expected[MAX_RANKS];
    OK(am_alltoall(am, NULL, traffic->sent, expected, sizeof *expected, NULL));
    for (int rank = 0; rank < am_size(am); rank++)
        EQUAL(traffic->arrived[rank], expected[rank]);
}

static void relayed_messages_run_once_in_order_with_their_source(am_t *am)
{
    struct traffic traffic = {.am = am};
    long direct = 0, direct_sent = 0;
    traffic.single = serve(am, "single", check_messages, &traffic);
    OK(am_register_with(am, "runs", check_messages, NULL, &traffic, AM_RUNS, &traffic.runs));
    am_id_t direct_id = serve(am, "direct", count_message, &direct);
    OK(am_barrier(am));
    uint64_t state = options.seed + (uint64_t)am_rank(am);
    for (int round = 0; round < 3; round++) {
        for (long i = scaled(40000 / am_size(am)); i; i--) {
            send_next(&traffic, (int)draw(&state, (uint64_t)am_size(am)), (int)draw(&state, 12),
                      draw(&state, 8) ? AM_RELAY : AM_RELAY | AM_TRY);
            if (i % 64 == 0)
                OK(am_send(am, next_rank(am), direct_id, NULL, 0,
                           ++direct_sent % 2 ? AM_BATCH : 0));
        }
        OK(am_quiesce(am));
        EQUAL(direct, direct_sent);
        check_counts(am, &traffic);
    }
}

static void relayed_messages_fit_the_smallest_buffers(am_t *am)
{
    relayed_messages_run_once_in_order_with_their_source(am);
}

static void *send_to_everyone(void *user)
{
    const struct traffic *traffic = user;
    for (long i = 0; i < scaled(4000) * am_size(traffic->am); i++)
        OK(am_send(traffic->am, (int)(i % am_size(traffic->am)), traffic->single, &i, sizeof i,
                   AM_RELAY));
    return NULL;
}

static void threads_relay_beside_a_progress_thread(am_t *am)
{
    enum { THREADS = 3 };
    long arrived = 0;
    struct traffic traffic = {am, .single = serve(am, "count", count_message, &arrived)};
    pthread_t threads[THREADS];
    OK(am_barrier(am));
    for (int i = 0; i < THREADS; i++)
        EQUAL(pthread_create(&threads[i], NULL, send_to_everyone, &traffic), 0);
    for (int i = 0; i < THREADS; i++)
        EQUAL(pthread_join(threads[i], NULL), 0);
    OK(am_quiesce(am));
    EQUAL(arrived, THREADS * scaled(4000) * am_size(am));
}

struct walk {
    am_team_t *team;
    am_id_t id;
    long ended;
};

static void take_step(am_t *am, const am_msg_t *msg, void *user)
{
    struct walk *walk = user;
    uint64_t word = *(const uint64_t *)msg->data, steps = word % 16;
    int next = (int)(mix(word) % (uint64_t)am_team_size(am, walk->team));
    word = mix(word) / 16 * 16 + steps - 1;
    if (steps)
        OK(am_send(am, am_team_member(am, walk->team, next), walk->id, &word, 8, AM_RELAY));
    else
        walk->ended++;
}

/* The teams cut across places, so members relay for the other team. */
static void quiescence_waits_for_chains_of_relayed_messages(am_t *am)
{
    struct walk walk = {0};
    walk.id = serve(am, "step", take_step, &walk);
    am_team_t *teams[2] = {NULL};
    OK(am_team_split(am, NULL, am_rank(am) % 3 == 0, 0, &teams[1]));
    for (long round = 0; round < 2 + scaled(20); round++) {
        walk = (struct walk){teams[round % 2], walk.id, 0};
        OK(am_barrier(am));
        long count = round % 4 < 2 ? 1 : 300;
        for (long i = 0; i < count; i++) {
            uint64_t word = mix(options.seed + (uint64_t)(round * 1000 + i) * MAX_RANKS +
                                (uint64_t)am_rank(am));
            OK(am_send(am, am_rank(am), walk.id, &word, 8, AM_RELAY));
        }
        OK(am_team_quiesce(am, walk.team, NULL));
        long ended = walk.ended;
        OK(am_allreduce(am, walk.team, &ended, &ended, 1, AM_INT64, AM_SUM, NULL));
        EQUAL(ended, count * am_team_size(am, walk.team));
        OK(am_barrier(am));
    }
}

static void check_phase(am_t *am, const am_msg_t *msg, void *user)
{
    (void)am;
    CHECK(*(const long *)msg->data <= *(long *)user);
}

/* The hook keeps the last rank inside each barrier until the message that follows it is near. */
static int dawdle(am_t *am, void *user)
{
    (void)am, (void)user;
    pause_ms(1);
    return 0;
}

static void a_relayed_message_waits_for_its_receiver_to_leave(am_t *am)
{
    long phase = 0;
    am_id_t id = serve(am, "phase", check_phase, &phase);
    bool is_member = am_rank(am) == 0 || am_rank(am) == last_rank(am);
    am_team_t *pair;
    OK(am_team_split(am, NULL, is_member ? 0 : AM_NO_TEAM, 0, &pair));
    if (am_rank(am) == last_rank(am))
        OK(am_set_wait_hook(am, dawdle, NULL));
    for (int round = 0; round < 40; round++) {
        if (round % 2 && !is_member)
            continue;
        if (am_rank(am) == 0)
            pause_ms(1);
        OK(am_team_barrier(am, round % 2 ? pair : NULL, NULL));
        phase = round + 1;
        if (am_rank(am) == 0) {
            OK(am_send(am, last_rank(am), id, &phase, sizeof phase, AM_RELAY));
            OK(am_flush(am));
        }
    }
    OK(am_quiesce(am));
}

static void be_slow(am_t *am, const am_msg_t *msg, void *user)
{
    (void)am, (void)msg;
    if (++*(long *)user % 2000 == 1)
        pause_ms(3);
}

static void a_relayed_flood_leaves_memory_flat(am_t *am)
{
    static const char data[2 * KIB];
    long arrived = 0, each = scaled(100000 / am_size(am));
    am_id_t id = serve(am, "slow", be_slow, &arrived);
    OK(am_barrier(am));
    reset_peak_memory();
    if (am_rank(am) == last_rank(am))
        pause_ms(50);
    for (long i = 0; i < each; i++)
        OK(am_send(am, last_rank(am), id, data, sizeof data, AM_RELAY));
    OK(am_quiesce(am));
    EQUAL(arrived, am_rank(am) == last_rank(am) ? each * am_size(am) : 0);
    BELOW(memory_growth(), 24 * MIB);
}

static void a_relayed_message_is_held_for_its_name(am_t *am)
{
    long arrived = 0;
    am_id_t id;
    OK(am_lookup(am, "late and far", &id));
    if (am_rank(am) == 0)
        OK(am_send(am, last_rank(am), id, NULL, 0, AM_RELAY));
    if (am_rank(am) == last_rank(am)) {
        FAILS(am_quiesce(am), AM_ERR_HANDLER);
        ERROR_SAYS("rank 0 sent messages for 'late and far'");
    } else {
        OK(am_quiesce(am));
    }
    serve(am, "late and far", count_message, &arrived);
    OK(am_quiesce(am));
    EQUAL(arrived, am_rank(am) == last_rank(am));
}

static void only_messages_are_relayed(am_t *am)
{
    struct segment segment;
    segment_open(am, &segment, 8, ALLOCATED);
    FAILS(am_put(am, segment.of[last_rank(am)], 0, "", 1, AM_RELAY, NULL), AM_ERR_ARG);
    ERROR_SAYS("only messages");
    FAILS(am_send(am, last_rank(am), 1, NULL, 0, AM_RELAY & ~AM_BATCH), AM_ERR_ARG);
    FAILS(am_send(am, last_rank(am), 0, NULL, 0, AM_RELAY), AM_ERR_ARG);
    FAILS(am_send(am, am_size(am), 1, NULL, 0, AM_RELAY), AM_ERR_ARG);
    segment_close(am, &segment);
}

const struct test_case relay_cases[] = {
    CASE(relayed_messages_run_once_in_order_with_their_source),
    CASE(relayed_messages_fit_the_smallest_buffers,
         .settings = "batch_size=256 window=32K ring_size=32K poll_us=1"),
    CASE(threads_relay_beside_a_progress_thread, .settings = "threads=progress"),
    CASE(quiescence_waits_for_chains_of_relayed_messages),
    CASE(a_relayed_message_waits_for_its_receiver_to_leave, .min_ranks = 2),
    CASE(a_relayed_flood_leaves_memory_flat, .traits = PROCESS),
    CASE(a_relayed_message_is_held_for_its_name),
    CASE(only_messages_are_relayed),
    END_OF_CASES,
};
