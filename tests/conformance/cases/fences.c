/* am_fence, am_put_copy and am_wait_until. */
#include "tests/conformance/cases/cases.h"

static const size_t SIZES[] = {8, 1000, 40 * KIB, 300 * KIB, MIB};

struct flag {
    const volatile uint32_t *word;
    uint32_t wanted;
};

static int is_reached(void *user)
{
    const struct flag *flag = user;
    return *flag->word >= flag->wanted;
}

static void await_flag(am_t *am, const void *word, uint32_t wanted)
{
    OK(am_wait_until(am, is_reached, &(struct flag){word, wanted}, -1));
}

static void raise_flag(am_t *am, const am_msg_t *msg, void *word)
{
    (void)am;
    memcpy(word, msg->data, sizeof(uint32_t));
}

enum telling { BY_PUT, BY_ATOMIC, BY_WIDE_ATOMIC, BY_STRIDED_PUT, BY_MESSAGE, TELLINGS };

static void tell(am_t *am, am_remote_t *at, am_id_t id, enum telling how, uint32_t round)
{
    static const am_shape_t twice = {4, 1, {2}, {0}, {8}};
    static _Thread_local uint32_t borrowed;
    borrowed = round;
    if (how == BY_PUT)
        OK(am_put_copy(am, at, 0, &round, sizeof round, 0, NULL));
    else if (how == BY_STRIDED_PUT)
        OK(am_put_strided(am, at, 0, &borrowed, &twice, 0, NULL, 0, 0, NULL));
    else if (how == BY_MESSAGE)
        OK(am_send(am, next_rank(am), id, &round, sizeof round, AM_BATCH));
    else
        OK(am_atomic(am, at, 0, how == BY_ATOMIC ? 4 : 8, AM_ATOMIC_SWAP,
                     (uint64_t)round << 32 | round, 0, NULL, 0, NULL));
}

/* The data and the flag lie in different kinds of memory, so that they take different ways. */
static void pass_data_then_flags(am_t *am, enum memory_kind data_kind, enum memory_kind flag_kind)
{
    struct segment data, flags, source;
    segment_open(am, &data, MIB, data_kind);
    segment_open(am, &flags, 16, flag_kind);
    segment_open(am, &source, MIB, ALLOCATED);
    am_id_t id = serve(am, "flag", raise_flag, flags.base);
    OK(am_barrier(am));
    for (uint32_t round = 1; round <= LENGTH(SIZES) * TELLINGS; round++) {
        size_t size = SIZES[round % LENGTH(SIZES)];
        am_shape_t halves = {size / 2, 1, {2}, {size / 2}, {size / 2 + 8}};
        fill(source.base, size, round);
        if (round % 2 || size == MIB)
            OK(am_put(am, data.of[next_rank(am)], 0, source.base, size, 0, NULL));
        else
            OK(am_put_strided(am, data.of[next_rank(am)], 0, source.base, &halves, 0, NULL, 0, 0,
                              NULL));
        OK(am_fence(am));
        tell(am, flags.of[next_rank(am)], id, (enum telling)((round - 1) / LENGTH(SIZES)), round);
        await_flag(am, flags.base, round);
        size_t gap = round % 2 || size == MIB ? 0 : 8;
        CHECK(memcmp(data.base + gap + size / 2, source.base + size / 2, size / 2) == 0);
        CHECK(memcmp(data.base, source.base, size / 2) == 0);
        OK(am_quiesce(am));
    }
    OK(am_register(am, "flag", NULL, NULL, NULL));
    segment_close(am, &source);
    segment_close(am, &flags);
    segment_close(am, &data);
}

static void a_flag_after_a_fence_never_overtakes_its_data(am_t *am)
{
    pass_data_then_flags(am, REGISTERED, ALLOCATED);
    pass_data_then_flags(am, ALLOCATED, REGISTERED);
}

/* Each write covers the same first word, and is larger or smaller than the one before. */
static void the_last_of_many_fenced_writes_stays(am_t *am)
{
    uint64_t *source = allocate(MIB), state = options.seed;
    for (enum memory_kind kind = ALLOCATED; kind <= REGISTERED; kind++) {
        struct segment segment;
        segment_open(am, &segment, MIB, kind);
        am_remote_t *at = segment.of[next_rank(am)];
        for (long burst = 0; burst < scaled(20); burst++) {
            for (int i = 0; i < 4; i++) {
                source[0] = draw(&state, UINT32_MAX);
                size_t choice = draw(&state, LENGTH(SIZES) + 2);
                if (choice < LENGTH(SIZES))
                    OK(am_put_copy(am, at, 0, source, SIZES[choice], 0, NULL));
                else
                    OK(am_atomic(am, at, 0, 8, AM_ATOMIC_SWAP, source[0], 0, NULL, 0, NULL));
                OK(am_fence(am));
            }
            OK(am_quiesce(am));
            EQUAL(*(uint64_t *)segment.base, source[0]);
            OK(am_barrier(am));
        }
        segment_close(am, &segment);
    }
    free(source);
}

