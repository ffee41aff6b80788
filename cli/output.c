#include "cli/output.h"

#include "cli/problem.h"

#include <errno.h>
#include <string.h>

static void require_written(const job_t *job, bool ok, int status, const char *path)
{
    char message[PATH_MAX + 128];
    snprintf(message, sizeof message, "%s: cannot write: %s", path, strerror(errno));
    job_require(job, ok, status, message);
}

void output_probe(const job_t *job, const char *path, const char *input)
{
    char message[PATH_MAX + 128];
    snprintf(message, sizeof message, "%s: the output would replace an input; choose another name",
             path);
    job_require(job, job->rank != 0 || !input || !same_regular_file(path, input), EXIT_BAD_INPUT,
                message);
    require_written(job, job->rank != 0 || replacement_is_possible(path), EXIT_BAD_INPUT, path);
}

void output_open(const job_t *job, replacement_t *output, const char *path)
{
    *output = (replacement_t){.path = path};
    require_written(job, job->rank != 0 || replacement_open(output, path), EXIT_RUN_FAILED, path);
}

void output_commit(const job_t *job, replacement_t *output)
{
    require_written(job, job->rank != 0 || replacement_commit(output), EXIT_RUN_FAILED,
                    output->path);
}
