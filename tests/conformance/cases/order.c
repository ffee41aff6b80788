/* Promise 1: once, in order, whole. */
#include "tests/conformance/cases/cases.h"
#include "tests/conformance/stream.h"

#include <sys/mman.h>

static void every_pair_and_self(am_t *am)
{
    struct stream stream = {.size = 8};
    stream_open(am, &stream);
    for (long i = scaled(40000 / am_size(am)); i > 0; i--)
        for (int rank = 0; rank < am_size(am); rank++)
            stream_send(&stream, rank, BY_SEND, 0);
    stream_close(&stream);
}

static size_t counting_up(uint64_t number, uint64_t random)
{
    (void)random;
    return number / CALLS % 300;
}

static void every_small_size_by_every_call(am_t *am)
{
    struct stream stream = {.size_of = counting_up};
    stream_open(am, &stream);
    for (unsigned flags = 0; flags <= AM_BATCH; flags += AM_BATCH)
        for (long i = 0; i < scaled(300) * CALLS; i++)
            stream_send(&stream, next_rank(am), i % CALLS, flags);
    stream_close(&stream);
}

/* Limits lie at powers of two, less a header. */
static const int near_power[] = {-65, -64, -48, -40, -33, -32, -25, -24,
                                 -17, -16, -9,  -8,  -1,  0,   1};
enum { FIRST_POWER = 9, POWERS = 10 };

static size_t near_powers_of_two(uint64_t number, uint64_t random)
{
    (void)random;
    long power = 1L << (FIRST_POWER + number % POWERS);
    return (size_t)(power + near_power[number / POWERS % LENGTH(near_power)]);
}

static void sizes_around_powers_of_two(am_t *am)
{
    struct stream stream = {.size_of = near_powers_of_two};
    stream_open(am, &stream);
    for (enum call call = 0; call < CALLS; call++) {
        for (long i = 0; i < scaled(LENGTH(near_power)) * POWERS; i++)
            stream_send(&stream, next_rank(am), call, 0);
        OK(am_quiesce(am));
    }
    stream_close(&stream);
}

static size_t large_then_small(uint64_t number, uint64_t random)
{
    return number % 2 ? random % 17 : 300 * KIB + random % 17;
}

static void small_never_overtakes_large(am_t *am)
{
    struct stream stream = {.size_of = large_then_small};
    stream_open(am, &stream);
    for (enum call large = 0; large < CALLS; large++) {
        for (enum call small = 0; small < CALLS; small++) {
            stream_send(&stream, next_rank(am), large, small % 2 ? AM_BATCH : 0);
            stream_send(&stream, next_rank(am), small, 0);
        }
    }
    stream_close(&stream);
}

static size_t mostly_one_size(uint64_t number, uint64_t random)
{
    return random % 16 ? number / 500 % 4 * 8 : random % 100;
}

static void plain_never_overtakes_batched(am_t *am)
{
    struct stream stream = {.size_of = mostly_one_size};
    stream_open(am, &stream);
    uint64_t state = options.seed;
    for (long i = scaled(50000); i > 0; i--)
        stream_send(&stream, next_rank(am), draw(&state, 4) ? BY_SEND : BY_RESERVE,
                    draw(&state, 20) ? AM_BATCH : 0);
    stream_close(&stream);
}

static void send_while_budget_lasts(struct stream *stream, int source)
{
    (void)source;
    long *budget = stream->user;
    if (*budget > 0) {
        --*budget;
        stream_send(stream, next_rank(stream->am), BY_SEND, 0);
    }
}

static size_t thousands_of_bytes(uint64_t number, uint64_t random)
{
    return random % (number % 16 ? 4 * KIB : 100 * KIB);
}

static void a_waiting_send_keeps_its_place_before_handlers(am_t *am)
{
    for (enum call call = 0; call < CALLS; call++) {
        long budget = scaled(300);
        struct stream stream = {
            .size_of = thousands_of_bytes, .then = send_while_budget_lasts, .user = &budget};
        stream_open(am, &stream);
        for (long i = scaled(300); i > 0; i--)
            stream_send(&stream, next_rank(am), call, 0);
        stream_close(&stream);
    }
}

static void many_megabytes_in_one_message(am_t *am)
{
    struct stream stream = {.size = (size_t)scaled(24) * MIB + 5};
    stream_open(am, &stream);
    for (enum call call = 0; call < CALLS && am_rank(am) == 0; call++)
        stream_send(&stream, last_rank(am), call, 0);
    stream_close(&stream);
}

/* After a ring wraps, old payload lies where the receiver looks for the next header. */
static void old_payload_is_never_a_message(am_t *am)
{
    long arrived = 0, sent = 0;
    am_id_t id = serve(am, "count", count_message, &arrived);
    char noise[4000];
    for (int round = 0; round < 6; round++) {
        int rank = round % 2 ? next_rank(am) : am_rank(am);
        for (int i = 0; i < 40; i++, sent++) {
            fill(noise, sizeof noise, (uint64_t)sent);
            OK(am_send(am, rank, id, noise, sizeof noise, 0));
        }
        /* One at a time, so that the receiver looks just past each. */
        for (long i = scaled(rank == am_rank(am) ? 2000 : 300); i > 0; i--) {
            OK(am_send(am, rank, id, NULL, 0, 0));
            sent++;
            WAIT_UNTIL(am, arrived >= sent);
        }
        OK(am_quiesce(am));
        EQUAL(arrived, sent);
    }
}

