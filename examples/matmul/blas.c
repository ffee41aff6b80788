#include "examples/matmul/blas.h"

#include <cblas.h>
#include <math.h>
#include <stdlib.h>

#include "cli/random.h"

/* dgemm has reached its full rate by this size. */
enum { LARGEST_SAMPLE = 2048, SAMPLES = 3 };
#define ENOUGH_SECONDS 0.5

#ifdef HAVE_BLAS_THREAD_SHUTDOWN_
/* OpenBLAS exports it for use around fork, but declares it in no installed header. */
int blas_thread_shutdown_(void);
#endif

void blas_use_one_thread(void)
{
    /* For libraries that read these on first use. */
    setenv("OMP_NUM_THREADS", "1", 1);
    setenv("MKL_NUM_THREADS", "1", 1);
    setenv("BLIS_NUM_THREADS", "1", 1);
#ifdef HAVE_OPENBLAS_SET_NUM_THREADS
    openblas_set_num_threads(1);
#endif
#ifdef HAVE_BLAS_THREAD_SHUTDOWN_
    blas_thread_shutdown_(); /* its pool started before main, and spins on other ranks' cores */
#endif
}

static double best_rate(size_t m, size_t k, size_t n)
{
    double *a = job_alloc(m * k + k * n + m * n, sizeof *a), *b = a + m * k, *c = b + k * n;
    for (size_t i = 0; i < m * k + k * n + m * n; i++)
        a[i] = random_real_at(0, i);
    double best = INFINITY, spent = 0;
    for (int sample = 0; sample < SAMPLES && spent < ENOUGH_SECONDS; sample++) {
        double start = job_seconds();
        cblas_dgemm(CblasColMajor, CblasNoTrans, CblasNoTrans, (int)m, (int)n, (int)k, 1, a, (int)m,
                    b, (int)k, 0, c, (int)m);
        double time = job_seconds() - start;
        best = fmin(best, time);
        spent += time;
    }
    free(a);
    return 2 * (double)(m * k * n) / best;
}

double blas_measure_rate(const product_t *product)
{
    const job_t *job = product->job;
    size_t m = size_min(product->m, LARGEST_SAMPLE), k = size_min(product->k, LARGEST_SAMPLE);
    size_t n = size_min(product->n, LARGEST_SAMPLE);
    job_progress(job, "timing one rank's dgemm");
    return job_reduce_real(job, job->rank == 0 && m && k && n ? best_rate(m, k, n) : 0, AM_MAX);
}
