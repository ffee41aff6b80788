/* Decides from alternating samples whether a challenger differs from the holder beyond noise. */
#ifndef TOOLS_TUNE_VERDICT_H
#define TOOLS_TUNE_VERDICT_H

#include <stddef.h>

enum { PAIRS_MAX = 16 };
enum verdict {
    SLOWER,
    SAME,
    FASTER,
    UNSTEADY /* faster at one time, slower at another */,
    VERDICTS
};

struct comparison {
    double holder, challenger; /* median seconds */
    double speedup;            /* the median over the pairs */
    enum verdict verdict;
};

/* Sample i of one was taken next to sample i of the other. Sorts both. */
struct comparison weigh(double *holder, double *challenger, size_t pairs);

#endif
