#include "examples/matmul/matrix.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "cli/random.h"

/* About how many multiply-adds a core does while one value is fetched. */
#define FETCH_COST 32.0

size_t axis_count(const axis_t *axis, size_t part)
{
    size_t whole_blocks = axis->length / axis->block, last_part = whole_blocks % axis->parts;
    size_t blocks = whole_blocks / axis->parts + (part < last_part);
    return blocks * axis->block + (part == last_part ? axis->length % axis->block : 0);
}

run_t matrix_run_at(const matrix_t *matrix, size_t at)
{
    size_t line_length = matrix->by_rows ? matrix->local_columns : matrix->local_rows;
    size_t line = at / line_length;
    /* The fast dimension is always one block, so a whole local line is one run. */
    return (run_t){axis_global(&matrix->rows, matrix->by_rows ? line : 0),
                   axis_global(&matrix->columns, matrix->by_rows ? 0 : line), line_length};
}

static size_t even_block(size_t length, size_t parts)
{
    return length ? (length - 1) / parts + 1 : 1;
}

/* The grid on which the busiest rank multiplies and fetches least: square only if C is. */
static size_t choose_grid_rows(size_t ranks, size_t m, size_t n)
{
    size_t best = 1;
    double least = INFINITY;
    for (size_t rows = 1; rows <= ranks; rows++) {
        size_t columns = ranks / rows;
        double height = (double)even_block(m, rows), width = (double)even_block(n, columns);
        double fetched = height * (1 - 1 / (double)columns) + width * (1 - 1 / (double)rows);
        double cost = height * width + FETCH_COST * fetched;
        if (rows * columns == ranks && cost < least) {
            least = cost;
            best = rows;
        }
    }
    return best;
}

static matrix_t lay_out(axis_t rows, axis_t columns, bool by_rows)
{
    return (matrix_t){
        rows,    columns, axis_count(&rows, rows.mine), axis_count(&columns, columns.mine),
        by_rows, NULL};
}

product_t product_plan(const job_t *job, size_t m, size_t k, size_t n, size_t panel)
{
    size_t grid_rows = choose_grid_rows((size_t)job->ranks, m, n);
    size_t grid_columns = (size_t)job->ranks / grid_rows;
    size_t my_row = (size_t)job->rank / grid_columns, my_column = (size_t)job->rank % grid_columns;
    panel = size_min(panel, k);
    panel = panel ? panel : 1;
    axis_t rows = {m, even_block(m, grid_rows), grid_rows, my_row};
    axis_t columns = {n, even_block(n, grid_columns), grid_columns, my_column};
    return (product_t){
        .job = job,
        .m = m,
        .k = k,
        .n = n,
        .panel = panel,
        .a = lay_out(rows, (axis_t){k, panel, grid_columns, my_column}, false),
        .b = lay_out((axis_t){k, panel, grid_rows, my_row}, columns, true),
        .c = lay_out(rows, columns, false),
    };
}

void product_allocate(product_t *product)
{
    const job_t *job = product->job;
    product->shared_a = shared_create(job, matrix_local_count(&product->a) * sizeof(double));
    product->shared_b = shared_create(job, matrix_local_count(&product->b) * sizeof(double));
    product->a.values = product->shared_a.base;
    product->b.values = product->shared_b.base;
    product->c.values = job_alloc(matrix_local_count(&product->c), sizeof(double));
    /* Takes C's page faults now, as A and B take theirs when they are filled. */
    memset(product->c.values, 0, matrix_local_count(&product->c) * sizeof(double));
}

void product_free(product_t *product)
{
    shared_free(product->job, &product->shared_a);
    shared_free(product->job, &product->shared_b);
    free(product->c.values);
}

void matrix_fill_random(matrix_t *matrix, uint64_t seed)
{
    for (size_t at = 0; at < matrix_local_count(matrix);) {
        run_t run = matrix_run_at(matrix, at);
        uint64_t line = random_at(seed, matrix->by_rows ? run.row : run.column);
        size_t first = matrix->by_rows ? run.column : run.row;
        for (size_t i = 0; i < run.count; i++)
            matrix->values[at++] = random_real_at(line, first + i);
    }
}
