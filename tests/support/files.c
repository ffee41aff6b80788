/* Strings, paths and temporary files, all released when the test's process exits. */
#include "tests/support/support.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Keeps every string reachable, so that leak checkers stay quiet. */
static const char *keep(char *string)
{
    static struct kept {
        struct kept *next;
        char *string;
    } * all;
    struct kept *kept = malloc(sizeof *kept);
    if (!kept || !string)
        abort();
    *kept = (struct kept){all, string};
    all = kept;
    return string;
}

const char *text(const char *format, ...)
{
    char *string;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&string, format, arguments);
    va_end(arguments);
    return keep(length < 0 ? NULL : string);
}

const char *built(const char *path)
{
    const char *slash = strrchr(path, '/');
    const char *name = slash ? slash + 1 : path;
    const char *real = text("%s/%.*s.libs/%s", BUILD_DIR, (int)(name - path), path, name);
    return access(real, X_OK) == 0 ? real : text("%s/%s", BUILD_DIR, path);
}

const char *in_source(const char *path)
{
    return text("%s/%s", SOURCE_DIR, path);
}

static const char *temp_directory;

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    remove(path);
    return 0;
}

static void remove_temp_directory(void)
{
    nftw(temp_directory, remove_entry, 16, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}

const char *in_temp(const char *name)
{
    if (!temp_directory) {
        const char *parent = getenv("TMPDIR");
        temp_directory = mkdtemp((char *)text("%s/libam-test-XXXXXX", parent ? parent : "/tmp"));
        cr_assert(temp_directory, "mkdtemp: %s", strerror(errno));
        atexit(remove_temp_directory);
    }
    return text("%s/%s", temp_directory, name);
}

const char *write_temp(const char *name, const char *content)
{
    const char *path = in_temp(name);
    FILE *file = fopen(path, "w");
    cr_assert(file, "%s: %s", path, strerror(errno));
    cr_assert(fputs(content, file) >= 0 && fclose(file) == 0, "%s: %s", path, strerror(errno));
    return path;
}

const char *read_descriptor(int fd)
{
    char *content = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&content, &size);
    cr_assert(stream);
    char block[65536];
    ssize_t got;
    for (off_t offset = 0; (got = pread(fd, block, sizeof block, offset)) > 0; offset += got)
        fwrite(block, 1, (size_t)got, stream);
    fclose(stream);
    return keep(content);
}

const char *read_file(const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    cr_assert(fd >= 0, "%s: %s", path, strerror(errno));
    const char *content = read_descriptor(fd);
    close(fd);
    return content;
}
