/*
 * No rank has room for the whole transform. But every c-th point of it, from the k-th on, is the
 * transform of the input folded to a c-th of its length, after each point has been turned by k
 * times its own angle. FFTW transforms that, for all such combs or a sample of them.
 */
#include "examples/fft/check.h"

#include <fftw3.h>
#include <float.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_FOLDED = 1 << 20, MOST_COMBS = 16 };

static size_t folded_length(size_t points)
{
    return points < MOST_FOLDED ? points : MOST_FOLDED;
}

double check_bytes(size_t points)
{
    return 3 * (double)folded_length(points) * sizeof(complex_t); /* FFTW's tables too */
}

/* A NaN counts as infinite. */
static double worse(double error, complex_t a, complex_t b)
{
    double square = (a.re - b.re) * (a.re - b.re) + (a.im - b.im) * (a.im - b.im);
    return square <= error ? error : isnan(square) ? INFINITY : square;
}

static double in_roundings(const job_t *job, double squared_error, size_t points, double magnitude)
{
    return sqrt(job_reduce_real(job, squared_error, AM_MAX)) /
           (magnitude * DBL_EPSILON * log2((double)points));
}

double check_round_trip(const job_t *job, const vector_t *returned)
{
    size_t points = returned->rows * returned->columns;
    double error = 0;
    for (size_t i = 0; i < vector_count(returned); i++)
        error = worse(error, returned->values[i],
                      times(input_at(vector_first(returned) + i), (complex_t){(double)points, 0}));
    return in_roundings(job, error, points, (double)points);
}

static void fold(const job_t *job, const vector_t *in, size_t comb, complex_t *folded)
{
    size_t points = in->rows * in->columns, length = folded_length(points);
    memset(folded, 0, length * sizeof *folded);
    complex_t turn = {0};
    for (size_t i = 0, at = vector_first(in); i < vector_count(in); i++, at++) {
        size_t place = at & (length - 1);
        if (i == 0 || place == 0)
            turn = root_of_unity(-1, (at - place) * comb, points);
        complex_t turned = times(in->values[i], turn);
        folded[place] = (complex_t){folded[place].re + turned.re, folded[place].im + turned.im};
    }
    must(am_allreduce(job->am, NULL, folded, folded, 2 * length, AM_DOUBLE, AM_SUM, NULL));
    for (size_t place = 0; comb && place < length; place++)
        folded[place] = times(folded[place], root_of_unity(-1, place * comb, points));
}

double check_with_fftw(const job_t *job, const vector_t *in, const vector_t *out, size_t *compared)
{
    size_t points = in->rows * in->columns, length = folded_length(points), combs = points / length;
    size_t taken = combs < MOST_COMBS ? combs : MOST_COMBS, first = vector_first(out);
    complex_t *folded = job_alloc(length, sizeof *folded);
    fftw_plan plan = fftw_plan_dft_1d((int)length, (fftw_complex *)folded, (fftw_complex *)folded,
                                      FFTW_FORWARD, FFTW_ESTIMATE);
    if (!plan)
        die("FFTW has no plan for %zu points", length);
    double error = 0;
    for (size_t turn = 0; turn < taken; turn++) {
        size_t comb = turn * (random_mix(1) | 1) % combs; /* odd, so they differ */
        fold(job, in, comb, folded);
        fftw_execute(plan);
        for (size_t i = (comb - first) % combs; i < vector_count(out); i += combs)
            error = worse(error, out->values[i], folded[(first + i) / combs]);
    }
    fftw_destroy_plan(plan);
    free(folded);
    *compared = taken * length;
    return in_roundings(job, error, points, sqrt((double)points));
}
