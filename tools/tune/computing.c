#include "tools/tune/computing.h"

#include "cli/clock.h"
#include "cli/job.h"

#include <math.h>

enum { TERMS = 1 << 14 };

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
    double cpu_start = clock_seconds(CLOCK_THREAD_CPUTIME_ID);
    double start = job_seconds(), elapsed, operations = 0;
    do {
        argument = 1 / evaluate(argument); /* 0.5 again */
        operations += 2 * TERMS;
        elapsed = job_seconds() - start;
    } while (elapsed < seconds);
    double cpu_time = clock_seconds(CLOCK_THREAD_CPUTIME_ID) - cpu_start;
    return (struct computing){operations / elapsed, fmin(cpu_time / elapsed, 1)};
}
