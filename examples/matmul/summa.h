#ifndef EXAMPLES_MATMUL_SUMMA_H
#define EXAMPLES_MATMUL_SUMMA_H

#include "examples/matmul/matrix.h"

typedef enum summa_mode {
    SUMMA_OVERLAPPED,
    SUMMA_PHASED,    /* all ranks fetch, then all multiply, in turn */
    SUMMA_FETCH_ONLY /* the fetching phases alone, which leaves C as it is */
} summa_mode_t;

/* Seconds, each the longest of any rank. */
typedef struct summa_times {
    double total, multiplying;
    double fetching; /* 0 with SUMMA_OVERLAPPED */
} summa_times_t;

/* The most steps whose panels a rank holds or awaits at once. */
size_t summa_deepest_window(const product_t *product);
/* Collective: C = A B. */
summa_times_t summa_run(product_t *product, summa_mode_t mode);

#endif
