/* am_put and am_get. */
#include "handlers/onesided.h"

#define REPLY_COPY_MAX 256 /* beyond this, a reply that must wait borrows the region */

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
    operation->needs_calls = true;
    if (outcome == TRANSFER_STARTED)
        expect_network(am);
    return ami_operation_begin(am, operation, outcome);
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

static void put_arrive(am_t *am, const struct piece *piece)
{
    const struct range_head *head = piece->head;
    char *target = head->size == piece->total ? resolve(am, head) : NULL;
    if (target)
        memcpy(target + piece->offset, piece->data, piece->size);
    if (piece_is_last(piece))
        ami_reply(am, piece, target ? AM_OK : AM_ERR_ARG, NULL, 0);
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

static int stream_answer(am_t *am, const struct piece *piece, const char *source)
{
    const struct range_head *head = piece->head;
    struct operation *operation = ami_operation_create(am, piece->source);
    if (!operation)
        return AM_ERR_NOMEM;
    operation->mem = slots_find(&am->mem_slots, head->number);
    operation->finish = stop_lending;
    struct letter letter = ami_answer(piece, source, head->size);
    return ami_operation_stream(am, operation, &letter);
}

static void get_arrive(am_t *am, const struct piece *piece)
{
    const struct range_head *head = piece->head;
    const char *source = piece->id ? resolve_loan(am, piece) : resolve(am, head);
    bool streams = source && head->size > REPLY_COPY_MAX;
    int status = streams ? stream_answer(am, piece, source) : source ? AM_OK : AM_ERR_ARG;
    if (!streams || status < 0)
        ami_reply(am, piece, status, source, head->size);
}

const struct protocol ami_put_protocol = {sizeof(struct range_head), .arrive = put_arrive};
const struct protocol ami_get_protocol = {sizeof(struct range_head), .arrive = get_arrive};
