#ifndef EXAMPLES_MATMUL_CHECK_H
#define EXAMPLES_MATMUL_CHECK_H

#include "examples/matmul/matrix.h"

/*
 * Collective: the largest error in C, as a share of what rounding can explain. So a correct product
 * gives at most 1. It is infinite if anything overflowed.
 */
double check_product(const product_t *product);

#endif
