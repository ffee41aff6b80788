#include "tools/amrun/options.h"

#include "am/boot/pmi_wire.h"
#include "cli/report.h"
#include "tools/amrun/map.h"

#include <err.h>
#include <getopt.h>
#include <stdio.h>
#include <strings.h>

enum { RANKS_MAX = 16384, GRACE_MAX_SECONDS = 86400 };

static const char help[] =
    "Usage: amrun -n N [OPTION]... PROGRAM [ARGUMENT]...\n"
    "Runs N ranks of PROGRAM on this host. Rank 0 reads standard input.\n"
    "\n"
    "  -n, --ranks N      how many ranks to start, up to 16384 (also -np N)\n"
    "  --keep-going       let the others run on when a rank fails\n"
    "  --bind share       divide the cores among the ranks, if there are enough (default)\n"
    "  --bind core        one core for each rank, side by side, if there are enough\n"
    "  --bind none        do not bind\n"
    "  --map FILE         order the ranks on the cores as 'am-tune --place' chose; implies -n\n"
    "  --grace SECONDS    time between asking ranks to end and killing them (default 3)\n"
    "  --dry-run          print the processors that each rank would get, and start nothing\n"
    "  --json             print that as JSON; after a run, print each rank's status\n"
    "  --help, --version\n"
    "\n"
    "Exit status: that of the first rank to fail, or 128 plus the signal that ended it;\n"
    "2 for bad usage or a program that cannot be run; 1 if amrun itself fails.\n";

static int parse_ranks(const char *text)
{
    int ranks = pmi_parse_int(text, 0);
    if (ranks < 1 || ranks > RANKS_MAX)
        errx(EXIT_BAD_INPUT, "-n takes a number of ranks from 1 to %d, not '%s'", RANKS_MAX, text);
    return ranks;
}

static enum bind_policy parse_bind(const char *text)
{
    static const char *const names[] = {
        [BIND_SHARE] = "share", [BIND_CORE] = "core", [BIND_NONE] = "none"};
    for (enum bind_policy policy = BIND_SHARE; policy <= BIND_NONE; policy++)
        if (strcasecmp(text, names[policy]) == 0)
            return policy;
    errx(EXIT_BAD_INPUT, "--bind takes share, core or none, not '%s'", text);
}

static double parse_grace(const char *text)
{
    char *end;
    double seconds = strtod(text, &end);
    if (end == text || *end || !(seconds >= 0 && seconds <= GRACE_MAX_SECONDS))
        errx(EXIT_BAD_INPUT, "--grace takes 0 to %d seconds, not '%s'", GRACE_MAX_SECONDS, text);
    return seconds;
}

static int ranks_of_map(const char *path, int asked)
{
    int ranks = map_load(path);
    if (asked && ranks != asked)
        errx(EXIT_BAD_INPUT, "%s: it places %d ranks, but -n asks for %d", path, ranks, asked);
    if (ranks > RANKS_MAX)
        errx(EXIT_BAD_INPUT, "%s: it places %d ranks, and amrun starts at most %d", path, ranks,
             RANKS_MAX);
    return ranks;
}

struct options options_parse(int argc, char **argv)
{
    static const struct option known[] = {
        {"ranks", required_argument, NULL, 'n'},
        {"np", required_argument, NULL, 'n'},
        {"keep-going", no_argument, NULL, 'k'},
        {"bind", required_argument, NULL, 'b'},
        {"grace", required_argument, NULL, 'g'},
        {"dry-run", no_argument, NULL, 'd'},
        {"json", no_argument, NULL, 'j'},
        {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'V'},
        {"map", required_argument, NULL, 'm'},
        {0},
    };
    struct options options = {.grace_seconds = 3};
    const char *map = NULL;
    /* The "only" form, so that mpirun's -np works. The plus stops at the program's name. */
    for (int option; (option = getopt_long_only(argc, argv, "+n:h", known, NULL)) != -1;) {
        switch (option) {
        case 'n':
            options.ranks = parse_ranks(optarg);
            break;
        case 'k':
            options.keep_going = true;
            break;
        case 'b':
            options.bind = parse_bind(optarg);
            break;
        case 'g':
            options.grace_seconds = parse_grace(optarg);
            break;
        case 'm':
            map = optarg;
            break;
        case 'd':
            options.dry_run = true;
            break;
        case 'j':
            options.json = true;
            break;
        case 'h':
            fputs(help, stdout);
            exit(0);
        case 'V':
            puts("amrun " PACKAGE_VERSION);
            exit(0);
        default:
            errx(EXIT_BAD_INPUT, "see 'amrun --help'");
        }
    }
    options.command = argv + optind;
    if (map)
        options.ranks = ranks_of_map(map, options.ranks);
    if (!options.ranks)
        errx(EXIT_BAD_INPUT, "say how many ranks to start, as in 'amrun -n 2 PROGRAM'");
    if (!*options.command && !options.dry_run)
        errx(EXIT_BAD_INPUT, "name a program to run, as in 'amrun -n 2 PROGRAM'");
    return options;
}
