/* Damages correct shortest paths in one way at a time, and prints the validator's verdicts. */
#include <math.h>
#include <stdio.h>

#include "examples/bfs/validate_paths.h"

/* A triangle 0-1-2 with a tail 0-7, a weightless triangle 3-4-5 behind 2, and apart 8-9. */
static const weighted_edge_t EDGES[] = {
    {{0, 1}, 1}, {{1, 2}, 1}, {{0, 2}, 5}, {{2, 3}, 1}, {{3, 4}, 0},
    {{4, 5}, 0}, {{5, 3}, 0}, {{7, 0}, 2}, {{0, 7}, 3}, {{8, 9}, 1},
};

typedef struct change {
    label_t vertex, parent;
    double distance;
} change_t;

static const struct damage {
    const char *name;
    size_t count;
    change_t changes[4];
} DAMAGES[] = {
    {"none", 0, {{0}}},
    {"root", 1, {{0, 1, 0}}},
    {"no parent", 1, {{7, NO_LABEL, 2}}},
    {"stranger", 1, {{7, 1, 2}}},
    {"too near", 1, {{7, 0, 1.5}}},
    {"cycle", 3, {{3, 4, 3}, {4, 5, 3}, {5, 3, 3}}},
    {"missed", 1, {{7, NO_LABEL, INFINITY}}},
    {"detour", 4, {{2, 0, 5}, {3, 2, 6}, {4, 3, 6}, {5, 3, 6}}},
    {"heavier repeat", 1, {{7, 0, 3}}},
};

static void damage(const sssp_t *sssp, const struct damage *how)
{
    for (const change_t *change = how->changes; change < how->changes + how->count; change++) {
        const graph_t *graph = sssp->graph;
        vertex_t vertex = graph_find(graph, change->vertex, 0), parent = NO_VERTEX;
        if (change->parent != NO_LABEL)
            parent = graph_find(graph, change->parent, 0);
        if (graph_owns(graph, vertex))
            sssp->paths[vertex - graph->first] = (path_end_t){change->distance, .parent = parent};
    }
}

int main(void)
{
    job_t job = job_start();
    edge_list_t list = {.is_weighted = true};
    for (size_t i = (size_t)job.rank; i < sizeof EDGES / sizeof *EDGES; i += (size_t)job.ranks)
        edge_list_append(&list, EDGES[i].edge, EDGES[i].weight);
    graph_t graph;
    validator_t validator;
    sssp_t sssp;
    graph_build(&graph, &job, &list, (plan_t){job.ranks, .weighted = true});
    validator_create(&validator, &graph, &list);
    sssp_create(&sssp, &graph);
    vertex_t root = graph_find(&graph, 0, 1);

    for (const struct damage *how = DAMAGES; how < DAMAGES + sizeof DAMAGES / sizeof *how; how++) {
        sssp_run(&sssp, root);
        damage(&sssp, how);
        verdict_t verdict = validator_check_paths(&validator, sssp.paths, root);
        if (job.rank == 0 && verdict.fault)
            printf("%s: %s\n", how->name, verdict.fault);
        else if (job.rank == 0)
            printf("%s: accepted with %d edges\n", how->name, (int)verdict.edges);
    }
    sssp_free(&sssp);
    validator_free(&validator);
    graph_free(&graph);
    edge_list_free(&list);
    job_exit(&job, 0);
}
