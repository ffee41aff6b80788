/* The command line. */
#ifndef BENCH_DRIVER_OPTIONS_H
#define BENCH_DRIVER_OPTIONS_H

#include "bench/driver/tests.h"

enum { SIZES_MAX = 256, SELECTIONS_MAX = 256 };

struct sizes {
    size_t count; /* 0 means the test's default */
    size_t values[SIZES_MAX];
};

struct selection {
    const struct test *test;
    const struct method *method; /* NULL means every one */
    struct sizes sizes;
};

struct options {
    struct selection selections[SELECTIONS_MAX];
    size_t selection_count;
    bool everything; /* no test was named */
    struct sizes sizes;
    uint64_t samples;
    uint64_t sample_us;
    uint64_t iterations; /* 0 means as many as fill a sample's time */
    uint64_t partner;    /* 0 means the last rank */
    uint64_t threads;
    bool json;
    char error[256]; /* what is wrong with the command line, if anything */
};

/* Exits after --help, --list and --version. Rank 0 reports an error, once the job has started. */
void options_parse(struct options *options, int argc, char **argv);

#endif
