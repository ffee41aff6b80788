#ifndef EXAMPLES_FFT_TRANSFORM_H
#define EXAMPLES_FFT_TRANSFORM_H

#include "examples/fft/vector.h"

typedef struct transform transform_t;

typedef struct transform_options {
    int sign;   /* of the exponent: -1 forward, and 1 for the inverse, which is not scaled */
    bool tuned; /* FFTW may time its methods */
    bool no_overlap;
} transform_options_t;

/* What a rank needs for a vector of so many rows and columns, beside the vectors. */
double transform_bytes(const job_t *job, size_t rows, size_t columns);

/*
 * All are collective. out and scratch have the rows and columns of in exchanged. Only a run touches
 * them, and it leaves in as it is.
 */
transform_t *transform_create(const job_t *job, const vector_t *in, vector_t *scratch,
                              vector_t *out, transform_options_t options);
/* Returns the seconds that this rank spent on local transforms and twiddle factors. */
double transform_run(transform_t *transform);
void transform_free(transform_t *transform);

#endif
