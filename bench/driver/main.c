/* Runs the chosen trials, with a bare ping on each side of every sample, and prints them. */
#include "bench/driver/bare.h"
#include "bench/driver/measure.h"
#include "bench/driver/options.h"
#include "bench/driver/support.h"
#include "cli/quantile.h"
#include "cli/report.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define FORMAT_VERSION 1

struct run {
    struct job *job;
    const struct options *options;
    bool has_bare;
    uint64_t seed;
    json_t *results; /* an array with --json, otherwise one line for each key */
};

struct sample {
    double value;
    double ping_before;
    double ping_after;
};

static double ping(struct job *job)
{
    backend_barrier(job);
    return job->bare ? bare_ping(job->bare, job->rank == 0) : 0;
}

static void refill(struct run *run, struct trial *trial)
{
    trial->seed = ++run->seed;
    trial->iterations = 0;
    trial->sum = 0;
    if (takes_part(trial))
        trial->test->workload->fill(trial);
}

/* Finds how many iterations fill a sample, and warms the route and the caches on the way. */
static uint64_t calibrate(struct run *run, struct trial *trial)
{
    if (trial->test->workload->single_pass)
        return 1;
    refill(run, trial);
    seconds_for(trial, 1);
    if (run->options->iterations)
        return run->options->iterations;
    double wanted = (double)run->options->sample_us * 1e-6;
    double fastest = INFINITY;
    /* Two runs must be long enough, because one may only have been interrupted. */
    for (uint64_t iterations = 1, long_runs = 0; long_runs < 2;) {
        refill(run, trial);
        double seconds = seconds_for(trial, iterations);
        fastest = fmin(fastest, seconds / (double)iterations);
        if (seconds >= wanted / 8)
            long_runs++;
        else
            iterations *= seconds < wanted / 128 ? 16 : 2;
    }
    return (uint64_t)ceil(wanted / fastest);
}

static bool take_sample(struct run *run, struct trial *trial, uint64_t iterations,
                        struct sample *sample)
{
    const struct test *test = trial->test;
    refill(run, trial);
    sample->ping_before = ping(run->job);
    sample->value = (test->measure ? test->measure : measure_speed)(trial, iterations);
    sample->ping_after = ping(run->job);
    bool wrong = takes_part(trial) && test->workload->check && !test->workload->check(trial);
    int wrong_rank = (int)job_max(run->job, wrong ? run->job->rank : -1);
    if (wrong_rank >= 0 && trial->leads)
        complain("%s/%s:%zu: rank %d received wrong data", test->name, trial->method->name,
                 trial->size, wrong_rank);
    return wrong_rank < 0;
}

static void record_json(struct run *run, const struct trial *trial, uint64_t iterations,
                        const struct sample *samples, size_t count, double middle)
{
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++) {
        json_t *entry = json_pack("{sf}", "value", samples[i].value);
        if (run->has_bare)
            json_object_set_new(entry, "ping_ns",
                                json_pack("[ff]", samples[i].ping_before, samples[i].ping_after));
        json_array_append_new(list, entry);
    }
    json_array_append_new(run->results,
                          json_pack("{ss ss sI ss sI sf so}", "test", trial->test->name, "method",
                                    trial->method->name, "size", (json_int_t)trial->size, "unit",
                                    unit_names[trial->test->unit], "iterations",
                                    (json_int_t)iterations, "median", middle, "samples", list));
}

static int decimals(double value)
{
    return (value < 1000) + (value < 100) + (value < 1);
}

static void record(struct run *run, const struct trial *trial, uint64_t iterations,
                   const struct sample *samples, size_t count)
{
    double values[count];
    double pings[count];
    for (size_t i = 0; i < count; i++) {
        values[i] = samples[i].value;
        pings[i] = samples[i].ping_before;
    }
    double middle = quantile_of(values, count, 0.5);
    if (run->options->json) {
        record_json(run, trial, iterations, samples, count, middle);
        return;
    }
    char key[128];
    char ping_note[64] = "";
    snprintf(key, sizeof key, "%s/%s:%zu", trial->test->name, trial->method->name, trial->size);
    if (run->has_bare)
        snprintf(ping_note, sizeof ping_note, ", ping %.0f ns", quantile_of(pings, count, 0.5));
    int places = decimals(middle);
    json_object_set_new(run->results, key,
                        json_sprintf("%.*f %s (%.*f to %.*f%s)", places, middle,
                                     unit_names[trial->test->unit], places, values[0], places,
                                     values[count - 1], ping_note));
}

static int refuse(const struct job *job, const char *subject, const char *reason)
{
    if (job->rank == 0)
        complain("%s%s", subject, reason);
    return EXIT_BAD_INPUT;
}

