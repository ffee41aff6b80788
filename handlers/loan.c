/*
 * am_send_zc. A large message in registered memory is lent: only its key travels. The receiver
 * reads it in place if it can map it, and otherwise fetches it, when it is ready to run the
 * handler.
 */
#include "handlers/onesided.h"

#include "am/receive.h"

static int lend(am_t *am, struct peer *peer, am_id_t id, am_mem_t *mem, const char *data,
                size_t size, struct operation *operation)
{
    const struct transport *via = peer->link.via;
    struct range_head head = {mem->number, (size_t)(data - mem->base), size, operation->token};
    operation->mem = mem;
    operation->needs_calls =
        via == am->local ? !mem->allocation.size : via != am->self && !via->passive;
    return ami_request(am, operation,
                       &(struct letter){KIND_LOAN, id, &head, sizeof head, mem->key, mem->key_size},
                       0);
}

static int stream(am_t *am, struct peer *peer, const struct letter *letter,
                  struct operation *operation)
{
    int status = ami_post(am, peer, letter, POST_BORROW, operation);
    if (status == POST_QUEUED) {
        ami_operation_start(am, operation);
        return TRANSFER_STARTED;
    }
    ami_operation_discard(am, operation);
    return status < 0 ? status : TRANSFER_DONE;
}

int am_send_zc(am_t *am, int rank, am_id_t id, const void *data, size_t size, unsigned flags,
               am_counter_t *done)
{
    ENTER(am);
    int status = ami_check_message(am, __func__, rank, id, data, size);
    if (status < 0)
        return status;
    struct peer *peer = &am->peers[rank];
    am_mem_t *mem = ami_mem_find(am, data, size);
    bool lent = mem && size >= am->settings.zcopy_size;
    status = ami_admit(am, __func__, peer, lent ? sizeof(struct range_head) + mem->key_size : size,
                       lent ? flags & ~AM_BATCH : flags);
    if (status < 0)
        return status;
    if (flags & AM_BATCH && !lent && ami_batch_add(am, peer, id, data, size))
        return ami_conclude(am, TRANSFER_DONE, peer, flags, done);
    struct operation *operation = ami_operation_create(am, rank);
    if (!operation)
        return AM_ERR_NOMEM;
    operation->counter = done;
    operation->mem = mem;
    status = lent ? lend(am, peer, id, mem, data, size, operation)
                  : stream(am, peer, &(struct letter){KIND_MESSAGE, id, .data = data, .size = size},
                           operation);
    return ami_conclude(am, status, peer, flags, done);
}

/* Importing is slow, and a sender tends to lend from the same few regions. */
static int find_lender(am_t *am, const struct piece *piece, am_remote_t **remote)
{
    const struct range_head *head = piece->head;
    const size_t count = sizeof am->borrowed / sizeof(am_remote_t *);
    am_remote_t **slot = &am->borrowed[((size_t)piece->source * 5 + head->number) % count];
    if (!*slot || (*slot)->peer->link.rank != piece->source || (*slot)->number != head->number) {
        if (*slot)
            ami_remote_unreference(*slot);
        *slot = NULL;
        int status = ami_remote_import(am, piece->data, piece->size, slot);
        if (status < 0)
            return status;
    }
    *remote = *slot;
    if (head->size && head->offset <= (*slot)->size && head->size <= (*slot)->size - head->offset &&
        !(*slot)->stale)
        return AM_OK;
    return ami_fail(AM_ERR_ARG, "rank %d lent a range outside its memory", piece->source);
}

static void fetch_ended(am_t *am, struct operation *operation, int status)
{
    struct peer *peer = &am->peers[operation->transfer.rank];
    peer->fetch = FETCH_ENDED;
    peer->fetch_status = status;
}

/* Runs the handler on the lender's bytes, or starts to bring them into the assembly. */
static int borrow(am_t *am, struct peer *peer, const struct piece *piece)
{
    const struct range_head *head = piece->head;
    am_remote_t *remote;
    int status = find_lender(am, piece, &remote);
    if (status < 0)
        return status;
    void *place = ami_ask_placer(am, piece->source, piece->id, head->size);
    const char *mapped = remote->mapped ? remote->mapped + head->offset : NULL;
    if (mapped && !place && (uintptr_t)mapped % 8 == 0) {
        ami_dispatch(
            am, &(struct piece){piece->source, piece->id, NULL, mapped, head->size, 0, head->size},
            NULL, 0);
        return TRANSFER_DONE;
    }
    ami_assembly_begin(am, peer, place, head->size);
    if (!peer->assembly.buffer)
        return AM_ERR_NOMEM;
    if (mapped) {
        memcpy(peer->assembly.buffer, mapped, head->size);
        return TRANSFER_DONE;
    }
    struct operation *operation = ami_transfer_create(am, TRANSFER_GET, remote, head->offset,
                                                      peer->assembly.buffer, head->size, NULL);
    if (!operation)
        return AM_ERR_NOMEM;
    operation->finish = fetch_ended;
    return ami_transfer_start(am, operation);
}

bool ami_loan_run(am_t *am, const struct piece *piece)
{
    struct peer *peer = &am->peers[piece->source];
    if (peer->fetch == FETCH_RUNNING)
        return false;
    int status = peer->fetch == FETCH_ENDED ? peer->fetch_status : borrow(am, peer, piece);
    peer->fetch = status == TRANSFER_STARTED ? FETCH_RUNNING : FETCH_NONE;
    if (peer->fetch == FETCH_RUNNING)
        return false;
    ami_reply(am, piece->source, ((const struct range_head *)piece->head)->token, status, NULL, 0);
    if (status == TRANSFER_DONE)
        ami_assembly_dispatch(am, peer, piece->id, NULL, 0);
    else
        ami_assembly_end(am, &peer->assembly);
    return true;
}
