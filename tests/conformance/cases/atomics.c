/* Atomics on registered memory. */
#include "tests/conformance/cases/cases.h"

/* Returns the old value, and checks that no more than its width was written. */
static uint64_t apply(am_t *am, am_remote_t *at, size_t offset, size_t width, am_atomic_op_t op,
                      uint64_t operand, uint64_t expected)
{
    union {
        uint64_t wide;
        uint32_t narrow[2];
    } old = {.wide = UINT64_MAX};
    am_counter_t done = AM_COUNTER_INIT;
    OK(am_atomic(am, at, offset, width, op, operand, expected, &old, 0, &done));
    OK(am_counter_wait(am, &done));
    CHECK(width == 8 || old.narrow[1] == UINT32_MAX);
    return width == 8 ? old.wide : old.narrow[0];
}

static uint64_t bits_of(double value, size_t width)
{
    union {
        double wide;
        float narrow;
        uint64_t wide_bits;
        uint32_t narrow_bits;
    } word = {.wide = value};
    if (width == 8)
        return word.wide_bits;
    word.narrow = (float)value;
    return word.narrow_bits;
}

static uint64_t model(am_atomic_op_t op, size_t width, uint64_t word, uint64_t operand,
                      uint64_t expected)
{
    bool is_less = width == 8 ? (int64_t)operand < (int64_t)word : (int32_t)operand < (int32_t)word;
    const uint64_t results[] = {
        [AM_ATOMIC_ADD] = word + operand,
        [AM_ATOMIC_AND] = word & operand,
        [AM_ATOMIC_OR] = word | operand,
        [AM_ATOMIC_XOR] = word ^ operand,
        [AM_ATOMIC_SWAP] = operand,
        [AM_ATOMIC_CAS] = word == expected ? operand : word,
        [AM_ATOMIC_FETCH] = word,
        [AM_ATOMIC_MIN] = is_less ? operand : word,
        [AM_ATOMIC_MAX] = is_less ? word : operand,
        [AM_ATOMIC_UMIN] = operand < word ? operand : word,
        [AM_ATOMIC_UMAX] = operand < word ? word : operand,
    };
    return results[op];
}

static void compare_with_model(am_t *am, enum memory_kind kind, size_t width, int owner)
{
    struct segment segment;
    segment_open(am, &segment, 24, kind);
    uint64_t state = options.seed + (uint64_t)am_rank(am);
    uint64_t word = 0, mask = width == 8 ? UINT64_MAX : UINT32_MAX;
    for (long i = 0; i < AM_ATOMIC_FADD * scaled(20); i++) {
        am_atomic_op_t op = (am_atomic_op_t)(i % AM_ATOMIC_FADD);
        uint64_t operand = draw(&state, mask), expected = word ^ draw(&state, 2);
        EQUAL(apply(am, segment.of[owner], width, width, op, operand, expected), word);
        word = model(op, width, word, operand, expected) & mask;
    }
    OK(am_quiesce(am));
    CHECK(all_bytes_are(segment.base, width, 0));
    CHECK(all_bytes_are(segment.base + 2 * width, 8, 0));
    segment_close(am, &segment);
}

static void every_operation_matches_a_model(am_t *am)
{
    for (enum memory_kind kind = ALLOCATED; kind <= REGISTERED; kind++) {
        for (size_t width = 4; width <= 8; width += 4) {
            compare_with_model(am, kind, width, next_rank(am));
            compare_with_model(am, kind, width, am_rank(am));
        }
    }
}

static void mark_tickets(am_t *am, const am_msg_t *msg, void *user)
{
    const uint64_t *tickets = msg->data;
    bool *drawn = user;
    size_t each = msg->size / sizeof *tickets;
    for (size_t i = 0; i < each; i++) {
        BELOW(tickets[i], each * (size_t)am_size(am));
        CHECK(!drawn[tickets[i]]);
        drawn[tickets[i]] = true;
    }
}

static void all_ranks_and_the_owner_draw_distinct_tickets(am_t *am)
{
    size_t each = (size_t)scaled(all_on_shared_memory(am) ? 20000 : 4000) / (size_t)am_size(am);
    size_t total = each * (size_t)am_size(am);
    uint64_t *tickets = allocate(each * sizeof *tickets);
    bool *drawn = allocate(total);
    am_id_t id = serve(am, "tickets", mark_tickets, drawn);
    for (enum memory_kind kind = ALLOCATED; kind <= REGISTERED; kind++) {
        memset(drawn, 0, total);
        struct segment segment;
        segment_open(am, &segment, 16, kind);
        am_counter_t done = AM_COUNTER_INIT;
        for (size_t i = 0; i < each; i++) {
            OK(am_atomic(am, segment.of[0], 0, 8, AM_ATOMIC_ADD, 1, 0, &tickets[i], 0, &done));
            OK(am_atomic(am, segment.of[0], 12, 4, AM_ATOMIC_ADD, 3, 0, NULL, AM_BATCH, NULL));
            if (i % 16 == 0)
                OK(am_poll(am));
        }
        OK(am_counter_wait(am, &done));
        OK(am_send(am, 0, id, tickets, each * sizeof *tickets, 0));
        OK(am_quiesce(am));
        if (am_rank(am) == 0) {
            CHECK(all_bytes_are(drawn, total, true));
            EQUAL(((uint64_t *)segment.base)[0], total);
            EQUAL(((uint32_t *)segment.base)[3], 3 * total);
        }
        segment_close(am, &segment);
    }
    free(tickets);
    free(drawn);
}

