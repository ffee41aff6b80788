#ifndef EXAMPLES_BFS_STATISTICS_H
#define EXAMPLES_BFS_STATISTICS_H

#include <jansson.h>

/* Adds Graph500's keys for one kernel, from each search's time and edges. With none, all are 0. */
void statistics_add(json_t *results, const char *kernel, const double *times, const double *edges,
                    size_t count);

#endif
