/* Reduce, allreduce and exscan. */
#include "tests/conformance/cases/cases.h"

static bool is_unsigned(am_type_t type)
{
    return type == AM_UINT8 || type == AM_UINT16 || type == AM_UINT32 || type == AM_UINT64;
}

static size_t width_of(am_type_t type)
{
    if (type >= AM_INT8)
        return type < AM_INT16 ? 1 : 2;
    return type == AM_INT32 || type == AM_UINT32 || type == AM_FLOAT ? 4 : 8;
}

static void store(void *array, size_t index, am_type_t type, int64_t value)
{
    if (type == AM_FLOAT)
        ((float *)array)[index] = (float)value;
    else if (type == AM_DOUBLE)
        ((double *)array)[index] = (double)value;
    else if (width_of(type) == 1)
        ((uint8_t *)array)[index] = (uint8_t)value;
    else if (width_of(type) == 2)
        ((uint16_t *)array)[index] = (uint16_t)value;
    else if (width_of(type) == 4)
        ((uint32_t *)array)[index] = (uint32_t)value;
    else
        ((int64_t *)array)[index] = value;
}

/* Small enough to be exact in every type. Negative ones are huge when taken as unsigned. */
static int64_t value_of(int rank, size_t index, am_op_t op)
{
    int64_t value = (int64_t)(mix(index * MAX_RANKS + (uint64_t)rank) % 200) - 100;
    value += value >= 0;
    return op != AM_PROD ? value : rank < 3 ? value : value < 0 ? -1 : 1;
}

static int64_t combine(am_op_t op, am_type_t type, int64_t a, int64_t b)
{
    bool less = is_unsigned(type) ? (uint64_t)a < (uint64_t)b : a < b;
    const int64_t results[] = {
        [AM_SUM] = a + b, [AM_PROD] = a * b, [AM_MIN] = less ? a : b, [AM_MAX] = less ? b : a,
        [AM_AND] = a & b, [AM_OR] = a | b,   [AM_XOR] = a ^ b,
    };
    return results[op];
}

enum { ALLREDUCE = -1, EXSCAN = -2 }; /* in place of a root */

static void try_reduction(am_t *am, am_team_t *team, size_t count, am_type_t type, am_op_t op,
                          int root, bool in_place)
{
    size_t size = count * width_of(type);
    char *in = allocate(size), *apart = allocate(size + 1), *expected = allocate(size);
    int me = am_team_rank(am, team), members = am_team_size(am, team);
    for (size_t i = 0; i < count; i++) {
        store(in, i, type, value_of(me, i, op));
        int64_t result = value_of(0, i, op);
        for (int member = 1; member < (root == EXSCAN ? me : members); member++)
            result = combine(op, type, result, value_of(member, i, op));
        store(expected, i, type, result);
    }
    bool gets_result = root == EXSCAN ? me > 0 : root == ALLREDUCE || root == me;
    char *out = !gets_result && root != EXSCAN ? NULL : in_place ? in : apart;
    am_counter_t done = AM_COUNTER_INIT, *counter = (op + type) % 2 ? &done : NULL;
    if (root == EXSCAN)
        OK(am_exscan(am, team, in, out, count, type, op, counter));
    else if (root == ALLREDUCE)
        OK(am_allreduce(am, team, in, out, count, type, op, counter));
    else
        OK(am_reduce(am, team, in, out, count, type, op, root, counter));
    OK(am_counter_wait(am, &done));
    if (gets_result && memcmp(out, expected, size) != 0)
        fail(HERE, "wrong result: %zu of type %d, op %d, root %d", count, type, op, root);
    for (size_t i = 0; i < count; i++)
        store(expected, i, type, value_of(me, i, op));
    CHECK((gets_result && out == in) || memcmp(in, expected, size) == 0);
    CHECK(gets_result || all_bytes_are(apart, size, 0));
    EQUAL(apart[size], 0);
    free(in);
    free(apart);
    free(expected);
}

static void every_type_with_every_operation(am_t *am)
{
    for (am_type_t type = AM_INT32; type <= AM_UINT16; type++) {
        bool floating = type == AM_FLOAT || type == AM_DOUBLE;
        for (am_op_t op = AM_SUM; op <= (floating ? AM_MAX : AM_XOR); op++) {
            try_reduction(am, NULL, 1, type, op, ALLREDUCE, op % 2);
            try_reduction(am, NULL, 37, type, op, ALLREDUCE, op % 2 == 0);
            try_reduction(am, NULL, 37, type, op, EXSCAN, op % 2);
            try_reduction(am, NULL, 37, type, op, op % am_size(am), type % 2);
        }
    }
}

