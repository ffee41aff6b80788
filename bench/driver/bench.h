/*
 * What the driver shares with its two back ends, libam and MPI.
 *
 * A workload says what must be moved and how to check it. A test measures a workload in some unit.
 * A method is one back end's way to do a workload; a trial is a test, a method and a size.
 */
#ifndef BENCH_DRIVER_BENCH_H
#define BENCH_DRIVER_BENCH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define NO_PEER (-1)
#define WINDOW 64 /* operations in flight in a stream, as in the OSU benchmarks */

/* Who calls the library. It is fixed at start-up, so all the tests of a run must agree on it. */
enum threading { ONE_THREAD, MANY_THREADS, PROGRESS_THREAD };

struct job {
    int rank;
    int ranks;
    int ranks_on_host;
    int partner;       /* rank 0's, in tests of a pair */
    struct link *link; /* the back end's */
    struct bare *bare; /* NULL outside the pair, or if the pair shares no memory */
};

struct trial {
    struct job *job;
    const struct test *test;
    const struct method *method;
    size_t size;
    bool leads; /* rank 0 */
    int peer;   /* the other rank of the pair, or NO_PEER */
    int left;   /* neighbours in a ring */
    int right;
    char *out;
    char *in;
    size_t out_size;
    size_t in_size;
    uint64_t seed;           /* changes the data from one sample to the next */
    uint64_t iterations;     /* run since the buffers were filled */
    uint64_t sum;            /* of all that this rank read or fetched in them */
    uint64_t slices;         /* of computation, to do during each transfer */
    double longest_call;     /* in seconds, of the calls that the method times */
    struct channel *channel; /* the back end's */
};

struct workload {
    bool pair;        /* only rank 0 and its partner take part */
    bool fixed_size;  /* --sizes does not apply */
    bool single_pass; /* a sample is one iteration, however short */
    bool needs_bare;  /* the pair must share memory */
    size_t granule;   /* sizes are rounded up to a multiple of this, if set */
    /* Sets out_size and in_size. */
    void (*plan)(struct trial *trial);
    void (*fill)(struct trial *trial);
    /* Whether what this rank received is right. Called on all that take part; optional. */
    bool (*check)(const struct trial *trial);
    /* In one iteration. NULL means one. */
    double (*operations)(const struct trial *trial);
};

extern const struct workload ping_pong, stream, batched_stream, packed_stream;
extern const struct workload notified_put, overlapped_send, remote_calls;
extern const struct workload remote_put, remote_get, fetch_add, compare_swap, strided_put;
extern const struct workload barrier, broadcast, reduce, allreduce, allgather, alltoall;
extern const struct workload ring_exchange, random_access, kept_updates, transpose;
extern const struct workload bare_ping_pong, bare_stream, local_copy;
extern const struct workload flood, slow_flood, idle_wait, counted_send;

enum unit { NANOSECONDS, MILLIONS_PER_SECOND, GIGABYTES_PER_SECOND, PERCENT, MEBIBYTES };

struct test {
    const char *name;
    const char *help;
    const struct workload *workload;
    size_t default_size;
    /* Collective. Takes one sample, on filled buffers. NULL means by timing the iterations. */
    double (*measure)(struct trial *trial, uint64_t iterations);
    double quantile;
    enum unit unit;
    enum threading threading;
    int threads;   /* that make remote calls */
    int burst;     /* iterations that are answered together */
    bool works;    /* the sender does work of its own between sends */
    bool reads;    /* the receiver reads every byte */
    bool echoes;   /* each rank sends back what it has just received */
    bool two_way;  /* both ranks of the pair send */
    bool windowed; /* wait once for a window of operations, not for each */
    bool shuffled; /* the ring's order is random */
    bool rows;     /* the face is made of whole rows */
};

/* Where the buffers come from: malloc, or the library (a window, in MPI). */
enum memory { PRIVATE, REGISTERED };

struct method {
    const struct workload *workload;
    const char *name;
    void (*run)(struct trial *trial, uint64_t iterations);
    void (*prepare)(struct trial *trial); /* optional, and called on every rank */
    enum memory memory;
};

/* ---- What a back end provides. Its failures end the program. ---- */

typedef int rank_main_t(struct job *job, void *argument);

extern const char backend_summary[];
extern const struct method *const backend_methods[];

/* Joins the job, runs rank_main for each of this process's ranks, and returns an exit status. */
int backend_run(int threads, enum threading threading, rank_main_t *rank_main, void *argument);
const char *backend_library(void);
const char *backend_route(const struct job *job, int rank);
/* Collective. On return no rank needs a further call from this one, and memory is up to date. */
void backend_barrier(struct job *job);
void backend_allgather(struct job *job, const void *mine, void *all, size_t size);
/* Collective. Provides the trial's buffers and channel. */
void backend_open(struct trial *trial);
void backend_close(struct trial *trial);

#endif
