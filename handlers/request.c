/* What one-sided calls share: their checks, their operations, and the replies that end those. */
#include "handlers/onesided.h"

#include "handlers/shape.h"

struct reply_head {
    int64_t status;
};

int ami_refuse_access(const am_t *am, const char *call, const am_remote_t *remote, size_t offset,
                      size_t size, unsigned flags)
{
    if (!remote || remote->am != am)
        return ami_fail(AM_ERR_ARG, "%s: the remote is NULL, or belongs to another am_t", call);
    if (offset > remote->size || size > remote->size - offset)
        return ami_fail(AM_ERR_ARG, "%s: %zu bytes at offset %zu lie outside rank %d's %zu bytes",
                        call, size, offset, remote->peer->link.rank, remote->size);
    if (flags & ~(AM_BATCH | AM_TRY))
        return ami_fail(AM_ERR_ARG, "%s: flags 0x%x; only AM_BATCH and AM_TRY apply", call, flags);
    if (remote->stale)
        return ami_fail(AM_ERR_ARG, "%s: the remote is stale; its memory was released", call);
    if (is_gone(remote->peer))
        return ami_fail_gone(am, remote->peer);
    return ami_fail(AM_ERR_ARG, "%s: the local buffer is NULL", call);
}

struct operation *ami_transfer_create(am_t *am, enum transfer_kind kind, am_remote_t *remote,
                                      size_t offset, void *local, size_t size,
                                      am_counter_t *counter)
{
    struct operation *operation = ami_operation_create(am, remote->peer->link.rank);
    if (!operation)
        return NULL;
    am_mem_t *mem = ami_mem_find(am, local, size);
    struct transfer *transfer = &operation->transfer;
    transfer->kind = kind;
    transfer->local = local;
    transfer->size = size;
    transfer->key = remote->imported.key;
    transfer->region = remote->number;
    transfer->offset = offset;
    transfer->address = remote->imported.address + offset;
    transfer->registration = mem ? mem->registration : NULL;
    operation->reply_size = kind == TRANSFER_PUT ? 0 : size;
    operation->mem = mem;
    operation->remote = remote;
    operation->counter = counter;
    return operation;
}

int ami_request(am_t *am, struct operation *operation, const struct letter *letter, unsigned flags)
{
    int status = ami_post(am, &am->peers[operation->transfer.rank], letter, flags);
    operation->awaits_reply = true;
    return ami_operation_begin(am, operation, status < 0 ? status : TRANSFER_STARTED);
}

int ami_conclude(am_t *am, int outcome, struct peer *peer, unsigned flags, am_counter_t *counter)
{
    if (outcome < 0)
        return outcome;
    if (outcome == TRANSFER_DONE)
        finished_at_once(am, counter);
    return ami_pace(am, peer, flags, PACE_WINDOW, counter);
}

struct letter ami_answer(const struct piece *request, const void *data, size_t size)
{
    static const struct reply_head success = {AM_OK};
    const struct range_head *range = request->head; /* every request's head starts with one */
    return (struct letter){KIND_REPLY, range->token, &success, sizeof success, data, size};
}

void ami_reply(am_t *am, const struct piece *request, int status, const void *data, size_t size)
{
    struct peer *peer = &am->peers[request->source];
    struct letter letter = ami_answer(request, data, size);
    if (!letter.id) {
        if (status < 0)
            ami_defer_failure(
                am, ami_fail(status, "rank %d wrote to released memory", request->source));
        return;
    }
    if (status == AM_OK && size && (status = ami_post(am, peer, &letter, 0)) == AM_OK)
        return;
    /* If there was no memory for the data, the bare news may still fit. */
    letter.head = &(struct reply_head){status};
    letter.size = 0;
    ami_post(am, peer, &letter, POST_VITAL);
}

static void reply_arrive(am_t *am, const struct piece *piece)
{
    struct operation *operation = slots_find(&am->operations, piece->id);
    if (!operation || !operation->awaits_reply || operation->transfer.rank != piece->source)
        return; /* it failed already, when its peer died */
    const struct transfer *transfer = &operation->transfer;
    int status = (int)((const struct reply_head *)piece->head)->status;
    if (status == AM_ERR_ARG) {
        ami_set_error("rank %d has released the memory that a remote refers to", piece->source);
    } else if (status < 0) {
        ami_set_error("rank %d could not serve an operation: %s", piece->source,
                      am_strerror(status));
    } else if (piece->total != operation->reply_size) {
        status = ami_fail(AM_ERR_SYSTEM, "rank %d sent a malformed reply", piece->source);
    } else if (operation->shape) {
        ami_grid_unpack(local_grid(operation->shape), transfer->local, piece);
    } else if (piece->size) {
        memcpy((char *)transfer->local + piece->offset, piece->data, piece->size);
    }
    if (piece_is_last(piece))
        ami_operation_finish(am, operation, status < 0 ? status : AM_OK);
}

const struct protocol ami_reply_protocol = {sizeof(struct reply_head), .arrive = reply_arrive};
