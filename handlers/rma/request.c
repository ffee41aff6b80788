/* What one-sided calls share: their operations, and the replies that end those. */
#include "handlers/rma/rma.h"

#include "handlers/rma/shape.h"

struct reply_head {
    int64_t status;
};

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
    transfer->registration =
        mem ? mem->registrations[remote->via ? remote->via->ops.reach : REACH_SELF] : NULL;
    operation->reply_size = kind == TRANSFER_PUT ? 0 : size;
    operation->mem = mem;
    operation->remote = remote;
    operation->counter = counter;
    return operation;
}

struct send_desc ami_answer(const struct fragment *request, const void *data, size_t size)
{
    static const struct reply_head success = {AM_OK};
    const struct range_head *range = request->head; /* every request's head starts with one */
    return (struct send_desc){KIND_REPLY, range->token, &success, sizeof success, data, size};
}

void ami_reply(am_t *am, const struct fragment *request, int status, const void *data, size_t size)
{
    struct peer *peer = peer_of(am, request->source);
    struct send_desc desc = ami_answer(request, data, size);
    if (!desc.id) {
        if (status < 0)
            ami_defer_failure(
                am, ami_fail(status, "rank %d wrote to released memory", request->source));
        return;
    }
    if (status == AM_OK && size && (status = ami_post(am, peer, &desc, 0)) == AM_OK)
        return;
    /* If there was no memory for the data, the bare news may still fit. */
    desc.head = &(struct reply_head){status};
    desc.size = 0;
    ami_post(am, peer, &desc, POST_VITAL);
}

static void reply_arrive(am_t *am, const struct fragment *fragment)
{
    struct operation *operation = handle_find(&am->operations.handles, fragment->id);
    if (!operation || !operation->awaits_reply || operation->transfer.rank != fragment->source)
        return; /* it failed already, when its peer died */
    const struct transfer *transfer = &operation->transfer;
    int status = (int)((const struct reply_head *)fragment->head)->status;
    if (status == AM_ERR_ARG) {
        ami_set_error("rank %d has released the memory that a remote refers to", fragment->source);
    } else if (status < 0) {
        ami_set_error("rank %d could not serve an operation: %s", fragment->source,
                      am_strerror(status));
    } else if (fragment->total != operation->reply_size) {
        status = ami_fail(AM_ERR_SYSTEM, "rank %d sent a malformed reply", fragment->source);
    } else if (operation->shape) {
        ami_grid_unpack(local_grid(operation->shape), transfer->local, fragment);
    } else if (fragment->size) {
        memcpy((char *)transfer->local + fragment->offset, fragment->data, fragment->size);
    }
    if (fragment_is_last(fragment))
        ami_operation_finish(am, operation, status < 0 ? status : AM_OK);
}

const struct protocol ami_reply_protocol = {sizeof(struct reply_head), .arrive = reply_arrive};
