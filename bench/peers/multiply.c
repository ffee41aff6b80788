#include "bench/peers/multiply.h"

#include "cli/command_line.h"
#include "cli/report.h"

#include <errno.h>
#include <stdint.h>
#include <stdio.h>

enum { SIZE_LIMIT = 1 << 15 };

struct multiply_options multiply_parse(int argc, char **argv, const char *summary)
{
    uint64_t size = 4096, repeat = 1, block = 256;
    bool json = false;
    const option_spec_t specs[] = {
        {"size", .number = &size, 1, SIZE_LIMIT},
        {"repeat", .number = &repeat, 1, SIZE_LIMIT},
        {"block", .number = &block, 1, SIZE_LIMIT},
        {"json", .flag = &json},
        {0},
    };
    char usage[512];
    snprintf(usage, sizeof usage, "Usage: %s [--size N] [--repeat R] [--block B] [--json]\n%s\n",
             program_invocation_short_name, summary);
    command_line_parse_or_exit(argc, argv, specs, NO_OPERANDS, usage, PACKAGE_VERSION);
    return (struct multiply_options){(int)size, (int)repeat, (int)block, json};
}

double factor_a(int row, int column)
{
    return (double)(((uint64_t)row * SIZE_LIMIT + (uint64_t)column) * 0x9e3779b97f4a7c15U >> 56);
}

double factor_b(int row, int column)
{
    return factor_a(SIZE_LIMIT + row, column) - 128;
}

bool product_is(double value, int row, int column, int size)
{
    double expected = 0;
    for (int i = 0; i < size; i++)
        expected += factor_a(row, i) * factor_b(i, column);
    return value == expected;
}

int multiply_report(const struct multiply_options *options, const double *seconds, bool correct)
{
    double size = options->size;
    json_t *rates = json_array();
    for (int i = 0; i < options->repeat; i++)
        json_array_append_new(rates, json_real(2 * size * size * size / seconds[i] / 1e9));
    int status = report_print(json_pack("{si so ss}", "size", options->size, "gflops", rates,
                                        "check", correct ? "passed" : "failed"),
                              options->json);
    return correct ? status : EXIT_RUN_FAILED;
}
