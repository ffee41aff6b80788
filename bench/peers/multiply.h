/* What the two peers of am-matmul share: the command line, the matrices, the check, the report. */
#ifndef BENCH_PEERS_MULTIPLY_H
#define BENCH_PEERS_MULTIPLY_H

#include <stdbool.h>
#include <stddef.h>

struct multiply_options {
    int size;
    int repeat;
    int block;
    bool json;
};

/* Exits after --help, --version or a mistake. */
struct multiply_options multiply_parse(int argc, char **argv, const char *summary);

/* The factors hold small whole numbers, so every product is exact. */
double factor_a(int row, int column);
double factor_b(int row, int column);
bool product_is(double value, int row, int column, int size);

/* Returns an exit status. */
int multiply_report(const struct multiply_options *options, const double *seconds, bool correct);

#endif
