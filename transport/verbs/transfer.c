/*
 * Registered memory, puts, gets and atomics. A peer's transfers are posted in the order that they
 * started. A transfer's context is a registration made for it alone, so none can go stale.
 */
#include "transport/verbs/state.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#define PINNING_MIN (256 * 1024) /* from here on, pinning a buffer beats copying it */
#define REQUEST_MAX (1U << 30)

int ami_verbs_register_memory(struct transport *transport, const struct region *region,
                              void **registration, void *key)
{
    void *base = region->base;
    size_t size = region->size;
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
    return sizeof mr->rkey;
}

void ami_verbs_deregister_memory(struct transport *transport, void *registration)
{
    (void)transport;
    ami_ibv.dereg_mr(registration);
}

int ami_verbs_import_key(struct transport *transport, struct link *link, struct span key,
                         struct imported *imported)
{
    uint32_t rkey;
    if (key.size != sizeof rkey)
        return ami_fail(AM_ERR_ARG, "the key's verbs section is damaged");
    memcpy(&rkey, key.data, sizeof rkey);
    imported->key = (void *)(uintptr_t)rkey;
    imported->usable = true;
    return ami_verbs_want_peer(as_verbs(transport), link->rank) ? AM_OK : AM_ERR_NOMEM;
}

static uint32_t remote_key(const struct transfer *transfer)
{
    return (uint32_t)(uintptr_t)transfer->key;
}

struct transfer *ami_verbs_take_transfer(struct verbs_peer *peer)
{
    struct transfer *transfer = pop_transfer(&peer->transfers);
    if (transfer && transfer->context)
        ami_ibv.dereg_mr(transfer->context);
    return transfer;
}

/* Leaves part of the pool for packets. */
static char *take_bounce_buffer(struct verbs *verbs)
{
    return take_buffer(verbs, verbs->send_buffer_count / 4);
}

static bool post_chunk(struct verbs_peer *peer, struct transfer *transfer)
{
    struct verbs *verbs = peer->verbs;
    bool put = transfer->kind == TRANSFER_PUT;
    size_t offset = transfer->progress, left = transfer->size - offset;
    char *local = (char *)transfer->local + offset;
    const struct ibv_mr *mr = transfer->context ? transfer->context : transfer->registration;
    struct ibv_sge span = {.addr = (uintptr_t)local};
    struct ibv_send_wr request = {.opcode = put ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ,
                                  .wr.rdma = {transfer->address + offset, remote_key(transfer)}};
    struct work work = {0};
    if (put && left <= peer->inline_max) {
        request.send_flags = IBV_SEND_INLINE;
        span.length = left;
    } else if (mr) {
        span.length = smaller(left, smaller(verbs->port.attributes.max_msg_sz, REQUEST_MAX));
        span.lkey = mr->lkey;
    } else {
        char *bounce = take_bounce_buffer(verbs);
        if (!bounce)
            return false;
        span = pool_span(verbs, bounce, smaller(left, BUFFER_SIZE));
        work = (struct work){.buffer = bounce, put ? NULL : local, span.length};
        if (put)
            memcpy(bounce, local, span.length);
    }
    transfer->progress += span.length;
    if (span.length == left) {
        peer->unposted = transfer->next;
        peer->unfenced = put ? transfer : NULL;
        work.transfer = put ? NULL : transfer;
    }
    ami_verbs_post(peer, &request, span, work);
    return true;
}

/* A write is acknowledged before it reaches memory, but a later read cannot pass it. */
bool ami_verbs_post_fence(struct verbs_peer *peer)
{
    struct transfer *put = peer->unfenced;
    if (!put || peer->fencing)
        return false;
    struct ibv_send_wr request = {.opcode = IBV_WR_RDMA_READ,
                                  .wr.rdma = {put->address + put->size - 1, remote_key(put)}};
    peer->unfenced = NULL;
    peer->fencing = true;
    ami_verbs_post(peer, &request, pool_span(peer->verbs, peer->verbs->pool, 1),
                   (struct work){put, .kind = WORK_FENCE});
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
static bool post_atomic(struct verbs_peer *peer, struct transfer *transfer)
{
    char *result = peer->swapping ? NULL : take_bounce_buffer(peer->verbs);
    if (!result)
        return false;
    struct work work = {transfer, result, transfer->local, .copy_size = sizeof(uint64_t)};
    struct ibv_send_wr request = {
        .opcode = IBV_WR_ATOMIC_CMP_AND_SWP,
        .wr.atomic = {transfer->address, transfer->expected, transfer->operand,
                      remote_key(transfer)},
    };
    if (transfer->op == AM_ATOMIC_ADD) {
        request.opcode = IBV_WR_ATOMIC_FETCH_AND_ADD;
        request.wr.atomic.compare_add = transfer->operand;
    } else if (transfer->op != AM_ATOMIC_CAS) {
        request.wr.atomic.compare_add = peer->guess;
        request.wr.atomic.swap = applied(transfer, peer->guess);
        work.kind = WORK_SWAP;
        peer->swapping = true;
    }
    peer->unposted = peer->swapping ? transfer : transfer->next;
    peer->unfenced = NULL;
    ami_verbs_post(peer, &request, pool_span(peer->verbs, result, sizeof(uint64_t)), work);
    return true;
}

bool ami_verbs_swap_took(struct verbs_peer *peer, const void *word)
{
    uint64_t guessed = peer->guess;
    memcpy(&peer->guess, word, sizeof peer->guess);
    peer->swapping = false;
    if (peer->guess != guessed)
        return false;
    peer->guess = applied(peer->unposted, guessed); /* right, if the next is on the same word */
    peer->unposted = peer->unposted->next;
    return true;
}

bool ami_verbs_post_transfer(struct verbs_peer *peer)
{
    struct transfer *transfer = peer->unposted;
    return transfer && (transfer->kind == TRANSFER_ATOMIC ? post_atomic(peer, transfer)
                                                          : post_chunk(peer, transfer));
}

int ami_verbs_start_transfer(struct transport *transport, struct link *link,
                             struct transfer *transfer)
{
    struct verbs *verbs = as_verbs(transport);
    struct verbs_peer *peer = ami_verbs_want_peer(verbs, link->rank);
    if (!peer)
        return AM_ERR_NOMEM;
    /* If this fails, the buffer is bounced after all. */
    if (!transfer->registration && transfer->size >= PINNING_MIN)
        transfer->context =
            ami_ibv.reg_mr(verbs->domain, transfer->local, transfer->size,
                           transfer->kind == TRANSFER_GET ? IBV_ACCESS_LOCAL_WRITE : 0);
    append_transfer(&peer->transfers, transfer);
    if (!peer->unposted)
        peer->unposted = transfer;
    /* The fence waits for the next poll, so that a run of puts shares it. */
    while (has_room(peer) && ami_verbs_post_transfer(peer))
        continue;
    transfer->precedes = !peer->unposted; /* one queue pair carries both puts and packets */
    mark_busy(peer);
    return TRANSFER_STARTED;
}
