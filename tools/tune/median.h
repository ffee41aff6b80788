#ifndef TOOLS_TUNE_MEDIAN_H
#define TOOLS_TUNE_MEDIAN_H

#include <stdlib.h>

static inline int by_value(const void *one, const void *other)
{
    double a = *(const double *)one, b = *(const double *)other;
    return (a > b) - (a < b);
}

/* Sorts the values. Of two middle ones it takes the larger, and of none it makes 0. */
static inline double median(double *values, size_t count)
{
    qsort(values, count, sizeof *values, by_value);
    return count ? values[count / 2] : 0;
}

#endif
