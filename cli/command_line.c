#include "cli/command_line.h"

#include "cli/report.h"

#include <err.h>
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* What getopt returns for long options lies above every letter. */
enum { MAX_OPTIONS = 32, SHOW_HELP = 256, SHOW_VERSION, FIRST_SPEC };

#define MISTAKE(line, ...) snprintf((line)->mistake, sizeof(line)->mistake, __VA_ARGS__)

static void store(command_line_t *line, const option_spec_t *spec, const char *name,
                  const char *value)
{
    char *end;
    if (spec->flag) {
        *spec->flag = true;
    } else if (!*value) {
        MISTAKE(line, "%s needs a value", name);
    } else if (spec->text) {
        *spec->text = value;
    } else if (spec->seconds) {
        double seconds = strtod(value, &end);
        if (!*end && seconds >= 0 && seconds <= (double)spec->most)
            *spec->seconds = seconds;
        else
            MISTAKE(line, "%s takes seconds, and '%.64s' is not a number from 0 to %" PRId64, name,
                    value, spec->most);
    } else {
        errno = 0;
        int64_t number = strtoll(value, &end, 10);
        if (!*end && !errno && number >= spec->least && number <= spec->most)
            *spec->number = (uint64_t)number;
        else
            MISTAKE(line, "%s takes a whole number from %" PRId64 " to %" PRId64 ", not '%.64s'",
                    name, spec->least, spec->most, value);
    }
}

static void take_option(command_line_t *line, const option_spec_t *specs, int found)
{
    for (const option_spec_t *spec = specs; spec->name; spec++) {
        char name[64] = {'-', spec->letter};
        if (found == FIRST_SPEC + (spec - specs))
            snprintf(name, sizeof name, "--%s", spec->name);
        else if (found != spec->letter)
            continue;
        store(line, spec, name, optarg);
    }
}

static void explain_refusal(command_line_t *line, int found, const char *typed)
{
    const char *program = program_invocation_short_name;
    if (found == ':')
        MISTAKE(line, "%s needs a value", typed);
    else if (optopt >= SHOW_HELP)
        MISTAKE(line, "%.*s takes no value", (int)strcspn(typed, "="), typed);
    else if (optopt)
        MISTAKE(line, "unknown option '-%c'; see '%s --help'", optopt, program);
    else
        MISTAKE(line, "unknown option '%.200s'; see '%s --help'", typed, program);
}

command_line_t command_line_parse(int argc, char **argv, const option_spec_t *specs,
                                  operands_t operands)
{
    struct option known[MAX_OPTIONS] = {{"help", no_argument, NULL, SHOW_HELP},
                                        {"version", no_argument, NULL, SHOW_VERSION}};
    char letters[2 * MAX_OPTIONS];
    char *letters_end = stpcpy(letters, operands == A_COMMAND ? "+:h" : ":h");
    for (int i = 0; specs[i].name; i++) {
        known[i + 2] = (struct option){
            specs[i].name, specs[i].flag ? no_argument : required_argument, NULL, FIRST_SPEC + i};
        if (specs[i].letter)
            letters_end += sprintf(letters_end, "%c:", specs[i].letter);
    }

    command_line_t line = {.operands = argv + argc};
    while (!line.help && !line.version && !*line.mistake) {
        int found = operands == A_COMMAND ? getopt_long_only(argc, argv, letters, known, NULL)
                                          : getopt_long(argc, argv, letters, known, NULL);
        if (found == -1) {
            line.operands = argv + optind;
            break;
        }
        line.help = found == 'h' || found == SHOW_HELP;
        line.version = found == SHOW_VERSION;
        if (found == ':' || found == '?')
            explain_refusal(&line, found, argv[optind - 1]);
        else
            take_option(&line, specs, found);
    }
    if (operands == NO_OPERANDS && *line.operands)
        MISTAKE(&line, "unexpected argument '%.200s'; see '%s --help'", *line.operands,
                program_invocation_short_name);
    return line;
}

char **command_line_parse_or_exit(int argc, char **argv, const option_spec_t *specs,
                                  operands_t operands, const char *usage, const char *version)
{
    command_line_t line = command_line_parse(argc, argv, specs, operands);
    if (*line.mistake)
        errx(EXIT_BAD_INPUT, "%s", line.mistake);
    if (line.help)
        fputs(usage, stdout);
    if (line.version)
        printf("%s %s\n", program_invocation_short_name, version);
    if (line.help || line.version)
        exit(0);
    return line.operands;
}
