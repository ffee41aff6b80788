/* Collectives on awkward operands: NaNs, signed zeros, and buffers that overlap or are registered.
 */
#include "tests/conformance/cases/cases.h"

#include <math.h>

/* In rising order, and then two NaNs with different bits. */
static const double specials[] = {-INFINITY, -1, -0.0, 0.0, 2, INFINITY, NAN, -NAN};
enum { SPECIALS = LENGTH(specials), FIRST_NAN = SPECIALS - 2, PAIRS = SPECIALS * SPECIALS };

/* Each element has one special on one rank, and another on all the others. */
static size_t special_on(const am_t *am, int rank, size_t element)
{
    bool odd_one = (size_t)rank == element / PAIRS % (size_t)am_size(am);
    return odd_one ? element % SPECIALS : element / SPECIALS % SPECIALS;
}

static double extreme_of(const am_t *am, am_op_t op, size_t element)
{
    size_t best = special_on(am, 0, element);
    for (int rank = 0; rank < am_size(am); rank++) {
        size_t special = special_on(am, rank, element);
        if (special >= FIRST_NAN)
            return NAN;
        best = (op == AM_MIN) == (special < best) ? special : best;
    }
    return specials[best];
}

static void check_extreme(const am_t *am, double got, double expected)
{
    if (isnan(expected)) /* whichever came first, it is the same NaN */
        CHECK(isnan(got) && (am_size(am) == 1 || !signbit(got)));
    else
        CHECK(got == expected && !signbit(got) == !signbit(expected));
}

static void min_and_max_propagate_nan_and_order_zeros(am_t *am)
{
    size_t total = PAIRS * (size_t)am_size(am);
    double *doubles = allocate(total * sizeof *doubles);
    float *floats = allocate(total * sizeof *floats);
    for (int trial = 0; trial < 4; trial++) {
        am_op_t op = trial % 2 ? AM_MIN : AM_MAX;
        for (size_t i = 0; i < total; i++)
            floats[i] = (float)(doubles[i] = specials[special_on(am, am_rank(am), i)]);
        /* All at once, and in pieces that fill no whole vector. */
        for (size_t at = 0, count = trial < 2 ? total : 3; at < total; at += count) {
            count = count < total - at ? count : total - at;
            OK(am_allreduce(am, NULL, doubles + at, doubles + at, count, AM_DOUBLE, op, NULL));
            OK(am_allreduce(am, NULL, floats + at, floats + at, count, AM_FLOAT, op, NULL));
        }
        for (size_t i = 0; i < total; i++) {
            check_extreme(am, doubles[i], extreme_of(am, op, i));
            check_extreme(am, floats[i], extreme_of(am, op, i));
        }
    }
    free(doubles);
    free(floats);
}

enum call {
    REDUCE,
    GATHER,
    EXSCAN,
    SCATTER,
    ALLREDUCE,
    ALLGATHER,
    ALLGATHERV,
    ALLTOALL,
    ALLTOALLV,
    CALLS
};

static void make_call(am_t *am, am_team_t *team, enum call call, const char *in, char *out,
                      size_t size)
{
    size_t ranks = (size_t)am_size(am), sizes[MAX_RANKS], reversed[MAX_RANKS];
    for (size_t member = 0; member < ranks; member++) {
        sizes[member] = size;
        reversed[member] = (ranks - 1 - member) * size;
    }
    size_t count = ranks * size / sizeof(uint32_t);
    OK(call == REDUCE       ? am_reduce(am, team, in, out, count, AM_UINT32, AM_SUM, 0, NULL)
       : call == ALLREDUCE  ? am_allreduce(am, team, in, out, count, AM_UINT32, AM_SUM, NULL)
       : call == EXSCAN     ? am_exscan(am, team, in, out, count, AM_UINT32, AM_SUM, NULL)
       : call == GATHER     ? am_gather(am, team, in, out, size, 0, NULL)
       : call == SCATTER    ? am_scatter(am, team, in, out, size, 0, NULL)
       : call == ALLGATHER  ? am_allgather(am, team, in, out, size, NULL)
       : call == ALLGATHERV ? am_allgatherv(am, team, in, out, sizes, NULL)
       : call == ALLTOALL   ? am_alltoall(am, team, in, out, size, NULL)
                            : am_alltoallv(am, team, in, sizes, reversed, out, sizes, NULL, NULL));
}

