/* Reads the edges of a graph from a file in any of the formats that am-bfs knows. */
#ifndef EXAMPLES_BFS_FORMATS_READER_H
#define EXAMPLES_BFS_FORMATS_READER_H

#include "examples/bfs/formats/preview.h"
#include "examples/common/market.h"

typedef enum {
    FORMAT_UNKNOWN,
    FORMAT_EDGES,
    FORMAT_ADJACENCY,
    FORMAT_METIS,
    FORMAT_DIMACS,
    FORMAT_MARKET,
    FORMATS
} graph_format_t;

/* What the user says of the file. Whatever is 0 is found from the file itself. */
typedef struct file_hints {
    graph_format_t format;
    uint64_t from_column, to_column, weight_column; /* from 1 */
    bool weighted;                                  /* every edge must have a weight */
} file_hints_t;

/* The two columns of an edge list that hold its vertices. */
typedef struct columns {
    int from, to;
    char separator; /* if text before them may have blanks in it; otherwise 0 */
} columns_t;

typedef struct table {
    columns_t columns;
    int first_row_fields;
    int weight_column, width; /* no row with a weight may have more fields */
    bool row_waiting;         /* the first edge's row, which ended the search for a header */
    /* What the first row says if it is really a line of sizes. 0 once that is ruled out. */
    uint64_t supposed_vertices, supposed_edges, first_row_line;
} table_t;

typedef struct adjacency {
    char *rest;      /* of the line; NULL between lines */
    uint64_t vertex; /* whose line it is */
    /* METIS lists each edge at both of its ends, and may have weights. */
    uint64_t leading_numbers;
    bool has_edge_weights;
    uint64_t horizon;   /* the last vertex whose line will be read */
    uint64_t imbalance; /* a sum of hashes, in which the two listings of an edge cancel */
    uint64_t mirrored;  /* second listings, up to the horizon */
} adjacency_t;

typedef struct edge_reader {
    text_t *text;
    graph_format_t format;
    bool numbers_all; /* 1 to declared_vertices are all vertices, with or without edges */
    uint64_t declared_vertices, declared_edges; /* 0 if the file does not say */
    uint64_t declared_on_line;
    uint64_t edges_read;
    bool weighted;
    double weight;        /* of the last edge, if weighted */
    char decimal_mark;    /* of the weights so far, or 0 */
    uint64_t title_lines; /* skipped above the first edge, other than comments and empty rows */
    union {
        table_t table;
        adjacency_t adjacency;
        market_t market;
    };
} edge_reader_t;

/* As --format spells it. */
const char *graph_format_name(graph_format_t format);

/* Reads up to the first edge. After a failure, both leave the cause in text->error. */
bool edge_reader_begin(edge_reader_t *reader, text_t *text, file_hints_t hints);
bool edge_reader_next(edge_reader_t *reader, uint64_t *from, uint64_t *to);

#endif
