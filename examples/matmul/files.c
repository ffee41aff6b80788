#include "examples/matmul/files.h"

#include <inttypes.h>
#include <stdlib.h>

#include "cli/output.h"

enum { ENTRIES_PER_PROGRESS = 1 << 20, VALUES_PER_WRITE = 1 << 17 };

/* ---- Reading ---- */

static bool read_header(matrix_file_t *file, const char *path)
{
    text_t *text = &file->text;
    market_t *market = &file->market;
    if (!text_open(text, path) || !market_find_banner(text))
        return false;
    uint64_t banner_line = text->line_number;
    if (!market_begin(market, text))
        return false;
    if (market->field == MARKET_COMPLEX || market->symmetry == MARKET_HERMITIAN) {
        text->line_number = banner_line;
        return text_fail(text, "complex and Hermitian matrices are not supported, only real, "
                               "integer and pattern ones");
    }
    return true;
}

void matrix_file_open(const job_t *job, matrix_file_t *file, const char *path)
{
    *file = (matrix_file_t){0};
    job_require(job, job->rank == 0 && read_header(file, path), EXIT_BAD_INPUT, file->text.error);
    uint64_t shape[] = {file->market.rows, file->market.columns};
    must(am_broadcast(job->am, NULL, shape, sizeof shape, 0, NULL));
    file->rows = shape[0];
    file->columns = shape[1];
    file->size_line = file->text.line_number;
}

typedef struct element {
    uint32_t row, column; /* within the owner's part */
    double value;
} element_t;

static void on_elements(am_t *am, const am_msg_t *msg, void *user)
{
    (void)am;
    matrix_t *matrix = user;
    const element_t *elements = msg->data;
    size_t row_stride = matrix->by_rows ? matrix->local_columns : 1;
    size_t column_stride = matrix->by_rows ? 1 : matrix->local_rows;
    for (size_t i = 0; i < msg->count; i++)
        matrix->values[elements[i].row * row_stride + elements[i].column * column_stride] +=
            elements[i].value;
}

static void send_entry(const job_t *job, const matrix_t *matrix, am_id_t id, market_entry_t entry)
{
    element_t element = {(uint32_t)axis_local(&matrix->rows, entry.row),
                         (uint32_t)axis_local(&matrix->columns, entry.column), entry.value};
    int owner = matrix_rank(matrix, axis_part(&matrix->rows, entry.row),
                            axis_part(&matrix->columns, entry.column));
    must(am_send(job->am, owner, id, &element, sizeof element, AM_BATCH));
}

void matrix_file_read(const job_t *job, matrix_file_t *file, matrix_t *matrix)
{
    market_t *market = &file->market;
    am_id_t id = job_serve(job, "matmul.load", on_elements, matrix);
    must(am_barrier(job->am));
    market_entry_t entry;
    while (job->rank == 0 && market_next(market, &entry)) {
        send_entry(job, matrix, id, entry);
        if (market->symmetry != MARKET_GENERAL && entry.row != entry.column)
            send_entry(
                job, matrix, id,
                (market_entry_t){entry.column, entry.row,
                                 market->symmetry == MARKET_SKEW ? -entry.value : entry.value});
        if (market->entries_read % ENTRIES_PER_PROGRESS == 0)
            report_progress("reading: %" PRIu64 " of %" PRIu64 " entries", market->entries_read,
                            market->entries);
    }
    text_close(&file->text);
    must(am_quiesce(job->am));
    job_unserve(job, "matmul.load");
    job_require(job, !text_failed(&file->text), EXIT_BAD_INPUT, file->text.error);
}

/* ---- Writing ---- */

/* Some of one grid column's columns. Each grid row's piece of them follows the last in buffer. */
static void write_columns(const job_t *job, const matrix_t *matrix, const shared_t *shared,
                          size_t first, size_t count, double *buffer, FILE *file)
{
    const axis_t *rows = &matrix->rows;
    am_counter_t arrived = AM_COUNTER_INIT;
    for (size_t row = 0; row < rows->length; row += rows->block) {
        size_t height = size_min(rows->block, rows->length - row);
        int owner = matrix_rank(matrix, axis_part(rows, row), axis_part(&matrix->columns, first));
        must(am_get(job->am, buffer + row * count, shared->remotes[owner],
                    axis_local(&matrix->columns, first) * height * sizeof *buffer,
                    count * height * sizeof *buffer, 0, &arrived));
    }
    must(am_counter_wait(job->am, &arrived));
    for (size_t column = 0; column < count; column++) {
        for (size_t row = 0; row < rows->length; row += rows->block) {
            size_t height = size_min(rows->block, rows->length - row);
            for (size_t i = 0; i < height; i++)
                fprintf(file, "%.17g\n", buffer[row * count + column * height + i]);
        }
    }
}

static void write_array(const job_t *job, const matrix_t *matrix, const shared_t *shared,
                        FILE *file)
{
    size_t rows = matrix->rows.length, columns = matrix->columns.length;
    fprintf(file, "%%%%MatrixMarket matrix array real general\n%zu %zu\n", rows, columns);
    if (!rows)
        return;
    size_t most = VALUES_PER_WRITE / rows + 1, block = matrix->columns.block;
    double *buffer = job_alloc(most * rows, sizeof *buffer);
    for (size_t first = 0, count; first < columns && !ferror(file); first += count) {
        count = size_min(most, size_min(block - first % block, columns - first));
        report_progress("writing: column %zu of %zu", first + 1, columns);
        write_columns(job, matrix, shared, first, count, buffer, file);
    }
    free(buffer);
}

void matrix_file_write(const job_t *job, const matrix_t *matrix, const char *path)
{
    shared_t shared =
        shared_register(job, matrix->values, matrix_local_count(matrix) * sizeof(double));
    replacement_t output;
    output_open(job, &output, path);
    if (job->rank == 0)
        write_array(job, matrix, &shared, output.file);
    output_commit(job, &output);
    shared_free(job, &shared);
}
