/*
 * Small OpenSHMEM operations from PE 0 to PE 1, and small collectives. It uses only the standard's
 * calls, so any implementation's compiler builds it. Each figure is a median, in nanoseconds. Where
 * shmem_ptr works, the bare instruction is timed in turn with the call.
 */
#include <shmem.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { SAMPLES = 15, WORDS = 512, WINDOW = 4096 };
#define SAMPLE_NS 4e6

static long *words, *mapped, fetched;
static long sync_arrays[2][SHMEM_REDUCE_SYNC_SIZE], work[2][SHMEM_REDUCE_MIN_WRKDATA_SIZE + 1];

#define LOOP(name, statement)                                                                      \
    static void name(long count)                                                                   \
    {                                                                                              \
        for (long i = 0; i < count; i++) {                                                         \
            statement;                                                                             \
        }                                                                                          \
    }
/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define STREAM(name, statement) LOOP(name, statement; if (i % WINDOW == WINDOW - 1) shmem_quiet())

LOOP(bare_store, ((volatile long *)mapped)[i % WORDS] = i)
LOOP(bare_load, fetched += ((volatile long *)mapped)[i % WORDS])
LOOP(bare_fetch_add, fetched += atomic_fetch_add((_Atomic long *)&mapped[i % WORDS], 1))
STREAM(put, shmem_long_p(&words[i % WORDS], i, 1))
STREAM(put_nbi, shmem_long_put_nbi(&words[i % WORDS], &fetched, 1, 1))
STREAM(add, shmem_long_atomic_add(&words[i % WORDS], 1, 1))
LOOP(get, fetched += shmem_long_g(&words[i % WORDS], 1))
LOOP(fetch_add, fetched += shmem_long_atomic_fetch_add(&words[i % WORDS], 1, 1))
LOOP(barrier, shmem_barrier_all())
LOOP(reduce, shmem_long_sum_to_all(&words[i % 2], &words[2], 1, 0, 0, shmem_n_pes(), work[i % 2],
                                   sync_arrays[i % 2]))

static const struct measure {
    const char *name;
    void (*run)(long count), (*bare)(long count);
    int is_collective;
} measures[] = {
    {"put", put, bare_store, 0},     {"put_nbi", put_nbi, bare_store, 0},
    {"get", get, bare_load, 0},      {"fetch_add", fetch_add, bare_fetch_add, 0},
    {"add", add, bare_fetch_add, 0}, {"barrier", barrier, NULL, 1},
    {"reduce", reduce, NULL, 1},
};

static double now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

/* PE 0's time for each. The other PEs wait in the library, where all implementations serve. */
static double sample(void (*run)(long count), int is_collective, long count)
{
    static double elapsed;
    shmem_barrier_all();
    double start = now_ns();
    if (is_collective || shmem_my_pe() == 0)
        run(count);
    shmem_quiet();
    elapsed = now_ns() - start;
    shmem_barrier_all();
    return shmem_double_g(&elapsed, 0) / (double)count;
}

static int compare(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(double *values)
{
    qsort(values, SAMPLES, sizeof *values, compare);
    return values[SAMPLES / 2];
}

static void report(const struct measure *measure, int has_bare)
{
    long count = 16;
    while (sample(measure->run, measure->is_collective, count) * (double)count < SAMPLE_NS)
        count *= 2;
    double calls[SAMPLES], bare[SAMPLES];
    for (int i = 0; i < SAMPLES; i++) {
        calls[i] = sample(measure->run, measure->is_collective, count);
        bare[i] = has_bare ? sample(measure->bare, 0, count) : 0;
    }
    if (shmem_my_pe() != 0)
        return;
    printf("%s: %.2f\n", measure->name, median(calls));
    if (has_bare)
        printf("%s_bare: %.2f\n", measure->name, median(bare));
}

int main(void)
{
    static int is_mapped;
    for (int i = 0; i < SHMEM_REDUCE_SYNC_SIZE; i++)
        sync_arrays[0][i] = sync_arrays[1][i] = SHMEM_SYNC_VALUE;
    shmem_init();
    words = shmem_calloc(WORDS, sizeof *words);
    if (shmem_n_pes() < 2 || !words) {
        fputs("shmem: this needs two PEs or more, and 4 KiB of their heaps\n", stderr);
        shmem_global_exit(2);
    }
    mapped = shmem_ptr(words, 1);
    is_mapped = mapped != NULL;
    shmem_barrier_all();
    for (size_t i = 0; i < sizeof measures / sizeof *measures; i++)
        report(&measures[i], shmem_int_g(&is_mapped, 0) && measures[i].bare);
    shmem_finalize();
    return 0;
}
