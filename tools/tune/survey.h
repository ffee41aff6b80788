/* Measures one pair of ranks on each route, and fits the model to that. */
#ifndef TOOLS_TUNE_SURVEY_H
#define TOOLS_TUNE_SURVEY_H

#include "cli/job.h"
#include "tools/tune/model.h"

/* Collective. Finds the routes and their ranks, and how much each moves; fits nothing. */
struct model find_routes(const job_t *job);
/* Collective. Every rank gets the same model. */
struct model survey(const job_t *job, bool quick);

#endif
