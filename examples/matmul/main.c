/* am-matmul: a distributed dense matrix product. summa.c is the heart of it. */
#include <inttypes.h>
#include <math.h>

#include "cli/job.h"
#include "cli/output.h"
#include "cli/random.h"
#include "examples/matmul/blas.h"
#include "examples/matmul/check.h"
#include "examples/matmul/files.h"
#include "examples/matmul/summa.h"

static const char USAGE[] =
    "Usage: [amrun -n RANKS] am-matmul [--size N] [OPTION]...\n"
    "       [amrun -n RANKS] am-matmul --a FILE --b FILE [OPTION]...\n"
    "Distributed matrix multiply, C = A B, in double precision. Every result is checked.\n"
    "\n"
    "  --size N       multiply two random N x N matrices (2048)\n"
    "  --a FILE       A, as a Matrix Market array or coordinate file\n"
    "  --b FILE       B, likewise\n"
    "  --output FILE  write C as a Matrix Market array, at full precision\n"
    "  --panel W      columns of A and rows of B in one step (256)\n"
    "  --repeat R     multiply R times, and report the fastest (1)\n"
    "  --no-overlap   fetch and multiply in separate phases\n"
    "  --json         print the results as JSON\n"
    "  --help, --version\n";

#define MAX_DIMENSION ((size_t)INT_MAX) /* BLAS takes sizes as int */

typedef struct settings {
    uint64_t size, panel, repeat;
    const char *a, *b, *output;
    bool no_overlap, json;
} settings_t;

static settings_t parse_settings(const job_t *job, int argc, char **argv)
{
    settings_t s = {.panel = 256, .repeat = 1};
    const option_spec_t specs[] = {
        {"size", .number = &s.size, 1, MAX_DIMENSION},
        {"a", .text = &s.a},
        {"b", .text = &s.b},
        {"output", .text = &s.output},
        {"panel", .number = &s.panel, 1, MAX_DIMENSION},
        {"repeat", .number = &s.repeat, 1, 1000000},
        {"no-overlap", .flag = &s.no_overlap},
        {"json", .flag = &s.json},
        {0},
    };
    job_parse_options(job, argc, argv, specs, USAGE);
    /* Not with --output: forgetting the inputs must not replace a file with random numbers. */
    if (!s.size && !s.a && !s.b && !s.output)
        s.size = 2048;
    if (s.size ? s.a || s.b : !s.a || !s.b)
        job_fail(job, EXIT_BAD_INPUT, "give either --size, or both --a and --b; see --help");
    return s;
}

/* What this rank needs for its parts, the panels in flight and the check's vectors. */
static double bytes_needed(const product_t *p)
{
    double rows = (double)p->c.local_rows, columns = (double)p->c.local_columns;
    double parts =
        rows * ((double)p->a.local_columns + columns) + (double)p->b.local_rows * columns;
    double panels = (double)(summa_deepest_window(p) * p->panel) *
                    (rows * (p->c.columns.parts > 1) + columns * (p->c.rows.parts > 1));
    return (parts + panels + 2 * (double)(2 * p->m + p->k + p->n)) * sizeof(double);
}

/* origin says, for an error, where the shapes came from. */
static product_t create_product(const job_t *job, const settings_t *settings, size_t m, size_t k,
                                size_t n, const char *origin)
{
    product_t product = product_plan(job, m, k, n, settings->panel);
    double needed = job_reduce_real(job, bytes_needed(&product), AM_MAX);
    double available = job_memory_per_rank(job);
    if (needed > available)
        job_fail(job, EXIT_BAD_INPUT,
                 "%s%zu x %zu times %zu x %zu cannot fit in memory as dense matrices: a rank needs "
                 "%.1f GiB and has %.1f; use more hosts",
                 origin, m, k, k, n, needed / 0x1p30, available / 0x1p30);
    if (m > MAX_DIMENSION || k > MAX_DIMENSION || n > MAX_DIMENSION)
        job_fail(job, EXIT_BAD_INPUT, "%sa matrix may have at most %zu rows or columns", origin,
                 MAX_DIMENSION);
    product_allocate(&product);
    return product;
}

static product_t generate(const job_t *job, const settings_t *settings)
{
    size_t size = settings->size;
    product_t product = create_product(job, settings, size, size, size, "");
    job_progress(job, "generating the matrices");
    matrix_fill_random(&product.a, random_mix(1));
    matrix_fill_random(&product.b, random_mix(2));
    return product;
}

