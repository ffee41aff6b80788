/*
 * Puts, gets and atomics. A peer's transfers are posted in the order that they started.
 *
 * A transfer's context is a registration made for it alone, so none can go stale. Its progress
 * counts the bytes that are posted, and once all are, it is the position of its last request.
 */
#include "transport/verbs/state.h"

#include "transport/atomic_ops.h"

#define PINNING_MIN (256 * 1024) /* from here on, pinning a buffer beats copying it */
#define REQUEST_MAX (1U << 30)

static struct transfer *unpinned(struct transfer *transfer)
{
    if (transfer && transfer->context)
        ami_ibv.dereg_mr(transfer->context);
    return transfer;
}

struct transfer *ami_verbs_take_transfer(struct verbs_peer *peer)
{
    if (peer->unposted && peer->unposted == peer->transfers.first)
        peer->unposted = peer->unposted->next;
    return unpinned(pop_transfer(&peer->transfers));
}

static void note_posted(struct verbs_peer *peer, unsigned last_position)
{
    peer->unposted->progress = last_position;
    peer->unposted = peer->unposted->next;
}

static bool ends_by(const struct transfer *posted, unsigned position)
{
    return (int)(position - (unsigned)posted->progress) >= 0;
}

void ami_verbs_finish_transfers(struct verbs_peer *peer, unsigned position)
{
    const struct transport_env *env = peer->verbs->transport.env;
    while (peer->transfers.first != peer->unposted && ends_by(peer->transfers.first, position))
        env->finished(env->core, ami_verbs_take_transfer(peer), AM_OK);
}

static int fail_released(int rank)
{
    return ami_fail(AM_ERR_ARG, "rank %d has released the memory that a remote refers to", rank);
}

void ami_verbs_refuse_transfers(struct verbs_peer *peer, struct remote_key *key)
{
    const struct transport_env *env = peer->verbs->transport.env;
    struct transfer_list all = peer->transfers, refused = {0};
    const struct transfer *first_unposted = peer->unposted;
    bool posted = true;
    /* Relaxed: only this am_t's calls read it. */
    atomic_store_explicit(&key->guard, 0, memory_order_relaxed);
    peer->transfers = (struct transfer_list){0};
    peer->unposted = NULL;
    for (struct transfer *transfer; (transfer = pop_transfer(&all));) {
        posted &= transfer != first_unposted;
        bool stays = transfer->key != key || (posted && ends_by(transfer, peer->retired - 1));
        append_transfer(stays ? &peer->transfers : &refused, transfer);
        if (stays && !posted && !peer->unposted)
            peer->unposted = transfer;
    }
    for (struct transfer *transfer; (transfer = unpinned(pop_transfer(&refused)));)
        env->finished(env->core, transfer, fail_released(peer->rank));
}

/* Leaves part of the pool for packets, and more the more this peer has. */
static char *take_bounce_buffer(struct verbs_peer *peer)
{
    return take_buffer(peer->verbs, peer->verbs->send_buffer_count / 8 + peer->buffers_posted);
}

static bool post_chunk(struct verbs_peer *peer, struct transfer *transfer)
{
    struct verbs *verbs = peer->verbs;
    bool put = transfer->kind == TRANSFER_PUT;
    size_t offset = transfer->progress, left = transfer->size - offset;
    char *local = (char *)transfer->local + offset;
    const struct registration *registration =
        transfer->context ? &(struct registration){transfer->context, 0} : transfer->registration;
    struct work work = {.opcode = put ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ,
                        .inlined = put && left <= peer->inline_max,
                        .key = transfer->key,
                        .address = transfer->address + offset};
    if (work.inlined) {
        work.local = (struct ibv_sge){.addr = (uintptr_t)local, .length = left};
    } else if (registration) {
        size_t most = smaller(verbs->port.attributes.max_msg_sz, REQUEST_MAX);
        work.local = (struct ibv_sge){(uintptr_t)local + registration->shift, smaller(left, most),
                                      registration->mr->lkey};
    } else {
        work.buffer = take_bounce_buffer(peer);
        if (!work.buffer)
            return false;
        work.local = pool_span(verbs, work.buffer, smaller(left, BUFFER_SIZE));
        if (put)
            memcpy(work.buffer, local, work.local.length);
        else
            work.copy_to = local;
    }
    transfer->progress += work.local.length;
    if (work.local.length == left) {
        note_posted(peer, peer->posted);
        peer->unfenced = put;
    }
    ami_verbs_post(peer, &work);
    return true;
}

static uint64_t applied(const struct transfer *transfer, uint64_t word)
{
    return atomic_outcome(transfer->op, sizeof word, word, transfer->operand);
}

/*
 * The NIC adds and compares-and-swaps. The other operations guess the word until a swap succeeds,
 * and hold up the queue meanwhile: several at once would spoil each other's guesses.
 */
static bool post_atomic(struct verbs_peer *peer, struct transfer *transfer)
{
    char *result = peer->swapping ? NULL : take_bounce_buffer(peer);
    if (!result)
        return false;
    struct work work = {.opcode = IBV_WR_ATOMIC_CMP_AND_SWP,
                        .local = pool_span(peer->verbs, result, sizeof(uint64_t)),
                        .buffer = result,
                        .copy_to = transfer->local,
                        .key = transfer->key,
                        .address = transfer->address,
                        .compare_add = transfer->expected,
                        .swap = transfer->operand};
    if (transfer->op == AM_ATOMIC_ADD) {
        work.opcode = IBV_WR_ATOMIC_FETCH_AND_ADD;
        work.compare_add = transfer->operand;
    } else if (transfer->op != AM_ATOMIC_CAS) {
        work.kind = WORK_SWAP;
        work.compare_add = peer->guess;
        work.swap = applied(transfer, peer->guess);
        peer->swapping = true;
    }
    if (!peer->swapping)
        note_posted(peer, peer->posted);
    peer->unfenced = false;
    ami_verbs_post(peer, &work);
    return true;
}

void ami_verbs_end_swap(struct verbs_peer *peer, const void *word, unsigned position)
{
    uint64_t guessed = peer->guess;
    memcpy(&peer->guess, word, sizeof peer->guess);
    peer->swapping = false;
    if (peer->guess != guessed)
        return;
    peer->guess = applied(peer->unposted, guessed); /* right, if the next is on the same word */
    note_posted(peer, position);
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
    struct verbs_peer *peer = ami_verbs_peer_of(verbs, link);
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
