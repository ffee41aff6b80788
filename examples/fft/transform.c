/*
 * The six-step FFT, in two passes. In each, a rank gets a panel of columns from all the others by
 * strided gets, and transforms it while the next panels arrive. The first pass leaves its results
 * in this rank's rows of the scratch vector, and the second puts them in their places in the
 * output. So the three transposes are never steps of their own.
 */
#include "examples/fft/transform.h"

#include <fftw3.h>
#include <stdlib.h>
#include <string.h>

enum {
    PANEL_COLUMNS = 32, /* blocks of 512 bytes, which are worth fetching */
    GROUP_COLUMNS = 4,  /* a cache line. So many are transformed at once, within the cache */
    PADDING = 4,        /* or the group's columns, and a panel's rows, would share cache sets */
    MAPPED_WINDOW = 1,
    NETWORK_WINDOW = 4, /* panels on their way */
    QUIET_POLLS = 4,
    TWIDDLE_STEP = 64,
};

typedef struct slot {
    complex_t *in, *out; /* a panel, by rows */
    am_counter_t arrived, left;
} slot_t;

typedef struct pass {
    const vector_t *from;
    vector_t *to;
    size_t first, end; /* this rank's columns */
    fftw_plan plan;
} pass_t;

struct transform {
    const job_t *job;
    transform_options_t options;
    pass_t passes[2];
    bool is_networked;
    size_t window, pitch; /* of a panel's rows */
    slot_t slots[NETWORK_WINDOW];
    complex_t *panels, *group, *transformed;
    complex_t *low_roots, *high_roots; /* a power of the root of unity is the product of two */
    double computing;
};

static size_t pitch_for(const job_t *job, size_t longest)
{
    return size_min(PANEL_COLUMNS, longest / (size_t)job->ranks + 1) + PADDING;
}

double transform_bytes(const job_t *job, size_t rows, size_t columns)
{
    size_t longest = rows > columns ? rows : columns;
    double lines = 2.0 * NETWORK_WINDOW * (double)pitch_for(job, longest) + 2.0 * GROUP_COLUMNS + 2;
    return lines * (double)(longest + PADDING) * sizeof(complex_t);
}

/* ---- Moving panels ---- */

static size_t panel_count(const pass_t *pass)
{
    return (pass->end - pass->first + PANEL_COLUMNS - 1) / PANEL_COLUMNS;
}

static size_t panel_start(const pass_t *pass, size_t panel)
{
    return size_min(pass->first + panel * PANEL_COLUMNS, pass->end);
}

/* Starts to get the panel from the pass's source, or to put it in the same place in its target. */
static void move_panel(transform_t *transform, const pass_t *pass, size_t panel, bool puts)
{
    const job_t *job = transform->job;
    const vector_t *vector = puts ? pass->to : pass->from;
    slot_t *slot = &transform->slots[panel % transform->window];
    size_t start = panel_start(pass, panel), width = panel_start(pass, panel + 1) - start;
    for (int apart = 1; apart <= job->ranks; apart++) {
        int owner = (job->rank + apart) % job->ranks;
        size_t first = share_start(job, vector->rows, owner);
        am_shape_t shape = {width * sizeof(complex_t),
                            1,
                            {share_start(job, vector->rows, owner + 1) - first},
                            {transform->pitch * sizeof(complex_t)},
                            {vector->columns * sizeof(complex_t)}};
        am_remote_t *remote = vector->shared.remotes[owner];
        size_t offset = start * sizeof(complex_t), at = first * transform->pitch;
        if (shape.count[0])
            must(puts ? am_put_strided(job->am, remote, offset, slot->out + at, &shape, 0, NULL, 0,
                                       0, &slot->left)
                      : am_get_strided(job->am, slot->in + at, remote, offset, &shape, 0,
                                       &slot->arrived));
    }
}

/* On a network, transfers in both directions may move only while this rank calls the library. */
static void keep_transfers_moving(const transform_t *transform)
{
    for (int quiet_polls = 0; quiet_polls < QUIET_POLLS;)
        quiet_polls = must(am_poll(transform->job->am)) > 0 ? 0 : quiet_polls + 1;
}

/* ---- Transforming them ---- */

static complex_t twiddle(const transform_t *transform, size_t power)
{
    size_t order = transform->passes[0].from->columns;
    return times(transform->high_roots[power / order], transform->low_roots[power % order]);
}

/* The k-th value is multiplied by the root of unity to the power of k times the column. */
static void store_twiddled(const transform_t *transform, const complex_t *from, size_t column)
{
    const vector_t *to = transform->passes[0].to;
    complex_t *row = to->values + (column - to->first_row) * to->columns, fine[TWIDDLE_STEP];
    size_t step = size_min(TWIDDLE_STEP, to->columns);
    for (size_t k = 0; k < step; k++)
        fine[k] = twiddle(transform, k * column);
    for (size_t base = 0; base < to->columns; base += step) {
        complex_t coarse = twiddle(transform, base * column);
        for (size_t k = 0; k < step; k++)
            row[base + k] = times(from[base + k], times(coarse, fine[k]));
    }
}

