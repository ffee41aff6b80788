/* am-bfs's answers: on published, random and Kronecker graphs, and when its tree is wrong. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/apps/apps.h"

TestSuite(bfs, .timeout = 240);

static const char *const MODES[][2] = {
    {NULL, NULL},           {"--top-down", NULL},           {"--every-edge", NULL},
    {"--no-overlap", NULL}, {"--top-down", "--no-overlap"}, {"--every-edge", "--no-overlap"},
    {"--layout=2d", NULL},  {"--layout=2d", "--top-down"},
};

Test(bfs, published_graphs_have_their_known_levels)
{
    static const char *const known[][2] = {
        {"as20graph.txt", "reached: 6474\nlevels: 1 378 3455 2189 410 40 1\n"},
        {"football.edgelist", "reached: 115\nlevels: 1 12 49 53\n"},
        {"karate.mtx", "reached: 34\nlevels: 1 16 9 8\n"},
        {"west0067.mtx", "reached: 67\nlevels: 1 12 32 20 2\n"},
        {"jagmesh7.mtx",
         "reached: 1138\nlevels: 1 4 7 10 13 16 19 15 16 17 18 19 20 21 22 23 24 25 26 26 25 24 23 "
         "22 21 23 25 27 29 31 32 31 30 29 28 27 26 22 23 24 25 26 27 29 30 27 21 18 15 14 14 13 9 "
         "5 1\n"},
    };
    for (size_t i = 0; i < COUNT(known); i++) {
        for (int ranks = 1; ranks <= 3; ranks++) {
            struct outcome o = RUN(.argv = LIST(built("am-bfs"), "--input", real_graph(known[i][0]),
                                                MODES[(i + (size_t)ranks) % 3][0]),
                                   .ranks = ranks);
            assert_status(o, 0);
            assert_contains(o.out, known[i][1]);
        }
    }
}

Test(bfs, compares_overlap_on_the_same_searches)
{
    json_t *results =
        results_of(RUN(.argv = LIST(built("am-bfs"), "--json", "--scale", "10", "--roots", "3",
                                    "--top-down", "--compare-overlap"),
                       .ranks = 3));
    double computing = result_number(results, "compute_time");
    double communicating = result_number(results, "communication_time");
    double saved = computing + communicating - result_number(results, "overlapped_time");
    double share = result_number(results, "hidden_share");
    cr_assert(computing > 0 && communicating > 0);
    cr_assert_lt(fabs(share - saved / fmin(computing, communicating)), 1e-3 * (1 + fabs(share)));
    assert_refused(
        RUN(.argv = LIST(built("am-bfs"), "--scale", "4", "--compare-overlap", "--no-overlap")), 2,
        "--compare-overlap", "--no-overlap");
}

enum { MOST_VERTICES = 3000, MOST_EDGES = 8 * MOST_VERTICES };

/* Vertex v is written as offset + v * spacing. */
typedef struct sample {
    size_t vertices, edges;
    uint64_t offset, spacing;
    size_t ends[MOST_EDGES][2];
    int depth[MOST_VERTICES];
    size_t parent[MOST_VERTICES];
} sample_t;

/* Uniform, hub-heavy or nearly a path, and from scattered pieces to dense. */
static const char *write_random_graph(sample_t *sample, uint64_t seed)
{
    uint64_t state = seed, shape = seed % 3;
    size_t vertices = 1 + draw_below(&state, seed % 4 ? MOST_VERTICES : 20);
    vertices = shape == 2 ? vertices / 10 + 1 : vertices;
    sample->vertices = vertices;
    sample->edges = 1 + draw_below(&state, 8 * vertices);
    sample->offset = draw_below(&state, 3);
    sample->spacing = seed % 2 ? 1 : (UINT64_C(1) << 48) / MOST_VERTICES;
    const char *path = in_temp("graph.txt");
    FILE *file = fopen(path, "w");
    for (size_t i = 0; i < sample->edges; i++) {
        size_t from = draw_below(&state, vertices);
        size_t to = shape == 0   ? draw_below(&state, vertices)
                    : shape == 1 ? draw_below(&state, 1 + draw_below(&state, vertices) / 8)
                                 : (from + draw_below(&state, 4)) % vertices;
        sample->ends[i][0] = from;
        sample->ends[i][1] = to;
        fprintf(file, "%" PRIu64 " %" PRIu64 "\n", sample->offset + from * sample->spacing,
                sample->offset + to * sample->spacing);
    }
    fclose(file);
    return path;
}

