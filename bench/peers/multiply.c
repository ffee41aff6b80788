#include "bench/peers/multiply.h"

#include "cli/report.h"

#include <errno.h>
#include <getopt.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { SIZE_LIMIT = 1 << 15 };

static int parse_count(const char *name)
{
    char *end;
    long count = strtol(optarg, &end, 10);
    if (!*end && count >= 1 && count <= SIZE_LIMIT)
        return (int)count;
    fprintf(stderr, "%s: --%s takes a whole number from 1 to %d, not '%s'\n",
            program_invocation_short_name, name, SIZE_LIMIT, optarg);
    exit(EXIT_BAD_INPUT);
}

struct multiply_options multiply_parse(int argc, char **argv, const char *summary)
{
    static const struct option known[] = {
        {"size", required_argument, NULL, 's'},
        {"repeat", required_argument, NULL, 'r'},
        {"block", required_argument, NULL, 'b'},
        {"json", no_argument, NULL, 'j'},
        {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'V'},
        {0},
    };
    struct multiply_options options = {.size = 4096, .repeat = 1, .block = 256};
    int option;
    while ((option = getopt_long(argc, argv, "", known, NULL)) != -1 && option != '?') {
        if (option == 'h')
            printf("Usage: %s [--size N] [--repeat R] [--block B] [--json]\n%s\n",
                   program_invocation_short_name, summary);
        if (option == 'V')
            printf("%s %s\n", program_invocation_short_name, PACKAGE_VERSION);
        if (option == 'h' || option == 'V')
            exit(0);
        options.size = option == 's' ? parse_count("size") : options.size;
        options.repeat = option == 'r' ? parse_count("repeat") : options.repeat;
        options.block = option == 'b' ? parse_count("block") : options.block;
        options.json |= option == 'j';
    }
    if (option == '?' || optind < argc) {
        fprintf(stderr, "%s: bad usage; try --help\n", program_invocation_short_name);
        exit(EXIT_BAD_INPUT);
    }
    return options;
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
