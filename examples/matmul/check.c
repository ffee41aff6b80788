/*
 * Freivalds' check: for a random vector x, C x must equal A (B x). That reads every value of C,
 * costs three matrix-vector products, and shares no code with the multiply.
 */
#include "examples/matmul/check.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "cli/random.h"

/* A sum, and the sum of its terms' magnitudes, which bounds its rounding error. */
typedef struct sum {
    double value, magnitude;
} sum_t;

static sum_t *apply(const job_t *job, const matrix_t *matrix, const sum_t *vector)
{
    sum_t *result = job_alloc(matrix->rows.length, sizeof *result);
    size_t row_step = !matrix->by_rows, column_step = matrix->by_rows;
    for (size_t at = 0; at < matrix_local_count(matrix);) {
        run_t run = matrix_run_at(matrix, at);
        for (size_t i = 0; i < run.count; i++, at++) {
            sum_t *to = &result[run.row + i * row_step];
            sum_t from = vector[run.column + i * column_step];
            to->value += matrix->values[at] * from.value;
            to->magnitude += fabs(matrix->values[at]) * from.magnitude;
        }
    }
    must(am_allreduce(job->am, NULL, result, result, 2 * matrix->rows.length, AM_DOUBLE, AM_SUM,
                      NULL));
    /* Underflow loses an absolute amount, however small the terms are. */
    for (size_t row = 0; row < matrix->rows.length; row++)
        result[row].magnitude += DBL_MIN;
    return result;
}

double check_product(const product_t *product)
{
    const job_t *job = product->job;
    sum_t *x = job_alloc(product->n, sizeof *x);
    for (size_t i = 0; i < product->n; i++) {
        /* Never near 0, which would hide a column, and small enough that sums cannot overflow. */
        double draw = random_real_at(product->n, i);
        x[i].value = (draw + copysign(1, draw)) / (4 * (double)product->n);
        x[i].magnitude = fabs(x[i].value);
    }
    sum_t *bx = apply(job, &product->b, x);
    sum_t *expected = apply(job, &product->a, bx);
    sum_t *actual = apply(job, &product->c, x);

    double rounding = 2 * (double)(product->k + product->n + 2) * DBL_EPSILON, worst = 0;
    for (size_t row = 0; row < product->m; row++) {
        double error = fabs(actual[row].value - expected[row].value);
        if (isfinite(error) && isfinite(expected[row].magnitude))
            worst = fmax(worst, error / expected[row].magnitude / rounding);
        else
            worst = INFINITY;
    }
    free(x);
    free(bx);
    free(expected);
    free(actual);
    return job_reduce_real(job, worst, AM_MAX);
}
