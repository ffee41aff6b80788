/* What overlap hides, from searches that take turns with and without it. */
#ifndef EXAMPLES_BFS_OVERLAP_H
#define EXAMPLES_BFS_OVERLAP_H

#include "examples/bfs/search.h"

typedef struct overlap_times {
    double computing, communicating, overlapped;
} overlap_times_t;

/* Collective. Repeats the search that has just been validated, and adds its times to the sums. */
void overlap_compare(search_t *search, vertex_t root, overlap_times_t *sums);
void overlap_report(const overlap_times_t *sums, size_t roots, json_t *results);

#endif
