/* amrun's command line. */
#ifndef TOOLS_AMRUN_OPTIONS_H
#define TOOLS_AMRUN_OPTIONS_H

#include <stdbool.h>

enum bind_policy { BIND_SHARE, BIND_CORE, BIND_NONE };

struct options {
    int ranks;
    enum bind_policy bind;
    double grace_seconds;
    bool keep_going, no_terminal, dry_run, json;
    char **command;
};

/* Exits after --help, --version or a mistake. */
struct options options_parse(int argc, char **argv);

#endif
