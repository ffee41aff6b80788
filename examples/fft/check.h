/* Both checks are collective, and give the largest error in units of log2(N) roundings. */
#ifndef EXAMPLES_FFT_CHECK_H
#define EXAMPLES_FFT_CHECK_H

#include "examples/fft/vector.h"

#define TOLERANCE 16 /* HPC Challenge's */

/* What a rank needs for them. */
double check_bytes(size_t points);
/* Of a vector that should be the input times its length. */
double check_round_trip(const job_t *job, const vector_t *returned);
/* Of the transform of in, against FFTW's. Stores how many of its points that covers. */
double check_with_fftw(const job_t *job, const vector_t *in, const vector_t *out, size_t *compared);

#endif
