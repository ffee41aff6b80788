#include "examples/bfs/overlap.h"

#include <math.h>

#include "cli/quantile.h"
#include "cli/random.h"

enum { REPEATS = 5 };

/* Parents may differ from one search to the next, but depths may not. */
static uint64_t digest_of_depths(const search_t *search)
{
    uint64_t digest = 0;
    for (vertex_t index = 0; index < search->graph->owned; index++)
        digest += random_mix((uint64_t)index << 32 | search->tree[index].depth);
    return digest;
}

static double time_search(search_t *search, vertex_t root, bool overlap, uint64_t validated)
{
    const job_t *job = search->graph->job;
    search_set_overlap(search, overlap);
    double start = job_start_clock(job);
    search_run(search, root);
    double time = job_reduce_real(job, job_seconds() - start, AM_MAX);
    if (job_reduce(job, digest_of_depths(search) != validated, AM_OR))
        job_fail(job, EXIT_RUN_FAILED, "a repeated search found other depths than the first");
    return time;
}

/* The turns are short, so that a machine whose speed drifts treats both forms alike. */
void overlap_compare(search_t *search, vertex_t root, overlap_times_t *sums)
{
    uint64_t validated = digest_of_depths(search);
    double computing[REPEATS], communicating[REPEATS], overlapped[REPEATS];
    for (int i = 0; i < REPEATS; i++) {
        double phased = time_search(search, root, false, validated);
        communicating[i] = job_reduce_real(search->graph->job, search->exchange_time, AM_MAX);
        computing[i] = phased - communicating[i];
        overlapped[i] = time_search(search, root, true, validated);
    }
    sums->computing += median(computing, REPEATS);
    sums->communicating += median(communicating, REPEATS);
    sums->overlapped += median(overlapped, REPEATS);
}

void overlap_report(const overlap_times_t *sums, size_t roots, json_t *results)
{
    double saved = sums->computing + sums->communicating - sums->overlapped;
    double shorter = fmin(sums->computing, sums->communicating);
    json_object_update_new(results, json_pack("{sf sf sf sf}", "compute_time",
                                              sums->computing / (double)roots, "communication_time",
                                              sums->communicating / (double)roots,
                                              "overlapped_time", sums->overlapped / (double)roots,
                                              "hidden_share", shorter > 0 ? saved / shorter : 0));
}
