/* How much of a collective is left to do when its last rank arrives. */
#include "cli/job.h"

#include <stdlib.h>
#include <unistd.h>

static const char usage[] =
    "Usage: LAUNCHER late [--size BYTES] [--delay MS] [--repeat N] [--json]\n"
    "Times an allreduce and an alltoall of BYTES (4194304) on each rank, from one rank's call\n"
    "until all have finished, when that rank is on time and when it is MS (30) late.\n"
    "Each rank takes that part in turn. The figures are means of N (16) calls.\n";

struct trial {
    const job_t *job;
    double *in, *out;
    size_t block; /* elements for each rank */
};

static double time_call(const struct trial *trial, bool reduces, int timer, uint64_t delay_ms)
{
    const job_t *job = trial->job;
    size_t count = trial->block * (size_t)job->ranks;
    for (size_t i = 0; i < count; i++) {
        trial->in[i] = job->rank + 1;
        trial->out[i] = 0;
    }
    must(am_barrier(job->am));
    must(am_flush(job->am));
    if (job->rank == timer && delay_ms)
        usleep((useconds_t)delay_ms * 1000);
    double start = job_seconds();
    must(reduces
             ? am_allreduce(job->am, NULL, trial->in, trial->out, count, AM_DOUBLE, AM_SUM, NULL)
             : am_alltoall(job->am, NULL, trial->in, trial->out, trial->block * sizeof(double),
                           NULL));
    must(am_barrier(job->am));
    double seconds = job_reduce_real(job, job->rank == timer ? job_seconds() - start : 0, AM_MAX);
    uint64_t wrong = 0;
    for (size_t i = 0, ranks = (size_t)job->ranks; i < count; i++)
        wrong +=
            (size_t)trial->out[i] != (reduces ? ranks * (ranks + 1) / 2 : i / trial->block + 1);
    if (job_reduce(job, wrong, AM_SUM))
        job_fail(job, EXIT_RUN_FAILED, "a result is wrong");
    return seconds;
}

int main(int argc, char **argv)
{
    uint64_t size = 4 << 20, delay_ms = 30, repeat = 16;
    bool json = false;
    job_t job = job_start();
    const option_spec_t specs[] = {
        {"size", .number = &size, (int64_t)sizeof(double) * job.ranks, 1 << 30},
        {"delay", .number = &delay_ms, 1, 10000},
        {"repeat", .number = &repeat, 1, 1000000},
        {"json", .flag = &json},
        {0}};
    job_parse_options(&job, argc, argv, specs, usage);
    struct trial trial = {&job, job_alloc(size, 1), job_alloc(size, 1),
                          size / sizeof(double) / (size_t)job.ranks};
    double ms[4] = {0};
    for (uint64_t round = 0; round <= repeat; round++) {
        for (int kind = 0; kind < 4; kind++) {
            double seconds = time_call(&trial, kind < 2, (int)(round % (uint64_t)job.ranks),
                                       kind % 2 ? delay_ms : 0);
            ms[kind] += round ? seconds * 1e3 / (double)repeat : 0; /* the first makes the links */
        }
    }
    free(trial.in);
    free(trial.out);
    job_report(&job,
               json_pack("{si sf sf sf sf ss}", "ranks", job.ranks, "allreduce_on_time_ms", ms[0],
                         "allreduce_after_late_ms", ms[1], "alltoall_on_time_ms", ms[2],
                         "alltoall_after_late_ms", ms[3], "check", "passed"),
               json);
}
