/* am-bfs --sssp: its distances, its weighted files, and its validator. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/apps/apps.h"

TestSuite(sssp, .timeout = 240);

enum { MOST_VERTICES = 1500, MOST_EDGES = 12 * MOST_VERTICES };

typedef struct sample {
    size_t vertices, count;
    struct {
        size_t ends[2];
        double weight;
    } edges[MOST_EDGES];
    double distance[MOST_VERTICES];
} sample_t;

static struct outcome run_on(int ranks, const char *path, const char *option, const char *value)
{
    return RUN(.argv = LIST(built("am-bfs"), "--sssp", "--input", path, "--output", in_temp("tree"),
                            option, value),
               .ranks = ranks);
}

/* Small whole numbers and zeros, fractions, whole numbers beyond a float, or of any magnitude. */
static double draw_weight(uint64_t *state, uint64_t sort)
{
    double fraction = (double)draw_below(state, 1000000) / 1e6;
    return sort == 0   ? floor(3 * fraction)
           : sort == 1 ? fraction
           : sort == 2 ? floor(1e9 * fraction) + 1e9
                       : pow(10, 40 * fraction - 20);
}

/* Uniform, with hubs that make the search pull, or nearly a path. */
static const char *write_random_graph(sample_t *sample, uint64_t seed)
{
    uint64_t state = seed, shape = seed % 3;
    size_t vertices = sample->vertices = 1 + draw_below(&state, seed % 7 ? MOST_VERTICES : 9);
    sample->count = 1 + draw_below(&state, 12 * vertices);
    FILE *file = fopen(in_temp("graph.csv"), "w");
    fputs("from,to,weight\n", file);
    for (size_t i = 0; i < sample->count; i++) {
        size_t from = draw_below(&state, 1 + draw_below(&state, vertices));
        size_t to = shape == 0   ? draw_below(&state, vertices)
                    : shape == 1 ? draw_below(&state, 1 + draw_below(&state, vertices) / 16)
                                 : (from + draw_below(&state, 4)) % vertices;
        sample->edges[i].ends[0] = from;
        sample->edges[i].ends[1] = to;
        sample->edges[i].weight = draw_weight(&state, seed % 4);
        fprintf(file, "%zu,%zu,%.17g\n", from, to, sample->edges[i].weight);
    }
    fclose(file);
    return in_temp("graph.csv");
}

static void search_serially(sample_t *sample, size_t root)
{
    for (size_t vertex = 0; vertex < sample->vertices; vertex++)
        sample->distance[vertex] = vertex == root ? 0 : INFINITY;
    for (bool changed = true; changed;) {
        changed = false;
        for (size_t i = 0; i < 2 * sample->count; i++) {
            const size_t *ends = sample->edges[i / 2].ends;
            double offer = sample->distance[ends[i % 2]] + sample->edges[i / 2].weight;
            changed |= offer < sample->distance[ends[!(i % 2)]];
            sample->distance[ends[!(i % 2)]] = fmin(offer, sample->distance[ends[!(i % 2)]]);
        }
    }
}

Test(sssp, random_graphs_agree_with_bellman_and_ford)
{
    static sample_t sample;
    static const int ranks[] = {1, 2, 3, 4, 7};
    for (uint64_t seed = 0; seed < (uint64_t)repeats(24, 24, 600); seed++) {
        const char *path = write_random_graph(&sample, seed);
        size_t root = sample.edges[0].ends[0];
        assert_status(run_on(ranks[seed % 5], path, "--root", text("%zu", root)), 0);
        search_serially(&sample, root);
        char *at = (char *)read_file(in_temp("tree"));
        for (size_t vertex = 0; vertex < sample.vertices; vertex++) {
            double expected = sample.distance[vertex];
            if (expected == INFINITY)
                continue;
            size_t label = strtoull(at, &at, 10), parent = strtoull(at, &at, 10);
            double distance = strtod(at, &at);
            if (label != vertex || parent >= sample.vertices ||
                sample.distance[parent] > expected || fabs(distance - expected) > 1e-14 * expected)
                cr_assert_fail("seed %d: the line for vertex %zu is wrong", (int)seed, vertex);
        }
        cr_assert_str_eq(at, "\n");
    }
}

static json_t *kronecker(int ranks, const char *const *env)
{
    return results_of(
        RUN(.argv = LIST(built("am-bfs"), "--json", "--sssp", "--scale", "12", "--roots", "6"),
            .ranks = ranks, .env = env));
}

