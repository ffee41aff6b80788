/* Graph500's checks of a search tree, against the input edges rather than the graph's rows. */
#ifndef EXAMPLES_BFS_VALIDATE_H
#define EXAMPLES_BFS_VALIDATE_H

#include "examples/bfs/search.h"

typedef struct link_list {
    link_t *links;
    double *weights; /* if the input has them */
    size_t count, capacity;
} link_list_t;

typedef struct validator {
    const graph_t *graph;
    link_list_t inner, crossing; /* input edges whose other end is on this rank, or on another */
    am_id_t id;
    const tree_node_t *tree;
    uint64_t *parent_is_neighbour; /* a bit for each of this rank's vertices */
    unsigned faults;
    uint64_t edges_reached;
} validator_t;

typedef struct verdict {
    const char *fault; /* NULL for a correct tree */
    uint64_t edges;    /* input edges in the root's component, other than self-loops */
} verdict_t;

/* All are collective. The list is not needed afterwards. */
void validator_create(validator_t *validator, const graph_t *graph, const edge_list_t *list);
verdict_t validator_check(validator_t *validator, const search_t *search, vertex_t root);
void validator_free(validator_t *validator);

#endif
