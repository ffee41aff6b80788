/* am-bfs: the Graph500 benchmark, or one search of a user's graph. search.c is the heart of it. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <strings.h>

#include "cli/job.h"
#include "cli/output.h"
#include "examples/bfs/overlap.h"
#include "examples/bfs/statistics.h"
#include "examples/bfs/tree_file.h"
#include "examples/bfs/validate.h"

static const char USAGE[] =
    "Usage: [amrun -n RANKS] am-bfs [--scale S] [OPTION]...\n"
    "       [amrun -n RANKS] am-bfs --input FILE [OPTION]...\n"
    "Distributed breadth-first search. Every search is validated.\n"
    "\n"
    "The Graph500 benchmark:\n"
    "  --scale S       search a Kronecker graph of 2^S vertices (16)\n"
    "  --edgefactor N  edges per vertex (16)\n"
    "  --roots N       how many searches (64)\n"
    "  --seed N        chooses the graph and the roots (1)\n"
    "  --compare-overlap  repeat each search with and without overlap, and report what it hides\n"
    "  --official      print every key of Graph500's form, with zeros for the kernel left out\n"
    "Your own graph, taken as undirected:\n"
    "  --input FILE    an edge or adjacency list, or a METIS, DIMACS or Matrix Market file\n"
    "  --format F      edges, adjacency, metis, dimacs or mtx (whichever the file shows)\n"
    "  --columns A,B   the columns of an edge list that hold its vertices, counted from 1\n"
    "  --root V        where to start (the lowest-numbered vertex)\n"
    "  --output FILE   write 'vertex parent depth' for each reached vertex\n"
    "Either:\n"
    "  --top-down      use messages alone, with no bottom-up steps\n"
    "  --every-edge    --top-down, with a message for every edge between two ranks\n"
    "  --no-overlap    scan first and communicate afterwards, and time each\n"
    "  --json          print the results as JSON\n"
    "  --help, --version\n";

#define UNSET UINT64_MAX
enum { MAX_SCALE = 32 };

typedef struct settings {
    uint64_t scale, edgefactor, roots, seed, root;
    const char *input, *output;
    file_hints_t hints;
    search_options_t search;
    bool compare_overlap, official, json;
} settings_t;

static graph_format_t parse_format(const job_t *job, const char *name)
{
    for (graph_format_t format = FORMAT_EDGES; format < FORMATS; format++)
        if (strcasecmp(name, graph_format_name(format)) == 0)
            return format;
    job_fail(job, EXIT_BAD_INPUT, "--format takes edges, adjacency, metis, dimacs or mtx, not '%s'",
             name);
}

static file_hints_t parse_hints(const job_t *job, const char *format, const char *columns)
{
    file_hints_t hints = {.format = format ? parse_format(job, format) : FORMAT_UNKNOWN};
    if (!columns)
        return hints;
    if (format && hints.format != FORMAT_EDGES)
        job_fail(job, EXIT_BAD_INPUT, "--columns goes with an edge list");
    char *end;
    uint64_t from = strtoull(columns, &end, 10), to = *end == ',' ? strtoull(end + 1, &end, 10) : 0;
    if (*end || !from || !to || from == to || from > TEXT_MAX_FIELDS || to > TEXT_MAX_FIELDS)
        job_fail(job, EXIT_BAD_INPUT,
                 "--columns takes two different numbers from 1 to %d, as in 2,3, not '%s'",
                 TEXT_MAX_FIELDS, columns);
    return (file_hints_t){FORMAT_EDGES, from, to};
}

static settings_t parse_settings(const job_t *job, int argc, char **argv)
{
    settings_t s = {.edgefactor = UNSET, .roots = UNSET, .seed = UNSET, .root = NO_LABEL};
    const char *format = NULL, *columns = NULL;
    const option_spec_t specs[] = {
        {"scale", .number = &s.scale, 1, 63},
        {"edgefactor", .number = &s.edgefactor, 1, 1 << 20},
        {"roots", .number = &s.roots, 1, 4096},
        {"seed", .number = &s.seed, 0, INT64_MAX},
        {"input", .text = &s.input},
        {"format", .text = &format},
        {"columns", .text = &columns},
        {"root", .number = &s.root, 0, MAX_LABEL},
        {"output", .text = &s.output},
        {"top-down", .flag = &s.search.top_down},
        {"every-edge", .flag = &s.search.every_edge},
        {"no-overlap", .flag = &s.search.no_overlap},
        {"compare-overlap", .flag = &s.compare_overlap},
        {"official", .flag = &s.official},
        {"json", .flag = &s.json},
        {0},
    };
    job_parse_options(job, argc, argv, specs, USAGE);
    if (!s.scale && !s.input)
        s.scale = 16;
    if (s.scale && s.input)
        job_fail(job, EXIT_BAD_INPUT, "give either --scale or --input; see --help");
    if (s.scale && (s.root != NO_LABEL || s.output || format || columns))
        job_fail(job, EXIT_BAD_INPUT, "--format, --columns, --root and --output go with --input");
    if (s.input && (s.edgefactor != UNSET || s.roots != UNSET || s.seed != UNSET || s.official))
        job_fail(job, EXIT_BAD_INPUT,
                 "--edgefactor, --roots, --seed and --official go with --scale");
    if (s.compare_overlap && (s.input || s.search.no_overlap))
        job_fail(job, EXIT_BAD_INPUT, "--compare-overlap goes with --scale, and not --no-overlap");
    s.hints = parse_hints(job, format, columns);
    s.edgefactor = s.edgefactor == UNSET ? 16 : s.edgefactor;
    s.roots = s.roots == UNSET ? 64 : s.roots;
    s.seed = s.seed == UNSET ? 1 : s.seed;
    s.search.top_down |= s.search.every_edge;
    return s;
}

typedef struct engine {
    graph_t graph;
    validator_t validator;
    search_t search;
    double construction_time;
    /* Sums over the searches. */
    double validation_time, exchange_time, search_time;
    uint64_t searches, visits_sent;
} engine_t;

