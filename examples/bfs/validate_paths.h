/* Graph500's checks of a tree of shortest paths, against the input edges that a validator keeps. */
#ifndef EXAMPLES_BFS_VALIDATE_PATHS_H
#define EXAMPLES_BFS_VALIDATE_PATHS_H

#include "examples/bfs/sssp.h"
#include "examples/bfs/validate.h"

/* Collective. The validator's list must have had weights. */
verdict_t validator_check_paths(const validator_t *validator, const path_end_t *paths,
                                vertex_t root);

#endif