/* Returns the level sizes as am-bfs prints them. */
static const char *search_serially(sample_t *sample, size_t root)
{
    memset(sample->depth, -1, sizeof sample->depth);
    sample->depth[root] = 0;
    const char *levels = "levels:";
    for (int level = 0, size = 1; size; level++) {
        levels = text("%s %d", levels, size);
        size = 0;
        for (size_t i = 0; i < 2 * sample->edges; i++) {
            size_t from = sample->ends[i / 2][i % 2], to = sample->ends[i / 2][!(i % 2)];
            if (sample->depth[from] == level && sample->depth[to] < 0) {
                sample->depth[to] = level + 1;
                size++;
            }
        }
    }
    return text("%s\n", levels);
}

static void assert_tree_file(sample_t *sample, const char *content)
{
    char *at = (char *)content;
    for (size_t vertex = 0; vertex < sample->vertices; vertex++) {
        if (sample->depth[vertex] < 0)
            continue;
        uint64_t label = strtoull(at, &at, 10), parent = strtoull(at, &at, 10) - sample->offset;
        long depth = strtol(at, &at, 10);
        sample->parent[vertex] = parent / sample->spacing;
        if (label != sample->offset + vertex * sample->spacing || parent % sample->spacing ||
            depth != sample->depth[vertex] || (depth == 0 && sample->parent[vertex] != vertex))
            cr_assert_fail("the line for vertex %" PRIu64 " is wrong or out of order", label);
    }
    cr_assert_str_eq(at, "\n");

    bool joined[MOST_VERTICES] = {false};
    for (size_t i = 0; i < 2 * sample->edges; i++) {
        size_t from = sample->ends[i / 2][i % 2], to = sample->ends[i / 2][!(i % 2)];
        joined[to] |= sample->parent[to] == from && sample->depth[from] == sample->depth[to] - 1;
    }
    for (size_t vertex = 0; vertex < sample->vertices; vertex++)
        if (sample->depth[vertex] > 0 && !joined[vertex])
            cr_assert_fail("vertex %zu's parent is not a neighbour one level up", vertex);
}

Test(bfs, random_graphs_agree_with_a_serial_search)
{
    static sample_t sample;
    static const int ranks[] = {1, 2, 3, 6, 8};
    for (uint64_t seed = 0; seed < 5 * COUNT(MODES); seed++) {
        const char *path = write_random_graph(&sample, seed);
        size_t root = sample.ends[0][0];
        const char *const *mode = MODES[seed / 5];
        struct outcome o = RUN(.argv = LIST(built("am-bfs"), "--input", path, "--root",
                                            text("%" PRIu64, sample.offset + root * sample.spacing),
                                            "--output", in_temp("tree"), mode[0], mode[1]),
                               .ranks = ranks[seed % 5]);
        assert_status(o, 0);
        assert_contains(o.out, search_serially(&sample, root));
        assert_tree_file(&sample, read_file(in_temp("tree")));
    }
}

static json_t *kronecker(int ranks, const char *scale, const char *roots, const char *const *mode)
{
    return results_of(RUN(.argv = LIST(built("am-bfs"), "--json", "--scale", scale, "--roots",
                                       roots, mode[0], mode[1]),
                          .ranks = ranks));
}

Test(bfs, with_no_options_it_searches_at_scale_16)
{
    struct outcome outcome = RUN(.argv = LIST(built("am-bfs")), .ranks = 2);
    assert_status(outcome, 0);
    assert_contains(outcome.out, "SCALE: 16\n");
    assert_contains(outcome.out, "validation: passed\n");
    cr_assert_eq(occurrences(outcome.out, "sssp_"), 0);
}

Test(bfs, the_official_form_has_zeros_for_the_kernel_left_out)
{
    struct outcome outcome = RUN(.argv = LIST(built("am-bfs"), "--scale", "6", "--official"));
    cr_assert_eq(occurrences(outcome.out, "\nsssp_"), 21);
    assert_contains(outcome.out, "sssp_harmonic_mean_TEPS: 0");
}

