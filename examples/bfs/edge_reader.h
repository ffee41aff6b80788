/* Reads edges from an edge list or a Matrix Market file. */
#ifndef EXAMPLES_BFS_EDGE_READER_H
#define EXAMPLES_BFS_EDGE_READER_H

#include "examples/common/market.h"

typedef struct edge_reader {
    text_t *text;
    bool is_market;
    market_t market;
    uint64_t declared_edges; /* by a size line or a comment; 0 if the file does not say */
    uint64_t declared_on_line;
    uint64_t edges_read;
    uint64_t title_lines; /* skipped above the first edge, other than comments and empty rows */
    int from_column, to_column;
    int first_row_fields;
    bool row_waiting; /* the first edge's row, which ended the search for a header */
} edge_reader_t;

/* Reads up to the first edge. After a failure, both leave the cause in text->error. */
bool edge_reader_begin(edge_reader_t *reader, text_t *text);
bool edge_reader_next(edge_reader_t *reader, uint64_t *from, uint64_t *to);

#endif
