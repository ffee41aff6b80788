/*
 * SUMMA with gets in place of broadcasts. C is a sum of products of one panel of A and one of B.
 * For each, a rank gets A's panel from its grid row and B's from its grid column, a few steps
 * ahead of the step that it is multiplying. No rank waits for another to reach any step.
 */
#include "examples/matmul/summa.h"

#include <cblas.h>
#include <stdlib.h>

/* A few milliseconds of dgemm: about what a network's buffers cover between two polls. */
enum { SLICE_ROWS = 1024, SLICE_COLUMNS = 512 };

typedef struct slot {
    const double *a, *b; /* in the buffers, or in place if this rank owns the panel */
    double *a_buffer, *b_buffer;
    size_t width;
    am_counter_t arrived;
} slot_t;

typedef struct summa {
    product_t *product;
    am_t *am;
    size_t steps, first_panel;
    bool must_poll;
    slot_t slots[SUMMA_WINDOW];
    summa_times_t times;
} summa_t;

static const double *fetch_panel(summa_t *summa, const shared_t *shared, int owner, size_t offset,
                                 size_t count, double *buffer, am_counter_t *arrived)
{
    if (owner == summa->product->job->rank)
        return (const double *)shared->base + offset;
    must(am_get(summa->am, buffer, shared->remotes[owner], offset * sizeof(double),
                count * sizeof(double), 0, arrived));
    return buffer;
}

static void start_fetch(summa_t *summa, size_t step)
{
    const product_t *product = summa->product;
    const matrix_t *a = &product->a, *b = &product->b;
    if (step >= summa->steps || !matrix_local_count(&product->c))
        return;
    slot_t *slot = &summa->slots[step % SUMMA_WINDOW];
    size_t inner = (summa->first_panel + step) % summa->steps * product->panel;
    slot->width = size_min(product->panel, product->k - inner);
    slot->a = fetch_panel(summa, &product->shared_a,
                          matrix_rank(a, a->rows.mine, axis_part(&a->columns, inner)),
                          axis_local(&a->columns, inner) * a->local_rows,
                          slot->width * a->local_rows, slot->a_buffer, &slot->arrived);
    slot->b = fetch_panel(summa, &product->shared_b,
                          matrix_rank(b, axis_part(&b->rows, inner), b->columns.mine),
                          axis_local(&b->rows, inner) * b->local_columns,
                          slot->width * b->local_columns, slot->b_buffer, &slot->arrived);
}

static void await_fetch(summa_t *summa, size_t step)
{
    must(am_counter_wait(summa->am, &summa->slots[step % SUMMA_WINDOW].arrived));
}

/* On a network, transfers in both directions move only while this rank calls the library. */
static void multiply(summa_t *summa, size_t step)
{
    const slot_t *slot = &summa->slots[step % SUMMA_WINDOW];
    matrix_t *c = &summa->product->c;
    size_t rows = c->local_rows, columns = c->local_columns;
    size_t slice_rows = summa->must_poll ? SLICE_ROWS : rows;
    size_t slice_columns = summa->must_poll ? SLICE_COLUMNS : columns;
    for (size_t column = 0; column < columns; column += slice_columns) {
        for (size_t row = 0; row < rows; row += slice_rows) {
            double start = job_seconds();
            cblas_dgemm(CblasColMajor, CblasNoTrans, CblasTrans,
                        (int)size_min(slice_rows, rows - row),
                        (int)size_min(slice_columns, columns - column), (int)slot->width, 1,
                        slot->a + row, (int)rows, slot->b + column, (int)columns, step ? 1 : 0,
                        c->values + column * rows + row, (int)rows);
            summa->times.multiplying += job_seconds() - start;
            while (summa->must_poll && must(am_poll(summa->am)) > 0)
                continue;
        }
    }
    job_progress(summa->product->job, "panel %zu of %zu", step + 1, summa->steps);
}

static void run_overlapped(summa_t *summa, bool multiplies)
{
    for (size_t step = 0; step < SUMMA_WINDOW; step++)
        start_fetch(summa, step);
    for (size_t step = 0; step < summa->steps; step++) {
        await_fetch(summa, step);
        if (multiplies)
            multiply(summa, step);
        start_fetch(summa, step + SUMMA_WINDOW);
    }
}

static void run_phased(summa_t *summa)
{
    for (size_t first = 0; first < summa->steps; first += SUMMA_WINDOW) {
        size_t end = size_min(first + SUMMA_WINDOW, summa->steps);
        double start = job_start_clock(summa->product->job);
        for (size_t step = first; step < end; step++)
            start_fetch(summa, step);
        must(am_quiesce(summa->am));
        summa->times.fetching += job_seconds() - start;
        for (size_t step = first; step < end; step++)
            multiply(summa, step);
    }
}

/* Starting with its own panels, a rank has work at once, and ranks ask different owners. */
static size_t choose_first_panel(const product_t *product, size_t steps)
{
    const axis_t *a = &product->a.columns, *b = &product->b.rows;
    for (size_t panel = a->mine; panel < steps; panel += a->parts)
        if (panel % b->parts == b->mine)
            return panel;
    return a->mine;
}

static bool any_peer_is_unmapped(const product_t *product)
{
    for (int rank = 0; rank < product->job->ranks; rank++) {
        am_remote_info_t info;
        must(am_remote_info(product->shared_a.remotes[rank], &info));
        if (!info.address)
            return true;
    }
    return false;
}

summa_times_t summa_run(product_t *product, summa_mode_t mode)
{
    const job_t *job = product->job;
    summa_t summa = {.product = product, .am = job->am};
    summa.steps = (product->k + product->panel - 1) / product->panel;
    summa.first_panel = choose_first_panel(product, summa.steps);
    summa.must_poll = mode == SUMMA_OVERLAPPED && any_peer_is_unmapped(product);
    size_t a_count = product->panel * product->a.local_rows;
    size_t b_count = product->panel * product->b.local_columns;
    double *buffers = job_alloc(SUMMA_WINDOW * (a_count + b_count), sizeof *buffers);
    for (size_t i = 0; i < SUMMA_WINDOW; i++) {
        summa.slots[i].a_buffer = buffers + i * (a_count + b_count);
        summa.slots[i].b_buffer = summa.slots[i].a_buffer + a_count;
    }

    double start = job_start_clock(job);
    if (mode == SUMMA_PHASED)
        run_phased(&summa);
    else
        run_overlapped(&summa, mode == SUMMA_OVERLAPPED);
    summa.times.total = job_seconds() - start;
    must(am_allreduce(job->am, NULL, &summa.times, &summa.times,
                      sizeof summa.times / sizeof(double), AM_DOUBLE, AM_MAX, NULL));
    free(buffers);
    return summa.times;
}