static product_t load(const job_t *job, const settings_t *settings)
{
    matrix_file_t a, b;
    matrix_file_open(job, &a, settings->a);
    matrix_file_open(job, &b, settings->b);
    char origin[2 * PATH_MAX];
    snprintf(origin, sizeof origin, "%s:%" PRIu64 " and %s:%" PRIu64 ": ", settings->a, a.size_line,
             settings->b, b.size_line);
    if (a.columns != b.rows)
        job_fail(job, EXIT_BAD_INPUT,
                 "%sthe shapes do not match: A is %zu x %zu, so B needs %zu rows, but is %zu x %zu",
                 origin, a.rows, a.columns, a.columns, b.rows, b.columns);
    product_t product = create_product(job, settings, a.rows, a.columns, b.columns, origin);
    matrix_file_read(job, &a, &product.a);
    matrix_file_read(job, &b, &product.b);
    return product;
}

/* Returns the fastest run's times, and stores the largest error of any. */
static summa_times_t multiply_and_check(product_t *product, const settings_t *settings,
                                        double *error)
{
    summa_times_t best = {.total = INFINITY};
    *error = 0;
    for (uint64_t run = 0; run < settings->repeat; run++) {
        summa_times_t times =
            summa_run(product, settings->no_overlap ? SUMMA_PHASED : SUMMA_OVERLAPPED);
        best = times.total < best.total ? times : best;
        job_progress(product->job, "checking");
        *error = fmax(*error, check_product(product));
        if (isinf(*error))
            job_fail(product->job, EXIT_RUN_FAILED,
                     "the check failed: the product overflows double precision; scale the input");
        if (*error > 1)
            job_fail(product->job, EXIT_RUN_FAILED,
                     "the check failed: the error is %.3g times what rounding explains", *error);
    }
    return best;
}

/* What overlap saved, as a share of the most that it could: the shorter of the two activities. */
static double hidden_share(summa_times_t times)
{
    double shorter = fmin(times.multiplying, times.fetching);
    double saved = times.multiplying + times.fetching - times.total;
    return shorter > 0 ? fmax(0, fmin(1, saved / shorter)) : 0;
}

static json_t *describe(const product_t *product, summa_times_t times, bool overlap, double error)
{
    double operations = 2 * (double)product->m * (double)product->k * (double)product->n;
    double rate = operations ? operations / times.total : 0, alone = blas_measure_rate(product);
    int ranks = product->job->ranks;
    return json_pack(
        "{si si si si s[ii] si sb sf sf sf sf sf sf sf sf ss}", "m", (int)product->m, "k",
        (int)product->k, "n", (int)product->n, "ranks", ranks, "grid", (int)product->c.rows.parts,
        (int)product->c.columns.parts, "panel", (int)product->panel, "overlap", overlap, "time",
        times.total, "gflops", rate / 1e9, "dgemm_gflops", alone / 1e9, "efficiency",
        alone > 0 ? rate / (ranks * alone) : 0, "compute_time", times.multiplying,
        "communication_time", times.fetching, "hidden_share",
        overlap && ranks > 1 ? hidden_share(times) : 0, "check_error", error, "check", "passed");
}

int main(int argc, char **argv)
{
    blas_use_one_thread();
    job_t job = job_start();
    settings_t settings = parse_settings(&job, argc, argv);
    if (settings.output) {
        output_probe(&job, settings.output, settings.a);
        output_probe(&job, settings.output, settings.b);
    }
    product_t product = settings.size ? generate(&job, &settings) : load(&job, &settings);

    double error;
    summa_times_t times = multiply_and_check(&product, &settings, &error);
    if (settings.output)
        matrix_file_write(&job, &product.c, settings.output);
    if (!settings.no_overlap) {
        job_progress(&job, "timing the communication alone");
        times.fetching = summa_run(&product, SUMMA_FETCH_ONLY).fetching;
    }
    /* A get from mapped memory is a copy by the same core, which no computation can hide. */
    bool can_hide = !settings.no_overlap && shared_is_networked(&job, &product.shared_a);
    product_free(&product); /* first, so that the dgemm that describe times has room */
    json_t *results = describe(&product, times, !settings.no_overlap, error);
    if (!can_hide && !settings.json)
        json_object_del(results, "hidden_share");
    job_report(&job, results, settings.json);
}
