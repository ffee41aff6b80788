/* The data, computation and checks of HPC Challenge's RandomAccess and PTRANS. */
#include "bench/driver/support.h"
#include "bench/driver/workloads.h"

#include <math.h>
#include <stdlib.h>
#include <sys/mman.h>

#define HUGE_PAGE (2 * MIB)

enum { UPDATES_PER_WORD = 4, PREFETCH_DISTANCE = 32, TILE = 16 };

/* ---- RandomAccess ---- */

/* The table is the largest power of two that the size allows. */
static unsigned table_bits(const struct trial *trial)
{
    return 63U - (unsigned)__builtin_clzll(trial->size / sizeof(uint64_t) | 1);
}

static void plan_table(struct trial *trial)
{
    trial->out_size = 0;
    trial->in_size = sizeof(uint64_t) << table_bits(trial);
}

static uint64_t global_index(const struct trial *trial, int rank, uint64_t index)
{
    return ((uint64_t)rank << table_bits(trial)) + index;
}

static void fill_table(struct trial *trial)
{
    uint64_t *table = (void *)trial->in;
    uint64_t first = global_index(trial, trial->job->rank, 0);
    /* On small pages the test would time the TLB. Where huge ones are not to be had, it does. */
    if (trial->in_size >= HUGE_PAGE && madvise(table, trial->in_size, MADV_HUGEPAGE) == 0)
        madvise(table, trial->in_size, MADV_DONTNEED);
    for (size_t i = 0; i < trial->in_size / sizeof *table; i++)
        table[i] = first + i;
}

static uint64_t polynomial_product(uint64_t a, uint64_t b)
{
    uint64_t product = 0;
    for (; b; b >>= 1, a = update_after(a))
        if (b & 1)
            product ^= a;
    return product;
}

/* The stream's value at a position is x to that power. */
static uint64_t update_at(uint64_t position)
{
    uint64_t value = 1;
    for (uint64_t power = 2; position; position >>= 1, power = polynomial_product(power, power))
        if (position & 1)
            value = polynomial_product(value, power);
    return value;
}

struct updates updates_begin(const struct trial *trial)
{
    uint64_t count = (uint64_t)UPDATES_PER_WORD << table_bits(trial);
    return (struct updates){.value = update_at(count * (uint64_t)trial->job->rank),
                            .left = count,
                            .table_bits = table_bits(trial),
                            .ranks = (unsigned)trial->job->ranks};
}

void updates_sort(struct updates *updates, uint64_t *buckets, int *counts)
{
    struct updates next = *updates;
    uint64_t count = least(next.left, LOOK_AHEAD);
    memset(counts, 0, next.ranks * sizeof *counts);
    for (uint64_t i = 0; i < count; i++) {
        next.value = update_after(next.value);
        int owner = update_owner(&next, next.value);
        buckets[(size_t)owner * LOOK_AHEAD + (size_t)counts[owner]++] = next.value;
    }
    next.left -= count;
    *updates = next;
}

void updates_apply(struct trial *trial, const uint64_t *values, size_t count)
{
    uint64_t *table = (void *)trial->in;
    uint64_t mask = trial->in_size / sizeof *table - 1;
    for (size_t i = 0; i < least(count, PREFETCH_DISTANCE); i++)
        __builtin_prefetch(&table[values[i] & mask], 1);
    for (size_t i = 0; i < count; i++) {
        if (i + PREFETCH_DISTANCE < count)
            __builtin_prefetch(&table[values[i + PREFETCH_DISTANCE] & mask], 1);
        table[values[i] & mask] ^= values[i];
    }
}

/* Linear in change, so the signatures of a word's updates combine into that of their effect. */
static uint64_t signature(uint64_t index, uint64_t change)
{
    uint64_t hash = scramble(index + 1);
    unsigned turn = (unsigned)(hash >> 58) | 1;
    return (change & hash) ^ (change << turn | change >> (64 - turn));
}

