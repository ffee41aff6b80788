/*
 * Strided puts and gets. Where the memory is not mapped, the link moves the blocks (blocks.c), or
 * they travel packed in a message.
 */
#include "handlers/rma/strided.h"

struct strided_head {
    struct range_head span;
    uint64_t block_size, dims;
    uint64_t count[AM_MAX_DIMS], stride[AM_MAX_DIMS];
};

static int check_shape(am_t *am, const char *call, am_remote_t *remote, size_t offset,
                       const void *local, const am_shape_t *given, unsigned flags, unsigned traits,
                       struct access *access)
{
    if (!given || given->dims > AM_MAX_DIMS)
        return ami_fail(AM_ERR_ARG, "%s: shape is NULL, or has more than %d dimensions", call,
                        AM_MAX_DIMS);
    access->remote = remote;
    access->offset = offset;
    access->shape = ami_shape_simplify(given);
    if (!ami_grid_measure(local_grid(&access->shape), &access->local_span, &access->total) ||
        !ami_grid_measure(remote_grid(&access->shape), &access->span, &access->total))
        return ami_fail(AM_ERR_ARG, "%s: the shape's size overflows; is a stride negative?", call);
    return check_access(am, call, remote, offset, local, access->span, flags, traits);
}

static struct strided_head head_for(const struct access *access, uint64_t token)
{
    struct strided_head head = {
        .span = {access->remote->number, access->offset, access->span, token},
        .block_size = access->shape.block_size,
        .dims = access->shape.dims};
    memcpy(head.count, access->shape.count, sizeof head.count);
    memcpy(head.stride, access->shape.remote_stride, sizeof head.stride);
    return head;
}

/* Queues the message with the blocks as its data. */
static int queue_packed(am_t *am, struct peer *peer, const struct send_desc *desc, const char *from,
                        struct grid grid)
{
    int status = ami_prepare(am, peer);
    struct pending_send *pending = status < 0 ? NULL : ami_pending_create(peer, desc, 0);
    if (!pending)
        return status < 0 ? status : AM_ERR_NOMEM;
    ami_grid_copy(grid, from, pending_data(pending), NULL, desc->size);
    ami_backlog_add(am, pending);
    return AM_OK;
}

static int put_packed(am_t *am, const struct access *access, const void *from, am_counter_t *done)
{
    struct operation *operation =
        ami_transfer_create(am, TRANSFER_PUT, access->remote, 0, NULL, 0, done);
    if (!operation)
        return AM_ERR_NOMEM;
    operation->awaits_reply = true;
    struct strided_head head = head_for(access, operation->token);
    struct send_desc desc = {KIND_STRIDED_PUT, 0, &head, sizeof head, NULL, access->total};
    int status = queue_packed(am, access->remote->peer, &desc, from, local_grid(&access->shape));
    return ami_operation_begin(am, operation, status < 0 ? status : TRANSFER_STARTED);
}

/* A call that notifies, or leaves its end to am_quiesce, waits for the owner's calls anyway. */
static bool goes_by_rma(const struct access *access, enum transfer_kind kind, bool needs_owner)
{
    if (kind == TRANSFER_PUT && is_behind_fence(access->remote->am, access->remote->peer))
        return false;
    return is_passive(access->remote) && !(needs_owner && ami_blocks_are_fine(access, kind));
}

/* Copies between the caller's blocks and mapped ones, by way of a packed copy if they may meet. */
static int copy_mapped(const struct access *access, enum transfer_kind kind, char *local)
{
    const am_remote_t *remote = access->remote;
    char *mapped = remote->mapped + access->offset;
    bool put = kind == TRANSFER_PUT;
    struct grid source = put ? local_grid(&access->shape) : remote_grid(&access->shape);
    struct grid target = put ? remote_grid(&access->shape) : local_grid(&access->shape);
    char *from = put ? local : mapped, *to = put ? mapped : local;
    struct span here = {local, access->local_span}, there = {mapped, access->span};
    if (!ami_blocks_may_meet(&access->shape, here, there) && !may_meet_at_owner(access, local)) {
        ami_grid_copy(source, from, to, target.stride, access->total);
        return AM_OK;
    }
    char *packed = malloc(access->total);
    if (!packed)
        return ami_fail_errno("copying blocks that overlap");
    ami_grid_copy(source, from, packed, NULL, access->total);
    ami_grid_unpack(target, to, &(struct fragment){.data = packed, .size = access->total});
    free(packed);
    return AM_OK;
}

