/* A vector of complex numbers in natural order. It is seen as a matrix, whose rows the ranks share.
 */
#ifndef EXAMPLES_FFT_VECTOR_H
#define EXAMPLES_FFT_VECTOR_H

#include "cli/random.h"
#include "cli/shared.h"

#include <math.h>

/* As fftw_complex. C's own type would check every product for infinities. */
typedef struct complex {
    double re, im;
} complex_t;

typedef struct vector {
    size_t rows, columns;
    size_t first_row, end_row; /* this rank's */
    complex_t *values;
    shared_t shared;
} vector_t;

static inline complex_t times(complex_t a, complex_t b)
{
    return (complex_t){a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

/* exp(sign 2 pi i power / order), for an order that is a power of two. */
static inline complex_t root_of_unity(int sign, uint64_t power, uint64_t order)
{
    double turns = (double)(power & (order - 1)) / (double)order;
    double angle = sign * 2 * M_PI * (turns > 0.5 ? turns - 1 : turns);
    return (complex_t){cos(angle), sin(angle)};
}

/* The input, which is the same for any number of ranks. */
static inline complex_t input_at(uint64_t index)
{
    return (complex_t){random_real_at(1, 2 * index), random_real_at(1, 2 * index + 1)};
}

/* Where a rank's share of so many things starts, and so where the one before it ends. */
static inline size_t share_start(const job_t *job, size_t count, int rank)
{
    return count * (size_t)rank / (size_t)job->ranks;
}

static inline size_t vector_first(const vector_t *vector)
{
    return vector->first_row * vector->columns;
}

static inline size_t vector_count(const vector_t *vector)
{
    return (vector->end_row - vector->first_row) * vector->columns;
}

/* Collective. Free it with shared_free. */
static inline vector_t vector_create(const job_t *job, size_t rows, size_t columns)
{
    vector_t vector = {rows, columns, share_start(job, rows, job->rank),
                       .end_row = share_start(job, rows, job->rank + 1)};
    vector.shared = shared_create(job, vector_count(&vector) * sizeof(complex_t));
    vector.values = vector.shared.base;
    return vector;
}

#endif
