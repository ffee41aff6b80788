/* Damages a correct search in one way at a time, and prints what the validator says of each. */
#include <stdio.h>

#include "examples/bfs/validate.h"

/* A ring 0-1-2-3-4-0 with a tail 2-5-6, and apart from it 7-8-9-7. The root is 0. */
static const edge_t EDGES[] = {{0, 1}, {1, 2}, {2, 3}, {3, 4}, {4, 0}, {2, 5},
                               {5, 6}, {7, 8}, {8, 9}, {9, 7}, {6, 6}, {1, 0}};

typedef struct change {
    label_t vertex, parent;
    uint32_t depth;
} change_t;

static const struct damage {
    const char *name;
    size_t count;
    change_t changes[3];
} DAMAGES[] = {
    {"none", 0, {{0}}},
    {"root", 1, {{0, 1, 0}}},
    {"no parent", 1, {{6, NO_LABEL, 4}}},
    {"stranger", 1, {{3, 1, 2}}},
    {"own parent", 1, {{6, 6, 4}}},
    {"sibling", 1, {{3, 2, 2}}},
    {"cycle", 3, {{7, 8, 1}, {8, 9, 1}, {9, 7, 1}}},
    {"missed", 1, {{6, NO_LABEL, NO_DEPTH}}},
    {"detour", 1, {{3, 2, 3}}},
};

static void apply(search_t *search, change_t change)
{
    const graph_t *graph = search->graph;
    vertex_t vertex = graph_find(graph, change.vertex, 0);
    vertex_t parent = change.parent == NO_LABEL ? NO_VERTEX : graph_find(graph, change.parent, 0);
    if (graph_owns(graph, vertex))
        search->tree[vertex - graph->first] = (tree_node_t){parent, change.depth};
}

static void judge(validator_t *validator, const search_t *search, vertex_t root, const char *name)
{
    verdict_t verdict = validator_check(validator, search, root);
    if (search->graph->job->rank != 0)
        return;
    if (verdict.fault)
        printf("%s: %s\n", name, verdict.fault);
    else
        printf("%s: accepted with %d edges\n", name, (int)verdict.edges);
}

int main(void)
{
    job_t job = job_start();
    edge_list_t list = {0};
    for (size_t i = (size_t)job.rank; i < sizeof EDGES / sizeof *EDGES; i += (size_t)job.ranks)
        edge_list_append(&list, EDGES[i], 0);
    graph_t graph;
    validator_t validator;
    search_t search;
    graph_build(&graph, &job, &list, (plan_t){.ranks = job.ranks});
    validator_create(&validator, &graph, &list);
    search_create(&search, &graph, NULL, (search_options_t){0});
    vertex_t root = graph_find(&graph, 0, 1);

    for (size_t i = 0; i < sizeof DAMAGES / sizeof *DAMAGES; i++) {
        search_run(&search, root);
        for (size_t change = 0; change < DAMAGES[i].count; change++)
            apply(&search, DAMAGES[i].changes[change]);
        judge(&validator, &search, root, DAMAGES[i].name);
    }
    search_run(&search, root);
    search.level_sizes[1]++;
    judge(&validator, &search, root, "miscount");

    search_free(&search);
    validator_free(&validator);
    graph_free(&graph);
    edge_list_free(&list);
    job_exit(&job, 0);
}