int am_put_strided(am_t *am, am_remote_t *to, size_t offset, const void *from,
                   const am_shape_t *given, am_id_t id, const void *data, size_t data_size,
                   unsigned flags, am_counter_t *done)
{
    ENTER(am);
    struct access access;
    int status = check_shape(am, __func__, to, offset, from, given, flags, WRITES_REMOTE, &access);
    if (status < 0)
        return status;
    if (access.shape.dims == 0)
        return id ? am_put_notify(am, to, offset, from, access.total, id, data, data_size, flags,
                                  done)
                  : am_put(am, to, offset, from, access.total, flags, done);
    struct peer *peer = to->peer;
    if (id)
        status = ami_check_message(am, __func__, peer->link.rank, id, data, data_size);
    if (status == AM_OK && id)
        status = ami_check_notice_data(__func__, to, offset, access.span,
                                       (struct span){data, data_size});
    if (status == AM_OK && (id || !to->mapped))
        status = ami_admit(am, __func__, peer, sizeof(struct strided_head), flags & AM_TRY);
    if (status < 0)
        return status;
    observe_transfer(am, peer, RECORD_PUT, access.total);
    if (id)
        observe_message(am, peer, id, data_size, 0);
    struct notice notice = {id, data, data_size, {to->number, offset, access.span, 0}};
    if (to->mapped) {
        status = copy_mapped(&access, TRANSFER_PUT, (char *)from);
        if (status < 0)
            return status;
        finish_mapped_put(done);
        return id ? ami_conclude(am, ami_notice_send(am, peer, &notice), peer, flags, done)
                  : finished_at_once(am, done);
    }
    if (id && (status = ami_prepare(am, peer)) < 0)
        return status;
    struct pending_send *pending = id ? ami_notice_create(peer, &notice) : NULL;
    if (id && !pending)
        return AM_ERR_NOMEM;
    status = goes_by_rma(&access, TRANSFER_PUT, id || !done)
                 ? ami_blocks_start(am, &access, TRANSFER_PUT, (char *)from, pending, done)
                 : put_packed(am, &access, from, done);
    return ami_conclude(am, ami_notice_follow(am, status, pending), peer, flags, done);
}

static int get_packed(am_t *am, const struct access *access, void *to, am_counter_t *done)
{
    struct operation *operation =
        ami_transfer_create(am, TRANSFER_GET, access->remote, 0, to, access->local_span, done);
    if (!operation)
        return AM_ERR_NOMEM;
    operation->shape = malloc(sizeof *operation->shape);
    if (!operation->shape)
        return ami_operation_begin(am, operation, ami_fail_errno("am_get_strided"));
    *operation->shape = access->shape;
    operation->reply_size = access->total;
    struct strided_head head = head_for(access, operation->token);
    return ami_request(am, operation,
                       &(struct send_desc){KIND_STRIDED_GET, 0, &head, sizeof head, NULL, 0}, 0);
}

int am_get_strided(am_t *am, void *to, am_remote_t *from, size_t offset, const am_shape_t *given,
                   unsigned flags, am_counter_t *done)
{
    ENTER(am);
    struct access access;
    int status = check_shape(am, __func__, from, offset, to, given, flags, 0, &access);
    if (status < 0)
        return status;
    if (access.shape.dims == 0)
        return am_get(am, to, from, offset, access.total, flags, done);
    if (!from->mapped)
        status = ami_admit(am, __func__, from->peer, sizeof(struct strided_head), flags & AM_TRY);
    if (status < 0)
        return status;
    observe_transfer(am, from->peer, RECORD_GET, access.total);
    if (!from->mapped) {
        status = goes_by_rma(&access, TRANSFER_GET, !done)
                     ? ami_blocks_start(am, &access, TRANSFER_GET, to, NULL, done)
                     : get_packed(am, &access, to, done);
        return ami_conclude(am, status, from->peer, flags, done);
    }
    status = copy_mapped(&access, TRANSFER_GET, to);
    if (status == AM_OK)
        status = finish_mapped_get(__func__, from);
    return status < 0 ? status : finished_at_once(am, done);
}

static struct grid grid_in(const struct strided_head *head)
{
    return (struct grid){head->block_size, head->dims, head->count, head->stride};
}

/* The blocks' base, or NULL unless they all lie in registered memory. */
static char *resolve_blocks(const am_t *am, const struct strided_head *head, size_t *total)
{
    size_t span;
    bool valid = head->dims >= 1 && head->dims <= AM_MAX_DIMS &&
                 ami_grid_measure(grid_in(head), &span, total) && *total && span == head->span.size;
    return valid ? resolve(am, &head->span) : NULL;
}

static void put_arrive(am_t *am, const struct fragment *fragment)
{
    size_t total;
    char *base = resolve_blocks(am, fragment->head, &total);
    bool valid = base && total == fragment->total;
    if (valid)
        ami_grid_unpack(grid_in(fragment->head), base, fragment);
    if (fragment_is_last(fragment))
        ami_reply(am, fragment, valid ? AM_OK : AM_ERR_ARG, NULL, 0);
}

static void get_arrive(am_t *am, const struct fragment *fragment)
{
    size_t total = 0;
    const char *base = resolve_blocks(am, fragment->head, &total);
    struct send_desc desc = ami_answer(fragment, NULL, total);
    int status =
        base ? queue_packed(am, peer_of(am, fragment->source), &desc, base, grid_in(fragment->head))
             : AM_ERR_ARG;
    if (status < 0)
        ami_reply(am, fragment, status, NULL, 0);
}

const struct protocol ami_strided_put_protocol = {sizeof(struct strided_head),
                                                  .arrive = put_arrive};
const struct protocol ami_strided_get_protocol = {sizeof(struct strided_head),
                                                  .arrive = get_arrive};
