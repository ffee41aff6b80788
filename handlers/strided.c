/* Strided puts and gets. Where the memory is not mapped, the blocks travel packed. */
#include "handlers/onesided.h"

#include <stdlib.h>

/* One side of a shape. */
struct layout {
    size_t block_size, dims;
    const size_t *count, *stride;
};

static struct layout layout_of(const am_shape_t *shape, const size_t *stride)
{
    return (struct layout){shape->block_size, shape->dims, shape->count, stride};
}

/* The bytes from the first block's start to the last one's end, and in the blocks. */
static bool measure(struct layout layout, size_t *span, size_t *total)
{
    bool overflow = false;
    *span = *total = layout.block_size;
    for (size_t dim = 0; dim < layout.dims; dim++) {
        size_t reach;
        overflow |= __builtin_mul_overflow(*total, layout.count[dim], total);
        overflow |= __builtin_mul_overflow(layout.count[dim] - 1, layout.stride[dim], &reach);
        overflow |= __builtin_add_overflow(*span, reach, span);
    }
    return !overflow && *span <= PTRDIFF_MAX && *total <= PTRDIFF_MAX / 2;
}

/* Merges what is contiguous on both sides, and turns every empty shape into one empty block. */
static am_shape_t simplify(const am_shape_t *given)
{
    am_shape_t shape = {.block_size = given->block_size};
    for (size_t dim = 0; dim < given->dims; dim++) {
        size_t count = given->count[dim], merged;
        if (count == 0 || shape.block_size == 0)
            return (am_shape_t){0};
        if (count == 1)
            continue;
        if (shape.dims == 0 && given->local_stride[dim] == shape.block_size &&
            given->remote_stride[dim] == shape.block_size &&
            !__builtin_mul_overflow(shape.block_size, count, &merged)) {
            shape.block_size = merged;
            continue;
        }
        shape.count[shape.dims] = count;
        shape.local_stride[shape.dims] = given->local_stride[dim];
        shape.remote_stride[shape.dims++] = given->remote_stride[dim];
    }
    return shape;
}

static inline void copy_each(char *to, size_t to_stride, const char *from, size_t from_stride,
                             size_t count, size_t size)
{
    for (; count; count--, to += to_stride, from += from_stride)
        memmove(to, from, size);
}

/* The constant sizes become single moves. */
static void copy_row(char *to, size_t to_stride, const char *from, size_t from_stride, size_t count,
                     size_t size)
{
    if (size == 8)
        copy_each(to, to_stride, from, from_stride, count, 8);
    else if (size == 4)
        copy_each(to, to_stride, from, from_stride, count, 4);
    else if (size == 16)
        copy_each(to, to_stride, from, from_stride, count, 16);
    else
        copy_each(to, to_stride, from, from_stride, count, size);
}

static size_t block_offset(struct layout layout, size_t block)
{
    size_t offset = 0;
    for (size_t dim = 0; dim < layout.dims; block /= layout.count[dim++])
        offset += block % layout.count[dim] * layout.stride[dim];
    return offset;
}

/* A NULL to_stride packs the blocks. */
static void copy_blocks(char *to, const size_t *to_stride, const char *from, struct layout source,
                        size_t total)
{
    struct layout target = {source.block_size, source.dims, source.count, to_stride};
    size_t size = source.block_size, row = source.count[0];
    for (size_t block = 0; block < total / size; block += row)
        copy_row(to + (to_stride ? block_offset(target, block) : block * size),
                 to_stride ? to_stride[0] : size, from + block_offset(source, block),
                 source.stride[0], row, size);
}

/* A piece may begin and end inside a block. */
static void unpack(char *base, struct layout layout, const struct piece *piece)
{
    size_t size = layout.block_size;
    for (size_t done = 0, step; done < piece->size; done += step) {
        size_t block = (piece->offset + done) / size, within = (piece->offset + done) % size;
        size_t left = piece->size - done;
        size_t whole = within ? 0 : smaller(left / size, layout.count[0] - block % layout.count[0]);
        char *to = base + block_offset(layout, block) + within;
        step = whole ? whole * size : smaller(left, size - within);
        if (whole)
            copy_row(to, layout.stride[0], piece->data + done, size, whole, size);
        else
            memcpy(to, piece->data + done, step);
    }
}

