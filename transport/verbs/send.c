/*
 * A peer's send queue: packets, credits and completions.
 *
 * A packet is one send, with the sender's rank as immediate data and returned credits in its first
 * word's lowest byte. An empty send returns half a window of credits when no packet is going back.
 */
#include "transport/verbs/state.h"

#include <endian.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define SIGNAL_EVERY 16

void ami_verbs_post(struct verbs *verbs, struct peer *peer, struct ibv_send_wr *request,
                    struct work work)
{
    /* An idle link keeps its unsignalled requests, so those must not hold anything scarce. */
    if (work.buffer || work.transfer || peer->unsignalled + 1 == SIGNAL_EVERY ||
        verbs->work_count >= verbs->work_limit / 2)
        work.signalled = true;
    if (work.signalled)
        request->send_flags |= IBV_SEND_SIGNALED;
    request->wr_id = (uintptr_t)peer + ID_PEER;
    struct ibv_send_wr *refused;
    int error = ibv_post_send(peer->qp, request, &refused);
    peer->unsignalled = work.signalled ? 0 : peer->unsignalled + 1;
    peer->work[peer->posted++ % SEND_DEPTH] = work;
    verbs->work_count++;
    if (unlikely(error)) {
        errno = error;
        ami_verbs_fail_peer(verbs, peer, "verbs could not post a request to it: %m");
    }
}

static struct ibv_send_wr send_request(const struct verbs *verbs)
{
    return (struct ibv_send_wr){.opcode = IBV_WR_SEND_WITH_IMM,
                                .imm_data = htobe32((uint32_t)verbs->env->rank)};
}

static void drop_packet(struct verbs *verbs, struct peer *peer)
{
    if (peer->packet && peer->packet != peer->spare)
        give_buffer(verbs, peer->packet);
    peer->packet = NULL;
    peer->parked_size = 0;
}

static bool post_packet(struct verbs *verbs, struct peer *peer)
{
    size_t size = peer->parked_size;
    struct ibv_send_wr request = send_request(verbs);
    struct work work = {.kind = WORK_PACKET};
    char *packet = peer->packet;
    if (size <= peer->inline_max) {
        request.send_flags = IBV_SEND_INLINE;
    } else if (packet != peer->spare) {
        work.buffer = packet;
        peer->packet = NULL;
    } else {
        work.buffer = take_buffer(verbs, 0);
        if (!work.buffer)
            return false;
        packet = memcpy(work.buffer, packet, size);
    }
    *(uint64_t *)(void *)packet |= peer->credits_owed;
    peer->credits_owed = 0;
    struct ibv_sge span = pool_span(verbs, packet, size);
    request.sg_list = &span;
    request.num_sge = 1;
    ami_verbs_post(verbs, peer, &request, work);
    drop_packet(verbs, peer);
    verbs->packets_unsignalled = true;
    return true;
}

int ami_verbs_acquire(struct link *link, size_t least, void **buffer, size_t *room)
{
    (void)least;
    struct verbs *verbs = as_verbs(link->via);
    struct peer *peer = verbs->peers[link->rank];
    if (unlikely(!peer || peer->state != PEER_READY)) {
        int status = ami_verbs_want_peer(verbs, link->rank, &peer);
        return status == AM_OK ? AM_AGAIN : status;
    }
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
    struct verbs *verbs = as_verbs(link->via);
    struct peer *peer = verbs->peers[link->rank];
    if (unlikely(peer->state != PEER_READY))
        return;
    *(uint64_t *)(void *)peer->packet = header & ~CREDIT_MASK;
    peer->credits--;
    peer->packets_unconfirmed++;
    verbs->packets_unconfirmed++;
    peer->parked_size = size;
    peer->parked_behind = peer->queued_count;
    if (unlikely(peer->parked_behind || !has_room(verbs, peer) || !post_packet(verbs, peer)))
        mark_busy(verbs, peer);
}