static void every_length_on_all_ranks_and_on_teams(am_t *am)
{
    const size_t counts[] = {0, 2, 7, 1023, 9001, (size_t)scaled(140000) + 1};
    am_team_t *teams[2] = {NULL};
    OK(am_team_split(am, NULL, am_rank(am) % 4 == 1, -am_rank(am), &teams[1]));
    for (size_t i = 0; i < 2 * LENGTH(counts); i++) {
        am_team_t *team = teams[i % 2];
        size_t count = counts[i / 2];
        try_reduction(am, team, count, AM_DOUBLE, AM_SUM, ALLREDUCE, true);
        try_reduction(am, team, count, AM_INT32, AM_MAX, ALLREDUCE, false);
        try_reduction(am, team, count, AM_INT16, AM_SUM, EXSCAN, (i + i / 2) % 2);
        try_reduction(am, team, count, AM_INT64, AM_SUM, am_team_size(am, team) - 1, i % 2);
    }
}

/* 12 bytes, so that no piece of a power-of-two size holds whole elements. */
struct best {
    uint32_t score, rank, entries;
};

static void keep_best(void *out, const void *a, const void *b, size_t count, void *user)
{
    const struct best *left = a, *right = b;
    EQUAL(*(int *)user, 42);
    for (size_t i = 0; i < count; i++) {
        struct best best = left[i].score > right[i].score ? left[i] : right[i];
        best.entries = left[i].entries + right[i].entries;
        ((struct best *)out)[i] = best;
    }
}

static void the_callers_own_operation(am_t *am)
{
    int user = 42;
    am_op_t op;
    if (am_rank(am) % 2) /* defining is local, so the numbers need not agree */
        OK(am_op_define(am, keep_best, 1, NULL, &op));
    OK(am_op_define(am, keep_best, sizeof(struct best), &user, &op));
    uint32_t ranks = (uint32_t)am_size(am), me = (uint32_t)am_rank(am);
    for (uint32_t count = 1; count < scaled(200000); count = count * 40 + 1) {
        struct best *values = allocate(count * sizeof *values);
        for (uint32_t i = 0; i < count; i++)
            values[i] = (struct best){(me + i) % ranks, me, 1};
        OK(am_allreduce(am, NULL, values, values, count, AM_DOUBLE, op, NULL));
        for (uint32_t i = 0; i < count; i++) {
            EQUAL((values[i].rank + i) % ranks, ranks - 1);
            EQUAL(values[i].entries, ranks);
        }
        free(values);
    }
}

/* The terms differ so much in size that any other order of addition gives other bits. */
static void sums_repeat_bit_for_bit_on_every_rank(am_t *am)
{
    uint64_t state = options.seed + (uint64_t)am_rank(am);
    for (size_t count = 1; count < (size_t)scaled(200000); count = count * 300 + 1) {
        size_t size = count * sizeof(double);
        double *in = allocate(size);
        void *first = allocate(size), *again = allocate(size);
        for (size_t i = 0; i < count; i++)
            in[i] = ((double)draw(&state, 1000) - 499.9) / (double)(1UL << draw(&state, 40));
        OK(am_allreduce(am, NULL, in, first, count, AM_DOUBLE, AM_SUM, NULL));
        memcpy(again, first, size);
        OK(am_broadcast(am, NULL, again, size, 0, NULL));
        CHECK(memcmp(first, again, size) == 0);
        for (int round = 0; round < 6; round++) {
            pause_ms((int)draw(&state, 3));
            OK(am_allreduce(am, NULL, in, again, count, AM_DOUBLE, AM_SUM, NULL));
            CHECK(memcmp(first, again, size) == 0);
        }
        free(in);
        free(first);
        free(again);
    }
}

static void bad_reductions_are_refused(am_t *am)
{
    int64_t value = 1;
    FAILS(am_allreduce(am, NULL, &value, &value, 1, AM_DOUBLE, AM_XOR, NULL), AM_ERR_ARG);
    FAILS(am_allreduce(am, NULL, &value, &value, 1, AM_INT64, 99, NULL), AM_ERR_ARG);
    FAILS(am_allreduce(am, NULL, &value, &value, 1, (am_type_t)(AM_UINT16 + 1), AM_SUM, NULL),
          AM_ERR_ARG);
    FAILS(am_allreduce(am, NULL, NULL, &value, 1, AM_INT64, AM_SUM, NULL), AM_ERR_ARG);
    FAILS(am_allreduce(am, NULL, &value, &value, SIZE_MAX / 8 + 2, AM_INT64, AM_SUM, NULL),
          AM_ERR_ARG);
    FAILS(am_reduce(am, NULL, &value, &value, 1, AM_INT64, AM_SUM, -1, NULL), AM_ERR_ARG);
    OK(am_allreduce(am, NULL, &value, &value, 1, AM_INT64, AM_SUM, NULL));
    EQUAL(value, am_size(am));
}

const struct test_case reduction_cases[] = {
    CASE(every_type_with_every_operation),
    CASE(every_length_on_all_ranks_and_on_teams, .traits = CORE),
    CASE(the_callers_own_operation),
    CASE(sums_repeat_bit_for_bit_on_every_rank),
    CASE(bad_reductions_are_refused),
    END_OF_CASES,
};