/* For the panel's columns from that one on. A group beyond its end has padding in it. */
static void transform_group(transform_t *transform, const pass_t *pass, size_t panel, size_t column)
{
    const slot_t *slot = &transform->slots[panel % transform->window];
    size_t length = pass->from->rows, line = length + PADDING, pitch = transform->pitch;
    size_t start = panel_start(pass, panel) + column;
    const complex_t *in = slot->in + column, *transformed = transform->transformed;
    complex_t *group = transform->group, *out = slot->out + column;
    for (size_t row = 0; row < length; row++)
        for (size_t i = 0; i < GROUP_COLUMNS; i++)
            group[i * line + row] = in[row * pitch + i];
    fftw_execute(pass->plan);
    if (pass == &transform->passes[0]) {
        for (size_t i = 0; i < GROUP_COLUMNS && start + i < pass->end; i++)
            store_twiddled(transform, transformed + i * line, start + i);
        return;
    }
    for (size_t row = 0; row < length; row++)
        for (size_t i = 0; i < GROUP_COLUMNS; i++)
            out[row * pitch + i] = transformed[i * line + row];
}

static void transform_panel(transform_t *transform, const pass_t *pass, size_t panel)
{
    size_t width = panel_start(pass, panel + 1) - panel_start(pass, panel);
    for (size_t column = 0; column < width; column += GROUP_COLUMNS) {
        double start = job_seconds();
        transform_group(transform, pass, panel, column);
        transform->computing += job_seconds() - start;
        if (transform->is_networked && !transform->options.no_overlap)
            keep_transfers_moving(transform);
    }
}

static void run_pass(transform_t *transform, const pass_t *pass)
{
    am_t *am = transform->job->am;
    size_t panels = panel_count(pass), ordered = 0;
    for (size_t panel = 0; panel < panels; panel++) {
        slot_t *slot = &transform->slots[panel % transform->window];
        for (; ordered < size_min(panel + transform->window, panels); ordered++)
            move_panel(transform, pass, ordered, false);
        must(am_counter_wait(am, &slot->arrived));
        must(am_counter_wait(am, &slot->left));
        transform_panel(transform, pass, panel);
        if (pass == &transform->passes[1])
            move_panel(transform, pass, panel, true);
        if (transform->options.no_overlap)
            must(am_counter_wait(am, &slot->left));
    }
    for (size_t i = 0; i < transform->window; i++)
        must(am_counter_wait(am, &transform->slots[i].left));
    must(am_barrier(am));
}

double transform_run(transform_t *transform)
{
    transform->computing = 0;
    run_pass(transform, &transform->passes[0]);
    run_pass(transform, &transform->passes[1]);
    return transform->computing;
}

/* ---- Setting up ---- */

static complex_t *allocate_for_fftw(size_t count)
{
    complex_t *values = fftw_malloc(count * sizeof *values);
    if (!values)
        die("out of memory; use more hosts or a smaller problem");
    return memset(values, 0, count * sizeof *values);
}

static pass_t plan_pass(const transform_t *transform, const vector_t *from, vector_t *to)
{
    const job_t *job = transform->job;
    int length = (int)from->rows, line = length + PADDING;
    fftw_plan plan = fftw_plan_many_dft(
        1, &length, GROUP_COLUMNS, (fftw_complex *)transform->group, NULL, 1, line,
        (fftw_complex *)transform->transformed, NULL, 1, line, transform->options.sign,
        FFTW_DESTROY_INPUT | (transform->options.tuned ? FFTW_MEASURE : FFTW_ESTIMATE));
    if (!plan)
        die("FFTW has no plan for %d points", length);
    return (pass_t){from, to, share_start(job, from->columns, job->rank),
                    share_start(job, from->columns, job->rank + 1), plan};
}

static complex_t *tabulate_roots(int sign, size_t count, size_t order)
{
    complex_t *roots = job_alloc(count, sizeof *roots);
    for (size_t power = 0; power < count; power++)
        roots[power] = root_of_unity(sign, power, order);
    return roots;
}

transform_t *transform_create(const job_t *job, const vector_t *in, vector_t *scratch,
                              vector_t *out, transform_options_t options)
{
    size_t longest = in->rows > in->columns ? in->rows : in->columns;
    transform_t *transform = job_alloc(1, sizeof *transform);
    *transform = (transform_t){
        .job = job,
        .options = options,
        .is_networked = shared_is_networked(job, &in->shared),
        .pitch = pitch_for(job, longest),
        .group = allocate_for_fftw(GROUP_COLUMNS * (longest + PADDING)),
        .transformed = allocate_for_fftw(GROUP_COLUMNS * (longest + PADDING)),
        .low_roots = tabulate_roots(options.sign, in->columns, in->rows * in->columns),
        .high_roots = tabulate_roots(options.sign, in->rows, in->rows),
    };
    /* A transfer within a host is a copy that ends in its call, so nothing is on its way. */
    bool overlaps = transform->is_networked && !options.no_overlap;
    transform->window = overlaps ? NETWORK_WINDOW : MAPPED_WINDOW;
    size_t panel_size = longest * transform->pitch, copies = overlaps ? 2 : 1;
    transform->panels = job_alloc(copies * transform->window * panel_size, sizeof(complex_t));
    for (size_t i = 0; i < transform->window; i++) {
        transform->slots[i].in = transform->panels + copies * i * panel_size;
        transform->slots[i].out = transform->slots[i].in + (copies - 1) * panel_size;
    }
    transform->passes[0] = plan_pass(transform, in, scratch);
    transform->passes[1] = plan_pass(transform, scratch, out);
    return transform;
}

void transform_free(transform_t *transform)
{
    fftw_destroy_plan(transform->passes[0].plan);
    fftw_destroy_plan(transform->passes[1].plan);
    fftw_free(transform->group);
    fftw_free(transform->transformed);
    free(transform->low_roots);
    free(transform->high_roots);
    free(transform->panels);
    free(transform);
}