void ami_strided_unpack(const am_shape_t *shape, char *local, const struct piece *piece)
{
    unpack(local, layout_of(shape, shape->local_stride), piece);
}

static struct parcel *pack(struct peer *peer, struct letter letter, const char *from,
                           struct layout layout)
{
    struct parcel *parcel = ami_parcel_create(peer, &letter, letter.size);
    if (parcel) {
        parcel->letter.data = parcel_data(parcel);
        copy_blocks(parcel_data(parcel), NULL, from, layout, letter.size);
    }
    return parcel;
}

struct access {
    am_shape_t shape;
    size_t span, local_span, total;
};

static int check_shape(am_t *am, const char *call, const am_remote_t *remote, size_t offset,
                       const void *local, const am_shape_t *given, unsigned flags,
                       struct access *access)
{
    if (!given || given->dims > AM_MAX_DIMS)
        return ami_fail(AM_ERR_ARG, "%s: shape is NULL, or has more than %d dimensions", call,
                        AM_MAX_DIMS);
    const am_shape_t *shape = &access->shape;
    access->shape = simplify(given);
    if (!measure(layout_of(shape, shape->local_stride), &access->local_span, &access->total) ||
        !measure(layout_of(shape, shape->remote_stride), &access->span, &access->total))
        return ami_fail(AM_ERR_ARG, "%s: the shape's size overflows; is a stride negative?", call);
    return check_access(am, call, remote, offset, local, access->span, flags);
}

static struct strided_head head_for(const struct access *access, const am_remote_t *remote,
                                    size_t offset, uint64_t token)
{
    struct strided_head head = {.span = {remote->number, offset, access->span, token},
                                access->shape.block_size,
                                access->shape.dims};
    memcpy(head.count, access->shape.count, sizeof head.count);
    memcpy(head.stride, access->shape.remote_stride, sizeof head.stride);
    return head;
}

static int put_packed(am_t *am, am_remote_t *to, size_t offset, const void *from,
                      const struct access *access, struct parcel *notice, am_counter_t *done)
{
    struct operation *operation = ami_transfer_create(am, TRANSFER_PUT, to, offset, NULL, 0, done);
    struct strided_head head = head_for(access, to, offset, operation ? operation->token : 0);
    struct letter letter = {KIND_STRIDED_PUT, 0, &head, sizeof head, NULL, access->total};
    struct parcel *parcel = operation ? pack(to->peer, letter, from,
                                             layout_of(&access->shape, access->shape.local_stride))
                                      : NULL;
    if (!parcel) {
        if (operation)
            ami_operation_discard(am, operation);
        free(notice);
        return AM_ERR_NOMEM;
    }
    operation->awaits_reply = true;
    ami_operation_start(am, operation);
    ami_parcel_queue(am, parcel);
    if (notice)
        ami_parcel_queue(am, notice);
    if (!in_handler(am))
        ami_outbox_pump(am);
    return TRANSFER_STARTED;
}

int am_put_strided(am_t *am, am_remote_t *to, size_t offset, const void *from,
                   const am_shape_t *given, am_id_t id, const void *data, size_t data_size,
                   unsigned flags, am_counter_t *done)
{
    ENTER(am);
    struct access access;
    const am_shape_t *shape = &access.shape;
    int status = check_shape(am, __func__, to, offset, from, given, flags, &access);
    if (status < 0)
        return status;
    if (shape->dims == 0)
        return id ? am_put_notify(am, to, offset, from, access.total, id, data, data_size, flags,
                                  done)
                  : am_put(am, to, offset, from, access.total, flags, done);
    struct peer *peer = to->peer;
    if (id)
        status = ami_check_message(am, __func__, peer->link.rank, id, data, data_size);
    if (status == AM_OK && (id || !to->mapped))
        status = ami_admit(am, __func__, peer, sizeof(struct strided_head), flags & AM_TRY);
    if (status < 0)
        return status;
    observe_transfer(am, peer, RECORD_PUT, access.total);
    if (id)
        observe_message(am, peer, id, data_size, 0);
    if (to->mapped) {
        copy_blocks(to->mapped + offset, shape->remote_stride, from,
                    layout_of(shape, shape->local_stride), access.total);
        order_with_peers();
        if (!id)
            return finished_at_once(am, done);
        status = ami_notify(am, to, offset, access.span, id, data, data_size);
    } else if ((status = ami_prepare(am, peer)) == AM_OK) {
        struct parcel *notice =
            id ? ami_notice_create(to, offset, access.span, id, data, data_size) : NULL;
        status =
            id && !notice ? AM_ERR_NOMEM : put_packed(am, to, offset, from, &access, notice, done);
    }
    return ami_conclude(am, status, peer, flags, done);
}

