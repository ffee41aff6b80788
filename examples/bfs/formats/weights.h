/* The weights of edges, for a reader that wants them. */
#ifndef EXAMPLES_BFS_FORMATS_WEIGHTS_H
#define EXAMPLES_BFS_FORMATS_WEIGHTS_H

#include "examples/bfs/formats/header.h"

#define MAX_WEIGHT 1e100 /* so that no path's sum overflows */

/* Sets reader->weight. The field is NULL if the line has none. */
bool weight_read(edge_reader_t *reader, char *field);
/* The same from that field of the current row, which must be its last. */
bool weight_read_last(edge_reader_t *reader, int column);

/* For an edge list. The first of these needs the first edge's row to be the current one. */
bool weight_find_column(edge_reader_t *reader, const header_t *header, file_hints_t hints);
bool weight_read_from_row(edge_reader_t *reader);

#endif
