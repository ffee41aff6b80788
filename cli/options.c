#include "cli/options.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { MAX_OPTIONS = 32, SHOW_HELP = 256, SHOW_VERSION, FIRST_SPEC };

static void store(const job_t *job, const option_spec_t *spec, const char *value)
{
    if (spec->flag) {
        *spec->flag = true;
    } else if (spec->path) {
        if (!*value)
            job_fail(job, EXIT_BAD_INPUT, "--%s needs a file name", spec->name);
        *spec->path = value;
    } else {
        char *end;
        errno = 0;
        *spec->number = strtoull(value, &end, 10);
        if (!isdigit((unsigned char)*value) || *end || errno || *spec->number < spec->least ||
            *spec->number > spec->most)
            job_fail(job, EXIT_BAD_INPUT,
                     "--%s needs a whole number from %" PRIu64 " to %" PRIu64 ", not '%s'",
                     spec->name, spec->least, spec->most, value);
    }
}

void options_parse(const job_t *job, int argc, char **argv, const option_spec_t *specs,
                   const char *usage)
{
    struct option known[MAX_OPTIONS] = {{"help", no_argument, NULL, SHOW_HELP},
                                        {"version", no_argument, NULL, SHOW_VERSION}};
    for (int i = 0; specs[i].name; i++)
        known[i + 2] = (struct option){
            specs[i].name, specs[i].flag ? no_argument : required_argument, NULL, FIRST_SPEC + i};

    int found;
    while ((found = getopt_long(argc, argv, ":", known, NULL)) >= FIRST_SPEC)
        store(job, &specs[found - FIRST_SPEC], optarg);

    if (found == SHOW_HELP && job->rank == 0)
        fputs(usage, stdout);
    if (found == SHOW_VERSION && job->rank == 0)
        printf("%s (libam) %s\n", program_invocation_short_name, am_version());
    if (found == SHOW_HELP || found == SHOW_VERSION)
        job_exit(job, 0);
    if (found == ':')
        job_fail(job, EXIT_BAD_INPUT, "%s needs a value; see --help", argv[optind - 1]);
    if (found == '?' && optopt > 0 && optopt < SHOW_HELP)
        job_fail(job, EXIT_BAD_INPUT, "unknown option '-%c'; see --help", optopt);
    if (found == '?')
        job_fail(job, EXIT_BAD_INPUT, "unknown option '%s'; see --help", argv[optind - 1]);
    if (optind < argc)
        job_fail(job, EXIT_BAD_INPUT, "unexpected argument '%s'; see --help", argv[optind]);
}
