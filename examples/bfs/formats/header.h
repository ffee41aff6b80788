/* What the line above an edge list says of its columns. */
#ifndef EXAMPLES_BFS_FORMATS_HEADER_H
#define EXAMPLES_BFS_FORMATS_HEADER_H

#include "examples/bfs/formats/reader.h"
#include "examples/bfs/formats/sample.h"

enum { HEADING_SIZE = 48 };

typedef struct header {
    int count;                                    /* 0 if there is no header */
    char headings[TEXT_MAX_FIELDS][HEADING_SIZE]; /* in lower case, with _ between words */
    uint64_t line;
    char separator;
    bool quoted;
    bool names_columns; /* two of the headings are surely those of an edge's ends */
    columns_t columns;  /* those, or else the first two */
} header_t;

/* From the current row, which was split at the separator. */
void header_read(header_t *header, const text_t *text, char separator, bool quoted);
/* Whether the first heading is one such as "id", of a column that numbers the rows. */
bool header_starts_with_index(const header_t *header);
/* The columns, if the current row is the first edge. quoted is whether it began with a quote. */
columns_t header_apply(const header_t *header, const text_t *text, bool quoted);
enum { HEADING_IS_NO_WEIGHT, HEADING_IS_UNKNOWN, HEADING_IS_A_LENGTH, HEADING_IS_WEIGHT };
int header_grade_as_weight(const header_t *header, int column);
/* Whether the first column may number the rows, although header_apply took it for a vertex. */
bool header_leaves_doubt(const header_t *header, const text_t *text, const sample_t *sample);

#endif
