/*
 * Registered memory, puts, gets and atomics. A peer's transfers are posted in the order that they
 * started. Nothing stays registered beyond its use, so no registration can go stale.
 */
#include "transport/verbs/state.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LOAN_THRESHOLD (256 * 1024) /* from here on, pinning a buffer beats copying it */
#define REQUEST_MAX (1U << 30)

/* A registration that lasts for one transfer. */
struct loan {
    struct ibv_mr *mr;
    LIST_ENTRY(loan) entry;
};

int ami_verbs_register(struct transport *transport, void *base, size_t size,
                       const struct allocation *own, void **registration, void *key,
                       size_t *key_size)
{
    (void)own;
    struct verbs *verbs = as_verbs(transport);
    char what[80];
    snprintf(what, sizeof what, "verbs: pinning %zu writable bytes", size);
    /* No relaxed ordering: fences and notifications rely on writes that keep their order. */
    struct ibv_mr *mr =
        ami_ibv.reg_mr(verbs->domain, base, size, IBV_ACCESS_LOCAL_WRITE | remote_access(verbs));
    if (!mr && errno == EFAULT)
        return ami_fail(AM_ERR_ARG, "%s: the range at %p is not all mapped and writable", what,
                        base);
    if (!mr)
        return ami_verbs_pinning_error(what);
    *registration = mr;
    memcpy(key, &mr->rkey, sizeof mr->rkey);
    *key_size = sizeof mr->rkey;
    return AM_OK;
}

void ami_verbs_deregister(struct transport *transport, void *registration)
{
    (void)transport;
    ami_ibv.dereg_mr(registration);
}

int ami_verbs_import_key(struct transport *transport, struct link *link, struct span key,
                         uint64_t address, size_t size, struct imported *imported)
{
    (void)address, (void)size;
    uint32_t rkey;
    if (key.size != sizeof rkey)
        return ami_fail(AM_ERR_ARG, "the key's verbs section is damaged");
    memcpy(&rkey, key.data, sizeof rkey);
    *imported = (struct imported){.key = (void *)(uintptr_t)rkey, .usable = true};
    struct peer *peer;
    return ami_verbs_want_peer(as_verbs(transport), link->rank, &peer);
}

static uint32_t remote_key(const struct transfer *transfer)
{
    return (uint32_t)(uintptr_t)transfer->key;
}

/* NULL if the buffer cannot be pinned, and must be bounced after all. */
static struct loan *take_loan(struct verbs *verbs, const struct transfer *transfer)
{
    struct loan *loan = malloc(sizeof *loan);
    if (!loan)
        return NULL;
    loan->mr = ami_ibv.reg_mr(verbs->domain, transfer->local, transfer->size,
                              transfer->kind == TRANSFER_GET ? IBV_ACCESS_LOCAL_WRITE : 0);
    if (!loan->mr) {
        free(loan);
        return NULL;
    }
    LIST_INSERT_HEAD(&verbs->loans, loan, entry);
    return loan;
}

static void return_loan(struct loan *loan)
{
    LIST_REMOVE(loan, entry);
    ami_ibv.dereg_mr(loan->mr);
    free(loan);
}

void ami_verbs_return_loans(struct verbs *verbs)
{
    for (struct loan *loan = LIST_FIRST(&verbs->loans), *next; loan; loan = next) {
        next = LIST_NEXT(loan, entry);
        return_loan(loan);
    }
}

static struct loan *loan_of(const struct transfer *transfer)
{
    return (struct loan *)(uintptr_t)transfer->scratch[SCRATCH_LOAN];
}

void ami_verbs_finish(struct verbs *verbs, struct transfer *transfer, int status)
{
    if (loan_of(transfer))
        return_loan(loan_of(transfer));
    transfer->scratch[SCRATCH_STATUS] = (uint64_t)status;
    append_transfer(&verbs->finished, transfer);
}

static void dequeue(struct peer *peer)
{
    pop_transfer(&peer->queued);
    peer->queued_count--;
    if (peer->parked_behind)
        peer->parked_behind--;
}

/* Leaves part of the pool for packets. */
static char *take_bounce_buffer(struct verbs *verbs)
{
    return take_buffer(verbs, verbs->send_buffer_count / 4);
}

static const struct ibv_mr *local_region(struct verbs *verbs, struct transfer *transfer)
{
    if (transfer->registration)
        return transfer->registration;
    if (!transfer->scratch[SCRATCH_PINNING_TRIED] && transfer->size >= LOAN_THRESHOLD) {
        transfer->scratch[SCRATCH_PINNING_TRIED] = true;
        transfer->scratch[SCRATCH_LOAN] = (uintptr_t)take_loan(verbs, transfer);
    }
    return loan_of(transfer) ? loan_of(transfer)->mr : NULL;
}

