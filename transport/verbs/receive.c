/*
 * Receive buffers, and the credits that stand for them.
 *
 * All peers send into one shared queue, but each has a window of buffers set aside. So no sender
 * finds the queue empty, whatever the others do and however long this rank computes. A peer that
 * streams borrows a wider window, and hands it back when it falls silent.
 */
#include "transport/verbs/state.h"

#include <endian.h>
#include <stdlib.h>

#define WINDOW_MIN 4
#define WINDOW_AMPLE 16
#define WINDOW_MAX SEND_DEPTH
#define AMPLE_BUFFERS 1152 /* ample windows for 64 peers */
#define CREDIT_SENDS 2     /* that can be on their way at once, as each returns half a window */

static char *buffer_at(const struct verbs *verbs, unsigned number)
{
    return (char *)verbs->receives.slabs[number / SLAB_BUFFERS]->addr +
           (size_t)(number % SLAB_BUFFERS) * BUFFER_SIZE;
}

/* It cannot fail on a working device, as the queue has a place for every buffer. */
static void post_receive(struct verbs *verbs, unsigned number)
{
    struct ibv_sge span = {(uintptr_t)buffer_at(verbs, number), BUFFER_SIZE,
                           verbs->receives.slabs[number / SLAB_BUFFERS]->lkey};
    struct ibv_recv_wr request = {pack_id((struct work_id){ID_RECEIVE, .number = number}),
                                  .sg_list = &span, .num_sge = 1};
    struct ibv_recv_wr *refused;
    if (ibv_post_srq_recv(verbs->srq, &request, &refused))
        verbs->broken = "a receive buffer was refused";
}

static int add_slab(struct verbs *verbs)
{
    struct receive_pool *pool = &verbs->receives;
    int status = ami_verbs_pin_buffers(verbs, (size_t)SLAB_BUFFERS * BUFFER_SIZE,
                                       &pool->slabs[pool->slab_count]);
    if (status < 0)
        return status;
    for (unsigned i = 0; i < SLAB_BUFFERS; i++)
        post_receive(verbs, pool->slab_count * SLAB_BUFFERS + i);
    pool->slab_count++;
    pool->unassigned += SLAB_BUFFERS;
    return AM_OK;
}

static unsigned window_within(size_t buffers, unsigned least, unsigned most)
{
    return clamped(buffers, least + CREDIT_SENDS, most + CREDIT_SENDS) - CREDIT_SENDS;
}

/* The pool starts with so many buffers. It may grow to those that every rank's link would need. */
int ami_verbs_open_receives(struct verbs *verbs, unsigned buffer_count)
{
    struct receive_pool *pool = &verbs->receives;
    size_t ranks = (size_t)verbs->transport.env->size;
    size_t affordable = smaller((size_t)pool->slab_limit * SLAB_BUFFERS / 4, AMPLE_BUFFERS);
    pool->least_window = window_within(affordable / ranks, WINDOW_MIN, WINDOW_AMPLE);
    size_t most = buffer_count + ranks * (pool->least_window + CREDIT_SENDS);
    pool->slab_limit = smaller(pool->slab_limit, (most + SLAB_BUFFERS - 1) / SLAB_BUFFERS);
    pool->slabs = calloc(pool->slab_limit, sizeof(struct ibv_mr *));
    if (!pool->slabs)
        return ami_fail_errno("verbs: allocating buffers");
    struct ibv_srq_init_attr shape = {.attr = {pool->slab_limit * SLAB_BUFFERS, .max_sge = 1}};
    verbs->srq = ami_ibv.create_srq(verbs->domain, &shape);
    if (!verbs->srq)
        return ami_verbs_pinning_error("verbs: creating a shared receive queue");
    int status = AM_OK;
    while (status == AM_OK &&
           pool->slab_count < smaller(buffer_count / SLAB_BUFFERS, pool->slab_limit))
        status = add_slab(verbs);
    return status;
}

void ami_verbs_share_receives(struct verbs *verbs, int link_count)
{
    struct receive_pool *pool = &verbs->receives;
    pool->surplus = (unsigned)pool->unassigned / 2;
    pool->unassigned -= (int)pool->surplus;
    pool->least_window =
        window_within(pool->unassigned / link_count, pool->least_window, WINDOW_MAX);
}

/* If no more can be pinned, senders share what there is, and their NICs retry when it runs out. */
void ami_verbs_open_window(struct verbs_peer *peer)
{
    struct receive_pool *pool = &peer->verbs->receives;
    if (!carries_packets(peer))
        return;
    peer->window = pool->least_window;
    pool->unassigned -= (int)peer->window + CREDIT_SENDS;
    if (pool->unassigned < 0 && pool->slab_count < pool->slab_limit)
        add_slab(peer->verbs);
}

void ami_verbs_close_window(struct verbs_peer *peer)
{
    struct receive_pool *pool = &peer->verbs->receives;
    if (!peer->window)
        return;
    pool->surplus += peer->window - pool->least_window;
    pool->unassigned += (int)pool->least_window + CREDIT_SENDS;
    peer->window = peer->credits_owed = 0;
}

/* At most doubles it, and leaves as much to spare as the peer has borrowed. */
static void widen_window(struct verbs_peer *peer)
{
    struct receive_pool *pool = &peer->verbs->receives;
    unsigned borrowed = peer->window - pool->least_window;
    if (pool->surplus <= borrowed || pool->unassigned < 0)
        return;
    unsigned more =
        smaller((pool->surplus - borrowed) / 2, smaller(peer->window, WINDOW_MAX - peer->window));
    pool->surplus -= more;
    peer->window += more;
    peer->credits_owed += more;
}

static void take_send(struct verbs *verbs, const struct ibv_wc *completion, const char *packet)
{
    const struct transport_env *env = verbs->transport.env;
    uint32_t word = be32toh(completion->imm_data);
    unsigned rank = word & RANK_MASK, credits = word >> RANK_BITS;
    struct verbs_peer *peer = rank < (unsigned)env->size ? verbs->peers[rank] : NULL;
    if (unlikely(!peer || !peer->in.aimed))
        return;
    if (unlikely(!peer->sendable) && !peer->out.epoch && peer->out.aimed && !has_failed(peer))
        ami_verbs_begin_sending(peer); /* its last handshake is late or lost */
    if (unlikely(credits & CREDITS_HANDED_BACK)) {
        peer->window -= credits - CREDITS_HANDED_BACK;
        verbs->receives.surplus += credits - CREDITS_HANDED_BACK;
    } else {
        peer->credits += credits;
    }
    if (completion->byte_len >= PACKET_HEADER_SIZE) {
        env->deliver(env->core, peer->rank, packet, completion->byte_len);
        peer->credits_owed++;
        if (owes_credits(peer))
            widen_window(peer);
    }
    if (owes_credits(peer))
        mark_busy(peer);
}

void ami_verbs_receive(struct verbs *verbs, const struct ibv_wc *completion, unsigned number)
{
    if (likely(completion->status == IBV_WC_SUCCESS))
        take_send(verbs, completion, buffer_at(verbs, number));
    post_receive(verbs, number);
}
