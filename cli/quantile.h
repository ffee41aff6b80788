/* Order statistics of samples. All of these sort the values. */
#ifndef CLI_QUANTILE_H
#define CLI_QUANTILE_H

#include <stdlib.h>

static inline int compare_doubles(const void *one, const void *other)
{
    double a = *(const double *)one, b = *(const double *)other;
    return (a > b) - (a < b);
}

static inline void sort_doubles(double *values, size_t count)
{
    qsort(values, count, sizeof *values, compare_doubles);
}

/* Always a sample: of two middle ones it takes the larger. Of none it makes 0. */
static inline double median(double *values, size_t count)
{
    sort_doubles(values, count);
    return count ? values[count / 2] : 0;
}

/* Interpolates between two samples. There is at least one. */
static inline double quantile_of(double *values, size_t count, double quantile)
{
    sort_doubles(values, count);
    double position = quantile * (double)(count - 1);
    size_t below = (size_t)position, above = below + 1 < count ? below + 1 : below;
    return values[below] + (position - (double)below) * (values[above] - values[below]);
}

#endif
