/* Damages each value of a correct product in turn, and counts what the check lets through. */
#include <math.h>
#include <stdio.h>

#include "examples/matmul/blas.h"
#include "examples/matmul/check.h"
#include "examples/matmul/summa.h"

enum { M = 5, K = 19, N = 4, PANEL = 4 };

static bool passes_with(product_t *product, size_t row, size_t column, double error)
{
    matrix_t *c = &product->c;
    bool mine = axis_part(&c->rows, row) == c->rows.mine &&
                axis_part(&c->columns, column) == c->columns.mine;
    size_t at = axis_local(&c->columns, column) * c->local_rows + axis_local(&c->rows, row);
    double right = mine ? c->values[at] : 0;
    if (mine)
        c->values[at] += error;
    bool passes = check_product(product) <= 1;
    if (mine)
        c->values[at] = right;
    return passes;
}

int main(void)
{
    blas_use_one_thread();
    job_t job = job_start();
    product_t product = product_plan(&job, M, K, N, PANEL);
    product_allocate(&product);
    matrix_fill_random(&product.a, 1);
    matrix_fill_random(&product.b, 2);
    summa_run(&product, SUMMA_OVERLAPPED);

    const double errors[] = {0, 1e-10, -1, NAN, INFINITY};
    for (size_t i = 0; i < sizeof errors / sizeof *errors; i++) {
        int passed = 0;
        for (size_t at = 0; at < (size_t)M * N; at++)
            passed += passes_with(&product, at % M, at / M, errors[i]);
        if (job.rank == 0)
            printf("%g: %d pass\n", errors[i], passed);
    }
    product_free(&product);
    job_exit(&job, 0);
}
