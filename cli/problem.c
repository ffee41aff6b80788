#include "cli/problem.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>

bool bad_file(char problem[PROBLEM_SIZE], const char *path, const char *format, ...)
{
    int used = snprintf(problem, PROBLEM_SIZE, "%.*s: ", PATH_MAX, path);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(problem + used, (size_t)(PROBLEM_SIZE - used), format, arguments);
    va_end(arguments);
    return false;
}

bool same_regular_file(const char *one, const char *other)
{
    struct stat a, b;
    return stat(one, &a) == 0 && stat(other, &b) == 0 && S_ISREG(a.st_mode) &&
           a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}