static void a_fence_and_a_copied_put_do_not_wait_for_the_target(am_t *am)
{
    struct segment segment;
    segment_open(am, &segment, 2 * KIB, REGISTERED);
    struct board *board = board_open(am);
    if (am_rank(am) == 0) {
        char data[KIB];
        fill(data, sizeof data, 1);
        OK(am_put_copy(am, segment.of[1], KIB, data, sizeof data, 0, NULL));
        memset(data, 0, sizeof data);
        OK(am_fence(am));
        OK(am_put_copy(am, segment.of[1], 0, &(uint32_t){1}, 4, 0, NULL));
        board_add(board, 0);
    } else if (am_rank(am) == 1) {
        board_await(board, 0, 1, NULL);
        await_flag(am, segment.base, 1);
        CHECK(is_filled(segment.base + KIB, KIB, 1));
    }
    segment_close(am, &segment);
    board_close(board);
}

static void a_copied_source_may_change_at_once(am_t *am)
{
    enum { PUTS = 4 };
    struct segment segment, registered;
    segment_open(am, &segment, PUTS * MIB, MIXED);
    segment_open(am, &registered, MIB, ALLOCATED);
    unsigned char *plain = allocate(MIB);
    for (size_t i = 0; i < LENGTH(SIZES); i++) {
        am_counter_t done = AM_COUNTER_INIT;
        for (size_t put = 0; put < PUTS; put++) {
            unsigned char *source = put % 2 ? plain : registered.base;
            unsigned flags = put < 2 ? 0 : AM_TRY;
            int status;
            fill(source, SIZES[i], put + i);
            while ((status = am_put_copy(am, segment.of[next_rank(am)], put * MIB, source, SIZES[i],
                                         flags, &done)) == AM_AGAIN)
                OK(am_poll(am));
            OK(status);
            memset(source, 0, SIZES[i]);
        }
        OK(am_counter_wait(am, &done));
        OK(am_barrier(am));
        for (size_t put = 0; put < PUTS; put++)
            CHECK(is_filled(segment.base + put * MIB, SIZES[i], put + i));
        OK(am_barrier(am));
    }
    free(plain);
    segment_close(am, &registered);
    segment_close(am, &segment);
}

static void a_put_or_an_atomic_ends_a_wait_that_sleeps(am_t *am)
{
    for (enum memory_kind kind = ALLOCATED; kind <= REGISTERED; kind++) {
        struct segment segment;
        segment_open(am, &segment, 16, kind);
        struct flag never = {(uint32_t *)segment.base, 3};
        FAILS(am_wait_until(am, is_reached, &never, 0), AM_AGAIN);
        FAILS(am_wait_until(am, is_reached, &never, 2), AM_AGAIN);
        FAILS(am_wait_until(am, is_reached, &never, -2), AM_ERR_ARG);
        FAILS(am_wait_until(am, NULL, NULL, 0), AM_ERR_ARG);
        for (uint32_t round = 1; round <= 2; round++) {
            if (am_rank(am) == 0) {
                pause_ms(30);
                tell(am, segment.of[1], 0, round == 1 ? BY_PUT : BY_WIDE_ATOMIC, round);
                OK(am_flush(am));
            } else if (am_rank(am) == 1) {
                await_flag(am, segment.base, round);
                tell(am, segment.of[0], 0, BY_PUT, round);
            }
            if (am_rank(am) == 0) /* so no message is on its way to wake the other */
                await_flag(am, segment.base, round);
            OK(am_quiesce(am));
        }
        segment_close(am, &segment);
    }
}

const struct test_case fence_cases[] = {
    CASE(a_flag_after_a_fence_never_overtakes_its_data, .traits = CORE),
    CASE(the_last_of_many_fenced_writes_stays),
    CASE(a_fence_and_a_copied_put_do_not_wait_for_the_target, .min_ranks = 2),
    CASE(a_copied_source_may_change_at_once),
    CASE(a_put_or_an_atomic_ends_a_wait_that_sleeps, .min_ranks = 2),
    END_OF_CASES,
};
