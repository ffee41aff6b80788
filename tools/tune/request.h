/* What the command line asks for, and the modes that serve it. Each mode ends the job. */
#ifndef TOOLS_TUNE_REQUEST_H
#define TOOLS_TUNE_REQUEST_H

#include "cli/job.h"

struct request {
    bool screen, place, quick, json;
    const char *output, *check, *model, *links, *trace, *job;
    uint64_t rounds, threshold, ranks_per_host; /* 0 if not given */
};

_Noreturn void run_tuning(const job_t *job, const struct request *request);
_Noreturn void run_check(const job_t *job, const struct request *request);
_Noreturn void run_prediction(const job_t *job, const struct request *request);
_Noreturn void run_screening(const job_t *job, const struct request *request);
_Noreturn void run_placement(const job_t *job, const struct request *request);

#endif
