/*
 * SUMMA with gets in place of broadcasts. C is a sum of products of one panel of A and one of B.
 * For each, a rank gets A's panel from its grid row and B's from its grid column, a few steps
 * ahead of the step that it is multiplying. No rank waits for another to reach any step.
 */
#include "examples/matmul/summa.h"

#include <cblas.h>
#include <stdlib.h>
#include <string.h>

/* Some milliseconds of dgemm: about what a network's buffers cover between two polls. */
enum { SLICE_ROWS = 1024, SLICE_COLUMNS = 1024, QUIET_POLLS = 32 };
/* How far ahead to fetch, in columns of A and in steps. */
enum { LOOK_AHEAD_COLUMNS = 1024, LEAST_WINDOW = 2, MOST_WINDOW = 8 };
/*
 * A panel comes in pieces, with a step and a half's worth on order. A request queues behind
 * whatever is going the same way, so ordering whole panels would leave each direction idle in turn.
 */
enum { PIECES = 8, ON_ORDER = 12 };
/* Nothing hides the product of what arrives last. So on a network, that panel is halved twice. */
enum { LAST_PANEL_CUTS = 2 };

typedef struct slot {
    const double *a, *b; /* in the buffers, or in place if this rank owns the panel */
    double *a_buffer, *b_buffer;
    size_t width;
    am_counter_t arrived;
} slot_t;

typedef struct summa {
    product_t *product;
    am_t *am;
    size_t panels, steps, first_panel, window;
    size_t next_piece; /* counted through all steps */
    size_t window_end; /* the first step that has no slot yet */
    bool must_poll;
    slot_t slots[MOST_WINDOW];
    summa_times_t times;
} summa_t;

/* Where a panel lies: as lines, which are columns of A or rows of B, in its owner's memory. */
typedef struct panel {
    const shared_t *memory;
    int owner;
    size_t first_line, line_length;
} panel_t;

/* Starts to get some lines of a panel, and returns where the whole of it will be. */
static const double *fetch_lines(summa_t *summa, panel_t panel, size_t from, size_t to,
                                 double *buffer, am_counter_t *arrived)
{
    if (panel.owner == summa->product->job->rank)
        return (const double *)panel.memory->base + panel.first_line * panel.line_length;
    size_t line_bytes = panel.line_length * sizeof *buffer;
    if (from < to && matrix_local_count(&summa->product->c))
        must(am_get(summa->am, buffer + from * panel.line_length,
                    panel.memory->remotes[panel.owner], (panel.first_line + from) * line_bytes,
                    (to - from) * line_bytes, 0, arrived));
    return buffer;
}

/*
 * Panels go round the owners, and this rank takes each of its own one turn early. The others then
 * have a step longer to arrive, which on a link as slow as the computation is what they need.
 */
static size_t panel_of_step(const summa_t *summa, size_t step)
{
    const matrix_t *c = &summa->product->c;
    size_t owners = c->columns.parts > 1 ? c->columns.parts : c->rows.parts;
    step = size_min(step, summa->panels - 1);
    size_t next_own = (step + owners - 1) / owners * owners, ahead = step;
    if (step > 0 && next_own < summa->panels)
        ahead = (step - 1) % owners == 0 ? next_own : step - 1;
    return (summa->first_panel + ahead) % summa->panels;
}

static void fetch_piece(summa_t *summa, size_t step, size_t piece)
{
    const product_t *product = summa->product;
    const matrix_t *a = &product->a, *b = &product->b;
    size_t inner = panel_of_step(summa, step) * product->panel;
    size_t width = size_min(product->panel, product->k - inner);
    for (size_t cut = summa->panels; cut <= step; cut++) {
        inner += width / 2;
        width -= width / 2;
    }
    if (step + 1 >= summa->panels && step + 1 < summa->steps)
        width /= 2;
    panel_t of_a = {&product->shared_a, matrix_rank(a, a->rows.mine, axis_part(&a->columns, inner)),
                    axis_local(&a->columns, inner), a->local_rows};
    panel_t of_b = {&product->shared_b, matrix_rank(b, axis_part(&b->rows, inner), b->columns.mine),
                    axis_local(&b->rows, inner), b->local_columns};
    slot_t *slot = &summa->slots[step % summa->window];
    slot->width = width;
    size_t from = slot->width * piece / PIECES, to = slot->width * (piece + 1) / PIECES;
    slot->a = fetch_lines(summa, of_a, from, to, slot->a_buffer, &slot->arrived);
    slot->b = fetch_lines(summa, of_b, from, to, slot->b_buffer, &slot->arrived);
}

static bool has_enough_on_order(const summa_t *summa)
{
    const matrix_t *c = &summa->product->c;
    size_t gets = 0;
    for (size_t i = 0; i < summa->window; i++)
        gets += summa->slots[i].arrived.pending;
    return gets >= (c->rows.parts > 1 && c->columns.parts > 1 ? 2 * ON_ORDER : ON_ORDER);
}