/* Its edges alone would take 128 MiB, and its vertices take 60 more. */
Test(bfs, a_scale_is_refused_for_its_vertices_before_it_is_generated)
{
    assert_refused(RUN(.argv = LIST("prlimit", "--as=160000000", built("am-bfs"), "--scale", "22",
                                    "--edgefactor", "1")),
                   2, "scale 22 cannot fit in memory", "vertices");
}

Test(bfs, graph500_prints_consistent_standard_keys)
{
    json_t *results =
        results_of(RUN(.argv = LIST(built("am-bfs"), "--json", "--scale", "10"), .ranks = 2));
    cr_assert_eq(result_number(results, "SCALE"), 10);
    cr_assert_eq(result_number(results, "edgefactor"), 16);
    cr_assert_eq(result_number(results, "NBFS"), 64);
    cr_assert_gt(result_number(results, "construction_time"), 0);
    for (const char *const *quantity = LIST("time", "nedge", "TEPS"); *quantity; quantity++) {
        double previous = 0;
        for (const char *const *cut =
                 LIST("min", "firstquartile", "median", "thirdquartile", "max");
             *cut; cut++) {
            double value = result_number(results, text("bfs_%s_%s", *cut, *quantity));
            cr_assert(value > 0 && value >= previous);
            cr_assert_eq(result_number(results, text("sssp_%s_%s", *cut, *quantity)), 0);
            previous = value;
        }
    }
    /* Each level's two bits agree with probability 0.62, so 16384 * 0.62^10 = 137 are loops. */
    cr_assert_float_eq(result_number(results, "bfs_median_nedge"), 16384 - 137, 50);
    json_decref(results);

    results = kronecker(1, "10", "2", MODES[0]);
    double low = result_number(results, "bfs_min_TEPS");
    double high = result_number(results, "bfs_max_TEPS");
    cr_assert_float_eq(result_number(results, "bfs_harmonic_mean_TEPS") * (1 / low + 1 / high), 2,
                       1e-6);
    cr_assert_float_eq(result_number(results, "bfs_median_TEPS") / (low + high), 0.5, 1e-6);
    cr_assert_float_eq(
        result_number(results, "bfs_stddev_time") * sqrt(2),
        result_number(results, "bfs_max_time") - result_number(results, "bfs_min_time"), 1e-7);
    json_decref(results);
}

Test(bfs, the_kronecker_graph_is_the_same_for_any_ranks_and_mode)
{
    static const int ranks[COUNT(MODES)] = {3, 3, 3, 1, 7, 2, 9, 6};
    double edges[COUNT(MODES)], messages[COUNT(MODES)];
    for (size_t i = 0; i < COUNT(MODES); i++) {
        json_t *results = kronecker(ranks[i], "14", "4", MODES[i]);
        edges[i] = result_number(results, "bfs_mean_nedge");
        messages[i] = result_number(results, "messages_per_search");
        cr_assert_eq(edges[i], edges[0]);
        json_decref(results);
    }
    /* Bottom-up steps replace most visits, and so does remembering whom one has visited. */
    cr_assert_lt(2 * messages[0], messages[1]);
    cr_assert_lt(2 * messages[1], messages[2]);
}

static json_t *count_traffic(int ranks, const char *layout, const char *mode)
{
    return results_of(RUN(.argv = LIST(built("am-bfs"), "--json", "--scale", "13", "--roots", "2",
                                       "--layout", layout, mode),
                          .ranks = ranks, .env = LIST("AM_COUNTERS=1")));
}

Test(bfs, a_grid_talks_to_few_ranks_and_is_chosen_where_it_wins)
{
    json_t *runs[] = {count_traffic(16, "1d", "--top-down"),
                      count_traffic(16, "auto", "--top-down"), count_traffic(16, "2D", NULL),
                      count_traffic(2, "auto", "--top-down")};
    cr_assert_eq(result_number(runs[0], "peers_per_rank"), 15);
    cr_assert_str_eq(json_string_value(json_object_get(runs[1], "layout")), "2d, 4 x 4");
    cr_assert_str_eq(json_string_value(json_object_get(runs[3], "layout")), "1d");
    for (int i = 1; i <= 2; i++) {
        /* Its row and its column, and two more for the barrier that starts the clock. */
        cr_assert_leq(result_number(runs[i], "peers_per_rank"), 3 + 3 + 2);
        cr_assert_lt(result_number(runs[i], "frontier_bytes_per_rank"),
                     result_number(runs[0], "frontier_bytes_per_rank"));
    }
    for (size_t i = 0; i < 4; i++)
        json_decref(runs[i]);
}

