/* am_put, am_put_copy and am_get. */
#include "handlers/rma/rma.h"

#define REPLY_COPY_MAX 256 /* beyond this, a reply that must wait borrows the region */
#define SOURCE_COPY_MAX ((size_t)256 << 10) /* beyond this, am_put_copy would rather wait */

static bool may_use_link(const am_t *am, const struct operation *operation)
{
    const am_remote_t *remote = operation->remote;
    return remote->imported.usable && !is_lost(remote->peer) &&
           !(operation->transfer.kind == TRANSFER_PUT && is_behind_fence(am, remote->peer));
}

static int start(am_t *am, struct operation *operation, unsigned post_flags)
{
    const am_remote_t *remote = operation->remote;
    struct transfer *transfer = &operation->transfer;
    int outcome = TRANSFER_DECLINED;
    if (may_use_link(am, operation))
        outcome = remote->via->ops.start(remote->via, &remote->peer->link, transfer);
    if (outcome == TRANSFER_DECLINED) {
        struct range_head head = {remote->number, transfer->offset, transfer->size,
                                  operation->token};
        bool put = transfer->kind == TRANSFER_PUT;
        struct send_desc desc = {
            put ? KIND_PUT : KIND_GET, remote->offer,           &head, sizeof head,
            transfer->local,           put ? transfer->size : 0};
        return ami_request(am, operation, &desc, post_flags);
    }
    operation->needs_calls = true;
    if (outcome == TRANSFER_STARTED)
        expect_network(am);
    return ami_operation_begin(am, operation, outcome);
}

int ami_transfer_start(am_t *am, struct operation *operation)
{
    return start(am, operation, POST_BORROW);
}

/* Begins a put whose source is free again on return. Packets take a copy of what has to wait. */
static int start_copying(am_t *am, struct operation *operation, unsigned flags)
{
    struct transfer *transfer = &operation->transfer;
    am_counter_t *counter = operation->counter;
    bool link_borrows = may_use_link(am, operation) &&
                        !link_can(&operation->remote->peer->link, LINK_SYNCHRONOUS_RMA);
    if (!link_borrows && transfer->size <= SOURCE_COPY_MAX) {
        operation->has_returned_source = true;
        return start(am, operation, 0);
    }
    if (transfer->size > SOURCE_COPY_MAX && may_wait(am, flags)) {
        uint64_t token = operation->token;
        int outcome = ami_transfer_start(am, operation);
        if (outcome != TRANSFER_STARTED)
            return outcome;
        ami_counter_raise(am, counter); /* so that its done does not run inside this call */
        ami_await_operation(am, token);
        ami_counter_lower(am, counter, AM_OK);
        return outcome;
    }
    if (!(operation->copy = malloc(transfer->size)))
        return ami_operation_begin(am, operation, ami_fail_errno("am_put_copy"));
    transfer->local = memcpy(operation->copy, transfer->local, transfer->size);
    transfer->registration = operation->mem = NULL;
    return ami_transfer_start(am, operation);
}

__attribute__((noinline)) static int move(am_t *am, const char *call, enum transfer_kind kind,
                                          am_remote_t *remote, size_t offset, void *local,
                                          size_t size, unsigned flags, am_counter_t *done,
                                          bool copies)
{
    struct peer *peer = remote->peer;
    size_t carried = kind == TRANSFER_PUT && !remote->imported.usable ? size : 0;
    int status = ami_admit(am, call, peer, sizeof(struct range_head) + carried, flags & AM_TRY);
    if (status < 0)
        return status;
    observe_transfer(am, peer, kind == TRANSFER_PUT ? RECORD_PUT : RECORD_GET, size);
    struct operation *operation = ami_transfer_create(am, kind, remote, offset, local, size, done);
    if (!operation)
        return AM_ERR_NOMEM;
    int outcome = copies ? start_copying(am, operation, flags) : ami_transfer_start(am, operation);
    return ami_conclude(am, outcome, peer, flags, done);
}