/* out is at in, or a few bytes or most of a block to either side of it. */
static void overlapping_buffers_give_what_separate_ones_do(am_t *am)
{
    am_team_t *team;
    OK(am_team_split(am, NULL, 0, -am_rank(am), &team));
    const size_t sizes[] = {12, 1000, 4 * (size_t)scaled(40000)};
    for (size_t trial = 0; trial < CALLS * LENGTH(sizes); trial++) {
        enum call call = (enum call)(trial % CALLS);
        size_t size = sizes[trial / CALLS], total = size * (size_t)am_size(am);
        char *space = allocate(total + 2 * size), *in = space + size, *expected = allocate(total);
        char *outs[] = {in, in + 4, in - 4, in + size - 4, space + 4};
        uint64_t key = trial * MAX_RANKS + (uint64_t)am_rank(am);
        fill(in, total, key);
        make_call(am, team, call, in, expected, size);
        for (size_t i = 0; i < LENGTH(outs); i++) {
            fill(in, total, key);
            make_call(am, team, call, in, outs[i], size);
            if (call > EXSCAN || (call == EXSCAN) == (am_team_rank(am, team) > 0))
                CHECK(memcmp(outs[i], expected, call == SCATTER ? size : total) == 0);
            else
                CHECK(is_filled(in, total, key));
        }
        free(space);
        free(expected);
    }
}

static void try_registered(am_t *am, enum memory_kind kind, size_t size)
{
    size_t total = size * (size_t)am_size(am);
    struct segment segment;
    segment_open(am, &segment, 2 * total + 4, kind);
    char *in = (char *)segment.base + 4, *heap = allocate(2 * total), *expected = heap + total;
    for (enum call call = 0; call < CALLS; call++) {
        uint64_t key = (uint64_t)call * MAX_RANKS + (uint64_t)am_rank(am);
        fill(heap, total, key);
        make_call(am, NULL, call, heap, expected, size);
        char *outs[] = {in + total, heap, in};
        for (size_t i = 0; i < LENGTH(outs); i++) {
            fill(in, total, key);
            make_call(am, NULL, call, in, outs[i], size);
            if (call > EXSCAN || (call == EXSCAN) == (am_rank(am) > 0))
                CHECK(memcmp(outs[i], expected, call == SCATTER ? size : total) == 0);
        }
    }
    fill(in, total, (uint64_t)am_rank(am));
    OK(am_broadcast(am, NULL, in, total, last_rank(am), NULL));
    CHECK(is_filled(in, total, (uint64_t)last_rank(am)));
    free(heap);
    segment_close(am, &segment);
}

/* Large blocks in such buffers are fetched by their receivers. */
static void registered_buffers_give_what_others_do(am_t *am)
{
    size_t size = 4 * (size_t)(9000 + scaled(200000 / am_size(am)));
    for (enum memory_kind kind = ALLOCATED; kind <= MIXED; kind++)
        try_registered(am, kind, size);
}

static void blocks_may_share_a_source_but_not_a_destination(am_t *am)
{
    size_t sizes[MAX_RANKS], same[MAX_RANKS] = {0}, offsets[MAX_RANKS] = {0};
    int64_t in = am_rank(am), out[MAX_RANKS];
    for (int rank = 0; rank < am_size(am); rank++) {
        sizes[rank] = sizeof in;
        offsets[rank] = (size_t)(last_rank(am) - rank) * sizeof in;
    }
    offsets[0]--;
    FAILS(am_alltoallv(am, NULL, &in, sizes, same, out, sizes, offsets, NULL), AM_ERR_ARG);
    ERROR_SAYS("members 1 and 0 overlap in out");
    FAILS(am_alltoallv(am, NULL, &in, sizes, same, out, sizes, same, NULL), AM_ERR_ARG);
    offsets[0]++;
    OK(am_alltoallv(am, NULL, &in, sizes, same, out, sizes, offsets, NULL));
    for (int rank = 0; rank < am_size(am); rank++)
        EQUAL(out[last_rank(am) - rank], rank);
}

const struct test_case operand_cases[] = {
    CASE(min_and_max_propagate_nan_and_order_zeros),
    CASE(overlapping_buffers_give_what_separate_ones_do),
    CASE(registered_buffers_give_what_others_do),
    CASE(blocks_may_share_a_source_but_not_a_destination, .min_ranks = 2),
    END_OF_CASES,
};
