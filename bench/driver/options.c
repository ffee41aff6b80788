#include "bench/driver/options.h"

#include "cli/command_line.h"

#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define SIZE_LIMIT (1024 * MIB) /* MPI counts in ints */

static const char usage[] =
    "Start it under any launcher, as in `amrun -n 2 am-bench latency:0-4M rate`.\n"
    "With no TEST it runs all but those with threads, which need a run of their own.\n"
    "Tests of a pair use rank 0 and its partner.\n"
    "\n"
    "  --list            show the tests, their methods and their default sizes\n"
    "  --sizes SIZES     for the tests that name none\n"
    "  --samples N       samples of each test, method and size (default 7)\n"
    "  --sample-us N     length of a sample in microseconds (default 5000)\n"
    "  --iterations N    iterations in a sample, in place of a length\n"
    "  --partner RANK    rank 0's partner (default: the last rank)\n"
    "  --threads N       ranks in each process, a thread for each (libam only)\n"
    "  --json            print every sample as JSON\n"
    "  --help, --version\n"
    "\n"
    "SIZES is a list such as 8,4K,1M, in bytes up to 1G. A range such as 0-4M takes\n"
    "the powers of two and the sizes halfway between them.\n"
    "Exit status: 0, 1 if a run or a check of the data failed, 2 for bad usage.\n";

__attribute__((format(printf, 2, 3))) static void refuse(struct options *options,
                                                         const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (!options->error[0])
        vsnprintf(options->error, sizeof options->error, format, arguments);
    va_end(arguments);
}

/* Reads 8, 4K, 4kB or 4KiB. Returns what follows it, or NULL. */
static const char *read_size(const char *text, size_t *size)
{
    static const char prefixes[] = "KMG";
    text += strspn(text, " ");
    if (!isdigit((unsigned char)*text))
        return NULL;
    char *end;
    *size = strtoull(text, &end, 10);
    end += strspn(end, " ");
    const char *prefix = *end ? strchr(prefixes, toupper((unsigned char)*end)) : NULL;
    long shift = prefix ? 10 * (prefix - prefixes + 1) : 0;
    if (*size > SIZE_LIMIT >> shift)
        return NULL;
    *size <<= shift;
    if (prefix)
        end += strncasecmp(end + 1, "i", 1) == 0 ? 2 : 1;
    end += toupper((unsigned char)*end) == 'B';
    return end + strspn(end, " ");
}

/* 0, 1, 2, 3, 4, 6, 8, 12...: from 2 on no step is more than 1.5 times. */
static size_t next_in_sweep(size_t size)
{
    if (size < 4)
        return size + 1;
    size_t half_power = (size_t)1 << (62 - __builtin_clzll(size));
    return (size / half_power + 1) * half_power;
}

static void parse_sizes(struct options *options, const char *text, struct sizes *sizes)
{
    sizes->count = 0;
    for (const char *next = text;; next++) {
        size_t first = 0;
        next = read_size(next, &first);
        size_t last = first;
        if (next && *next == '-')
            next = read_size(next + 1, &last);
        if (!next || (*next && *next != ',') || last < first) {
            refuse(options, "bad sizes '%s': give bytes up to 1G, as in 8,4K or 0-4M", text);
            return;
        }
        for (size_t size = first;; size = next_in_sweep(size)) {
            if (sizes->count == SIZES_MAX) {
                refuse(options, "a test takes at most %d sizes", SIZES_MAX);
                return;
            }
            sizes->values[sizes->count++] = size < last ? size : last;
            if (size >= last)
                break;
        }
        if (!*next)
            return;
    }
}

static void parse_selection(struct options *options, char *text)
{
    if (options->selection_count == SELECTIONS_MAX) {
        refuse(options, "a run takes at most %d tests", SELECTIONS_MAX);
        return;
    }
    struct selection *selection = &options->selections[options->selection_count++];
    char *method = strsep(&text, ":");
    const char *name = strsep(&method, "/");
    const struct test *test = selection->test = find_test(name);
    if (!test) {
        refuse(options, "no test is named '%s'; --list shows them", name);
        return;
    }
    selection->method = method ? find_method(test, method) : NULL;
    if (method && !selection->method)
        refuse(options, "%s has no method '%s'; --list shows them", test->name, method);
    if (text && test->workload->fixed_size)
        refuse(options, "%s has one size only; leave out ':%s'", test->name, text);
    else if (text)
        parse_sizes(options, text, &selection->sizes);
}

void options_parse(struct options *options, int argc, char **argv)
{
    const char *sizes = NULL;
    bool list = false;
    const option_spec_t specs[] = {
        {"sizes", .text = &sizes},
        {"samples", .number = &options->samples, 1, 10000},
        {"sample-us", .number = &options->sample_us, 1, 10000000},
        {"iterations", .number = &options->iterations, 1, 1000000000},
        {"partner", .number = &options->partner, 1, 1000000000},
        {"threads", .number = &options->threads, 1, 256},
        {"json", .flag = &options->json},
        {"list", .flag = &list},
        {0},
    };
    options->samples = 7;
    options->sample_us = 5000;
    options->threads = 1;
    command_line_t line = command_line_parse(argc, argv, specs, OPERANDS);
    const char *program = program_invocation_short_name;
    if (list)
        list_tests();
    else if (line.help)
        printf("Usage: %s [OPTION]... [TEST[/METHOD][:SIZES]]...\n%s\n%s", program, backend_summary,
               usage);
    else if (line.version)
        printf("%s %s (%s)\n", program, PACKAGE_VERSION, backend_library());
    if (list || line.help || line.version)
        exit(0);

    if (*line.mistake)
        refuse(options, "%s", line.mistake);
    if (sizes)
        parse_sizes(options, sizes, &options->sizes);
    for (char **operand = line.operands; *operand; operand++)
        parse_selection(options, *operand);
    options->everything = !*line.operands;
    for (const struct test *test = tests; options->everything && test->name; test++)
        options->selections[options->selection_count++].test = test;
}
