/* How a graph will be spread over the ranks, and the memory that it then needs. */
#ifndef EXAMPLES_BFS_PLAN_H
#define EXAMPLES_BFS_PLAN_H

#include <stdbool.h>

typedef struct plan {
    int ranks;
    int grid_rows; /* 0 for the 1-D layout */
    bool weighted;
} plan_t;

/* The most that an input edge costs at any time: in the list, the graph and the validator. */
static inline double plan_edge_bytes(plan_t plan)
{
    return plan.weighted ? 80 : 32;
}

/* The same for a vertex on its owner, most of it in a directory that has just doubled. */
static inline double plan_vertex_bytes(plan_t plan)
{
    return plan.weighted ? 160 : 88;
}

/* On all ranks together. Each has bits for every vertex, or for those of its row and column. */
static inline double plan_bytes(plan_t plan, double vertices, double edges)
{
    int rows = plan.grid_rows, bits = rows ? 3 * rows + plan.ranks / rows : plan.ranks;
    return edges * plan_edge_bytes(plan) + vertices * (plan_vertex_bytes(plan) + bits / 8.0);
}

#endif
