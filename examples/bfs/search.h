/* Breadth-first search, one level at a time. */
#ifndef EXAMPLES_BFS_SEARCH_H
#define EXAMPLES_BFS_SEARCH_H

#include "examples/bfs/grid.h"

#define NO_DEPTH UINT32_MAX

/* NO_VERTEX and NO_DEPTH if the search did not reach the vertex. The root is its own parent. */
typedef struct tree_node {
    vertex_t parent;
    uint32_t depth;
} tree_node_t;

typedef struct search_options {
    bool top_down;   /* never step bottom-up */
    bool every_edge; /* send visits even to vertices that are known to be reached */
    bool no_overlap; /* scan the whole frontier before sending anything */
} search_options_t;

typedef struct visit {
    vertex_t vertex, parent;
} visit_t;

typedef struct search {
    /* The results of the last search. */
    tree_node_t *tree;     /* this rank's vertices */
    uint64_t *level_sizes; /* of the whole graph */
    uint32_t levels;
    uint64_t visits_sent;
    double exchange_time; /* with no_overlap: seconds from the end of scans to the end of levels */

    const graph_t *graph;
    const grid_t *grid; /* NULL in the 1-D layout */
    search_options_t options;
    am_id_t visit_id;
    size_t level_capacity;
    uint64_t *reached; /* a bit for each of this rank's vertices */
    uint64_t *seen;    /* a bit for every vertex: known to be reached, or visited by this rank */
    uint64_t *marks;   /* scratch for sorting, all clear between uses */
    vertex_t *queue;   /* this rank's reached vertices, as indices, level after level */
    vertex_t scanned, frontier_end, queue_end; /* places in the queue */
    visit_t *outbox;                           /* visits that are yet to be sent */
    size_t outbox_sent, outbox_count, outbox_capacity, outbox_allocated;

    /* For the steps in a grid. */
    am_id_t frontier_id, token_id;
    uint32_t seen_level;         /* for which seen was last gathered */
    struct token **early_tokens; /* they came before that */
    int early_count;
    vertex_t level_end; /* where the queue will end, once this rank's token is back */
} search_t;

/* All are collective. */
void search_create(search_t *search, const graph_t *graph, const grid_t *grid,
                   search_options_t options);
void search_set_overlap(search_t *search, bool overlap);
void search_run(search_t *search, vertex_t root);
void search_free(search_t *search);

/* This rank's bitmaps and queues. */
size_t search_frontier_bytes(const search_t *search);

/* Adds one of this rank's vertices to the next level. */
static inline void search_adopt(search_t *search, vertex_t index, vertex_t parent)
{
    search->tree[index] = (tree_node_t){parent, search->levels};
    search->queue[search->queue_end++] = index;
}

/* Returns whether it was the first. */
static inline bool search_visit(search_t *search, visit_t visit)
{
    vertex_t index = visit.vertex - search->graph->first;
    if (bit_test(search->reached, index))
        return false;
    bit_set(search->reached, index);
    search_adopt(search, index, visit.parent);
    return true;
}

#endif
