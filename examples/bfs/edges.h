/* The input: this rank's share of a list of edges, between vertices as the user numbers them. */
#ifndef EXAMPLES_BFS_EDGES_H
#define EXAMPLES_BFS_EDGES_H

#include "cli/job.h"
#include "examples/bfs/formats/reader.h"

typedef uint64_t label_t; /* a vertex's number in the input */
#define MAX_LABEL ((UINT64_C(1) << 48) - 1)
#define NO_LABEL UINT64_MAX

/* The most that an input edge costs at any time: here, in the graph and in the validator. */
#define BYTES_PER_EDGE 32.0
/* The same for a vertex, most of it in a directory that has just doubled. */
#define BYTES_PER_VERTEX 88.0

/* What a graph needs on all ranks together, each of which has a bit for every vertex. */
static inline double graph_bytes(double vertices, double edges, int ranks)
{
    return edges * BYTES_PER_EDGE + vertices * (BYTES_PER_VERTEX + ranks / 8.0);
}

typedef struct edge {
    label_t from, to;
} edge_t;

typedef struct packed_edge {
    uint32_t from_low, to_low;
    uint16_t from_high, to_high;
} packed_edge_t;

typedef struct edge_list {
    packed_edge_t *edges;
    size_t count, capacity;
} edge_list_t;

static inline void edge_list_append(edge_list_t *list, edge_t edge)
{
    if (list->count == list->capacity) {
        list->capacity += list->capacity / 4 + 1024;
        list->edges = job_resize(list->edges, list->capacity, sizeof *list->edges);
    }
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

/* Graph500's Kronecker graph, which is the same for any number of ranks. */
edge_list_t kronecker_generate(const job_t *job, unsigned scale, uint64_t edges, uint64_t seed);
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
edge_list_t edges_load(const job_t *job, const char *path, file_hints_t hints, label_t root,
                       loaded_t *loaded);

#endif
