/* Matrix Market files. Rank 0 streams them, and never holds a whole matrix. */
#ifndef EXAMPLES_MATMUL_FILES_H
#define EXAMPLES_MATMUL_FILES_H

#include "examples/common/market.h"
#include "examples/matmul/matrix.h"

typedef struct matrix_file {
    size_t rows, columns;
    uint64_t size_line;
    text_t text; /* this and market, only on rank 0 */
    market_t market;
} matrix_file_t;

/* All are collective, and end the job with one message if a file is bad. */

/* Reads as far as the shape. */
void matrix_file_open(const job_t *job, matrix_file_t *file, const char *path);
/* Adds the entries to a matrix of that shape, and closes the file. */
void matrix_file_read(const job_t *job, matrix_file_t *file, matrix_t *matrix);
/* Writes a matrix that is stored by columns, as an array that reads back exactly. */
void matrix_file_write(const job_t *job, const matrix_t *matrix, const char *path);

#endif