Test(bfs, searches_over_a_network_with_a_full_window_are_valid)
{
    const char *const *tcp = over_tcp();
    for (const char *const *mode = LIST("--layout=1d", "--top-down", "--every-edge", "--layout=2d");
         *mode; mode++)
        assert_contains(RUN(.argv = LIST(built("am-bfs"), "--scale", "12", "--roots", "3", *mode),
                            .env = LIST(tcp[0], tcp[1], tcp[2], "AM_WINDOW=4K"), .ranks = 4)
                            .out,
                        "validation: passed");
}

Test(bfs, a_graph_with_fewer_vertices_than_roots_or_ranks_is_searched)
{
    json_t *results = kronecker(5, "1", "64", MODES[0]);
    cr_assert_eq(result_number(results, "NBFS"), 2);
    json_decref(results);
}

Test(bfs, memory_per_rank_falls_as_ranks_are_added)
{
    heavy();
    json_t *one = kronecker(1, "18", "1", MODES[0]), *four = kronecker(4, "18", "1", MODES[0]);
    cr_assert_lt(result_number(four, "peak_rank_memory_bytes"),
                 0.6 * result_number(one, "peak_rank_memory_bytes"));
    json_decref(one);
    json_decref(four);
}

Test(bfs, the_validator_rejects_every_kind_of_wrong_tree)
{
    for (int ranks = 1; ranks <= 5; ranks++) {
        struct outcome o = RUN(.argv = LIST(built("tests/apps/wrong-tree")), .ranks = ranks);
        assert_status(o, 0);
        cr_assert_str_eq(o.out,
                         "none: accepted with 8 edges\n"
                         "root: the root is not its own parent at depth 0\n"
                         "no parent: a vertex has only one of a parent and a depth\n"
                         "stranger: a vertex and its parent are not joined by an input edge\n"
                         "own parent: a vertex and its parent are not joined by an input edge\n"
                         "sibling: a vertex is not one level below its parent\n"
                         "cycle: a vertex is not one level below its parent\n"
                         "missed: the tree does not cover the root's component\n"
                         "detour: an input edge spans more than one level\n"
                         "miscount: the level sizes do not match the tree\n");
    }
}

Test(bfs, bad_usage_gets_one_message)
{
    static const char *const cases[][5] = {
        {"either --scale or --input", "--scale", "4", "--input", "x"},
        {"cannot fit in memory", "--scale", "45"},
        {"from 1 to 63, not '-3'", "--scale", "-3"},
        {"cannot fit in memory", "--scale", "45", "--sssp"},
        {"auto, 1d or 2d, not '3d'", "--layout", "3d"},
        {"need --layout 1d", "--layout", "2d", "--every-edge"},
        {"weights of --sssp", "--input", "x", "--columns", "1,2,3"},
        {"not '10x'", "--scale", "10x"},
        {"--scale needs a value", "--scale"},
        {"unknown option '--scael'", "--scael", "4"},
        {"unknown option '-x'", "-xy"},
        {"--json takes no value", "--json=1"},
        {"--input needs a value", "--input", ""},
        {"not '99999999999999999999'", "--seed", "99999999999999999999"},
        {"unexpected argument 'graph.txt'", "graph.txt"},
        {"go with --input", "--scale", "4", "--root", "1"},
        {"go with --input", "--output", "tree.txt"},
        {"metis, dimacs or mtx, not 'gml'", "--input", "x", "--format", "gml"},
        {"as in 2,3, not '2,2'", "--input", "x", "--columns", "2,2"},
        {"as in 2,3, not '0,1'", "--input", "x", "--columns", "0,1"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        const char *const *c = cases[i];
        assert_refused(RUN(.argv = LIST(built("am-bfs"), c[1], c[2], c[3], c[4]), .ranks = 2), 2,
                       "am-bfs: ", c[0]);
    }
    struct outcome help = RUN(.argv = LIST(built("am-bfs"), "--help"), .ranks = 2);
    assert_status(help, 0);
    cr_assert(strstr(help.out, "Usage:") == help.out && !strstr(help.out + 1, "Usage:"));
    assert_contains(RUN(.argv = LIST(built("am-bfs"), "--version")).out, "am-bfs (libam) ");
}
