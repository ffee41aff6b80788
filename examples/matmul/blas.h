#ifndef EXAMPLES_MATMUL_BLAS_H
#define EXAMPLES_MATMUL_BLAS_H

#include "examples/matmul/matrix.h"

/* Ranks are the parallelism. Call it first, while the process has no threads of its own. */
void blas_use_one_thread(void);
/* Collective: the operations a second of one rank's dgemm, while the other ranks rest. */
double blas_measure_rate(const product_t *product);

#endif
