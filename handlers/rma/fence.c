/*
 * am_fence. Packets on a link act in order, so a fence that has only packets around it is free. A
 * write that the link makes by other means holds back the peer's backlog until it has landed. And
 * while writes from before a fence are unfinished, later ones go as packets, or wait if they
 * cannot.
 */
#include "handlers/rma/rma.h"

#include "am/progress/progress.h"

void ami_await_operation(am_t *am, uint64_t token)
{
    struct wait wait = {.for_what = "a put to land"};
    while (handle_find(&am->operations.handles, token))
        ami_wait_step(am, &wait);
    ami_wait_end(am, &wait);
}

int ami_await_fence(am_t *am, const struct peer *peer, unsigned flags)
{
    if (flags & AM_TRY)
        return ami_fail(AM_AGAIN, "writes to rank %d from before am_fence are unfinished",
                        peer->link.rank);
    struct wait wait = {.for_what = "writes from before am_fence to", .on_whom = peer};
    while (peer->fenced_writes)
        ami_wait_step(am, &wait);
    ami_wait_end(am, &wait);
    return is_gone(peer) ? ami_fail_gone(am, peer) : AM_OK;
}

static bool is_callers_write(const struct operation *operation)
{
    return operation && operation->remote && !operation->finish &&
           operation->transfer.kind != TRANSFER_GET;
}

/*
 * A strided put's later chunks might need the backlog. And a store to mapped memory would overtake
 * an adapter's atomic on it.
 */
static bool cannot_be_held_for(const am_t *am, const struct operation *operation)
{
    return operation->shape || (operation->transfer.kind == TRANSFER_ATOMIC &&
                                !operation->awaits_reply && operation->remote->device_atomics &&
                                operation->remote->peer->link.via != network_of(am));
}

/* Queues an empty send, which is dropped when the operation finishes. */
static int hold_backlog(am_t *am, struct operation *operation)
{
    struct peer *peer = operation->remote->peer;
    int status = ami_prepare(am, peer);
    if (status < 0)
        return status;
    struct pending_send *pending =
        ami_pending_create(peer, &(struct send_desc){.kind = KIND_PUT}, 0);
    if (!pending)
        return AM_ERR_NOMEM;
    pending->blocked = pending->cancelled = true;
    pending->operation = operation;
    operation->pending = pending;
    ami_backlog_add(am, pending);
    return AM_OK;
}

int am_fence(am_t *am)
{
    ENTER_TO_WAIT(am);
    /* Release: pairs with the acquire by which a neighbour reads a later put to mapped memory. */
    atomic_thread_fence(memory_order_release);
    const struct handle_table *all = &am->operations.handles;
    for (uint32_t i = 0; am->operations.count && i < all->count; i++) {
        const struct operation *operation = all->all[i].object;
        if (is_callers_write(operation) && cannot_be_held_for(am, operation))
            ami_await_operation(am, operation->token);
    }
    for (uint32_t i = 0; am->operations.count && i < all->count; i++) {
        struct operation *operation = all->all[i].object;
        if (!is_callers_write(operation) || operation->is_fenced || operation->shape)
            continue;
        bool is_in_order =
            operation->awaits_reply || operation->transfer.precedes || operation->pending;
        int status = is_in_order ? AM_OK : hold_backlog(am, operation);
        if (status < 0)
            return ami_fail(status, "am_fence: %s", am_last_error());
        ami_operation_fence(am, operation);
    }
    return AM_OK;
}
