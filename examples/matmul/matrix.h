/* The three matrices of C = A B, spread over a grid of ranks. */
#ifndef EXAMPLES_MATMUL_MATRIX_H
#define EXAMPLES_MATMUL_MATRIX_H

#include "cli/shared.h"

/* One dimension, cut into blocks that are dealt in turn to the grid's rows or columns. */
typedef struct axis {
    size_t length, block;
    size_t parts, mine;
} axis_t;

static inline size_t axis_part(const axis_t *axis, size_t index)
{
    return index / axis->block % axis->parts;
}

static inline size_t axis_local(const axis_t *axis, size_t index)
{
    return index / axis->block / axis->parts * axis->block + index % axis->block;
}

static inline size_t axis_global(const axis_t *axis, size_t local)
{
    return (local / axis->block * axis->parts + axis->mine) * axis->block + local % axis->block;
}

/* How many indices a part holds. */
size_t axis_count(const axis_t *axis, size_t part);

/* A and C are stored by columns and B by rows, which makes every panel contiguous. */
typedef struct matrix {
    axis_t rows, columns;
    size_t local_rows, local_columns;
    bool by_rows;
    double *values;
} matrix_t;

static inline int matrix_rank(const matrix_t *matrix, size_t grid_row, size_t grid_column)
{
    return (int)(grid_row * matrix->columns.parts + grid_column);
}

static inline size_t matrix_local_count(const matrix_t *matrix)
{
    return matrix->local_rows * matrix->local_columns;
}

/* The local line that starts at values[at]: where in the whole matrix, and how long. */
typedef struct run {
    size_t row, column;
    size_t count; /* consecutive values along a row if by_rows, otherwise down a column */
} run_t;
run_t matrix_run_at(const matrix_t *matrix, size_t at);

/* A is m x k and B is k x n. A panel is that many of A's columns, or of B's rows. */
typedef struct product {
    const job_t *job;
    size_t m, k, n, panel;
    matrix_t a, b, c;
    shared_t shared_a, shared_b;
} product_t;

/* Chooses the grid and the layout. Allocates nothing. */
product_t product_plan(const job_t *job, size_t m, size_t k, size_t n, size_t panel);
/* Both are collective. The matrices start as zeros. */
void product_allocate(product_t *product);
void product_free(product_t *product);
/* Values in [-1, 1) that depend on the seed and the position, not on the grid. */
void matrix_fill_random(matrix_t *matrix, uint64_t seed);

#endif
