/* The file that AM_TUNING loads. The library reads its settings, and am-tune its model. */
#ifndef TOOLS_TUNE_TUNING_FILE_H
#define TOOLS_TUNE_TUNING_FILE_H

#include "cli/problem.h"
#include "tools/tune/choose.h"

void tuning_file_write(FILE *file, const struct tuning *tuning);
/* Collective. The defaults with the file's settings. Ends the job if any rank cannot load it. */
am_config_t *tuning_file_load(const job_t *job, const char *path);
/* Collective. Ends the job unless the file has a whole model, which rank 0 gets. */
struct model tuning_file_read_model(const job_t *job, const char *path);
/* Its part on rank 0, for a file that the library has accepted as whole and of its version. */
bool tuning_file_parse_model(const char *path, struct model *model, char problem[PROBLEM_SIZE]);

#endif
