/* am-fft: HPC Challenge's distributed FFT. transform.c is the heart of it. */
#include <fftw3.h>
#include <inttypes.h>

#include "examples/fft/check.h"
#include "examples/fft/transform.h"

static const char USAGE[] =
    "Usage: [amrun -n RANKS] am-fft [--log2-size N] [OPTION]...\n"
    "Distributed 1-D complex FFT in double precision, with input and output in natural order.\n"
    "The result is checked against FFTW, and by the inverse transform.\n"
    "\n"
    "  --log2-size N  transform 2^N random points (20)\n"
    "  --repeat R     transform R times, and report the fastest (3)\n"
    "  --no-overlap   wait for each transfer before computing\n"
    "  --json         print the results as JSON\n"
    "  --help, --version\n";

enum {
    MAX_LOG2_SIZE = 48,
    TUNED_FROM_LOG2_SIZE = 20, /* below, FFTW's trials would take longer than all else */
};

typedef struct settings {
    uint64_t log2_size, repeat;
    bool no_overlap, json;
} settings_t;

typedef struct times {
    double total, computing;
} times_t;

static settings_t parse_settings(const job_t *job, int argc, char **argv)
{
    settings_t s = {.log2_size = 20, .repeat = 3};
    const option_spec_t specs[] = {
        {"log2-size", .number = &s.log2_size, 1, MAX_LOG2_SIZE},
        {"repeat", .number = &s.repeat, 1, 1000000},
        {"no-overlap", .flag = &s.no_overlap},
        {"json", .flag = &s.json},
        {0},
    };
    job_parse_options(job, argc, argv, specs, USAGE);
    return s;
}

static void refuse_if_too_large(const job_t *job, uint64_t log2_size, size_t rows, size_t columns)
{
    double share = ceil((double)rows / job->ranks) * (double)columns; /* rows are the fewer */
    double needed = 3 * share * sizeof(complex_t) + transform_bytes(job, rows, columns) +
                    check_bytes(rows * columns);
    double available = job_memory_per_rank(job);
    if (needed > available)
        job_fail(job, EXIT_BAD_INPUT,
                 "2^%" PRIu64 " points cannot fit in memory: each rank needs %.2f GiB and has "
                 "%.2f; use a smaller size or more hosts",
                 log2_size, needed / 0x1p30, available / 0x1p30);
}

/* Returns the fastest run's times, each the longest of any rank. */
static times_t run_transform(const job_t *job, const vector_t *in, vector_t *out,
                             transform_options_t options, uint64_t repeat)
{
    vector_t scratch = vector_create(job, out->rows, out->columns);
    transform_t *transform = transform_create(job, in, &scratch, out, options);
    times_t best = {.total = INFINITY};
    for (uint64_t run = 0; run < repeat; run++) {
        double start = job_start_clock(job);
        times_t taken = {.computing = transform_run(transform)};
        taken.total = job_seconds() - start;
        must(am_allreduce(job->am, NULL, &taken, &taken, 2, AM_DOUBLE, AM_MAX, NULL));
        best = taken.total < best.total ? taken : best;
    }
    transform_free(transform);
    shared_free(job, &scratch.shared);
    return best;
}

static void require_tolerable(const job_t *job, double error, const char *check)
{
    if (error > TOLERANCE)
        job_fail(job, EXIT_RUN_FAILED, "the check %s failed: the error is %.3g, and may be %d",
                 check, error, TOLERANCE);
}

int main(int argc, char **argv)
{
    job_t job = job_start();
    settings_t s = parse_settings(&job, argc, argv);
    size_t points = (size_t)1 << s.log2_size, rows = (size_t)1 << s.log2_size / 2, compared;
    refuse_if_too_large(&job, s.log2_size, rows, points / rows);
    vector_t in = vector_create(&job, rows, points / rows);
    vector_t out = vector_create(&job, points / rows, rows);
    for (size_t i = 0; i < vector_count(&in); i++)
        in.values[i] = input_at(vector_first(&in) + i);

    job_progress(&job, "transforming");
    transform_options_t forward = {FFTW_FORWARD, s.log2_size >= TUNED_FROM_LOG2_SIZE, s.no_overlap};
    times_t best = run_transform(&job, &in, &out, forward, s.repeat);
    job_progress(&job, "checking");
    double fftw_error = check_with_fftw(&job, &in, &out, &compared);
    require_tolerable(&job, fftw_error, "against FFTW");
    run_transform(&job, &out, &in, (transform_options_t){.sign = FFTW_BACKWARD}, 1);
    double inverse_error = check_round_trip(&job, &in);
    require_tolerable(&job, inverse_error, "by the inverse transform");
    shared_free(&job, &in.shared);
    shared_free(&job, &out.shared);
    fftw_cleanup();

    double operations = 5 * (double)points * (double)s.log2_size;
    job_report(&job,
               json_pack("{si sI si sb sf sf sf sf sf sI ss}", "log2_size", (int)s.log2_size,
                         "points", (json_int_t)points, "ranks", job.ranks, "overlap", !s.no_overlap,
                         "time", best.total, "gflops", operations / best.total / 1e9,
                         "compute_time", best.computing, "inverse_error", inverse_error,
                         "fftw_error", fftw_error, "points_compared", (json_int_t)compared, "check",
                         "passed"),
               s.json);
}
