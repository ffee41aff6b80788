#include "examples/bfs/engine.h"

#include <inttypes.h>
#include <math.h>

void engine_start(engine_t *engine, const job_t *job, edge_list_t list, const settings_t *settings)
{
    plan_t plan = settings->plan;
    *engine = (engine_t){.runs = {!(plan.weighted && settings->input), plan.weighted}};
    job_progress(job, "building the graph");
    double start = job_start_clock(job);
    graph_build(&engine->graph, job, &list, plan);
    engine->construction_time = job_seconds() - start;
    job_progress(job, "preparing validation");
    validator_create(&engine->validator, &engine->graph, &list);
    edge_list_free(&list);
    if (engine->runs[KERNEL_SSSP])
        sssp_create(&engine->sssp, &engine->graph);
    if (!engine->runs[KERNEL_BFS])
        return;
    if (plan.grid_rows) {
        start = job_start_clock(job);
        grid_create(&engine->grid, &engine->graph, plan.grid_rows);
        engine->construction_time += job_seconds() - start;
    }
    search_create(&engine->search, &engine->graph, plan.grid_rows ? &engine->grid : NULL,
                  settings->search);
    engine->traffic = traffic_create(job);
}

/* These two return this rank's time. */
static double run_bfs(engine_t *engine, vertex_t root)
{
    const job_t *job = engine->graph.job;
    traffic_begin(&engine->traffic);
    double start = job_start_clock(job);
    search_run(&engine->search, root);
    double time = job_seconds() - start;
    traffic_end(&engine->traffic);
    engine->exchange_time += job_reduce_real(job, engine->search.exchange_time, AM_MAX);
    return time;
}

static double run_sssp(engine_t *engine, vertex_t root)
{
    double start = job_start_clock(engine->graph.job);
    sssp_run(&engine->sssp, root);
    engine->buckets += (double)engine->sssp.buckets;
    return job_seconds() - start;
}

double engine_search(engine_t *engine, kernel_t kernel, vertex_t root, label_t label, double *edges)
{
    const job_t *job = engine->graph.job;
    bool is_bfs = kernel == KERNEL_BFS;
    double time = job_reduce_real(job, (is_bfs ? run_bfs : run_sssp)(engine, root), AM_MAX);

    double start = job_seconds();
    verdict_t verdict = is_bfs
                            ? validator_check(&engine->validator, &engine->search, root)
                            : validator_check_paths(&engine->validator, engine->sssp.paths, root);
    if (verdict.fault)
        job_fail(job, EXIT_RUN_FAILED, "the search from vertex %" PRIu64 " failed validation: %s",
                 label, verdict.fault);
    tally_t *tally = &engine->tallies[kernel];
    tally->validation_time += job_seconds() - start;
    tally->search_time += time;
    tally->messages += (double)job_reduce(
        job, is_bfs ? engine->search.visits_sent : engine->sssp.messages_sent, AM_SUM);
    tally->searches++;
    *edges = (double)verdict.edges;
    return time;
}

static void finish_bfs(engine_t *engine, json_t *results)
{
    const job_t *job = engine->graph.job;
    const grid_t *grid = engine->search.grid;
    search_options_t options = engine->search.options;
    tally_t tally = engine->tallies[KERNEL_BFS];
    uint64_t frontier = job_reduce(job, search_frontier_bytes(&engine->search), AM_MAX);
    json_object_update_new(
        results,
        json_pack("{ss so sb sf sI sf}", "algorithm",
                  options.every_edge ? "every-edge"
                  : options.top_down ? "top-down"
                                     : "direction-optimising",
                  "layout",
                  grid ? json_sprintf("2d, %d x %d", grid->rows, grid->columns) : json_string("1d"),
                  "overlap", !options.no_overlap, "messages_per_search",
                  tally.messages / tally.searches, "frontier_bytes_per_rank", (json_int_t)frontier,
                  "validation_time", tally.validation_time / tally.searches));
    traffic_report(&engine->traffic, tally.searches, results);
    if (options.no_overlap)
        json_object_update_new(
            results, json_pack("{sf sf}", "compute_time",
                               (tally.search_time - engine->exchange_time) / tally.searches,
                               "communication_time", engine->exchange_time / tally.searches));
    search_free(&engine->search);
    if (grid)
        grid_free(&engine->grid);
}

static void finish_sssp(engine_t *engine, json_t *results)
{
    tally_t tally = engine->tallies[KERNEL_SSSP];
    json_object_update_new(
        results, json_pack("{sf sf sf}", "buckets_per_search", engine->buckets / tally.searches,
                           "offers_per_search", tally.messages / tally.searches,
                           "path_validation_time", tally.validation_time / tally.searches));
    sssp_free(&engine->sssp);
}

void engine_finish(engine_t *engine, uint64_t input_edges, json_t *results)
{
    const job_t *job = engine->graph.job;
    uint64_t peak = job_peak_memory(), total = job_reduce(job, peak, AM_SUM);
    json_object_set_new(results, "ranks", json_integer(job->ranks));
    if (engine->runs[KERNEL_BFS])
        finish_bfs(engine, results);
    if (engine->runs[KERNEL_SSSP])
        finish_sssp(engine, results);
    json_object_update_new(
        results,
        json_pack("{sI sI sf ss}", "peak_memory_bytes", (json_int_t)total, "peak_rank_memory_bytes",
                  (json_int_t)job_reduce(job, peak, AM_MAX), "peak_bytes_per_edge",
                  (double)total / fmax(1, (double)input_edges), "validation", "passed"));
    validator_free(&engine->validator);
    graph_free(&engine->graph);
}
