#include "cli/replacement.h"

#include "cli/problem.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

static mode_t default_mode(void)
{
    mode_t mask = umask(0);
    umask(mask);
    return 0666 & ~mask;
}

static bool open_temporary(replacement_t *output)
{
    struct stat old;
    bool exists = stat(output->path, &old) == 0;
    if (exists && access(output->path, W_OK) != 0) /* rename would not mind */
        return false;
    if (!realpath(output->path, output->target))
        snprintf(output->target, sizeof output->target, "%s", output->path);
    snprintf(output->temporary, sizeof output->temporary, "%s.XXXXXX", output->target);
    int fd = mkstemp(output->temporary);
    if (fd < 0) {
        output->temporary[0] = '\0';
        return false;
    }
    fchmod(fd, exists ? old.st_mode & 0777 : default_mode()); /* some file systems have no modes */
    output->file = fdopen(fd, "w");
    return output->file != NULL;
}

bool replacement_is_possible(const char *path)
{
    struct stat old;
    if (stat(path, &old) == 0 && !S_ISREG(old.st_mode)) {
        errno = EISDIR;
        return !S_ISDIR(old.st_mode) && access(path, W_OK) == 0;
    }
    replacement_t trial = {.path = path};
    return open_temporary(&trial) && fclose(trial.file) == 0 && unlink(trial.temporary) == 0;
}

bool replacement_open(replacement_t *output, const char *path)
{
    *output = (replacement_t){.path = path};
    signal(SIGXFSZ, SIG_IGN); /* so that a file size limit is an error like a full disk */
    struct stat old;
    bool is_special = lstat(path, &old) == 0 && (stat(path, &old) != 0 || !S_ISREG(old.st_mode));
    if (same_regular_file(path, "/dev/stdout"))
        output->file = fdopen(dup(STDOUT_FILENO), "w");
    else if (is_special || (!open_temporary(output) && (errno == EACCES || errno == ENAMETOOLONG)))
        output->file = fopen(path, "w");
    return output->file != NULL;
}

static bool copy_over(const char *source, const char *target)
{
    int from = open(source, O_RDONLY);
    if (from < 0)
        return false;
    int to = open(target, O_WRONLY | O_TRUNC);
    ssize_t copied = to < 0 ? -1 : 1;
    while (copied > 0)
        copied = sendfile(to, from, NULL, INT_MAX);
    close(from);
    return to >= 0 && close(to) == 0 && copied == 0;
}

bool replacement_commit(replacement_t *output)
{
    bool replaces = output->temporary[0] != '\0';
    bool ok = fflush(output->file) == 0 && !ferror(output->file) &&
              (!replaces || fsync(fileno(output->file)) == 0);
    ok = fclose(output->file) == 0 && ok;
    if (!replaces)
        return ok;
    if (ok && rename(output->temporary, output->target) == 0)
        return true;
    /* A mounted file, or another user's in a sticky directory, can be written but not replaced. */
    ok = ok && (errno == EBUSY || errno == EPERM) && copy_over(output->temporary, output->target);
    int cause = errno;
    unlink(output->temporary);
    errno = cause;
    return ok;
}
