/*
 * am_send_zc. A large message is lent where that is possible: only its key travels. The receiver
 * reads it in place if it can map it, and otherwise fetches it, when it is ready to run the
 * handler.
 */
#include "handlers/onesided.h"

#include "am/receive.h"

#define COPY_MAX 256 /* below this, a copy in the backlog is smaller than an operation */
#define UNREGISTERED_LOAN_MIN ((size_t)128 << 10) /* below this, the ring takes it all at once */

static bool is_worth_lending(const am_t *am, const struct peer *peer, const am_mem_t *mem,
                             size_t size)
{
    if (size < am->settings.zcopy_size)
        return false;
    return mem || (peer->link.via == am->local && am->settings.transport.cma &&
                   size >= UNREGISTERED_LOAN_MIN);
}

/* Memory that is not registered has no key. Its number is 0, and its offset an address. */
static int lend(am_t *am, struct peer *peer, am_id_t id, const char *data, size_t size,
                struct operation *operation)
{
    const struct transport *via = peer->link.via;
    const am_mem_t *mem = operation->mem;
    struct range_head head = {0, (uintptr_t)data, size, operation->token};
    struct letter letter = {KIND_LOAN, id, &head, sizeof head, NULL, 0};
    if (mem) {
        head.number = mem->number;
        head.offset -= (uintptr_t)mem->base;
        letter.data = mem->key;
        letter.size = mem->key_size;
    }
    operation->lent = (struct span){data, size};
    operation->needs_calls =
        via == am->local ? !(mem && mem->allocation.size) : via != am->self && !via->passive;
    return ami_request(am, operation, &letter, 0);
}

int am_send_zc(am_t *am, int rank, am_id_t id, const void *data, size_t size, unsigned flags,
               am_counter_t *done)
{
    ENTER(am);
    int status = ami_check_message(am, __func__, rank, id, data, size);
    if (status < 0)
        return status;
    struct peer *peer = &am->peers[rank];
    if (size <= LINE_PAYLOAD && !flags && am->fast_ranks && fast_path_is_open(peer)) {
        am_send(am, rank, id, data, size, 0);
        return finished_at_once(am, done);
    }
    am_mem_t *mem = size > COPY_MAX ? ami_mem_find(am, data, size) : NULL;
    bool lent = is_worth_lending(am, peer, mem, size);
    status = ami_admit(am, __func__, peer,
                       lent ? sizeof(struct range_head) + (mem ? mem->key_size : 0) : size,
                       lent ? flags & ~AM_BATCH : flags);
    if (status < 0)
        return status;
    observe_message(am, peer, id, size, flags);
    if (flags & AM_BATCH && !lent && ami_batch_add(am, peer, id, data, size))
        return ami_conclude(am, TRANSFER_DONE, peer, flags, done);
    struct letter letter = {KIND_MESSAGE, id, .data = data, .size = size};
    if (size <= COPY_MAX)
        return ami_conclude(am, ami_post(am, peer, &letter, 0), peer, flags, done);
    struct operation *operation = ami_operation_create(am, rank);
    if (!operation)
        return AM_ERR_NOMEM;
    operation->transfer.local = (void *)data;
    operation->transfer.size = size;
    operation->counter = done;
    operation->mem = mem;
    status = lent ? lend(am, peer, id, data, size, operation)
                  : ami_operation_stream(am, operation, &letter);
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
static int take(am_t *am, const struct piece *piece, am_remote_t *remote, size_t offset,
                size_t size)
{
    struct peer *peer = remote->peer;
    void *place = ami_ask_placer(am, piece->source, piece->id, size);
    const char *mapped = remote->mapped ? remote->mapped + offset : NULL;
    if (mapped && !place && (uintptr_t)mapped % 8 == 0) {
        ami_dispatch(am, &(struct piece){piece->source, piece->id, NULL, mapped, size, 0, size},
                     NULL, 0);
        return TRANSFER_DONE;
    }
    ami_assembly_begin(am, peer, place, size);
    if (!peer->assembly.buffer)
        return AM_ERR_NOMEM;
    if (mapped) {
        memcpy(peer->assembly.buffer, mapped, size);
        return TRANSFER_DONE;
    }
    struct operation *operation =
        ami_transfer_create(am, TRANSFER_GET, remote, offset, peer->assembly.buffer, size, NULL);
    if (!operation)
        return AM_ERR_NOMEM;
    operation->finish = fetch_ended;
    return ami_transfer_start(am, operation);
}

static int borrow(am_t *am, struct peer *peer, const struct piece *piece)
{
    const struct range_head *head = piece->head;
    am_remote_t *remote;
    int status = head->number
                     ? find_lender(am, piece, &remote)
                     : ami_remote_of_loan(am, peer, head->token, head->offset, head->size, &remote);
    if (status < 0)
        return status;
    status = take(am, piece, remote, head->number ? head->offset : 0, head->size);
    if (!head->number)
        ami_remote_unreference(remote);
    return status;
}

static bool loan_run(am_t *am, const struct piece *piece)
{
    struct peer *peer = &am->peers[piece->source];
    if (peer->fetch == FETCH_RUNNING)
        return false;
    int status = peer->fetch == FETCH_ENDED ? peer->fetch_status : borrow(am, peer, piece);
    peer->fetch = status == TRANSFER_STARTED ? FETCH_RUNNING : FETCH_NONE;
    if (peer->fetch == FETCH_RUNNING)
        return false;
    ami_reply(am, piece, status, NULL, 0);
    if (status == TRANSFER_DONE)
        ami_assembly_dispatch(am, peer, piece->id, NULL, 0);
    else
        ami_assembly_end(am, &peer->assembly);
    return true;
}

const struct protocol ami_loan_protocol = {sizeof(struct range_head), .run = loan_run};
