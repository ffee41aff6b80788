/* am_put and am_get. */
#include "handlers/onesided.h"

#include "am/peers.h"
#include "am/receive.h"

#define REPLY_COPY_MAX 256 /* beyond this, a reply that must wait borrows the region */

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
    operation->mem = mem;
    operation->remote = remote;
    operation->counter = counter;
    return operation;
}

int ami_request(am_t *am, struct operation *operation, const struct letter *letter, unsigned flags)
{
    int status = ami_post(am, &am->peers[operation->transfer.rank], letter, flags, NULL);
    if (status < 0) {
        ami_operation_discard(am, operation);
        return status;
    }
    operation->awaits_reply = true;
    ami_operation_start(am, operation);
    return TRANSFER_STARTED;
}

int ami_transfer_start(am_t *am, struct operation *operation)
{
    const am_remote_t *remote = operation->remote;
    struct transfer *transfer = &operation->transfer;
    int outcome = TRANSFER_DECLINED;
    if (remote->imported.usable && !remote->peer->lost)
        outcome = remote->via->ops->memory->start(remote->via, &remote->peer->link, transfer);
    if (outcome == TRANSFER_DECLINED) {
        struct range_head head = {remote->number, transfer->offset, transfer->size,
                                  operation->token};
        bool put = transfer->kind == TRANSFER_PUT;
        struct letter letter = {
            put ? KIND_PUT : KIND_GET, remote->loan, &head, sizeof head, transfer->local,
            put ? transfer->size : 0};
        return ami_request(am, operation, &letter, POST_BORROW);
    }
    if (outcome == TRANSFER_STARTED) {
        operation->needs_calls = true;
        expect_network(am);
        ami_operation_start(am, operation);
    } else {
        ami_operation_discard(am, operation);
    }
    return outcome;
}

int ami_conclude(am_t *am, int outcome, struct peer *peer, unsigned flags, am_counter_t *counter)
{
    if (outcome < 0)
        return outcome;
    if (outcome == TRANSFER_DONE)
        finished_at_once(am, counter);
    return ami_pace(am, peer, flags, PACE_WINDOW, counter);
}

__attribute__((noinline)) static int move(am_t *am, const char *call, enum transfer_kind kind,
                                          am_remote_t *remote, size_t offset, void *local,
                                          size_t size, unsigned flags, am_counter_t *done)
{
    struct peer *peer = remote->peer;
    size_t carried = kind == TRANSFER_PUT && !remote->imported.usable ? size : 0;
    int status = ami_admit(am, call, peer, sizeof(struct range_head) + carried, flags & AM_TRY);
    if (status < 0)
        return status;
    observe_transfer(am, peer, kind == TRANSFER_PUT ? RECORD_PUT : RECORD_GET, size);
    struct operation *operation = ami_transfer_create(am, kind, remote, offset, local, size, done);
    return operation ? ami_conclude(am, ami_transfer_start(am, operation), peer, flags, done)
                     : AM_ERR_NOMEM;
}

int am_put(am_t *am, am_remote_t *to, size_t offset, const void *from, size_t size, unsigned flags,
           am_counter_t *done)
{
    ENTER(am);
    int status = check_access(am, __func__, to, offset, from, size, flags);
    if (unlikely(status < 0))
        return status;
    if (!to->mapped && size)
        return move(am, __func__, TRANSFER_PUT, to, offset, (void *)from, size, flags, done);
    write_mapped(to, offset, from, size);
    order_with_peers();
    observe_transfer(am, to->peer, RECORD_PUT, size);
    return finished_at_once(am, done);
}

int am_get(am_t *am, void *to, am_remote_t *from, size_t offset, size_t size, unsigned flags,
           am_counter_t *done)
{
    ENTER(am);
    int status = check_access(am, __func__, from, offset, to, size, flags);
    if (unlikely(status < 0))
        return status;
    if (!from->mapped && size)
        return move(am, __func__, TRANSFER_GET, from, offset, to, size, flags, done);
    if (size)
        memmove(to, from->mapped + offset, size);
    order_with_peers();
    observe_transfer(am, from->peer, RECORD_GET, size);
    return finished_at_once(am, done);
}

void ami_reply(am_t *am, int rank, uint64_t token, int status, const void *data, size_t size)
{
    struct letter letter = {
        KIND_REPLY, token, &(struct reply_head){status}, sizeof(struct reply_head), data, size};
    int sent = token ? ami_post(am, &am->peers[rank], &letter, 0, NULL) : AM_OK;
    if (!token && status < 0)
        ami_defer_failure(am, ami_fail(status, "rank %d wrote to released memory", rank));
    else if (sent < 0 && size) /* the bare news may still fit */
        ami_reply(am, rank, token, sent, NULL, 0);
    else if (sent < 0 && sent != AM_ERR_PEER)
        ami_resign(am, sent);
}

void ami_put_arrive(am_t *am, const struct piece *piece)
{
    const struct range_head *head = piece->head;
    char *target = head->size == piece->total ? resolve(am, head) : NULL;
    if (target)
        memcpy(target + piece->offset, piece->data, piece->size);
    if (piece_is_last(piece))
        ami_reply(am, piece->source, head->token, target ? AM_OK : AM_ERR_ARG, NULL, 0);
}

static void stop_lending(am_t *am, struct operation *operation, int status)
{
    (void)am, (void)operation, (void)status; /* it only kept the region from being released */
}

static const char *resolve_loan(const am_t *am, const struct piece *piece)
{
    const struct operation *loan = slots_find(&am->operations, piece->id);
    bool valid = loan && loan->transfer.rank == piece->source &&
                 loan->lent.size == ((const struct range_head *)piece->head)->size;
    return valid ? loan->lent.data : NULL;
}

void ami_get_arrive(am_t *am, const struct piece *piece)
{
    const struct range_head *head = piece->head;
    const char *source = piece->id ? resolve_loan(am, piece) : resolve(am, head);
    if (!source || head->size <= REPLY_COPY_MAX) {
        ami_reply(am, piece->source, head->token, source ? AM_OK : AM_ERR_ARG, source,
                  source ? head->size : 0);
        return;
    }
    struct letter letter = {
        KIND_REPLY, head->token, &(struct reply_head){AM_OK}, sizeof(struct reply_head),
        source,     head->size};
    struct operation *operation = ami_operation_create(am, piece->source);
    int status = operation
                     ? ami_post(am, &am->peers[piece->source], &letter, POST_BORROW, operation)
                     : AM_ERR_NOMEM;
    if (status == POST_QUEUED) {
        operation->mem = slots_find(&am->mem_slots, head->number);
        operation->finish = stop_lending;
        ami_operation_start(am, operation);
    } else if (operation) {
        ami_operation_discard(am, operation);
    }
    if (status < 0)
        ami_reply(am, piece->source, head->token, status, NULL, 0);
}

void ami_reply_arrive(am_t *am, const struct piece *piece)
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
    } else if (piece->total != (transfer->kind == TRANSFER_PUT ? 0 : transfer->size)) {
        status = ami_fail(AM_ERR_SYSTEM, "rank %d sent a malformed reply", piece->source);
    } else if (operation->shape) {
        ami_strided_unpack(operation->shape, transfer->local, piece);
    } else if (piece->size) {
        memcpy((char *)transfer->local + piece->offset, piece->data, piece->size);
    }
    if (piece_is_last(piece))
        ami_operation_finish(am, operation, status < 0 ? status : AM_OK);
}
