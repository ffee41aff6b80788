#ifndef EXAMPLES_BFS_TREE_FILE_H
#define EXAMPLES_BFS_TREE_FILE_H

#include "examples/bfs/search.h"

/* Collective: writes "vertex parent depth" for each reached vertex, in the order of vertices. */
void tree_file_write(const search_t *search, const char *path);

#endif