static void cancelled_reservations_send_nothing(am_t *am)
{
    struct stream stream = {.size = 16};
    stream_open(am, &stream);
    for (size_t size = 0; size <= 2 * MIB; size = size * 3 + 1) {
        for (unsigned flags = 0; flags <= AM_BATCH; flags += AM_BATCH) {
            void *buffer;
            stream_send(&stream, next_rank(am), BY_SEND, flags);
            OK(am_reserve(am, next_rank(am), stream.ids[0], size, flags, &buffer));
            fill(buffer, size, size);
            OK(am_commit(am, AM_CANCEL));
        }
    }
    stream_close(&stream);
}

static size_t any_size(uint64_t number, uint64_t random)
{
    (void)number;
    uint64_t kind = draw(&random, 1000);
    if (kind < 400)
        return 8;
    return draw(&random, kind < 850 ? 128 : kind < 970 ? 4 * KIB : kind < 997 ? 70 * KIB : MIB);
}

static void send_at_random(struct stream *stream)
{
    uint64_t *state = stream->user;
    int rank = (int)draw(state, (uint64_t)am_size(stream->am));
    unsigned flags = (draw(state, 2) ? AM_BATCH : 0) | (draw(state, 8) ? 0 : AM_TRY);
    stream_send(stream, rank, draw(state, 2) ? BY_SEND : draw(state, CALLS), flags);
}

/* Each message causes 0.6 more on average, so the cascade ends. */
static void react_at_random(struct stream *stream, int source)
{
    (void)source;
    static const int reactions[] = {0, 0, 0, 0, 0, 0, 1, 1, 1, 3};
    for (int i = reactions[draw(stream->user, LENGTH(reactions))]; i > 0; i--)
        send_at_random(stream);
}

static void random_traffic(am_t *am)
{
    uint64_t state = mix(options.seed) + (uint64_t)am_rank(am);
    struct stream stream = {.size_of = any_size, .then = react_at_random, .user = &state};
    stream_open(am, &stream);
    for (int phase = 0; phase < 4; phase++) {
        for (long i = scaled(6000 / am_size(am)); i > 0; i--) {
            uint64_t action = draw(&state, 200);
            if (action == 0)
                OK(am_flush(am));
            else if (action == 1)
                OK(am_wait(am, 0));
            else if (action < 20)
                OK(am_poll(am));
            else
                send_at_random(&stream);
        }
        OK(phase % 2 ? am_quiesce(am) : am_barrier(am));
    }
    stream_close(&stream);
}

#define TIGHT "ring_size=32K window=32K"

const struct test_case order_cases[] = {
    CASE(every_pair_and_self, .traits = CORE),
    CASE(every_small_size_by_every_call, .traits = CORE),
    CASE(sizes_around_powers_of_two),
    CASE(small_never_overtakes_large, .traits = CORE),
    CASE(plain_never_overtakes_batched),
    CASE(a_waiting_send_keeps_its_place_before_handlers, .settings = TIGHT),
    CASE(many_megabytes_in_one_message),
    CASE(old_payload_is_never_a_message, .settings = TIGHT),
    CASE(cancelled_reservations_send_nothing),
    CASE(random_traffic, .traits = CORE),
    {"random_traffic_in_tight_buffers", random_traffic, .settings = TIGHT " zcopy_size=1K"},
    END_OF_CASES,
};

static const size_t HUGE_SIZE = 4096 * MIB + 3 * MIB + 11, MARK_SIZE = 64;

/* Marks a little over 1 MiB apart leave most of the sender's pages untouched. */
static size_t next_mark(size_t at)
{
    size_t last = HUGE_SIZE - MARK_SIZE, next = at + MIB + 8;
    return at == last ? HUGE_SIZE : next + MARK_SIZE < last ? next : last;
}

static void check_marks(am_t *am, const am_msg_t *msg, void *user)
{
    EQUAL(msg->size, HUGE_SIZE);
    const char *data = msg->data;
    for (size_t at = 0; at < HUGE_SIZE; at = next_mark(at)) {
        CHECK(is_filled(data + at, MARK_SIZE, at));
        if (at + MARK_SIZE < HUGE_SIZE)
            CHECK(all_bytes_are(data + at + MARK_SIZE, next_mark(at) - at - MARK_SIZE, 0));
    }
    count_message(am, msg, user);
}

static void one_message_beyond_4_gib(am_t *am)
{
    long arrived = 0;
    am_id_t id = serve(am, "huge", check_marks, &arrived);
    if (am_rank(am) == 0) {
        char *data = mmap(NULL, HUGE_SIZE, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        CHECK(data != MAP_FAILED);
        madvise(data, HUGE_SIZE, MADV_NOHUGEPAGE);
        for (size_t at = 0; at < HUGE_SIZE; at = next_mark(at))
            fill(data + at, MARK_SIZE, at);
        OK(am_send(am, last_rank(am), id, data, HUGE_SIZE, 0));
        munmap(data, HUGE_SIZE);
    }
    OK(am_quiesce(am));
    EQUAL(arrived, am_rank(am) == last_rank(am));
}

const struct test_case huge_cases[] = {CASE(one_message_beyond_4_gib), END_OF_CASES};
