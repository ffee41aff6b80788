#include "bench/driver/measure.h"

#include "bench/driver/support.h"
#include "cli/quantile.h"

#include <math.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <time.h>

enum {
    SAMPLES_PAST_QUANTILE = 10,
    SLICES_TO_CALIBRATE = 64,
    FLOOD_BYTES = 8 << 20, /* from each sender, which is far more than any ring holds */
    FLOOD_OVERHEAD = 64,   /* for each message, so that empty ones are limited too */
    LONGER_FLOOD = 10,
};

bool takes_part(const struct trial *trial)
{
    return !trial->test->workload->pair || trial->peer != NO_PEER;
}

static double run_timed(struct trial *trial, uint64_t iterations)
{
    double start = seconds_now();
    if (takes_part(trial))
        trial->method->run(trial, iterations);
    double seconds = seconds_now() - start;
    trial->iterations += iterations;
    return seconds;
}

double seconds_for(struct trial *trial, uint64_t iterations)
{
    backend_barrier(trial->job);
    return job_max(trial->job, run_timed(trial, iterations));
}

static double in_unit(const struct trial *trial, double seconds, uint64_t iterations)
{
    const struct workload *workload = trial->test->workload;
    double operations = workload->operations ? workload->operations(trial) : 1;
    double rate = operations * (double)iterations / seconds;
    if (trial->test->unit == NANOSECONDS)
        return 1e9 / rate;
    return trial->test->unit == MILLIONS_PER_SECOND ? rate / 1e6 : rate * (double)trial->size / 1e9;
}

double measure_speed(struct trial *trial, uint64_t iterations)
{
    return in_unit(trial, seconds_for(trial, iterations), iterations);
}

double measure_quantile(struct trial *trial, uint64_t iterations)
{
    double quantile = trial->test->quantile;
    size_t count = (size_t)fmax((double)iterations, SAMPLES_PAST_QUANTILE / (1 - quantile));
    double *times = allocate(count * sizeof *times);
    backend_barrier(trial->job);
    for (size_t i = 0; i < count; i++)
        times[i] = run_timed(trial, 1);
    backend_barrier(trial->job);
    double seconds = quantile_of(times, count, quantile);
    free(times);
    return in_unit(trial, job_max(trial->job, trial->leads ? seconds : 0), 1);
}

/* Rank 0's own time, once a first burst has brought the ranks into step. */
double measure_bursts(struct trial *trial, uint64_t iterations)
{
    uint64_t burst = (uint64_t)trial->test->burst;
    backend_barrier(trial->job);
    run_timed(trial, burst);
    double seconds = 0;
    for (uint64_t i = 0; i < iterations; i++)
        seconds += run_timed(trial, burst);
    return in_unit(trial, job_max(trial->job, trial->leads ? seconds : 0), iterations);
}

double measure_longest_call(struct trial *trial, uint64_t iterations)
{
    trial->longest_call = 0;
    seconds_for(trial, iterations);
    return 1e9 * job_max(trial->job, trial->longest_call);
}

static double seconds_to_compute(const struct trial *trial, uint64_t slices)
{
    double start = seconds_now();
    for (uint64_t i = 0; trial->leads && i < slices; i++)
        compute_slice();
    return job_max(trial->job, seconds_now() - start);
}

/* The share of the shorter activity that the longer one hides, when they are about as long. */
double measure_overlap(struct trial *trial, uint64_t iterations)
{
    trial->slices = 0;
    double transfer = seconds_for(trial, iterations);
    double slice = seconds_to_compute(trial, SLICES_TO_CALIBRATE) / SLICES_TO_CALIBRATE;
    trial->slices = (uint64_t)ceil(transfer / (double)iterations / slice);
    double compute = seconds_to_compute(trial, trial->slices * iterations);
    double both = seconds_for(trial, iterations);
    return 100 * fmin(1, fmax(0, (transfer + compute - both) / fmin(transfer, compute)));
}

/* The largest peak of any rank, after so many floods' worth of messages. */
static double peak_after_floods(struct trial *trial, uint64_t floods)
{
    seconds_for(trial, floods * (1 + FLOOD_BYTES / (trial->size + FLOOD_OVERHEAD)));
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return job_max(trial->job, (double)usage.ru_maxrss / 1024);
}

double measure_peak_memory(struct trial *trial, uint64_t iterations)
{
    return peak_after_floods(trial, iterations * LONGER_FLOOD);
}

double measure_memory_growth(struct trial *trial, uint64_t iterations)
{
    double before = peak_after_floods(trial, iterations);
    return measure_peak_memory(trial, iterations) - before;
}

double measure_cpu_share(struct trial *trial, uint64_t iterations)
{
    backend_barrier(trial->job);
    clock_t start = clock();
    double seconds = run_timed(trial, iterations);
    double used = (double)(clock() - start) / CLOCKS_PER_SEC;
    return job_max(trial->job, trial->leads ? 100 * used / seconds : 0);
}