/* Consumes the list. */
static void engine_start(engine_t *engine, const job_t *job, edge_list_t list,
                         search_options_t options)
{
    *engine = (engine_t){0};
    job_progress(job, "building the graph");
    double start = job_start_clock(job);
    graph_build(&engine->graph, job, &list);
    engine->construction_time = job_seconds() - start;
    job_progress(job, "preparing validation");
    validator_create(&engine->validator, &engine->graph, &list);
    free(list.edges);
    search_create(&engine->search, &engine->graph, options);
}

/* Searches and validates. Returns the search's time, and stores the edges that it covered. */
static double engine_search(engine_t *engine, vertex_t root, label_t label, double *edges)
{
    const job_t *job = engine->graph.job;
    double start = job_start_clock(job);
    search_run(&engine->search, root);
    double time = job_reduce_real(job, job_seconds() - start, AM_MAX);

    start = job_seconds();
    verdict_t verdict = validator_check(&engine->validator, &engine->search, root);
    if (verdict.fault)
        job_fail(job, EXIT_RUN_FAILED, "the search from vertex %" PRIu64 " failed validation: %s",
                 label, verdict.fault);
    engine->validation_time += job_seconds() - start;
    engine->search_time += time;
    engine->exchange_time += job_reduce_real(job, engine->search.exchange_time, AM_MAX);
    engine->visits_sent += job_reduce(job, engine->search.visits_sent, AM_SUM);
    engine->searches++;
    *edges = (double)verdict.edges;
    return time;
}

/* Adds the keys that both kinds of run print. */
static void engine_finish(engine_t *engine, uint64_t input_edges, json_t *results)
{
    const job_t *job = engine->graph.job;
    search_options_t options = engine->search.options;
    double searches = (double)engine->searches;
    uint64_t peak = job_peak_memory(), total = job_reduce(job, peak, AM_SUM);
    json_object_update_new(
        results,
        json_pack("{si ss sb sf sI sI sf sf ss}", "ranks", job->ranks, "algorithm",
                  options.every_edge ? "every-edge"
                  : options.top_down ? "top-down"
                                     : "direction-optimising",
                  "overlap", !options.no_overlap, "messages_per_search",
                  (double)engine->visits_sent / searches, "peak_memory_bytes", (json_int_t)total,
                  "peak_rank_memory_bytes", (json_int_t)job_reduce(job, peak, AM_MAX),
                  "peak_bytes_per_edge", (double)total / fmax(1, (double)input_edges),
                  "validation_time", engine->validation_time / searches, "validation", "passed"));
    if (options.no_overlap)
        json_object_update_new(results,
                               json_pack("{sf sf}", "compute_time",
                                         (engine->search_time - engine->exchange_time) / searches,
                                         "communication_time", engine->exchange_time / searches));
    search_free(&engine->search);
    validator_free(&engine->validator);
    graph_free(&engine->graph);
}