/* One update that is lost, repeated or misplaced shows, and no rank replays another's stream. */
static bool check_table(const struct trial *trial)
{
    const uint64_t *table = (void *)trial->in;
    uint64_t words = trial->in_size / sizeof *table;
    uint64_t first = global_index(trial, trial->job->rank, 0);
    uint64_t difference = 0;
    bool kept = trial->test->workload == &kept_updates;
    for (uint64_t i = 0; i < words; i++)
        difference ^= signature(first + i, table[i] ^ (first + i));
    for (struct updates next = updates_begin(trial); next.left; next.left--) {
        next.value = update_after(next.value);
        uint64_t owner = (uint64_t)(kept ? trial->job->rank : update_owner(&next, next.value));
        difference ^= signature(owner * words + (next.value & (words - 1)), next.value);
    }
    return job_xor(trial->job, difference) == 0;
}

static double count_updates(const struct trial *trial)
{
    return (double)updates_begin(trial).left * trial->job->ranks;
}

/* A second pass would undo the first, and leave nothing to check. */
const struct workload random_access = {.single_pass = true,
                                       .plan = plan_table,
                                       .fill = fill_table,
                                       .check = check_table,
                                       .operations = count_updates};

const struct workload kept_updates = {.single_pass = true,
                                      .plan = plan_table,
                                      .fill = fill_table,
                                      .check = check_table,
                                      .operations = count_updates};

void run_kept_updates(struct trial *trial, uint64_t iterations)
{
    (void)iterations;
    int ranks = trial->job->ranks;
    uint64_t *buckets = allocate((size_t)ranks * LOOK_AHEAD * sizeof *buckets);
    int counts[ranks];
    for (struct updates next = updates_begin(trial); next.left;) {
        updates_sort(&next, buckets, counts);
        for (int rank = 0; rank < ranks; rank++)
            updates_apply(trial, buckets + rank * LOOK_AHEAD, (size_t)counts[rank]);
    }
    free(buckets);
}

/* ---- PTRANS ---- */

static size_t block_edge(const struct trial *trial)
{
    double numbers = (double)trial->size / sizeof(double) / trial->job->ranks;
    return (size_t)fmax(1, sqrt(numbers));
}

size_t transpose_block_size(const struct trial *trial)
{
    return block_edge(trial) * block_edge(trial) * sizeof(double);
}

static void plan_matrix(struct trial *trial)
{
    trial->out_size = trial->in_size = transpose_block_size(trial) * (size_t)trial->job->ranks;
}

void transpose_add(struct trial *trial, int source, const void *block)
{
    size_t edge = block_edge(trial);
    const double *from = block;
    double *to = (double *)(void *)trial->in + (size_t)source * edge * edge;
    for (size_t top = 0; top < edge; top += TILE)
        for (size_t left = 0; left < edge; left += TILE)
            for (size_t row = top; row < least(top + TILE, edge); row++)
                for (size_t column = left; column < least(left + TILE, edge); column++)
                    to[row * edge + column] += from[column * edge + row];
}

static bool check_matrix(const struct trial *trial)
{
    size_t edge = block_edge(trial);
    size_t my_block = (size_t)trial->job->rank * edge * edge;
    const double *next = (void *)trial->in;
    for (int source = 0; source < trial->job->ranks; source++) {
        uint64_t key = pattern_key(trial, source, 0);
        for (size_t row = 0; row < edge; row++) {
            for (size_t column = 0; column < edge; column++) {
                double added = pattern_number(key, my_block + column * edge + row);
                if (*next++ != added * (double)trial->iterations)
                    return false;
            }
        }
    }
    return true;
}

/* The rate counts the bytes of the whole matrix. */
static double count_sizes(const struct trial *trial)
{
    return (double)trial->in_size * trial->job->ranks / fmax(1, (double)trial->size);
}

const struct workload transpose = {
    .plan = plan_matrix, .fill = fill_numbers, .check = check_matrix, .operations = count_sizes};
