/* A result file that replaces the old one whole or not at all. Rank 0 writes it. */
#ifndef CLI_OUTPUT_H
#define CLI_OUTPUT_H

#include <limits.h>
#include <stdio.h>

#include "cli/job.h"

typedef struct output {
    FILE *file; /* NULL except on rank 0 */
    const char *path;
    char target[PATH_MAX];        /* path, with links followed */
    char temporary[PATH_MAX + 8]; /* empty for a pipe or a device, which is written directly */
} output_t;

/* All are collective, and end the job if they fail. */

/* Finds out before a long run whether path can be written, and that it is not the input. */
void output_probe(const job_t *job, const char *path, const char *input);
void output_open(const job_t *job, output_t *output, const char *path);
void output_commit(const job_t *job, output_t *output);

#endif
