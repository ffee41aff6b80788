/* A reader that finds fault with a file says so in a buffer, which its caller prints. */
#ifndef CLI_PROBLEM_H
#define CLI_PROBLEM_H

#include <limits.h>
#include <stdbool.h>

enum { PROBLEM_SIZE = 2 * PATH_MAX };

/* Stores "path: cause", and returns false. */
bool bad_file(char problem[PROBLEM_SIZE], const char *path, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
/* Whether writing to one would replace the other, however the two are spelt. */
bool same_regular_file(const char *one, const char *other);

#endif
