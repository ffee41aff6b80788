#ifndef EXAMPLES_BFS_TREE_FILE_H
#define EXAMPLES_BFS_TREE_FILE_H

#include "examples/bfs/graph.h"

/* NO_VERTEX as the parent of a vertex that was not reached. */
typedef struct branch {
    vertex_t parent;
    double distance;
} branch_t;
typedef branch_t branch_finder_t(const void *tree, vertex_t index);

/* Collective: writes "vertex parent distance" for each reached vertex, in the order of labels. */
void tree_file_write(const graph_t *graph, branch_finder_t *find, const void *tree,
                     const char *path);

#endif
