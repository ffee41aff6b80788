/*
 * A peer's send queue: packets and completions.
 *
 * A packet is one send, whose immediate data holds the sender's rank and the credits that it
 * returns. An empty send returns them when half a window is owed and no packet is going back.
 */
#include "transport/verbs/state.h"

#include <endian.h>
#include <errno.h>
#include <stdlib.h>

#define SIGNAL_EVERY 16

static bool is_atomic(const struct work *work)
{
    return work->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD || work->opcode == IBV_WR_ATOMIC_CMP_AND_SWP;
}

static void post_to_device(struct verbs_peer *peer, unsigned slot)
{
    struct work *work = &peer->work[slot];
    struct ibv_send_wr request = {
        .wr_id = pack_id((struct work_id){ID_WORK, slot, peer->out.epoch, peer->rank}),
        .sg_list = &work->local,
        .num_sge = work->local.length > 0,
        .opcode = work->opcode,
        .send_flags =
            (work->inlined ? IBV_SEND_INLINE : 0) | (work->signalled ? IBV_SEND_SIGNALED : 0),
        .imm_data = work->immediate,
    };
    if (is_atomic(work)) {
        request.wr.atomic.remote_addr = work->address + work->key->shift;
        request.wr.atomic.compare_add = work->compare_add;
        request.wr.atomic.swap = work->swap;
        request.wr.atomic.rkey = work->key->rkey;
    } else if (work->key) {
        request.wr.rdma.remote_addr = work->address + work->key->shift;
        request.wr.rdma.rkey = work->key->rkey;
    } else if (work->kind == WORK_FENCE) {
        request.wr.rdma.rkey = peer->address->fence_key;
    }
    struct ibv_send_wr *refused;
    int error = ibv_post_send(peer->out.qp, &request, &refused);
    if (unlikely(error)) {
        errno = error;
        ami_verbs_fail(peer, "verbs could not post a request to it: %m");
    }
}

/* The peer's NIC answers these only once all earlier writes have reached memory. */
static bool is_read(const struct work *work)
{
    return work->opcode == IBV_WR_RDMA_READ || is_atomic(work);
}

void ami_verbs_post(struct verbs_peer *peer, const struct work *work)
{
    struct verbs *verbs = peer->verbs;
    unsigned slot = peer->posted++ % SEND_DEPTH;
    /* An idle link keeps its unsignalled requests, so those must not hold anything scarce. */
    bool signalled = peer->wants_signal || work->buffer || is_read(work) ||
                     peer->unsignalled + 1 == SIGNAL_EVERY ||
                     verbs->work_count >= verbs->work_limit / 2;
    peer->work[slot] = *work;
    peer->work[slot].signalled = signalled;
    post_to_device(peer, slot);
    peer->wants_signal = false;
    peer->unsignalled = signalled ? 0 : peer->unsignalled + 1;
    peer->buffers_posted += work->buffer != NULL;
    verbs->work_count++;
}

void ami_verbs_repeat_work(struct verbs_peer *peer)
{
    for (unsigned position = peer->retired; position != peer->posted; position++)
        post_to_device(peer, position % SEND_DEPTH);
}

static struct work send_of(const struct verbs_peer *peer, unsigned credits)
{
    uint32_t word = credits << RANK_BITS | (uint32_t)peer->verbs->transport.env->rank;
    return (struct work){.opcode = IBV_WR_SEND_WITH_IMM, .immediate = htobe32(word)};
}

/* Takes the owed credits along. */
static struct work next_send(struct verbs_peer *peer)
{
    struct work work = send_of(peer, peer->credits_owed);
    peer->credits_owed = 0;
    return work;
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
    char *packet = peer->packet, *kept = NULL;
    bool inlined = size <= peer->inline_max;
    /* A packet has to be sent again if the key of a transfer before it is refused. */
    if (!inlined || peer->transfers.first) {
        /* A peer that has stopped answering must not come to hold the whole pool. */
        if (peer->buffers_posted > peer->verbs->free_count)
            return false;
        kept = packet == peer->spare ? take_buffer(peer->verbs, 0) : packet;
        if (!kept)
            return false;
        if (kept != packet)
            packet = memcpy(kept, packet, size);
        peer->packet = NULL;
    }
    struct work work = next_send(peer);
    work.kind = WORK_PACKET;
    work.inlined = inlined;
    work.local = pool_span(peer->verbs, packet, size);
    work.buffer = kept;
    ami_verbs_post(peer, &work);
    drop_packet(peer);
    peer->verbs->packets_unsignalled = true;
    return true;
}

