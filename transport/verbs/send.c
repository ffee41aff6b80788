/*
 * A peer's send queue: packets, credits and completions.
 *
 * A packet is one send, whose immediate data holds the sender's rank and the credits that it
 * returns. An empty send returns them when half a window is owed and no packet is going back.
 */
#include "transport/verbs/state.h"

#include <endian.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define SIGNAL_EVERY 16

void ami_verbs_post(struct verbs_peer *peer, struct ibv_send_wr *request, struct ibv_sge span,
                    struct work work)
{
    struct verbs *verbs = peer->verbs;
    /* An idle link keeps its unsignalled requests, so those must not hold anything scarce. */
    work.signalled = peer->wants_signal || work.buffer || work.transfer ||
                     peer->unsignalled + 1 == SIGNAL_EVERY ||
                     verbs->work_count >= verbs->work_limit / 2;
    if (work.signalled)
        request->send_flags |= IBV_SEND_SIGNALED;
    request->wr_id = (uintptr_t)peer + ID_PEER;
    request->sg_list = &span;
    request->num_sge = span.length > 0;
    struct ibv_send_wr *refused;
    int error = ibv_post_send(peer->qp, request, &refused);
    request->sg_list = NULL;
    peer->wants_signal = false;
    peer->unsignalled = work.signalled ? 0 : peer->unsignalled + 1;
    peer->work[peer->posted++ % SEND_DEPTH] = work;
    verbs->work_count++;
    if (unlikely(error)) {
        errno = error;
        ami_verbs_fail(peer, "verbs could not post a request to it: %m");
    }
}

static void post_send(struct verbs_peer *peer, const char *packet, size_t size, struct work work)
{
    uint32_t word = peer->credits_owed << RANK_BITS | (uint32_t)peer->verbs->transport.env->rank;
    struct ibv_send_wr request = {.opcode = IBV_WR_SEND_WITH_IMM,
                                  .send_flags = work.buffer ? 0 : IBV_SEND_INLINE,
                                  .imm_data = htobe32(word)};
    peer->credits_owed = 0;
    ami_verbs_post(peer, &request, pool_span(peer->verbs, packet, size), work);
}

void ami_verbs_confirm(struct verbs_peer *peer)
{
    peer->verbs->packets_unconfirmed++;
    peer->wants_signal = true;
    post_send(peer, NULL, 0, (struct work){.kind = WORK_PACKET});
}

static void drop_packet(struct verbs_peer *peer)
{
    if (peer->packet && peer->packet != peer->spare)
        give_buffer(peer->verbs, peer->packet);
    peer->packet = NULL;
    peer->parked_size = 0;
}

static bool post_packet(struct verbs_peer *peer)
{
    size_t size = peer->parked_size;
    struct work work = {.kind = WORK_PACKET};
    char *packet = peer->packet;
    if (size > peer->inline_max && packet != peer->spare) {
        work.buffer = packet;
        peer->packet = NULL;
    } else if (size > peer->inline_max) {
        work.buffer = take_buffer(peer->verbs, 0);
        if (!work.buffer)
            return false;
        packet = memcpy(work.buffer, packet, size);
    }
    post_send(peer, packet, size, work);
    drop_packet(peer);
    peer->verbs->packets_unsignalled = true;
    return true;
}

int ami_verbs_acquire(struct link *link, size_t least, void **buffer, size_t *room)
{
    (void)least;
    struct verbs *verbs = as_verbs(link->via);
    struct verbs_peer *peer = verbs->peers[link->rank];

    if (!peer->credits || peer->parked_size)
        return AM_AGAIN;
    /* A link may keep its buffer for any time, so links get only half of the pool. */
    if (!peer->packet)
        peer->packet = take_buffer(verbs, verbs->send_buffer_count / 2);
    if (unlikely(!peer->packet)) {
        if (!peer->spare && !(peer->spare = malloc(BUFFER_SIZE)))
            return ami_fail(AM_ERR_NOMEM, "verbs: no memory for a packet to rank %d", link->rank);
        peer->packet = peer->spare;
    }
    *buffer = peer->packet;
    *room = BUFFER_SIZE;
    return AM_OK;
}

