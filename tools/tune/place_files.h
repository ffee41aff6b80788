/* A placement in the forms that launchers read. */
#ifndef TOOLS_TUNE_PLACE_FILES_H
#define TOOLS_TUNE_PLACE_FILES_H

#include "cli/job.h"
#include "tools/tune/place.h"

/* Both end the job on failure. Each file's name is the prefix and a suffix of its own. */

/* Finds out before the work whether the files can be written, and can name these hosts. */
void place_files_probe(const job_t *job, const char *prefix, const char *input,
                       const struct links *links);
/* Adds their names to the results. */
void place_files_write(const job_t *job, const char *prefix, const struct placement *placement,
                       json_t *results);

#endif