static bool post_chunk(struct verbs *verbs, struct peer *peer, struct transfer *transfer)
{
    bool put = transfer->kind == TRANSFER_PUT;
    size_t offset = transfer->scratch[SCRATCH_POSTED], left = transfer->size - offset;
    char *local = (char *)transfer->local + offset;
    const struct ibv_mr *mr = local_region(verbs, transfer);
    struct ibv_sge span = {.addr = (uintptr_t)local};
    struct ibv_send_wr request = {.sg_list = &span,
                                  .num_sge = 1,
                                  .opcode = put ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ,
                                  .wr.rdma = {transfer->address + offset, remote_key(transfer)}};
    struct work work = {.kind = WORK_PLAIN};
    if (put && left <= peer->inline_max) {
        request.send_flags = IBV_SEND_INLINE;
        span.length = left;
    } else if (mr) {
        span.length = smaller(left, smaller(verbs->port.attributes.max_msg_sz, REQUEST_MAX));
        span.lkey = mr->lkey;
    } else {
        work.buffer = take_bounce_buffer(verbs);
        if (!work.buffer)
            return false;
        span = pool_span(verbs, work.buffer, smaller(left, BUFFER_SIZE));
        if (put) {
            memcpy(work.buffer, local, span.length);
        } else {
            work.copy_to = local;
            work.copy_size = span.length;
        }
    }
    transfer->scratch[SCRATCH_POSTED] += span.length;
    if (span.length == left) {
        dequeue(peer);
        if (put) {
            append_transfer(&peer->unfenced, transfer);
            peer->wants_fence = true;
        } else {
            work.transfer = transfer;
        }
    }
    ami_verbs_post(verbs, peer, &request, work);
    return true;
}

static uint64_t applied(const struct transfer *transfer, uint64_t word)
{
    switch (transfer->op) {
    case AM_ATOMIC_AND:
        return word & transfer->operand;
    case AM_ATOMIC_OR:
        return word | transfer->operand;
    case AM_ATOMIC_XOR:
        return word ^ transfer->operand;
    default:
        return transfer->operand;
    }
}

/*
 * The NIC adds and compares-and-swaps. The other operations guess the word until a swap succeeds,
 * and hold up the queue meanwhile: several at once would spoil each other's guesses.
 */
static bool post_atomic(struct verbs *verbs, struct peer *peer, struct transfer *transfer)
{
    struct work work = {.buffer = peer->swapping ? NULL : take_bounce_buffer(verbs)};
    if (!work.buffer)
        return false;
    struct ibv_sge span = pool_span(verbs, work.buffer, sizeof(uint64_t));
    struct ibv_send_wr request = {
        .sg_list = &span,
        .num_sge = 1,
        .opcode = IBV_WR_ATOMIC_CMP_AND_SWP,
        .wr.atomic = {transfer->address, transfer->expected, transfer->operand,
                      remote_key(transfer)},
    };
    if (transfer->op == AM_ATOMIC_ADD) {
        request.opcode = IBV_WR_ATOMIC_FETCH_AND_ADD;
        request.wr.atomic.compare_add = transfer->operand;
    }
    if (transfer->op == AM_ATOMIC_ADD || transfer->op == AM_ATOMIC_CAS) {
        dequeue(peer);
        work.transfer = transfer;
        work.copy_to = transfer->local;
        work.copy_size = sizeof(uint64_t);
    } else {
        request.wr.atomic.compare_add = peer->guess;
        request.wr.atomic.swap = applied(transfer, peer->guess);
        work.kind = WORK_SWAP;
        peer->swapping = true;
    }
    ami_verbs_post(verbs, peer, &request, work);
    return true;
}

void ami_verbs_swap_returned(struct verbs *verbs, struct peer *peer, const char *result)
{
    struct transfer *transfer = peer->queued.first;
    uint64_t found;
    memcpy(&found, result, sizeof found);
    peer->swapping = false;
    if (found != peer->guess) {
        peer->guess = found;
        return;
    }
    memcpy(transfer->local, &found, sizeof found);
    peer->guess = applied(transfer, found); /* right, if the next one is on the same word */
    dequeue(peer);
    ami_verbs_finish(verbs, transfer, AM_OK);
}

bool ami_verbs_post_transfer(struct verbs *verbs, struct peer *peer)
{
    struct transfer *transfer = peer->queued.first;
    return transfer->kind == TRANSFER_ATOMIC ? post_atomic(verbs, peer, transfer)
                                             : post_chunk(verbs, peer, transfer);
}

int ami_verbs_start(struct transport *transport, struct link *link, struct transfer *transfer)
{
    struct verbs *verbs = as_verbs(transport);
    /* The NIC rewrites 8 bytes, and would undo a store by the owner's CPU to the other 4. */
    if (transfer->kind == TRANSFER_ATOMIC && transfer->size != sizeof(uint64_t))
        return ami_fail(AM_ERR_ARG, "verbs: the NIC has only 8-byte atomics");
    struct peer *peer;
    int status = ami_verbs_want_peer(verbs, link->rank, &peer);
    if (status != AM_OK)
        return status;
    if (peer->state == PEER_REPORTED)
        return ami_fail(AM_ERR_PEER, "rank %d is lost: %s", link->rank,
                        *peer->why ? peer->why : "it has finalized");
    memset(transfer->scratch, 0, sizeof transfer->scratch);
    append_transfer(&peer->queued, transfer);
    peer->queued_count++;
    /* The fence waits for the next poll, so that a run of puts shares it. */
    while (peer->queued.first && !peer->parked_size && has_room(verbs, peer) &&
           ami_verbs_post_transfer(verbs, peer))
        continue;
    mark_busy(verbs, peer);
    return TRANSFER_STARTED;
}
