/* How every command prints results and progress. */
#ifndef CLI_REPORT_H
#define CLI_REPORT_H

#include <jansson.h>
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

#endif
