/* The shape of a table's first rows, which tells an edge list from what only resembles one. */
#ifndef EXAMPLES_BFS_FORMATS_SAMPLE_H
#define EXAMPLES_BFS_FORMATS_SAMPLE_H

#include "examples/bfs/formats/preview.h"

typedef struct sample {
    int rows;
    int widest, widths; /* in fields; and how many different widths there are */
    bool only_digits;
    uint64_t whole_columns; /* a bit for each column that has nothing but whole numbers */
    /* Of the first column. */
    bool unique, rising, counting;
    bool first_is_highest; /* no number in a later row is above the very first */
    bool is_matrix;        /* square, and either zero on its diagonal or all zeros and ones */
} sample_t;

/* The separator is as for text_split_at. */
void sample_take(sample_t *sample, const preview_t *preview, uint64_t first_line, char separator);

/* Generous, so that a damaged number is reported and not skipped as a title. */
bool looks_numeric(const char *field);

#endif
