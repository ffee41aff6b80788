#include "examples/bfs/settings.h"

#include <stdlib.h>
#include <strings.h>

static const char USAGE[] =
    "Usage: [amrun -n RANKS] am-bfs [--scale S] [OPTION]...\n"
    "       [amrun -n RANKS] am-bfs --input FILE [OPTION]...\n"
    "Distributed breadth-first search and shortest paths. Every search is validated.\n"
    "\n"
    "The Graph500 benchmark:\n"
    "  --scale S       search a Kronecker graph of 2^S vertices (16)\n"
    "  --edgefactor N  edges per vertex (16)\n"
    "  --roots N       how many searches (64)\n"
    "  --seed N        chooses the graph and the roots (1)\n"
    "  --compare-overlap  repeat each search with and without overlap, and report what it hides\n"
    "  --official      print every key of Graph500's form, with zeros for a kernel left out\n"
    "Your own graph, taken as undirected:\n"
    "  --input FILE    an edge or adjacency list, or a METIS, DIMACS or Matrix Market file\n"
    "  --format F      edges, adjacency, metis, dimacs or mtx (whichever the file shows)\n"
    "  --columns A,B[,W]  the columns of an edge list's vertices and weights, counted from 1\n"
    "  --root V        where to start (the lowest-numbered vertex)\n"
    "  --output FILE   write 'vertex parent depth' (or distance) for each reached vertex\n"
    "Either:\n"
    "  --sssp          find shortest paths by weight: as Graph500's third kernel, or in the file\n"
    "  --layout L      1d, 2d, or auto, which takes 2d where that is faster (auto)\n"
    "  --top-down      use messages alone, with no bottom-up steps\n"
    "  --every-edge    --top-down, with a message for every edge between two ranks\n"
    "  --no-overlap    scan first and communicate afterwards, and time each\n"
    "  --json          print the results as JSON\n"
    "  --help, --version\n";

#define UNSET UINT64_MAX
/* A grid needs so many rows to be faster. Gathering a bitmap is cheap, above all within a host. */
enum { ROWS_FOR_TOP_DOWN = 4, ROWS_BETWEEN_HOSTS = 8, ROWS_ON_ONE_HOST = 32 };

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
    bool has_third = *end == ',';
    uint64_t weight = has_third ? strtoull(end + 1, &end, 10) : 0;
    if (has_third && (!weight || weight == from || weight == to || weight > TEXT_MAX_FIELDS))
        job_fail(
            job, EXIT_BAD_INPUT,
            "--columns takes a third number from 1 to %d that differs from the others, not '%s'",
            TEXT_MAX_FIELDS, columns);
    if (*end || !from || !to || from == to || from > TEXT_MAX_FIELDS || to > TEXT_MAX_FIELDS)
        job_fail(job, EXIT_BAD_INPUT,
                 "--columns takes two different numbers from 1 to %d, as in 2,3, not '%s'",
                 TEXT_MAX_FIELDS, columns);
    return (file_hints_t){FORMAT_EDGES, from, to, .weight_column = weight};
}

static int least_grid_rows(const job_t *job, const settings_t *s)
{
    if (s->search.top_down)
        return ROWS_FOR_TOP_DOWN;
    for (int rank = 1; rank < job->ranks; rank++)
        if (job_rank_info(job, rank).host_index)
            return ROWS_BETWEEN_HOSTS;
    return ROWS_ON_ONE_HOST;
}

static int choose_grid_rows(const job_t *job, const char *layout, const settings_t *s)
{
    int rows = grid_rows_for(job->ranks);
    bool needs_1d = s->search.every_edge || s->search.no_overlap || s->compare_overlap;
    if (strcasecmp(layout, "auto") == 0)
        return rows >= least_grid_rows(job, s) && !needs_1d ? rows : 0;
    if (strcasecmp(layout, "1d") == 0)
        return 0;
    if (strcasecmp(layout, "2d") != 0)
        job_fail(job, EXIT_BAD_INPUT, "--layout takes auto, 1d or 2d, not '%s'", layout);
    if (needs_1d)
        job_fail(job, EXIT_BAD_INPUT,
                 "--every-edge, --no-overlap and --compare-overlap need --layout 1d");
    return rows;
}

settings_t settings_parse(const job_t *job, int argc, char **argv)
{
    settings_t s = {.edgefactor = UNSET, .roots = UNSET, .seed = UNSET, .root = NO_LABEL};
    const char *format = NULL, *columns = NULL, *layout = "auto";
    bool sssp = false;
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
        {"sssp", .flag = &sssp},
        {"layout", .text = &layout},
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
    if (sssp && s.input && (s.search.top_down || s.search.every_edge || s.search.no_overlap))
        job_fail(job, EXIT_BAD_INPUT,
                 "--sssp on a file runs no breadth-first search, so --top-down, --every-edge and "
                 "--no-overlap do not apply");
    s.hints = parse_hints(job, format, columns);
    if (s.hints.weight_column && !sssp)
        job_fail(job, EXIT_BAD_INPUT, "a third number in --columns is for the weights of --sssp");
    s.hints.weighted = sssp;
    s.plan = (plan_t){job->ranks, choose_grid_rows(job, layout, &s), sssp};
    s.edgefactor = s.edgefactor == UNSET ? 16 : s.edgefactor;
    s.roots = s.roots == UNSET ? 64 : s.roots;
    s.seed = s.seed == UNSET ? 1 : s.seed;
    s.search.top_down |= s.search.every_edge;
    return s;
}