Test(sssp, graph500_runs_both_kernels_on_the_same_roots)
{
    const char *const *tcp = over_tcp();
    enum { RUNS = 3 };
    json_t *runs[RUNS] = {kronecker(1, NULL), kronecker(5, NULL),
                          kronecker(3, LIST(tcp[0], tcp[1], tcp[2], "AM_WINDOW=4K"))};
    for (size_t i = 0; i < RUNS; i++) {
        cr_assert_gt(result_number(runs[i], "sssp_harmonic_mean_TEPS"), 0);
        cr_assert_eq(result_number(runs[i], "sssp_mean_nedge"),
                     result_number(runs[0], "bfs_mean_nedge"));
    }
    /* An offer along each arc between ranks would be 1.6 messages for each edge. */
    cr_assert_lt(result_number(runs[1], "offers_per_search"), 0.6 * (16 << 12));
    for (size_t i = 0; i < RUNS; i++)
        json_decref(runs[i]);
}

/* Each step along a path shortens the way to a hub, and heavy edges elsewhere widen the buckets. */
Test(sssp, weights_that_mislead_the_buckets_cost_no_quadratic_work)
{
    enum { STEPS = 4000, HUB = STEPS + 1 };
    FILE *file = fopen(in_temp("graph"), "w");
    for (int i = 0; i < STEPS; i++)
        fprintf(file, "%d %d 1\n%d %d %d\n%d %d 1\n", i, i + 1, i, HUB, 3 * (STEPS - i), HUB,
                HUB + 1 + i);
    for (int i = 3 * STEPS; i < 7 * STEPS; i++)
        fprintf(file, "%d %d 1e13\n", i, i + 1);
    fclose(file);
    json_t *results = results_of(run_on(2, in_temp("graph"), "--json", NULL));
    cr_assert_eq(result_number(results, "max_distance"), STEPS + 3);
    cr_assert_lt(result_number(results, "offers_per_search"), STEPS * STEPS / 10.0);
    json_decref(results);
}

#define BANNER "%%MatrixMarket matrix coordinate "

Test(sssp, messy_files_give_the_clean_files_paths)
{
    static const char *const files[] = {
        "1 2 0.5\n2 3 1.25\n1 3 7\n3 4 0\n",
        "\357\273\277Roads\r\n\r\nFrom,To,W\r\n1,2,.5\r\n2,3,125e-2\r\n,,\r\n1,3,7\r\n3,4,-0\r\n",
        "u;v;cost\n1;2;0,5\n2;3;1,250\n1;3;7\n3;4;0\n",
        "a,b,km\n1,2,\"0,5\"\n2,3,\"1,25\"\n1,3,7\n3,4,0\n",
        "length\tsource\ttarget\tyear\n0.5\t1\t2\t5\n1.25\t2\t3\t5\n7\t1\t3\t5\n0\t3\t4\t5\n",
        "from,to,length,edge weight\n1,2,9,0.5\n2,3,9,1.25\n1,3,9,7\n3,4,9,0\n",
        ",source,target,weight\n0,1,2,0.5\n1,2,3,1.25\n2,1,3,7\n3,3,4,0\n",
        "\"from\" \"to\" \"w\"\n\"1\" 1 2 0.5\n\"2\" 2 3 1.25\n\"3\" 1 3 7\n\"4\" 3 4 0\n",
        ("1 2 {'weight': 0.5}\n2 3 {'to': 1, 'weight': 1.25}\n1 3 {'weight': 7, 'a': 1}\n"
         "3 4 {'weight': 0}\n"),
        "1 2 9 # a repeat\n2 1 0.5\n2 3 1.25\n3 3 2\n3 4 0\n",
        "p sp 4 4\na 1 2 0.5\na 2 3 1.25\na 1 3 7\na 3 4 0\n",
        (BANNER "real symmetric\n4 4 4\n2 1 0.5\n3 2 1.25\n3 1 7\n4 3 0\n"),
    };
    static const char paths[] = "1 1 0\n2 1 0.5\n3 2 1.75\n4 3 1.75\n";
    for (size_t i = 0; i < COUNT(files); i++) {
        struct outcome outcome = run_on(i % 4 ? 0 : 3, write_temp("graph", files[i]), NULL, NULL);
        cr_assert_eq(outcome.status, 0, "%s\n%s", files[i], outcome.err);
        cr_assert_str_eq(read_file(in_temp("tree")), paths, "%s", files[i]);
        assert_contains(outcome.out, "reached: 4\nmax_distance: 1.75\n");
    }
    const char *metis = "4 4 11\n9 2 0.5 3 7\n9 1 0.5 3 1.25\n9 1 7 2 1.25 4 0\n9 3 0\n";
    assert_status(run_on(0, write_temp("roads.graph", metis), NULL, NULL), 0);
    cr_assert_str_eq(read_file(in_temp("tree")), paths);
    const char *wide = write_temp("graph", "1 2 8 0.5\n2 3 8 1.25\n3 4 8 0\n");
    assert_status(run_on(0, wide, "--columns", "1,2,4"), 0);
    cr_assert_str_eq(read_file(in_temp("tree")), paths);
}

