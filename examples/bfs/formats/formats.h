/* What each format gives reader.c. A format's next is false at the end, or after a failure. */
#ifndef EXAMPLES_BFS_FORMATS_FORMATS_H
#define EXAMPLES_BFS_FORMATS_FORMATS_H

#include "examples/bfs/formats/reader.h"

enum { MAX_TITLE_LINES = 20 };

bool table_begin(edge_reader_t *reader, const preview_t *preview, file_hints_t hints);
bool table_next(edge_reader_t *reader, uint64_t *from, uint64_t *to);

bool adjacency_next(edge_reader_t *reader, uint64_t *from, uint64_t *to);

typedef enum { METIS_RULED_OUT, METIS_NOT_CONTRADICTED, METIS_CONFIRMED } metis_evidence_t;
metis_evidence_t metis_weigh(const preview_t *preview);
bool metis_begin(edge_reader_t *reader);
bool metis_next(edge_reader_t *reader, uint64_t *from, uint64_t *to);

/* Whether the current row, already split, is a comment or the problem line. */
bool dimacs_at_comment(const text_t *text);
bool dimacs_at_problem(const text_t *text);
bool dimacs_begin(edge_reader_t *reader);
bool dimacs_next(edge_reader_t *reader, uint64_t *from, uint64_t *to);

/* For the end of the file: fails if it had fewer edges than it declared. Returns false. */
bool end_of_edges(edge_reader_t *reader);
bool has_suffix(const char *path, const char *suffix);

#endif
