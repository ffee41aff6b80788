/* Measures every host's computing speed, and the links, many at a time. */
#ifndef TOOLS_TUNE_CENSUS_H
#define TOOLS_TUNE_CENSUS_H

#include "tools/tune/links.h"
#include "tools/tune/request.h"

struct census {
    struct links links; /* on rank 0 only */
    int rounds, retest_rounds;
};

/* Collective. */
struct census take_census(const job_t *job, const struct request *request);

#endif