int am_get_strided(am_t *am, void *to, am_remote_t *from, size_t offset, const am_shape_t *given,
                   unsigned flags, am_counter_t *done)
{
    ENTER(am);
    struct access access;
    const am_shape_t *shape = &access.shape;
    int status = check_shape(am, __func__, from, offset, to, given, flags, &access);
    if (status < 0)
        return status;
    if (shape->dims == 0)
        return am_get(am, to, from, offset, access.total, flags, done);
    if (from->mapped) {
        observe_transfer(am, from->peer, RECORD_GET, access.total);
        copy_blocks(to, shape->local_stride, from->mapped + offset,
                    layout_of(shape, shape->remote_stride), access.total);
        order_with_peers();
        return finished_at_once(am, done);
    }
    status = ami_admit(am, __func__, from->peer, sizeof(struct strided_head), flags & AM_TRY);
    if (status < 0)
        return status;
    observe_transfer(am, from->peer, RECORD_GET, access.total);
    am_shape_t *kept = malloc(sizeof *kept);
    struct operation *operation =
        kept ? ami_transfer_create(am, TRANSFER_GET, from, offset, to, access.local_span, done)
             : NULL;
    if (!operation) {
        free(kept);
        return ami_fail(AM_ERR_NOMEM, "am_get_strided: out of memory");
    }
    *kept = *shape;
    operation->shape = kept;
    operation->transfer.size = access.total;
    struct strided_head head = head_for(&access, from, offset, operation->token);
    status = ami_request(am, operation,
                         &(struct letter){KIND_STRIDED_GET, 0, &head, sizeof head, NULL, 0}, 0);
    return ami_conclude(am, status, from->peer, flags, done);
}

/* The blocks' base, or NULL unless they all lie in registered memory. */
static char *resolve_blocks(const am_t *am, const struct strided_head *head, struct layout *layout,
                            size_t *total)
{
    size_t span;
    *layout = (struct layout){head->block_size, head->dims, head->count, head->stride};
    bool valid = head->dims >= 1 && head->dims <= AM_MAX_DIMS && measure(*layout, &span, total) &&
                 *total && span == head->span.size;
    return valid ? resolve(am, &head->span) : NULL;
}

void ami_strided_put_arrive(am_t *am, const struct piece *piece)
{
    const struct strided_head *head = piece->head;
    struct layout layout;
    size_t total;
    char *base = resolve_blocks(am, head, &layout, &total);
    bool valid = base && total == piece->total;
    if (valid)
        unpack(base, layout, piece);
    if (piece_is_last(piece))
        ami_reply(am, piece->source, head->span.token, valid ? AM_OK : AM_ERR_ARG, NULL, 0);
}

void ami_strided_get_arrive(am_t *am, const struct piece *piece)
{
    const struct strided_head *head = piece->head;
    struct peer *peer = &am->peers[piece->source];
    struct layout layout;
    size_t total = 0;
    const char *base = resolve_blocks(am, head, &layout, &total);
    struct letter letter = {
        KIND_REPLY, head->span.token, &(struct reply_head){AM_OK}, sizeof(struct reply_head), NULL,
        total};
    struct parcel *parcel =
        base && ami_prepare(am, peer) == AM_OK ? pack(peer, letter, base, layout) : NULL;
    if (parcel)
        ami_parcel_queue(am, parcel);
    else
        ami_reply(am, piece->source, head->span.token, base ? AM_ERR_NOMEM : AM_ERR_ARG, NULL, 0);
}