static void order_pieces(summa_t *summa)
{
    size_t end = size_min(summa->window_end, summa->steps) * PIECES;
    for (; summa->next_piece < end && !has_enough_on_order(summa); summa->next_piece++)
        fetch_piece(summa, summa->next_piece / PIECES, summa->next_piece % PIECES);
}

static void await_panels(summa_t *summa, size_t step)
{
    am_counter_t *arrived = &summa->slots[step % summa->window].arrived;
    order_pieces(summa);
    while (summa->next_piece < (step + 1) * PIECES || arrived->pending) {
        must(am_wait(summa->am, -1));
        order_pieces(summa);
    }
    must(am_counter_wait(summa->am, arrived)); /* for its status */
}

/* A poll that finishes nothing may still have moved a packet, so one such does not mean idle. */
static void keep_transfers_moving(summa_t *summa)
{
    for (int quiet_polls = 0; quiet_polls < QUIET_POLLS;) {
        order_pieces(summa);
        quiet_polls = must(am_poll(summa->am)) > 0 ? 0 : quiet_polls + 1;
    }
}

/* On a network, transfers in both directions move only while this rank calls the library. */
static void multiply(summa_t *summa, size_t step)
{
    const slot_t *slot = &summa->slots[step % summa->window];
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
            if (summa->must_poll)
                keep_transfers_moving(summa);
        }
    }
    job_progress(summa->product->job, "step %zu of %zu", step + 1, summa->steps);
}

static void run_overlapped(summa_t *summa)
{
    for (size_t step = 0; step < summa->steps; step++) {
        summa->window_end = step + summa->window;
        await_panels(summa, step);
        multiply(summa, step);
    }
}

static void run_phased(summa_t *summa, bool multiplies)
{
    for (size_t first = 0; first < summa->steps; first = summa->window_end) {
        summa->window_end = size_min(first + summa->window, summa->steps);
        double start = job_start_clock(summa->product->job);
        for (size_t step = first; step < summa->window_end; step++)
            await_panels(summa, step);
        must(am_barrier(summa->am)); /* serves the others' gets until they are done too */
        summa->times.fetching += job_seconds() - start;
        for (size_t step = first; multiplies && step < summa->window_end; step++)
            multiply(summa, step);
    }
}

/* Starting with its own panels, a rank has work at once, and ranks ask different owners. */
static size_t choose_first_panel(const product_t *product, size_t panels)
{
    const axis_t *a = &product->a.columns, *b = &product->b.rows;
    for (size_t panel = a->mine; panel < panels; panel += a->parts)
        if (panel % b->parts == b->mine)
            return panel;
    return a->mine;
}

size_t summa_deepest_window(const product_t *product)
{
    size_t window = size_min(LOOK_AHEAD_COLUMNS, product->k) / product->panel;
    return window < LEAST_WINDOW ? LEAST_WINDOW : size_min(window, MOST_WINDOW);
}

summa_times_t summa_run(product_t *product, summa_mode_t mode)
{
    const job_t *job = product->job;
    summa_t summa = {.product = product, .am = job->am};
    summa.panels = (product->k + product->panel - 1) / product->panel;
    summa.first_panel = choose_first_panel(product, summa.panels);
    bool networked = shared_is_networked(job, &product->shared_a);
    summa.must_poll = networked && mode == SUMMA_OVERLAPPED;
    summa.steps = summa.panels + (summa.must_poll && summa.panels > 1 ? LAST_PANEL_CUTS : 0);
    summa.window = networked ? summa_deepest_window(product) : LEAST_WINDOW;
    size_t a_count = product->a.columns.parts > 1 ? product->panel * product->a.local_rows : 0;
    size_t b_count = product->b.rows.parts > 1 ? product->panel * product->b.local_columns : 0;
    double *buffers = job_alloc(summa.window * (a_count + b_count), sizeof *buffers);
    /* Touching a page for the first time would hold up the first steps, and the link with them. */
    explicit_bzero(buffers, summa.window * (a_count + b_count) * sizeof *buffers);
    for (size_t i = 0; i < summa.window; i++) {
        summa.slots[i].a_buffer = buffers + i * (a_count + b_count);
        summa.slots[i].b_buffer = summa.slots[i].a_buffer + a_count;
    }

    double start = job_start_clock(job);
    if (mode == SUMMA_OVERLAPPED)
        run_overlapped(&summa);
    else
        run_phased(&summa, mode == SUMMA_PHASED);
    summa.times.total = job_seconds() - start;
    must(am_allreduce(job->am, NULL, &summa.times, &summa.times,
                      sizeof summa.times / sizeof(double), AM_DOUBLE, AM_MAX, NULL));
    free(buffers);
    return summa.times;
}