static bool fits_in_memory(const struct trial *trial)
{
    double memory = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
    double needed = (double)(trial->in_size + trial->out_size);
    return job_max(trial->job, needed * trial->job->ranks_on_host / memory) < 1;
}

static int run_trial(struct run *run, const struct test *test, const struct method *method,
                     size_t size)
{
    struct job *job = run->job;
    size_t granule = test->workload->granule ? test->workload->granule : 1;
    struct trial trial = {.job = job,
                          .test = test,
                          .method = method,
                          .size = (size + granule - 1) / granule * granule,
                          .leads = job->rank == 0,
                          .peer = NO_PEER};
    if (trial.leads || job->rank == job->partner)
        trial.peer = job->partner - job->rank;
    if (trial.leads)
        report_progress("%s/%s:%zu", test->name, method->name, trial.size);
    if (takes_part(&trial))
        test->workload->plan(&trial);
    if (!fits_in_memory(&trial))
        return refuse(job, test->name, " does not fit in memory at this size; give a smaller one");
    backend_open(&trial);
    if (method->prepare)
        method->prepare(&trial);
    uint64_t iterations = calibrate(run, &trial);
    struct sample *samples = allocate(run->options->samples * sizeof *samples);
    size_t count = 0;
    bool correct;
    do {
        correct = take_sample(run, &trial, iterations, &samples[count++]);
    } while (correct && count < run->options->samples);
    if (correct && trial.leads)
        record(run, &trial, iterations, samples, count);
    free(samples);
    backend_close(&trial);
    return correct ? 0 : EXIT_RUN_FAILED;
}

static int run_selection(struct run *run, const struct selection *selection)
{
    const struct test *test = selection->test;
    struct sizes sizes = selection->sizes.count ? selection->sizes : run->options->sizes;
    if (!sizes.count || test->workload->fixed_size)
        sizes = (struct sizes){1, {test->default_size}};
    const struct method *methods[METHODS_MAX] = {selection->method};
    size_t method_count = selection->method ? 1 : methods_of(test, methods);
    int status = 0;
    for (size_t i = 0; !status && i < sizes.count * method_count; i++)
        status = run_trial(run, test, methods[i % method_count], sizes.values[i / method_count]);
    return status;
}

static enum threading threading_of(const struct options *options)
{
    return options->error[0] ? ONE_THREAD : options->selections[0].test->threading;
}

/* Why this job cannot run the test, or NULL. */
static const char *obstacle(const struct run *run, const struct test *test)
{
    if ((test->workload->pair || test->workload == &flood) && run->job->ranks == 1)
        return " needs two ranks or more; start it under a launcher, as in `amrun -n 2`";
    if (test->workload->needs_bare && !run->has_bare)
        return " needs rank 0 and its partner to share a host and /dev/shm";
    if (test->threading != threading_of(run->options))
        return " uses threads differently from the first test; give it a run of its own";
    return NULL;
}

static int run_selections(struct run *run)
{
    const struct options *options = run->options;
    const struct selection *end = options->selections + options->selection_count;
    for (const struct selection *next = options->selections; next < end; next++)
        if (obstacle(run, next->test) && (!options->everything || run->job->ranks == 1))
            return refuse(run->job, next->test->name, obstacle(run, next->test));
    int status = 0;
    for (const struct selection *next = options->selections; !status && next < end; next++)
        if (!obstacle(run, next->test))
            status = run_selection(run, next);
    return status;
}

static int print_results(const struct run *run)
{
    const struct job *job = run->job;
    json_t *report =
        json_pack("{si ss si ss*}", "format_version", FORMAT_VERSION, "library", backend_library(),
                  "ranks", job->ranks, "route", backend_route(job, job->partner));
    if (run->options->json)
        json_object_set(report, "results", run->results);
    else
        json_object_update(report, run->results);
    return report_print(report, run->options->json);
}

static int rank_main(struct job *job, void *argument)
{
    const struct options *options = argument;
    if (options->error[0])
        return refuse(job, options->error, "");
    if (options->partner >= (uint64_t)job->ranks)
        return refuse(job, "--partner", " must be below the number of ranks");
    job->partner = options->partner ? (int)options->partner : job->ranks - 1;
    struct run run = {.job = job,
                      .options = options,
                      .has_bare = bare_connect(job),
                      .results = options->json ? json_array() : json_object()};
    int status = run_selections(&run);
    if (!status && job->rank == 0)
        status = print_results(&run);
    json_decref(run.results);
    bare_disconnect(job);
    return status;
}

int main(int argc, char **argv)
{
    static struct options options;
    options_parse(&options, argc, argv);
    return backend_run((int)options.threads, threading_of(&options), rank_main, &options);
}
