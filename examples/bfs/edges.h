/* The input: this rank's share of a list of edges, between vertices as the user numbers them. */
#ifndef EXAMPLES_BFS_EDGES_H
#define EXAMPLES_BFS_EDGES_H

#include <stdlib.h>

#include "cli/job.h"
#include "examples/bfs/formats/reader.h"
#include "examples/bfs/plan.h"

typedef uint64_t label_t; /* a vertex's number in the input */
#define MAX_LABEL ((UINT64_C(1) << 48) - 1)
#define NO_LABEL UINT64_MAX

typedef struct edge {
    label_t from, to;
} edge_t;

/* Where a graph has no weights, messages leave out the last field of these and their like. */
typedef struct weighted_edge {
    edge_t edge;
    double weight;
} weighted_edge_t;

typedef struct packed_edge {
    uint32_t from_low, to_low;
    uint16_t from_high, to_high;
} packed_edge_t;

typedef struct edge_list {
    packed_edge_t *edges;
    size_t count, capacity;
    bool is_weighted;
    double *weights;
} edge_list_t;

static inline void edge_list_append(edge_list_t *list, edge_t edge, double weight)
{
    if (list->count == list->capacity) {
        list->capacity += list->capacity / 4 + 1024;
        list->edges = job_resize(list->edges, list->capacity, sizeof *list->edges);
        if (list->is_weighted)
            list->weights = job_resize(list->weights, list->capacity, sizeof *list->weights);
    }
    if (list->is_weighted)
        list->weights[list->count] = weight;
    list->edges[list->count++] =
        (packed_edge_t){(uint32_t)edge.from, (uint32_t)edge.to, (uint16_t)(edge.from >> 32),
                        (uint16_t)(edge.to >> 32)};
}

static inline edge_t edge_list_at(const edge_list_t *list, size_t index)
{
    packed_edge_t packed = list->edges[index];
    return (edge_t){(label_t)packed.from_high << 32 | packed.from_low,
                    (label_t)packed.to_high << 32 | packed.to_low};
}

static inline void edge_list_free(edge_list_t *list)
{
    free(list->edges);
    free(list->weights);
}

/* These two are for a handler's run of edges, with or without their weights. */
static inline const edge_t *edge_in_run(const am_msg_t *msg, size_t index)
{
    return (const void *)((const char *)msg->data + index * msg->size);
}

static inline double weight_in_run(const am_msg_t *msg, size_t index)
{
    const weighted_edge_t *edges = msg->data;
    return msg->size == sizeof *edges ? edges[index].weight : 0;
}

/* Graph500's Kronecker graph, which is the same for any number of ranks. */
edge_list_t kronecker_generate(const job_t *job, unsigned scale, uint64_t edges, uint64_t seed,
                               bool weighted);
/* How many of its vertices can be expected to have an edge. */
double kronecker_vertices(unsigned scale, double edges);
/* A seeded permutation of the numbers below 2^scale. */
label_t kronecker_permute(label_t label, unsigned scale, uint64_t seed);

typedef struct loaded {
    graph_format_t format;
    label_t root;
    uint64_t edges;
    uint64_t title_lines;
} loaded_t;

/*
 * Collective: rank 0 reads the file and deals out its edges. A root of NO_LABEL asks for the
 * lowest vertex. Ends the job if the file is bad or lacks the root.
 */
edge_list_t edges_load(const job_t *job, const char *path, file_hints_t hints, plan_t plan,
                       label_t root, loaded_t *loaded);

#endif
