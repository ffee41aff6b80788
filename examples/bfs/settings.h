/* am-bfs's command line. */
#ifndef EXAMPLES_BFS_SETTINGS_H
#define EXAMPLES_BFS_SETTINGS_H

#include "examples/bfs/search.h"

typedef struct settings {
    uint64_t scale, edgefactor, roots, seed, root;
    const char *input, *output;
    file_hints_t hints;
    plan_t plan;
    search_options_t search;
    bool compare_overlap, official, json;
} settings_t;

/* Collective: ends the job after --help or a mistake. */
settings_t settings_parse(const job_t *job, int argc, char **argv);

#endif
