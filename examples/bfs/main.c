/* am-bfs: the Graph500 benchmark, or one search of a user's graph. See search.c and sssp.c. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "cli/output.h"
#include "examples/bfs/engine.h"
#include "examples/bfs/overlap.h"
#include "examples/bfs/statistics.h"
#include "examples/bfs/tree_file.h"

enum { MAX_SCALE = 32 };

static void refuse_if_too_large(const job_t *job, const settings_t *settings)
{
    double edges = ldexp((double)settings->edgefactor, (int)settings->scale);
    double vertices = kronecker_vertices((unsigned)settings->scale, edges);
    double needed = plan_bytes(settings->plan, vertices, edges) / job->ranks;
    double available = job_memory_per_rank(job);
    if (needed > available)
        job_fail(job, EXIT_BAD_INPUT,
                 "scale %" PRIu64 " cannot fit in memory: for its vertices and edges, each rank "
                 "needs %.2f GiB and has %.2f; use a smaller scale or more hosts",
                 settings->scale, needed / 0x1p30, available / 0x1p30);
    if (settings->scale > MAX_SCALE)
        job_fail(job, EXIT_BAD_INPUT, "the largest scale is %d", MAX_SCALE);
}

/* Both kernels get the same roots. Returns how many there were. */
static size_t run_kernel(engine_t *engine, kernel_t kernel, const settings_t *settings,
                         json_t *results)
{
    const job_t *job = engine->graph.job;
    const char *name = kernel == KERNEL_BFS ? "bfs" : "sssp";
    unsigned scale = (unsigned)settings->scale;
    bool compares = settings->compare_overlap && kernel == KERNEL_BFS;
    double *times = job_alloc(settings->roots, sizeof *times);
    double *edges = job_alloc(settings->roots, sizeof *edges);
    size_t count = 0;
    overlap_times_t compared = {0};
    /* Walking a permutation gives distinct roots, and ends even if the graph has too few. */
    for (label_t draw = 0; draw >> scale == 0 && count < settings->roots; draw++) {
        label_t label = kronecker_permute(draw, scale, ~settings->seed);
        vertex_t root = graph_find(&engine->graph, label, 1);
        if (root == NO_VERTEX)
            continue;
        job_progress(job, "%s: search %zu of %" PRIu64, name, count + 1, settings->roots);
        times[count] = engine_search(engine, kernel, root, label, &edges[count]);
        if (compares)
            overlap_compare(&engine->search, root, &compared);
        count++;
    }
    if (!count)
        job_fail(job, EXIT_BAD_INPUT, "the graph has only self-loops; use a larger scale");
    statistics_add(results, name, times, edges, count);
    if (compares)
        overlap_report(&compared, count, results);
    free(times);
    free(edges);
    return count;
}

static json_t *run_graph500(const job_t *job, const settings_t *settings)
{
    refuse_if_too_large(job, settings);
    unsigned scale = (unsigned)settings->scale;
    uint64_t input_edges = settings->edgefactor << scale;
    job_progress(job, "generating %" PRIu64 " edges", input_edges);
    double start = job_start_clock(job);
    edge_list_t list =
        kronecker_generate(job, scale, input_edges, settings->seed, settings->plan.weighted);
    double generation_time = job_seconds() - start;
    engine_t engine;
    engine_start(&engine, job, list, settings);

    json_t *kernels = json_object();
    size_t count = run_kernel(&engine, KERNEL_BFS, settings, kernels);
    if (engine.runs[KERNEL_SSSP])
        run_kernel(&engine, KERNEL_SSSP, settings, kernels);
    else if (settings->official || settings->json)
        statistics_add(kernels, "sssp", NULL, NULL, 0);
    json_t *results = json_pack("{si si si sf sf}", "SCALE", (int)scale, "edgefactor",
                                (int)settings->edgefactor, "NBFS", (int)count, "graph_generation",
                                generation_time, "construction_time", engine.construction_time);
    json_object_update_new(results, kernels);
    engine_finish(&engine, input_edges, results);
    return results;
}

static branch_t find_in_tree(const void *tree, vertex_t index)
{
    tree_node_t node = ((const tree_node_t *)tree)[index];
    return (branch_t){node.parent, node.depth};
}

static branch_t find_in_paths(const void *paths, vertex_t index)
{
    path_end_t path = ((const path_end_t *)paths)[index];
    return (branch_t){path.parent, path.distance};
}

static json_t *describe_levels(const search_t *search, double time, double edges)
{
    json_t *levels = json_array();
    json_int_t reached = 0;
    for (uint32_t level = 0; level < search->levels; level++) {
        json_array_append_new(levels, json_integer((json_int_t)search->level_sizes[level]));
        reached += (json_int_t)search->level_sizes[level];
    }
    return json_pack("{sI so sf sf}", "reached", reached, "levels", levels, "bfs_time", time,
                     "bfs_TEPS", edges / time);
}

static json_t *describe_paths(const sssp_t *sssp, double time, double edges)
{
    uint64_t reached = 0;
    double farthest = 0;
    for (const path_end_t *path = sssp->paths; path < sssp->paths + sssp->graph->owned; path++) {
        reached += path->parent != NO_VERTEX;
        farthest = path->parent != NO_VERTEX ? fmax(farthest, path->distance) : farthest;
    }
    reached = job_reduce(sssp->graph->job, reached, AM_SUM);
    farthest = job_reduce_real(sssp->graph->job, farthest, AM_MAX);
    return json_pack("{sI sf sf sf}", "reached", (json_int_t)reached, "max_distance", farthest,
                     "sssp_time", time, "sssp_TEPS", edges / time);
}

static json_t *run_file(const job_t *job, const settings_t *settings)
{
    if (settings->output)
        output_probe(job, settings->output, settings->input);
    loaded_t loaded;
    engine_t engine;
    engine_start(
        &engine, job,
        edges_load(job, settings->input, settings->hints, settings->plan, settings->root, &loaded),
        settings);
    job_progress(job, "searching");
    bool is_bfs = engine.runs[KERNEL_BFS];
    vertex_t root = graph_find(&engine.graph, loaded.root, 0);
    double edges,
        time = engine_search(&engine, is_bfs ? KERNEL_BFS : KERNEL_SSSP, root, loaded.root, &edges);
    if (settings->output) {
        job_progress(job, "writing the tree");
        if (is_bfs)
            tree_file_write(&engine.graph, find_in_tree, engine.search.tree, settings->output);
        else
            tree_file_write(&engine.graph, find_in_paths, engine.sssp.paths, settings->output);
    }

    json_t *results =
        json_pack("{ss sI sI sI sI sf}", "format", graph_format_name(loaded.format), "vertices",
                  (json_int_t)engine.graph.total_vertices, "edges", (json_int_t)loaded.edges,
                  "title_lines", (json_int_t)loaded.title_lines, "root", (json_int_t)loaded.root,
                  "construction_time", engine.construction_time);
    json_object_update_new(results, is_bfs ? describe_levels(&engine.search, time, edges)
                                           : describe_paths(&engine.sssp, time, edges));
    engine_finish(&engine, loaded.edges, results);
    return results;
}

int main(int argc, char **argv)
{
    job_t job = job_start();
    settings_t settings = settings_parse(&job, argc, argv);
    json_t *results = settings.input ? run_file(&job, &settings) : run_graph500(&job, &settings);
    job_report(&job, results, settings.json);
}
