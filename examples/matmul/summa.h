#ifndef EXAMPLES_MATMUL_SUMMA_H
#define EXAMPLES_MATMUL_SUMMA_H

#include "examples/matmul/matrix.h"

/* How many steps' panels a rank holds or awaits at once. */
enum { SUMMA_WINDOW = 4 };

typedef enum summa_mode {
    SUMMA_OVERLAPPED,
    SUMMA_PHASED,    /* all ranks fetch, then all multiply, in turn */
    SUMMA_FETCH_ONLY /* leaves C alone; shows what the communication costs by itself */
} summa_mode_t;

/* Seconds, each the longest of any rank. */
typedef struct summa_times {
    double total, multiplying;
    double fetching; /* only with SUMMA_PHASED */
} summa_times_t;

/* Collective: C = A B. */
summa_times_t summa_run(product_t *product, summa_mode_t mode);

#endif
