#include "tools/tune/computing.h"

#include "cli/job.h"

#include <math.h>
#include <time.h>

enum { TERMS = 1 << 14 };

static double cpu_seconds(void)
{
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return (double)used.tv_sec + (double)used.tv_nsec * 1e-9;
}

/*
 * Horner's rule. Each step waits for the one before, so its speed follows the processor's clock and
 * hardly depends on what the core's other hardware thread does.
 */
static double evaluate(double x)
{
    double sum = 0;
    for (int term = 0; term < TERMS; term++)
        sum = sum * x + 1;
    return sum;
}

struct computing time_computing(double seconds)
{
    volatile double argument = 0.5; /* so that the work is really done */
    double cpu_start = cpu_seconds(), start = job_seconds(), elapsed, operations = 0;
    do {
        argument = 1 / evaluate(argument); /* 0.5 again */
        operations += 2 * TERMS;
        elapsed = job_seconds() - start;
    } while (elapsed < seconds);
    return (struct computing){operations / elapsed, fmin((cpu_seconds() - cpu_start) / elapsed, 1)};
}
