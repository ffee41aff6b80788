/* Whom a rank's searches talk to, and how much, by libam's counters. */
#ifndef EXAMPLES_BFS_TRAFFIC_H
#define EXAMPLES_BFS_TRAFFIC_H

#include "cli/job.h"

typedef struct traffic {
    const job_t *job;
    am_amount_t *sent; /* by rank. NULL without AM_COUNTERS */
} traffic_t;

traffic_t traffic_create(const job_t *job);
/* Around each search. */
void traffic_begin(traffic_t *traffic);
void traffic_end(traffic_t *traffic);
/* Collective: adds the keys, and frees it. */
void traffic_report(traffic_t *traffic, double searches, json_t *results);

#endif
