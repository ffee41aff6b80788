#include "tools/tune/verdict.h"

#include "cli/quantile.h"

/* A change must prove more than the objection to it. */
#define WINNING_MARGIN 1.05
#define LOSING_MARGIN 1.04
#define WINNING_SHARE 0.85
#define LOSING_SHARE 0.75

struct comparison weigh(double *holder, double *challenger, size_t pairs)
{
    double speedups[PAIRS_MAX], won = 0;
    for (size_t i = 0; i < pairs; i++) {
        speedups[i] = holder[i] / challenger[i];
        won += speedups[i] > 1;
    }
    double speedup = median(speedups, pairs), share = won / (double)pairs;
    enum verdict verdict = SAME;
    if (speedup >= WINNING_MARGIN && share >= WINNING_SHARE)
        verdict = FASTER;
    else if (1 / speedup >= LOSING_MARGIN && 1 - share >= LOSING_SHARE)
        verdict = SLOWER;
    return (struct comparison){median(holder, pairs), median(challenger, pairs), speedup, verdict};
}
