/* Compares a small transform with the sum that defines it, then damages it for am-fft's checks. */
#include <stdio.h>

#include "examples/fft/check.h"
#include "examples/fft/transform.h"

static void transform_once(const job_t *job, const vector_t *in, vector_t *out, int sign)
{
    vector_t scratch = vector_create(job, out->rows, out->columns);
    transform_t *transform =
        transform_create(job, in, &scratch, out, (transform_options_t){.sign = sign});
    must(am_barrier(job->am));
    transform_run(transform);
    transform_free(transform);
    shared_free(job, &scratch.shared);
}

static double distance_from_definition(const vector_t *out, size_t points)
{
    double distance = 0;
    for (size_t i = 0; i < vector_count(out); i++) {
        complex_t rest = out->values[i];
        for (size_t j = 0; j < points; j++) {
            double angle = -2 * M_PI * (double)((vector_first(out) + i) * j) / (double)points;
            complex_t term = times(input_at(j), (complex_t){cos(angle), sin(angle)});
            rest = (complex_t){rest.re - term.re, rest.im - term.im};
        }
        distance += hypot(rest.re, rest.im);
    }
    return distance;
}

static void report(const job_t *job, const char *name, bool accepted)
{
    if (job->rank == 0)
        printf("%s: %s\n", name, accepted ? "accepted" : "rejected");
}

/* Adds to one part of the last point. */
static void damage(const job_t *job, const vector_t *vector, double amount)
{
    if (job->rank == job->ranks - 1)
        vector->values[vector_count(vector) - 1].im += amount;
}

int main(void)
{
    enum { ROWS = 16, COLUMNS = 32, POINTS = ROWS * COLUMNS };
    job_t job = job_start();
    size_t compared;
    vector_t in = vector_create(&job, ROWS, COLUMNS), out = vector_create(&job, COLUMNS, ROWS);
    for (size_t i = 0; i < vector_count(&in); i++)
        in.values[i] = input_at(vector_first(&in) + i);
    transform_once(&job, &in, &out, -1);
    report(&job, "definition",
           job_reduce_real(&job, distance_from_definition(&out, POINTS), AM_SUM) < 1e-7);
    report(&job, "whole", check_with_fftw(&job, &in, &out, &compared) <= TOLERANCE);
    damage(&job, &out, 1e-9);
    report(&job, "slightly off", check_with_fftw(&job, &in, &out, &compared) <= TOLERANCE);
    damage(&job, &out, -1e-9);
    transform_once(&job, &out, &in, 1);
    report(&job, "returned whole", check_round_trip(&job, &in) <= TOLERANCE);
    damage(&job, &in, 1e-9);
    report(&job, "returned slightly off", check_round_trip(&job, &in) <= TOLERANCE);
    damage(&job, &in, NAN);
    report(&job, "not a number", check_round_trip(&job, &in) <= TOLERANCE);
    shared_free(&job, &in.shared);
    shared_free(&job, &out.shared);
    job_exit(&job, 0);
}