/* Only a completion shows that a packet has arrived, so this asks for the missing ones. */
bool ami_verbs_sending(struct transport *transport)
{
    struct verbs *verbs = as_verbs(transport);
    if (verbs->packets_unsignalled) {
        struct peer *peer;
        SLIST_FOREACH (peer, &verbs->all_peers, entry) {
            if (peer->packets_unconfirmed && peer->unsignalled) {
                peer->wants_fence = true;
                mark_busy(verbs, peer);
            }
        }
        verbs->packets_unsignalled = false;
    }
    return verbs->packets_unconfirmed > 0;
}

static void post_credits(struct verbs *verbs, struct peer *peer)
{
    struct ibv_send_wr request = send_request(verbs);
    peer->credits_owed -= verbs->window / 2;
    ami_verbs_post(verbs, peer, &request, (struct work){.kind = WORK_PLAIN});
}

/*
 * A write is acknowledged before it reaches memory, but a later read of that host's memory cannot
 * pass it. The same read serves as a probe, and to confirm unsignalled sends.
 */
static void post_fence(struct verbs *verbs, struct peer *peer)
{
    struct ibv_sge span = pool_span(verbs, verbs->sink, sizeof(uint64_t));
    struct ibv_send_wr request = {.sg_list = &span,
                                  .num_sge = 1,
                                  .opcode = IBV_WR_RDMA_READ,
                                  .wr.rdma = {peer->anchor, peer->anchor_key}};
    peer->fenced = peer->unfenced;
    peer->unfenced.first = NULL;
    peer->wants_fence = false;
    peer->fencing = true;
    ami_verbs_post(verbs, peer, &request, (struct work){.kind = WORK_FENCE, .signalled = true});
}

static bool post_data(struct verbs *verbs, struct peer *peer)
{
    if (peer->parked_size && !peer->parked_behind)
        return post_packet(verbs, peer);
    return peer->queued.first && ami_verbs_post_transfer(verbs, peer);
}

bool ami_verbs_push(struct verbs *verbs, struct peer *peer)
{
    unsigned before = peer->posted;
    while (has_room(verbs, peer)) {
        if (peer->wants_fence && !peer->fencing)
            post_fence(verbs, peer);
        else if (peer->credits_owed >= verbs->window / 2)
            post_credits(verbs, peer);
        else if (!post_data(verbs, peer))
            break;
    }
    return peer->posted != before;
}

static void finish_all(struct verbs *verbs, struct transfer_list *list, int status)
{
    struct transfer *transfer;
    while ((transfer = pop_transfer(list)))
        ami_verbs_finish(verbs, transfer, status);
}

static const struct work *release_oldest(struct verbs *verbs, struct peer *peer, int status)
{
    const struct work *work = &peer->work[peer->retired++ % SEND_DEPTH];
    verbs->work_count--;
    if (work->buffer)
        give_buffer(verbs, work->buffer);
    if (work->transfer)
        ami_verbs_finish(verbs, work->transfer, status);
    return work;
}

/* One completion stands for all requests up to the first signalled one. */
void ami_verbs_retire(struct verbs *verbs, struct peer *peer)
{
    const struct work *work;
    do {
        work = release_oldest(verbs, peer, AM_OK);
        if (work->kind == WORK_PACKET) {
            peer->packets_unconfirmed--;
            verbs->packets_unconfirmed--;
        }
    } while (!work->signalled);
    peer->silent_ns = 0;
    if (work->copy_to) {
        memcpy(work->copy_to, work->buffer, work->copy_size);
    } else if (work->kind == WORK_SWAP) {
        ami_verbs_swap_returned(verbs, peer, work->buffer);
    } else if (work->kind == WORK_FENCE) {
        peer->fencing = false;
        finish_all(verbs, &peer->fenced, AM_OK);
    }
}

void ami_verbs_abandon(struct verbs *verbs, struct peer *peer)
{
    while (peer->retired != peer->posted)
        release_oldest(verbs, peer, AM_ERR_PEER);
    finish_all(verbs, &peer->fenced, AM_ERR_PEER);
    finish_all(verbs, &peer->unfenced, AM_ERR_PEER);
    finish_all(verbs, &peer->queued, AM_ERR_PEER);
    drop_packet(verbs, peer);
    verbs->packets_unconfirmed -= peer->packets_unconfirmed;
    peer->packets_unconfirmed = 0;
}