Test(sssp, a_bad_or_missing_weight_is_refused_with_its_line)
{
    static const char *const cases[][3] = {
        {"1 2 1.5\n\n2 3 -0.1\n", "graph:3:", "-0.1 is negative"},
        {"1 2 1.5\n2 3\n", "graph:2:", "weight is missing"},
        {"1 2\n2 3\n", "graph:1:", "weight is missing"},
        {"from,to,weight,note\n1,2,1,a\n2,3,,b\n", "graph:3:", "weight is missing"},
        {"1 2 {'weight': 1}\n2 3 {}\n", "graph:2:", "weight is missing"},
        {"1,2,1.5\n2,3,NA\n", "graph:2:", "'NA' is not a number"},
        {"1,2,1.5\n2,3,nan\n", "graph:2:", "not finite"},
        {"1,2,1e300\n", "graph:1:", "past the limit"},
        {"1;2;1,234\n", "graph:1:", "thousands separator"},
        {"1;2;0,5\n2;3;1.234\n", "graph:2:", "earlier ones have a comma"},
        {"from,to,weight\n1,2,0,5\n1,3,2,5\n", "graph:2:", "split its weight"},
        {"1 2 0.5 1700000000\n", "graph:1:", "--columns 1,2,3"},
        {"from,to,cost,distance\n1,2,3,4\n", "graph:2:", "several columns"},
        {"from,to,timestamp\n1,2,1700000000\n", "graph:2:", "no heading is that of a weight"},
        {"p sp 3 2\na 1 2 1\na 2 3 -4\n", "graph:3:", "negative"},
        {"p edge 3 2\ne 1 2\ne 2 3\n", "graph:2:", "weight is missing"},
        {"4 3\n2 3 4\n1\n1\n1\n", "graph:1:", "weights are missing"},
        {(BANNER "pattern general\n2 2 1\n1 2\n"), "graph:3:", "weight is missing"},
        {(BANNER "real general\n2 2 1\n1 2 -1\n"), "graph:3:", "negative"},
        {(BANNER "complex general\n2 2 1\n1 2 1 1\n"), "graph:2:", "no weights"},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        assert_refused(run_on(i % 4 ? 0 : 2, write_temp("graph", cases[i][0]), NULL, NULL), 2,
                       cases[i][1], cases[i][2]);
    assert_refused(run_on(0, write_temp("graph", "2 1 1\n2 5\n1 6\n"), "--format", "metis"), 2,
                   "graph:3:", "two weights");
    assert_refused(run_on(0, write_temp("graph", "1 2 3\n"), "--format", "adjacency"), 2,
                   "graph:1:", "weights are missing");
}

Test(sssp, the_validator_rejects_every_kind_of_wrong_path)
{
    for (int ranks = 1; ranks <= 4; ranks++) {
        struct outcome o = RUN(.argv = LIST(built("tests/apps/wrong-paths")), .ranks = ranks);
        assert_status(o, 0);
        cr_assert_str_eq(o.out,
                         "none: accepted with 9 edges\n"
                         "root: the root is not its own parent at distance 0\n"
                         "no parent: a vertex has only one of a parent and a distance\n"
                         "stranger: no input edge from a vertex's parent gives its distance\n"
                         "too near: no input edge from a vertex's parent gives its distance\n"
                         "cycle: the parents form a cycle\n"
                         "missed: the tree does not cover the root's component\n"
                         "detour: an input edge makes a path shorter\n"
                         "heavier repeat: an input edge makes a path shorter\n");
    }
}
