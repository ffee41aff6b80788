/* A job's result file. Rank 0 writes it. All are collective, and end the job if they fail. */
#ifndef CLI_OUTPUT_H
#define CLI_OUTPUT_H

#include "cli/job.h"
#include "cli/replacement.h"

/* Finds out before a long run whether path can be written, and that it is not the input. */
void output_probe(const job_t *job, const char *path, const char *input);
/* The file is NULL except on rank 0. */
void output_open(const job_t *job, replacement_t *output, const char *path);
void output_commit(const job_t *job, replacement_t *output);

#endif
