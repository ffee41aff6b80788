/* How every command prints results, progress and errors. */
#ifndef CLI_REPORT_H
#define CLI_REPORT_H

#include <jansson.h>
#include <stdarg.h>
#include <stdbool.h>

enum { EXIT_RUN_FAILED = 1, EXIT_BAD_INPUT = 2 };

/*
 * Prints an object as JSON or as "key: value" lines, with an array's items on one line, and
 * releases it. Returns an exit status.
 */
int report_print(json_t *results, bool as_json);

/* Replaces the progress line, if standard error is a terminal. */
void report_progress(const char *format, ...) __attribute__((format(printf, 1, 2)));
void report_progress_end(void);

/* Prints "PROGRAM: message" in place of the progress line. die then exits with EXIT_RUN_FAILED. */
void complain(const char *format, ...) __attribute__((format(printf, 1, 2)));
void vcomplain(const char *format, va_list arguments) __attribute__((format(printf, 1, 0)));
_Noreturn void die(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
