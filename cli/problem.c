#include "cli/problem.h"

#include <stdarg.h>
#include <stdio.h>

bool bad_file(char problem[PROBLEM_SIZE], const char *path, const char *format, ...)
{
    int used = snprintf(problem, PROBLEM_SIZE, "%.*s: ", PATH_MAX, path);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(problem + used, (size_t)(PROBLEM_SIZE - used), format, arguments);
    va_end(arguments);
    return false;
}
