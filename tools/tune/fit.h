/* Fits T = T_compute + N x T_startup + N x L x T_byte to timed bursts of N messages of L bytes. */
#ifndef TOOLS_TUNE_FIT_H
#define TOOLS_TUNE_FIT_H

#include <stdbool.h>
#include <stddef.h>

struct costs {
    double compute; /* what does not grow with the messages: in a burst, the wait for its end */
    double startup, byte;
};

struct point {
    size_t count, size;
    double seconds;
    bool held_out; /* kept from the fit, to test it */
};

static inline double costs_predict(const struct costs *costs, double count, double size)
{
    return costs->compute + count * (costs->startup + size * costs->byte);
}

/* The costs, none negative, with the least sum of relative errors. */
struct costs fit_costs(const struct point *points, size_t count);
double relative_error(const struct costs *costs, const struct point *point);

/*
 * Where points in order of size are best split between two fits, each of at least two sizes. It is
 * count if a split gains little.
 */
size_t find_bend(const struct point *points, size_t count);

#endif
