/*
 * The 2-D layout. Ranks form a grid, row after row, and each keeps the edges that lead from the
 * vertices of its column to those of its row. So a search talks only within those two.
 */
#ifndef EXAMPLES_BFS_GRID_H
#define EXAMPLES_BFS_GRID_H

#include "examples/bfs/graph.h"

/* The edges from one rank's vertices. In a large job most have none here, and cost 1.5 bits. */
typedef struct block {
    uint64_t *present;     /* a bit for each vertex that has some */
    uint32_t *rows_before; /* for each word of those, the bits that are set in earlier ones */
    uint32_t *row_start;
    vertex_t *neighbours; /* less the grid's row_first, and the busiest first */
} block_t;

typedef struct grid {
    const graph_t *graph;
    int rows, columns, row, column;
    am_team_t *row_team, *column_team;
    vertex_t row_first; /* the first vertex of this row's first rank */
    block_t *blocks;    /* for each rank of this column */
    char *storage;
} grid_t;

/* The rows of the squarest grid of so many ranks. */
int grid_rows_for(int ranks);
/* Both are collective. The grid takes the graph's edges, and leaves it only their counts. */
void grid_create(grid_t *grid, graph_t *graph, int rows);
void grid_free(grid_t *grid);

/* The rank of this column in that row. */
static inline int grid_rank_in_row(const grid_t *grid, int row)
{
    return row * grid->columns + grid->column;
}

/* For a vertex that is present: where its neighbours start, and after that where they end. */
static inline const uint32_t *block_row(const block_t *block, vertex_t index)
{
    uint64_t earlier = block->present[index / WORD_BITS] & ((UINT64_C(1) << index % WORD_BITS) - 1);
    return &block->row_start[block->rows_before[index / WORD_BITS] +
                             (uint32_t)__builtin_popcountll(earlier)];
}

#endif
