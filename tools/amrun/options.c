#include "tools/amrun/options.h"

#include "cli/command_line.h"
#include "cli/report.h"
#include "tools/amrun/map.h"

#include <err.h>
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
    "  --no-terminal      give ranks a pipe for output that is redirected; a crash may lose lines\n"
    "  --dry-run          print the processors that each rank would get, and start nothing\n"
    "  --json             print that as JSON; after a run, print each rank's status\n"
    "  --help, --version\n"
    "\n"
    "Exit status: that of the first rank to fail, or 128 plus the signal that ended it;\n"
    "2 for bad usage or a program that cannot be run; 1 if a rank exits with 0\n"
    "without finalizing, or if amrun itself fails. With --keep-going, ranks that the\n"
    "others have left out by am_team_shrink do not count.\n";

static enum bind_policy parse_bind(const char *text)
{
    static const char *const names[] = {
        [BIND_SHARE] = "share", [BIND_CORE] = "core", [BIND_NONE] = "none"};
    for (enum bind_policy policy = BIND_SHARE; policy <= BIND_NONE; policy++)
        if (strcasecmp(text, names[policy]) == 0)
            return policy;
    errx(EXIT_BAD_INPUT, "--bind takes share, core or none, not '%s'", text);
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
    struct options options = {.grace_seconds = 3};
    uint64_t ranks = 0;
    const char *bind = "share", *map = NULL;
    const option_spec_t specs[] = {
        {"ranks", .number = &ranks, 1, RANKS_MAX, .letter = 'n'},
        {"np", .number = &ranks, 1, RANKS_MAX},
        {"keep-going", .flag = &options.keep_going},
        {"bind", .text = &bind},
        {"map", .text = &map},
        {"grace", .seconds = &options.grace_seconds, .most = GRACE_MAX_SECONDS},
        {"no-terminal", .flag = &options.no_terminal},
        {"dry-run", .flag = &options.dry_run},
        {"json", .flag = &options.json},
        {0},
    };
    options.command =
        command_line_parse_or_exit(argc, argv, specs, A_COMMAND, help, PACKAGE_VERSION);
    options.bind = parse_bind(bind);
    options.ranks = map ? ranks_of_map(map, (int)ranks) : (int)ranks;
    if (!options.ranks)
        errx(EXIT_BAD_INPUT, "say how many ranks to start, as in 'amrun -n 2 PROGRAM'");
    if (!*options.command && !options.dry_run)
        errx(EXIT_BAD_INPUT, "name a program to run, as in 'amrun -n 2 PROGRAM'");
    return options;
}
