/* Every test that the benchmark knows. A back end runs those for which it has a method. */
#ifndef BENCH_DRIVER_TESTS_H
#define BENCH_DRIVER_TESTS_H

#include "bench/driver/bench.h"

enum { METHODS_MAX = 8 };

extern const struct test tests[]; /* ends with an empty entry, as tables of methods do */
extern const char *const unit_names[];

/* This program's methods for a test. Returns how many there are. */
size_t methods_of(const struct test *test, const struct method *found[METHODS_MAX]);
/* These know only what this program can run. The first two return NULL for any other name. */
const struct test *find_test(const char *name);
const struct method *find_method(const struct test *test, const char *name);
void list_tests(void);

#endif
