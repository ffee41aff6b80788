/*
 * Strided transfers that need nothing from the target: a put or a get for each chunk of its memory.
 * Where that makes the chunks fewer, the blocks pass through a staging buffer on this side.
 */
#include "handlers/rma/strided.h"

#include <stdio.h>

#define CHUNK_LEAST 2048 /* from here on, a transfer for each chunk costs less than packing */
#define RUNNING_MAX 128

/* One strided call. Its operation owns it, through the shape. */
struct walk {
    am_shape_t outer; /* between the caller's blocks and the stage, if there is one */
    am_shape_t inner; /* between those, or the stage, and the remote */
    char *local;
    size_t total, stage_size;
    size_t chunks, started, running;
    int status;
    char error[ERROR_TEXT_MAX];
    char stage[];
};

/* Reading a small gap costs less than another get. A put could not leave it unchanged. */
static bool reads_whole_rows(const am_shape_t *shape, enum transfer_kind kind)
{
    size_t stride = shape->remote_stride[0];
    return kind == TRANSFER_GET && stride > shape->block_size && stride <= 512 &&
           stride <= 16 * shape->block_size;
}

/* The shape between a stage and the remote, not yet simplified. Returns the stage's size. */
static size_t lay_out_stage(const am_shape_t *shape, enum transfer_kind kind, am_shape_t *staged)
{
    *staged = *shape;
    size_t size = shape->block_size, dim = 0;
    if (reads_whole_rows(shape, kind)) {
        staged->local_stride[dim++] = shape->remote_stride[0];
        size = staged->block_size += (shape->count[0] - 1) * shape->remote_stride[0];
        staged->count[0] = 1;
    }
    for (; dim < shape->dims; size *= shape->count[dim++])
        staged->local_stride[dim] = size;
    return size;
}

bool ami_blocks_are_fine(const struct access *access, enum transfer_kind kind)
{
    am_shape_t staged;
    lay_out_stage(&access->shape, kind, &staged);
    return ami_shape_simplify(&staged).block_size < CHUNK_LEAST;
}

static struct walk *plan(const struct access *access, enum transfer_kind kind, char *local)
{
    const am_shape_t *shape = &access->shape;
    am_shape_t staged;
    size_t stage_size = lay_out_stage(shape, kind, &staged);
    am_shape_t inner = ami_shape_simplify(&staged);
    bool merges = shape->block_size < CHUNK_LEAST && inner.block_size > shape->block_size;
    if (!merges && !may_meet_at_owner(access, local))
        stage_size = 0;
    /* A stage is at most 16 times the total, so this keeps its size from overflowing. */
    struct walk *walk = access->total <= SIZE_MAX / 32 ? malloc(sizeof *walk + stage_size) : NULL;
    if (!walk)
        return NULL;
    *walk = (struct walk){.outer = *shape,
                          .inner = stage_size ? inner : *shape,
                          .local = stage_size ? walk->stage : local,
                          .total = access->total,
                          .stage_size = stage_size,
                          .chunks = 1};
    memcpy(walk->outer.remote_stride, staged.local_stride, sizeof staged.local_stride);
    for (size_t dim = 0; dim < walk->inner.dims; dim++)
        walk->chunks *= walk->inner.count[dim];
    if (stage_size && kind == TRANSFER_PUT)
        ami_grid_copy(local_grid(shape), local, walk->stage, NULL, walk->total);
    return walk;
}

static void note_outcome(struct walk *walk, int outcome)
{
    if (outcome >= 0 || walk->status < 0)
        return;
    walk->status = outcome;
    snprintf(walk->error, sizeof walk->error, "%s", am_last_error());
}

static char *next_local(const struct walk *walk)
{
    return walk->local + ami_grid_offset(local_grid(&walk->inner), walk->started);
}

static size_t next_offset(const struct walk *walk)
{
    return ami_grid_offset(remote_grid(&walk->inner), walk->started);
}

/* As many rows as the link will take whole. */
static void move_rows(const struct operation *whole)
{
    struct walk *walk = whole->context;
    const am_remote_t *remote = whole->remote;
    for (int outcome = TRANSFER_DONE; outcome == TRANSFER_DONE && walk->started < walk->chunks;) {
        struct transfer row = whole->transfer;
        row.local = next_local(walk);
        row.address += next_offset(walk);
        row.size = walk->inner.block_size;
        row.repeats = walk->inner.count[0] - 1;
        row.local_stride = walk->inner.local_stride[0];
        row.remote_stride = walk->inner.remote_stride[0];
        outcome = remote->via->ops.start(remote->via, &remote->peer->link, &row);
        walk->started += outcome == TRANSFER_DONE ? row.repeats + 1 : 0;
        note_outcome(walk, outcome);
    }
}

static void chunk_ended(am_t *am, struct operation *chunk, int status);

static void start_chunks(am_t *am, struct operation *whole)
{
    struct walk *walk = whole->context;
    for (; walk->status == AM_OK && walk->started < walk->chunks && walk->running < RUNNING_MAX;
         walk->started++) {
        struct operation *chunk = ami_transfer_create(
            am, whole->transfer.kind, whole->remote, whole->transfer.offset + next_offset(walk),
            next_local(walk), walk->inner.block_size, NULL);
        if (chunk) {
            chunk->finish = chunk_ended;
            chunk->context = whole;
        }
        int outcome = chunk ? ami_transfer_start(am, chunk) : AM_ERR_NOMEM;
        walk->running += outcome == TRANSFER_STARTED;
        note_outcome(walk, outcome);
    }
}

/* Once no chunk runs. */
static int conclude(const struct operation *whole)
{
    struct walk *walk = whole->context;
    if (walk->status < 0)
        return ami_fail(walk->status, "%s", walk->error);
    if (walk->stage_size && whole->transfer.kind == TRANSFER_GET)
        ami_grid_copy(remote_grid(&walk->outer), walk->stage, whole->transfer.local,
                      walk->outer.local_stride, walk->total);
    return TRANSFER_DONE;
}

static void chunk_ended(am_t *am, struct operation *chunk, int status)
{
    struct operation *whole = chunk->context;
    struct walk *walk = whole->context;
    walk->running--;
    note_outcome(walk, status);
    start_chunks(am, whole);
    if (walk->running)
        return;
    ami_gauge_remove(am, &whole->remote->peer->operations, walk->stage_size);
    ami_operation_finish(am, whole, conclude(whole));
}

int ami_blocks_start(am_t *am, const struct access *access, enum transfer_kind kind, char *local,
                     struct pending_send *notice, am_counter_t *done)
{
    struct peer *peer = access->remote->peer;
    struct operation *whole = ami_transfer_create(am, kind, access->remote, access->offset, local,
                                                  access->local_span, done);
    if (!whole)
        return AM_ERR_NOMEM;
    struct walk *walk = whole->context = plan(access, kind, local);
    if (!walk)
        return ami_operation_begin(am, whole,
                                   ami_fail(AM_ERR_NOMEM, "out of memory for a strided transfer"));
    whole->shape = &walk->outer;
    if (walk->inner.dims && link_can(&peer->link, LINK_STRIDED_RMA))
        move_rows(whole);
    start_chunks(am, whole);
    if (!walk->running)
        return ami_operation_begin(am, whole, conclude(whole));
    ami_gauge_add(am, &peer->operations, walk->stage_size, cause(am), false);
    if (notice) {
        notice->blocked = true;
        notice->operation = whole;
        whole->pending = notice;
    }
    return ami_operation_begin(am, whole, TRANSFER_STARTED);
}
