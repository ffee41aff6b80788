/* What the applications' tests share. */
#ifndef TESTS_APPS_APPS_H
#define TESTS_APPS_APPS_H

#include <jansson.h>
#include <stdint.h>

#include "tests/support/support.h"

#define COUNT(array) (sizeof(array) / sizeof *(array))

/* Asserts that a --json run succeeded, and parses what it printed. */
json_t *results_of(struct outcome outcome);
double result_number(const json_t *results, const char *key);
/* Asserts the status, no results, and exactly one message from the program, with both parts. */
void assert_refused(struct outcome outcome, int status, const char *where, const char *why);
/* A published graph from beside the source tree. Skips the test if there is none. */
const char *real_graph(const char *name);
/* Settings that send everything through TCP on loopback. Skips the test without UCX. */
const char *const *over_tcp(void);
/* The next number below limit from a seeded sequence. */
uint64_t draw_below(uint64_t *state, uint64_t limit);

#endif
