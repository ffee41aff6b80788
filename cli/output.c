#include "cli/output.h"

#include "cli/problem.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static void require_written(const job_t *job, bool ok, int status, const char *path)
{
    char message[PATH_MAX + 128];
    snprintf(message, sizeof message, "%s: cannot write: %s", path, strerror(errno));
    job_require(job, ok, status, message);
}

static mode_t default_mode(void)
{
    mode_t mask = umask(0);
    umask(mask);
    return 0666 & ~mask;
}

static bool open_temporary(output_t *output)
{
    struct stat old;
    mode_t mode = stat(output->path, &old) == 0 ? old.st_mode & 0777 : default_mode();
    if (!realpath(output->path, output->target))
        snprintf(output->target, sizeof output->target, "%s", output->path);
    snprintf(output->temporary, sizeof output->temporary, "%s.XXXXXX", output->target);
    int fd = mkstemp(output->temporary);
    if (fd < 0)
        return false;
    fchmod(fd, mode); /* some file systems have no modes */
    output->file = fdopen(fd, "w");
    return output->file != NULL;
}

static bool is_writable(const char *path)
{
    struct stat old;
    if (stat(path, &old) == 0) {
        errno = EISDIR;
        if (S_ISDIR(old.st_mode) || access(path, W_OK) != 0)
            return false;
        if (!S_ISREG(old.st_mode))
            return true;
    }
    output_t trial = {.path = path};
    return open_temporary(&trial) && fclose(trial.file) == 0 && unlink(trial.temporary) == 0;
}

void output_probe(const job_t *job, const char *path, const char *input)
{
    char message[PATH_MAX + 128];
    snprintf(message, sizeof message, "%s: the output would replace an input; choose another name",
             path);
    job_require(job, job->rank != 0 || !input || !same_regular_file(path, input), EXIT_BAD_INPUT,
                message);
    require_written(job, job->rank != 0 || is_writable(path), EXIT_BAD_INPUT, path);
}

void output_open(const job_t *job, output_t *output, const char *path)
{
    *output = (output_t){.path = path};
    if (job->rank == 0) {
        signal(SIGXFSZ, SIG_IGN); /* so that a file size limit is an error like a full disk */
        struct stat old;
        if (same_regular_file(path, "/dev/stdout"))
            output->file = fdopen(dup(STDOUT_FILENO), "w");
        else if (stat(path, &old) == 0 && !S_ISREG(old.st_mode))
            output->file = fopen(path, "w");
        else
            open_temporary(output);
    }
    require_written(job, output->file != NULL, EXIT_RUN_FAILED, path);
}

static bool finish(output_t *output)
{
    bool replaces = output->temporary[0] != '\0';
    bool ok = fflush(output->file) == 0 && !ferror(output->file) &&
              (!replaces || fsync(fileno(output->file)) == 0);
    ok = fclose(output->file) == 0 && ok;
    if (!replaces)
        return ok;
    if (ok && rename(output->temporary, output->target) == 0)
        return true;
    int cause = errno;
    unlink(output->temporary);
    errno = cause;
    return false;
}

void output_commit(const job_t *job, output_t *output)
{
    require_written(job, job->rank != 0 || finish(output), EXIT_RUN_FAILED, output->path);
}
