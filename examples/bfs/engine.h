/* A graph with all that searches it, times those searches and validates them. */
#ifndef EXAMPLES_BFS_ENGINE_H
#define EXAMPLES_BFS_ENGINE_H

#include "examples/bfs/settings.h"
#include "examples/bfs/traffic.h"
#include "examples/bfs/validate_paths.h"

typedef enum kernel { KERNEL_BFS, KERNEL_SSSP, KERNELS } kernel_t;

/* Sums over a kernel's searches. */
typedef struct tally {
    double searches, search_time, validation_time, messages;
} tally_t;

typedef struct engine {
    bool runs[KERNELS];
    graph_t graph;
    grid_t grid;
    validator_t validator;
    search_t search;
    sssp_t sssp;
    double construction_time;
    tally_t tallies[KERNELS];
    double exchange_time, buckets;
    traffic_t traffic; /* of the breadth-first searches */
} engine_t;

/* All are collective. This one consumes the list. */
void engine_start(engine_t *engine, const job_t *job, edge_list_t list, const settings_t *settings);
/* Searches and validates. Returns the search's time, and stores the edges that it covered. */
double engine_search(engine_t *engine, kernel_t kernel, vertex_t root, label_t label,
                     double *edges);
/* Adds the keys that both kinds of run print, and frees it. */
void engine_finish(engine_t *engine, uint64_t input_edges, json_t *results);

#endif