void ami_verbs_publish(struct link *link, uint64_t header, size_t size)
{
    struct verbs_peer *peer = as_verbs(link->via)->peers[link->rank];
    if (unlikely(peer->state != PEER_READY))
        return;
    memcpy(peer->packet, &header, sizeof header);
    peer->credits--;
    peer->verbs->packets_unconfirmed++;
    peer->parked_size = size;
    if (unlikely(!has_room(peer) || !post_packet(peer)))
        mark_busy(peer);
}

/* Only a completion shows that a packet has arrived, so this asks for the missing ones. */
bool ami_verbs_sending(struct transport *transport)
{
    struct verbs *verbs = as_verbs(transport);
    for (struct verbs_peer *peer = verbs->all; peer && verbs->packets_unsignalled;
         peer = peer->next) {
        if (peer->unsignalled) {
            peer->wants_signal = true;
            mark_busy(peer);
        }
    }
    verbs->packets_unsignalled = false;
    return verbs->packets_unconfirmed > 0;
}

static bool owes_credits(const struct verbs_peer *peer)
{
    return peer->credits_owed >= peer->verbs->window / 2;
}

/* Posts the most urgent request that can go now, if there is one. */
static bool post_next(struct verbs_peer *peer)
{
    if (peer->parked_size && post_packet(peer))
        return true;
    if (owes_credits(peer))
        post_send(peer, NULL, 0, (struct work){0});
    else if (ami_verbs_post_fence(peer) || ami_verbs_post_transfer(peer))
        return true;
    else if (peer->wants_signal) /* an empty write needs no key, and the peer's NIC answers it */
        ami_verbs_post(peer, &(struct ibv_send_wr){.opcode = IBV_WR_RDMA_WRITE},
                       (struct ibv_sge){0}, (struct work){0});
    else
        return false;
    return true;
}

/* Those that moved go to the back, so that peers take turns at the shared buffers. */
bool ami_verbs_push(struct verbs *verbs)
{
    struct peer_queue stuck = STAILQ_HEAD_INITIALIZER(stuck);
    struct peer_queue served = STAILQ_HEAD_INITIALIZER(served);
    unsigned before = verbs->work_count;
    for (struct verbs_peer *peer; (peer = STAILQ_FIRST(&verbs->busy));) {
        STAILQ_REMOVE_HEAD(&verbs->busy, busy_entry);
        struct peer_queue *place = &stuck;
        while (has_room(peer) && post_next(peer))
            place = &served;
        peer->busy = peer->state < PEER_FAILED && (peer->parked_size || owes_credits(peer) ||
                                                   peer->transfers.first || peer->wants_signal);
        if (peer->busy)
            STAILQ_INSERT_TAIL(place, peer, busy_entry);
    }
    STAILQ_CONCAT(&verbs->busy, &stuck);
    STAILQ_CONCAT(&verbs->busy, &served);
    return verbs->work_count != before;
}

static struct work release_oldest(struct verbs_peer *peer)
{
    struct work work = peer->work[peer->retired++ % SEND_DEPTH];
    peer->verbs->work_count--;
    peer->verbs->packets_unconfirmed -= work.kind == WORK_PACKET;
    if (work.buffer)
        give_buffer(peer->verbs, work.buffer);
    return work;
}

/* One completion stands for all requests up to the first signalled one. */
void ami_verbs_retire(struct verbs_peer *peer)
{
    struct work work;
    do
        work = release_oldest(peer);
    while (!work.signalled);
    peer->silent_ns = 0;
    if (work.kind == WORK_FENCE)
        peer->fencing = false;
    if (work.kind == WORK_SWAP && !ami_verbs_swap_took(peer, work.buffer))
        return;
    if (work.copy_to)
        memcpy(work.copy_to, work.buffer, work.copy_size);
    const struct transport_env *env = peer->verbs->transport.env;
    for (bool more = work.transfer; more;) {
        more = peer->transfers.first != work.transfer;
        env->finished(env->core, ami_verbs_take_transfer(peer), AM_OK);
    }
}

void ami_verbs_abandon(struct verbs_peer *peer)
{
    while (peer->retired != peer->posted)
        release_oldest(peer);
    peer->verbs->packets_unconfirmed -= peer->parked_size > 0;
    drop_packet(peer);
}