static void refuse_if_too_large(const job_t *job, const settings_t *settings)
{
    double edges = ldexp((double)settings->edgefactor, (int)settings->scale);
    double vertices = kronecker_vertices((unsigned)settings->scale, edges);
    double needed = graph_bytes(vertices, edges, job->ranks) / job->ranks;
    double available = job_memory_per_rank(job);
    if (needed > available)
        job_fail(job, EXIT_BAD_INPUT,
                 "scale %" PRIu64 " cannot fit in memory: for its vertices and edges, each rank "
                 "needs %.2f GiB and has %.2f; use a smaller scale or more hosts",
                 settings->scale, needed / 0x1p30, available / 0x1p30);
    if (settings->scale > MAX_SCALE)
        job_fail(job, EXIT_BAD_INPUT, "the largest scale is %d", MAX_SCALE);
}

static json_t *run_graph500(const job_t *job, const settings_t *settings)
{
    refuse_if_too_large(job, settings);
    unsigned scale = (unsigned)settings->scale;
    uint64_t input_edges = settings->edgefactor << scale;
    job_progress(job, "generating %" PRIu64 " edges", input_edges);
    double start = job_start_clock(job);
    edge_list_t list = kronecker_generate(job, scale, input_edges, settings->seed);
    double generation_time = job_seconds() - start;
    engine_t engine;
    engine_start(&engine, job, list, settings->search);

    double *times = job_alloc(settings->roots, sizeof *times);
    double *edges = job_alloc(settings->roots, sizeof *edges);
    size_t count = 0;
    overlap_times_t compared = {0};
    /* Walking a permutation gives distinct roots, and ends even if the graph has too few. */
    for (label_t draw = 0; draw >> scale == 0 && count < settings->roots; draw++) {
        label_t label = kronecker_permute(draw, scale, ~settings->seed);
        vertex_t root = graph_find(&engine.graph, label, 1);
        if (root == NO_VERTEX)
            continue;
        job_progress(job, "search %zu of %" PRIu64, count + 1, settings->roots);
        times[count] = engine_search(&engine, root, label, &edges[count]);
        if (settings->compare_overlap)
            overlap_compare(&engine.search, root, &compared);
        count++;
    }
    if (!count)
        job_fail(job, EXIT_BAD_INPUT, "the graph has only self-loops; use a larger scale");

    json_t *results = json_pack("{si si si sf sf}", "SCALE", (int)scale, "edgefactor",
                                (int)settings->edgefactor, "NBFS", (int)count, "graph_generation",
                                generation_time, "construction_time", engine.construction_time);
    statistics_add(results, "bfs", times, edges, count);
    if (settings->official || settings->json) /* the kernel that this program leaves out */
        statistics_add(results, "sssp", NULL, NULL, 0);
    if (settings->compare_overlap)
        overlap_report(&compared, count, results);
    engine_finish(&engine, input_edges, results);
    free(times);
    free(edges);
    return results;
}

static json_t *run_file(const job_t *job, const settings_t *settings)
{
    if (settings->output)
        output_probe(job, settings->output, settings->input);
    loaded_t loaded;
    engine_t engine;
    engine_start(&engine, job,
                 edges_load(job, settings->input, settings->hints, settings->root, &loaded),
                 settings->search);
    job_progress(job, "searching");
    vertex_t root = graph_find(&engine.graph, loaded.root, 0);
    double edges, time = engine_search(&engine, root, loaded.root, &edges);
    if (settings->output) {
        job_progress(job, "writing the tree");
        tree_file_write(&engine.search, settings->output);
    }

    json_t *levels = json_array();
    json_int_t reached = 0;
    for (uint32_t level = 0; level < engine.search.levels; level++) {
        json_array_append_new(levels, json_integer((json_int_t)engine.search.level_sizes[level]));
        reached += (json_int_t)engine.search.level_sizes[level];
    }
    json_t *results = json_pack(
        "{ss sI sI sI sI sI so sf sf sf}", "format", graph_format_name(loaded.format), "vertices",
        (json_int_t)engine.graph.total_vertices, "edges", (json_int_t)loaded.edges, "title_lines",
        (json_int_t)loaded.title_lines, "root", (json_int_t)loaded.root, "reached", reached,
        "levels", levels, "construction_time", engine.construction_time, "bfs_time", time,
        "bfs_TEPS", edges / time);
    engine_finish(&engine, loaded.edges, results);
    return results;
}

int main(int argc, char **argv)
{
    job_t job = job_start();
    settings_t settings = parse_settings(&job, argc, argv);
    json_t *results = settings.input ? run_file(&job, &settings) : run_graph500(&job, &settings);
    job_report(&job, results, settings.json);
}
