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