__attribute__((always_inline)) static inline int put(am_t *am, const char *call, am_remote_t *to,
                                                     size_t offset, const void *from, size_t size,
                                                     unsigned flags, am_counter_t *done,
                                                     bool copies)
{
    int status =
        check_access(am, call, to, offset, from, size, flags, WRITES_REMOTE | COPIES_RANGE);
    if (unlikely(status < 0))
        return status;
    if (!to->mapped && size)
        return move(am, call, TRANSFER_PUT, to, offset, (void *)from, size, flags, done, copies);
    write_mapped(to, offset, from, size);
    finish_mapped_put(done);
    observe_transfer(am, to->peer, RECORD_PUT, size);
    return finished_at_once(am, done);
}

int am_put(am_t *am, am_remote_t *to, size_t offset, const void *from, size_t size, unsigned flags,
           am_counter_t *done)
{
    ENTER(am);
    return put(am, __func__, to, offset, from, size, flags, done, false);
}

int am_put_copy(am_t *am, am_remote_t *to, size_t offset, const void *from, size_t size,
                unsigned flags, am_counter_t *done)
{
    ENTER(am);
    return put(am, __func__, to, offset, from, size, flags, done, true);
}

int am_get(am_t *am, void *to, am_remote_t *from, size_t offset, size_t size, unsigned flags,
           am_counter_t *done)
{
    ENTER(am);
    int status = check_access(am, __func__, from, offset, to, size, flags, COPIES_RANGE);
    if (unlikely(status < 0))
        return status;
    if (!from->mapped && size)
        return move(am, __func__, TRANSFER_GET, from, offset, to, size, flags, done, false);
    if (size)
        move_bytes(to, from->mapped + offset, size);
    status = finish_mapped_get(__func__, from);
    if (unlikely(status < 0))
        return status;
    observe_transfer(am, from->peer, RECORD_GET, size);
    return finished_at_once(am, done);
}

static void put_arrive(am_t *am, const struct fragment *fragment)
{
    const struct range_head *head = fragment->head;
    char *target = head->size == fragment->total ? resolve(am, head) : NULL;
    if (target)
        memcpy(target + fragment->offset, fragment->data, fragment->size);
    if (fragment_is_last(fragment))
        ami_reply(am, fragment, target ? AM_OK : AM_ERR_ARG, NULL, 0);
}

static void answer_left(am_t *am, struct operation *operation, int status)
{
    (void)am, (void)operation, (void)status; /* it only kept the region from being released */
}

static const char *resolve_offer(const am_t *am, const struct fragment *fragment)
{
    const struct operation *offer = handle_find(&am->operations.handles, fragment->id);
    bool valid = offer && offer->transfer.rank == fragment->source &&
                 offer->offered.size == ((const struct range_head *)fragment->head)->size;
    return valid ? offer->offered.data : NULL;
}

static int stream_answer(am_t *am, const struct fragment *fragment, const char *source)
{
    const struct range_head *head = fragment->head;
    struct operation *operation = ami_operation_create(am, fragment->source);
    if (!operation)
        return AM_ERR_NOMEM;
    operation->mem = handle_find(&am->memory.handles, head->number);
    operation->finish = answer_left;
    struct send_desc desc = ami_answer(fragment, source, head->size);
    return ami_operation_stream(am, operation, &desc);
}

static void get_arrive(am_t *am, const struct fragment *fragment)
{
    const struct range_head *head = fragment->head;
    const char *source = fragment->id ? resolve_offer(am, fragment) : resolve(am, head);
    bool streams = source && head->size > REPLY_COPY_MAX;
    int status = streams ? stream_answer(am, fragment, source) : source ? AM_OK : AM_ERR_ARG;
    if (!streams || status < 0)
        ami_reply(am, fragment, status, source, head->size);
}

const struct protocol ami_put_protocol = {sizeof(struct range_head), .arrive = put_arrive};
const struct protocol ami_get_protocol = {sizeof(struct range_head), .arrive = get_arrive};
