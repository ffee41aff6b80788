/* One process that multiplies with OpenBLAS's own threads: what shared memory allows at best. */
#include "bench/driver/system.h"
#include "bench/peers/multiply.h"

#include <cblas.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    struct multiply_options options = multiply_parse(
        argc, argv, "Times dgemm on OPENBLAS_NUM_THREADS threads. It has no use for --block.");
    int n = options.size;
    size_t cells = (size_t)n * (size_t)n;
    double *a = allocate((3 * cells + (size_t)options.repeat) * sizeof *a);
    double *b = a + cells;
    double *c = b + cells;
    double *seconds = c + cells;
    for (int column = 0; column < n; column++) {
        for (int row = 0; row < n; row++) {
            a[column * n + row] = factor_a(row, column);
            b[column * n + row] = factor_b(row, column);
        }
    }
    for (int i = 0; i < options.repeat; i++) {
        double start = seconds_now();
        cblas_dgemm(CblasColMajor, CblasNoTrans, CblasNoTrans, n, n, n, 1, a, n, b, n, 0, c, n);
        seconds[i] = seconds_now() - start;
    }
    bool correct = true;
    for (int i = 0; i < n; i++)
        correct &= product_is(c[i * n + n - 1 - i], n - 1 - i, i, n);
    int status = multiply_report(&options, seconds, correct);
    free(a);
    return status;
}