int ami_verbs_acquire(struct link *link, size_t least, void **buffer, size_t *room)
{
    (void)least;
    struct verbs *verbs = as_verbs(link->via);
    struct verbs_peer *peer = verbs->peers[link->rank];
    peer->sent_lately = true;
    peer->owes_hand_back = false;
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
    if (unlikely(link_state(link) != LINK_CONNECTED))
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

/*
 * A write is acknowledged before it reaches memory, but a later read cannot pass it. This reads a
 * byte of the library's, since the handler of a notice may have released what was written.
 */
static struct work fence_of(const struct verbs_peer *peer)
{
    return (struct work){WORK_FENCE, IBV_WR_RDMA_READ, .signalled = true,
                         .local = pool_span(peer->verbs, pool_at(peer->verbs, 0), 1)};
}

/* Posts the most urgent request that can go now, if there is one. */
static bool post_next(struct verbs_peer *peer)
{
    if (peer->parked_size && post_packet(peer))
        return true;
    struct work work = {.opcode = IBV_WR_RDMA_WRITE}; /* empty, it needs no key: a probe */
    if (peer->owes_confirm) {
        work = next_send(peer);
        work.kind = WORK_PACKET;
        peer->owes_confirm = false;
        peer->wants_signal = true;
    } else if (owes_credits(peer)) {
        work = next_send(peer);
    } else if (peer->owes_hand_back && peer->credits > peer->credits_kept) {
        work = send_of(peer, CREDITS_HANDED_BACK | (peer->credits - peer->credits_kept));
        peer->credits = peer->credits_kept;
        peer->owes_hand_back = false;
    } else if (peer->unfenced && !peer->fencing) {
        work = fence_of(peer);
        peer->unfenced = false;
        peer->fencing = true;
    } else if (ami_verbs_post_transfer(peer)) {
        return true;
    } else if (!peer->wants_signal) {
        return false;
    }
    ami_verbs_post(peer, &work);
    return true;
}

static bool has_more_to_post(const struct verbs_peer *peer)
{
    return peer->parked_size || peer->owes_confirm || owes_credits(peer) || peer->transfers.first ||
           peer->wants_signal;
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
        peer->busy = peer->sendable && has_more_to_post(peer);
        if (peer->busy)
            STAILQ_INSERT_TAIL(place, peer, busy_entry);
    }
    STAILQ_CONCAT(&verbs->busy, &stuck);
    STAILQ_CONCAT(&verbs->busy, &served);
    return verbs->work_count != before;
}

static void release_buffer(struct verbs_peer *peer, const struct work *work)
{
    if (!work->buffer)
        return;
    give_buffer(peer->verbs, work->buffer);
    peer->buffers_posted--;
}

/* The work and its buffer keep their contents until the next post. */
static const struct work *release_oldest(struct verbs_peer *peer)
{
    const struct work *work = &peer->work[peer->retired++ % SEND_DEPTH];
    peer->verbs->work_count--;
    peer->verbs->packets_unconfirmed -= work->kind == WORK_PACKET;
    release_buffer(peer, work);
    return work;
}

/* Those were not signalled, so nothing waits for them. */
static void release_all_before(struct verbs_peer *peer, unsigned slot)
{
    while (peer->retired % SEND_DEPTH != slot)
        release_oldest(peer);
}

void ami_verbs_retire(struct verbs_peer *peer, unsigned slot)
{
    release_all_before(peer, slot);
    unsigned position = peer->retired;
    const struct work *work = release_oldest(peer);
    peer->silent_ns = 0;
    if (work->kind == WORK_FENCE)
        peer->fencing = false;
    if (work->kind == WORK_SWAP)
        ami_verbs_end_swap(peer, work->buffer, position);
    if (work->copy_to)
        memcpy(work->copy_to, work->buffer, work->local.length);
    if (is_read(work))
        ami_verbs_finish_transfers(peer, position);
}

void ami_verbs_take_refusal(struct verbs_peer *peer, unsigned slot)
{
    struct remote_key *key = peer->work[slot].key;
    release_all_before(peer, slot);
    peer->sendable = false;
    /* The requests with that key keep their places as fences, which earlier puts may rely on. */
    for (unsigned position = peer->retired; position != peer->posted; position++) {
        struct work *work = &peer->work[position % SEND_DEPTH];
        work->signalled = true;
        if (work->key != key)
            continue;
        peer->swapping &= work->kind != WORK_SWAP;
        release_buffer(peer, work);
        *work = fence_of(peer);
    }
    peer->unsignalled = 0;
    ami_verbs_renew(peer);
    ami_verbs_refuse_transfers(peer, key);
}

void ami_verbs_abandon(struct verbs_peer *peer)
{
    while (peer->retired != peer->posted)
        release_oldest(peer);
    peer->verbs->packets_unconfirmed -= (peer->parked_size > 0) + peer->owes_confirm;
    peer->owes_confirm = false;
    drop_packet(peer);
}
