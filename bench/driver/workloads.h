/* The data layouts and the computation that both back ends share, so that they do the same work. */
#ifndef BENCH_DRIVER_WORKLOADS_H
#define BENCH_DRIVER_WORKLOADS_H

#include "bench/driver/bench.h"

/* Fills trial->out with doubles, and clears trial->in. */
void fill_numbers(struct trial *trial);

/* What a ping-pong sends, after its first message. */
static inline const char *reply_buffer(const struct trial *trial)
{
    return trial->test->echoes ? trial->in : trial->out;
}

/* A stream's receiver has this many buffers. One that reads nothing has one, as in OSU's tests. */
size_t stream_slots(const struct trial *trial);

/* The sender's own work: two stores to a table that stays in its cache, as a histogram makes. */
enum { WORK_TABLE_WORDS = 256 };
extern _Thread_local volatile uint64_t work_table[WORK_TABLE_WORDS];

static inline void work_between_sends(uint64_t step)
{
    work_table[step % WORK_TABLE_WORDS] = step;
    work_table[step * 37 % WORK_TABLE_WORDS] = step;
}

/* How a program packs and unpacks words when it batches them itself. */
static inline void pack_words(uint64_t *words, size_t count, const char *from)
{
    for (size_t i = 0; i < count; i++)
        words[i] = *(const volatile uint64_t *)(const void *)from;
}

static inline uint64_t unpack_words(const uint64_t *words, size_t count, char *into)
{
    volatile uint64_t *last = (void *)into;
    uint64_t sum = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t word = words[i];
        *last = word;
        sum += word;
    }
    return sum;
}

/* ---- Remote calls: each of rank 0's threads sends the word in trial->out, and gets it back ----
 */

enum { CALLERS_MAX = 16 };

/* Makes so many calls, one at a time, and returns the sum of the replies. */
typedef uint64_t caller_t(struct trial *trial, int thread, uint64_t calls);
/* Runs the test's threads to their end, and adds what they return to trial->sum. */
void run_callers(struct trial *trial, caller_t *caller, uint64_t calls);

enum { SLOW_MESSAGES = 2000 }; /* in a flood of slow handlers */

static inline char *broadcast_buffer(const struct trial *trial, int root)
{
    return root == trial->job->rank ? trial->out : trial->in + (size_t)root * trial->size;
}

/* A face of a cube of doubles that has one layer of ghost cells. Distances are in bytes. */
enum { FACE_EDGE = 128, CUBE_EDGE = FACE_EDGE + 2 };
struct face {
    size_t offset;
    size_t cell_stride;
    size_t line_stride;
};
struct face face_of(const struct trial *trial);

/* ---- HPC Challenge's PTRANS: each rank holds one square block for every rank ---- */

size_t transpose_block_size(const struct trial *trial);
/* Adds the transpose of a block from source to this rank's result. */
void transpose_add(struct trial *trial, int source, const void *block);

/* ---- HPC Challenge's RandomAccess: trial->in is this rank's part of the table ---- */

#define LOOK_AHEAD 1024 /* the most updates that a rank may hold back */

struct updates {
    uint64_t value;
    uint64_t left;
    unsigned table_bits;
    unsigned ranks;
};

/* This rank's part of the stream of updates. */
struct updates updates_begin(const struct trial *trial);
void updates_apply(struct trial *trial, const uint64_t *values, size_t count);
/* Sorts the next LOOK_AHEAD updates, or all that are left, into buckets of that size by owner. */
void updates_sort(struct updates *updates, uint64_t *buckets, int *counts);
/* The same work with every bucket applied where it was made: what free messages would allow. */
void run_kept_updates(struct trial *trial, uint64_t iterations);

/* Multiplies by x, modulo x^64 + x^2 + x + 1 over GF(2). */
static inline uint64_t update_after(uint64_t value)
{
    return value << 1 ^ (-(value >> 63) & 7);
}

static inline int update_owner(const struct updates *updates, uint64_t value)
{
    uint64_t above_index = value >> updates->table_bits;
    unsigned ranks = updates->ranks;
    return (int)(ranks & (ranks - 1) ? above_index % ranks : above_index & (ranks - 1));
}

#endif
