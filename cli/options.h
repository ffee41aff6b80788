/* Command lines. Every rank parses the same one, and only rank 0 speaks. */
#ifndef CLI_OPTIONS_H
#define CLI_OPTIONS_H

#include "cli/job.h"

/* One of flag, path and number is set. A table ends with a NULL name. */
typedef struct option_spec {
    const char *name;
    bool *flag;
    const char **path;
    uint64_t *number;
    uint64_t least, most;
} option_spec_t;

/* Collective. Ends the job after --help, --version or a mistake. */
void options_parse(const job_t *job, int argc, char **argv, const option_spec_t *specs,
                   const char *usage);

#endif
