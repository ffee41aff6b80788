/* Runs many short jobs at once, since most of their time goes in waiting. */
#ifndef TESTS_FAULTS_SIDE_BY_SIDE_H
#define TESTS_FAULTS_SIDE_BY_SIDE_H

#include "tests/support/support.h"

typedef struct process job_start_t(int index, void *user);
/* Returns what is wrong with the job, or NULL. */
typedef const char *job_check_t(int index, struct outcome outcome, void *user);

/* Shows each job that went wrong, and fails the test if any did. */
void run_side_by_side(int count, job_start_t *start, job_check_t *check, void *user);

#endif
