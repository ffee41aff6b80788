/*
 * The distributed graph. Vertices are renumbered: rank r owns a run that starts at r * stride,
 * highest degree first. So 32 bits name a vertex, and the busiest bits of a bitmap share lines.
 */
#ifndef EXAMPLES_BFS_GRAPH_H
#define EXAMPLES_BFS_GRAPH_H

#include "examples/bfs/bitmap.h"
#include "examples/bfs/directory.h"

typedef uint32_t vertex_t;
#define NO_VERTEX UINT32_MAX

/* How many items ahead a loop asks for the memory that it will need. */
enum { PREFETCH_DISTANCE = 16 };

typedef struct __attribute__((packed)) arc {
    double weight;
    vertex_t to;
} arc_t;

/* Arrays are indexed by vertex - first. */
typedef struct graph {
    const job_t *job;
    vertex_t stride; /* a whole number of bitmap words */
    vertex_t first, owned;
    uint64_t total_vertices, total_neighbours;
    directory_t directory; /* from label to vertex */
    label_t *labels;
    size_t *row_start;    /* owned + 1 offsets into neighbours */
    vertex_t *neighbours; /* no repeats or self-loops; in each row, this rank's come first */
    vertex_t *hubs;       /* each vertex's busiest neighbour, or itself if it has none */
    /* For the 2-D layout, there are no hubs, and each row has its busiest first. */

    /* If it is weighted: the rows again, with repeats, and each in the order of its weights. */
    size_t *arc_start;
    arc_t *arcs;
    uint64_t total_arcs;
    double median_weight;
} graph_t;

static inline int graph_owner(const graph_t *graph, vertex_t vertex)
{
    return (int)(vertex / graph->stride);
}

static inline bool graph_owns(const graph_t *graph, vertex_t vertex)
{
    return vertex - graph->first < graph->stride;
}

static inline size_t graph_degree(const graph_t *graph, vertex_t index)
{
    return graph->row_start[index + 1] - graph->row_start[index];
}

static inline size_t graph_arcs(const graph_t *graph, vertex_t index)
{
    return graph->arc_start[index + 1] - graph->arc_start[index];
}

/* Of a bitmap of one rank's vertices. */
static inline size_t graph_words(const graph_t *graph)
{
    return graph->stride / WORD_BITS;
}

/* For a label whose home is this rank. */
static inline vertex_t graph_vertex(const graph_t *graph, label_t label)
{
    return (vertex_t)directory_find(&graph->directory, label)->value;
}

/* Collective. */
void graph_build(graph_t *graph, const job_t *job, const edge_list_t *list, plan_t plan);
/* Part of that, once the rows are filled up to row_end. */
void graph_tidy_arcs(graph_t *graph, const size_t *row_end);
/* Frees the neighbours, and keeps the degrees. */
void graph_drop_neighbours(graph_t *graph);
void graph_free(graph_t *graph);
/* Collective: NO_VERTEX unless the label is in the graph with at least that many neighbours. */
vertex_t graph_find(const graph_t *graph, label_t label, size_t least_degree);

typedef struct link {
    vertex_t here, there;
} link_t;
/* weights is NULL if the list has none. */
typedef void link_sink_t(void *user, const link_t *links, const double *weights, size_t count);
/*
 * Collective: renumbers the list's edges, leaving out self-loops. Each reaches the sink once, on
 * the rank that owns its end "here". The sink runs in a handler.
 */
void graph_translate(const graph_t *graph, const edge_list_t *list, link_sink_t *sink, void *user);

#endif