/* One word takes every kind of operation at once: a count below, and a bit for each rank above. */
static void different_operations_are_atomic_against_each_other(am_t *am)
{
    uint64_t bit = (uint64_t)1 << (32 + am_rank(am) % 32);
    long rounds = scaled(400 / am_size(am));
    for (enum memory_kind kind = ALLOCATED; kind <= REGISTERED; kind++) {
        struct segment segment;
        segment_open(am, &segment, 8, kind);
        am_remote_t *at = segment.of[last_rank(am)];
        for (long i = 0; i < rounds && am_rank(am) < 32; i++) {
            CHECK(!(apply(am, at, 0, 8, AM_ATOMIC_OR, bit, 0) & bit));
            uint64_t seen = apply(am, at, 0, 8, AM_ATOMIC_ADD, 1, 0), expected;
            do {
                expected = seen;
                seen = apply(am, at, 0, 8, AM_ATOMIC_CAS, expected + 1, expected);
                OK(am_poll(am));
            } while (seen != expected);
            CHECK(
                apply(am, at, 0, 8, i % 2 ? AM_ATOMIC_XOR : AM_ATOMIC_AND, i % 2 ? bit : ~bit, 0) &
                bit);
        }
        OK(am_quiesce(am));
        EQUAL(apply(am, at, 0, 8, AM_ATOMIC_ADD, 0, 0),
              2 * rounds * (am_size(am) < 32 ? am_size(am) : 32));
        segment_close(am, &segment);
    }
}

static void sums_of_reals_and_extremes_lose_no_update(am_t *am)
{
    long rounds = scaled(40), total = rounds * am_size(am);
    for (enum memory_kind kind = ALLOCATED; kind <= REGISTERED; kind++) {
        for (size_t width = 4; width <= 8; width += 4) {
            struct segment segment;
            segment_open(am, &segment, 24, kind);
            am_remote_t *at = segment.of[0];
            uint64_t mask = width == 8 ? UINT64_MAX : UINT32_MAX;
            for (long i = 1 + am_rank(am); i <= total; i += am_size(am)) {
                OK(am_atomic(am, at, 0, width, AM_ATOMIC_FADD, bits_of(0.25, width), 0, NULL, 0,
                             NULL));
                OK(am_atomic(am, at, 8, width, AM_ATOMIC_MIN, (uint64_t)-i, 0, NULL, 0, NULL));
                OK(am_atomic(am, at, 16, width, AM_ATOMIC_MAX, (uint64_t)i, 0, NULL, 0, NULL));
            }
            OK(am_quiesce(am));
            EQUAL(apply(am, at, 0, width, AM_ATOMIC_FETCH, 1, 0),
                  bits_of(0.25 * (double)total, width));
            EQUAL(apply(am, at, 8, width, AM_ATOMIC_FETCH, 1, 0), (uint64_t)-total & mask);
            EQUAL(apply(am, at, 16, width, AM_ATOMIC_FETCH, 1, 0), total);
            segment_close(am, &segment);
        }
    }
}

static void bad_atomics_are_refused(am_t *am)
{
    struct segment segment;
    segment_open(am, &segment, 20, MIXED);
    am_remote_t *at = segment.of[next_rank(am)];
    static const size_t bad[][2] = {{4, 8},  {2, 4},  {0, 2},  {0, 0},
                                    {0, 16}, {16, 8}, {20, 4}, {SIZE_MAX - 7, 8}};
    for (size_t i = 0; i < LENGTH(bad); i++)
        FAILS(am_atomic(am, at, bad[i][0], bad[i][1], AM_ATOMIC_ADD, 1, 0, NULL, 0, NULL),
              AM_ERR_ARG);
    FAILS(am_atomic(am, at, 0, 8, (am_atomic_op_t)(AM_ATOMIC_FADD + 1), 1, 0, NULL, 0, NULL),
          AM_ERR_ARG);
    FAILS(am_atomic(am, at, 0, 8, AM_ATOMIC_ADD, 1, 0, NULL, 64, NULL), AM_ERR_ARG);
    OK(am_quiesce(am));
    CHECK(all_bytes_are(segment.base, 20, 0));
    segment_close(am, &segment);
}

const struct test_case atomic_cases[] = {
    CASE(every_operation_matches_a_model, .traits = CORE),
    CASE(all_ranks_and_the_owner_draw_distinct_tickets),
    CASE(different_operations_are_atomic_against_each_other),
    CASE(sums_of_reals_and_extremes_lose_no_update, .traits = CORE),
    CASE(bad_atomics_are_refused),
    END_OF_CASES,
};
