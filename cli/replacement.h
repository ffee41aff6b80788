/* A result file that replaces the old one whole or not at all. Each failure leaves errno set. */
#ifndef CLI_REPLACEMENT_H
#define CLI_REPLACEMENT_H

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>

typedef struct replacement {
    FILE *file;
    const char *path;
    char target[PATH_MAX];        /* path, with links followed */
    char temporary[PATH_MAX + 8]; /* empty if path is written directly */
} replacement_t;

/* Tries it out, and leaves the old file alone. */
bool replacement_is_possible(const char *path);
/* Writes directly to a pipe, a device, a dangling link, or a path that allows no temporary. */
bool replacement_open(replacement_t *output, const char *path);
/* Closes the file. */
bool replacement_commit(replacement_t *output);

#endif
