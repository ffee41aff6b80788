/* am_send: an inlined path for one cache line, one for a packet, and the general one. */
#include "am/msg/send.h"

#include "am/bias.h"
#include "am/trace/observe.h"

/* The inlined paths take the bias by which the caller holds the lock, if any, and leave it. */
static inline int sent(struct bias *bias)
{
    if (bias)
        bias_leave(bias);
    return AM_OK;
}

__attribute__((noinline)) static int alert(struct ring_writer *writer, struct bias *bias)
{
    writer->alert(writer);
    return sent(bias);
}

/* These two are for at most one line. This one needs the fast path to be open. */
__attribute__((always_inline)) static inline int write_line(am_t *am, struct peer *peer, am_id_t id,
                                                            const void *data, size_t size,
                                                            struct bias *bias)
{
    struct packet *packet = (struct packet *)(void *)peer->link.ring.cursor;
    uint64_t header = am->origin | (uint64_t)size << PACKET_SIZE_SHIFT;
    am->sent++;
    copy_small(packet->body, data, size);
    packet->id = id;
    ring_look_ahead((char *)packet, RING_LINE);
    return unlikely(ring_publish(&peer->link.ring, (char *)packet, header, RING_LINE))
               ? alert(&peer->link.ring, bias)
               : sent(bias);
}

/* Returns false unless the open batch ends in a run of such messages, with room for one more. */
__attribute__((always_inline)) static inline bool join_run(am_t *am, struct peer *peer, am_id_t id,
                                                           const void *data, size_t size)
{
    struct batch *batch = &peer->batch;
    char *place = batch->cursor;
    if (unlikely((uintptr_t)place >= (uintptr_t)batch->limit) || unlikely(batch->id != id) ||
        unlikely(batch->key != (am->origin | size)))
        return false;
    copy_small(place, data, size);
    batch->cursor = place + run_stride(size);
    ring_look_ahead(place, RING_LINE);
    return true;
}

static int send(am_t *am, struct peer *peer, am_id_t id, const void *data, size_t size,
                unsigned flags)
{
    observe_message(am, peer, id, size, flags);
    /* With threads or an observer, every message comes this way. */
    if (size <= LINE_PAYLOAD && flags & AM_BATCH && join_run(am, peer, id, data, size))
        return AM_OK;
    if (size <= LINE_PAYLOAD && !(flags & AM_BATCH) && fast_path_is_open(peer))
        return write_line(am, peer, id, data, size, NULL);
    if (flags & AM_BATCH && ami_batch_add(am, peer, id, data, size))
        return ami_flow_wait(am, peer, flags, WAIT_FOR_WINDOW, NULL);
    struct send_desc desc = {KIND_MESSAGE, id, .data = data, .size = size};
    bool borrows = may_wait(am, flags) && !(awaits_handshake(peer) && size <= am->settings.window);
    int status = ami_post(am, peer, &desc, borrows ? POST_BORROW : 0);
    if (status < 0)
        return status;
    return ami_flow_wait(am, peer, flags,
                         borrows && peer->pending.first ? WAIT_UNTIL_SENT : WAIT_FOR_WINDOW, NULL);
}

__attribute__((noinline)) static int send_in_general(am_t *am, int rank, am_id_t id,
                                                     const void *data, size_t size, unsigned flags)
{
    ENTER_AS(am, "am_send", ATTEND_RESERVED);
    int status = ami_check_message(am, "am_send", rank, id, data, size);
    if (status == AM_OK)
        status = ami_admit(am, "am_send", peer_of(am, rank), size, flags);
    return status < 0 ? status : send(am, peer_of(am, rank), id, data, size, flags);
}

/* One packet on a clear route: any network's messages, and a ring's longer ones. */
__attribute__((always_inline)) static inline bool
try_packet(am_t *am, int rank, am_id_t id, const void *data, size_t size, unsigned flags)
{
    struct peer *peer = am->peers[rank]; /* a silent one is not connected */
    if (flags & ~AM_TRY || !id || am->flow.pause_count || owes_a_poll(am) ||
        phase_with(am, peer) - peer->phase.sent > PACKET_PHASE_MAX ||
        !post_at_once(am, peer, &(struct send_desc){KIND_MESSAGE, id, .data = data, .size = size}))
        return false;
    if (size <= LINE_PAYLOAD && peer->link.ring.cursor)
        open_fast_path(am, peer);
    return true;
}

__attribute__((noinline)) static int send_packet(am_t *am, int rank, am_id_t id, const void *data,
                                                 size_t size, unsigned flags)
{
    return try_packet(am, rank, id, data, size, flags)
               ? AM_OK
               : send_in_general(am, rank, id, data, size, flags);
}

/* NULL unless the caller has a bias on the lock, and may take the inlined paths. */
__attribute__((always_inline)) static inline struct bias *enter_biased(am_t *am, int rank,
                                                                       const void *data)
{
    struct bias *bias = am && (unsigned)rank < (unsigned)am->size && data ? bias_enter(am) : NULL;
    if (likely(!bias || !(am->attention & ATTEND_RESERVED)))
        return bias;
    bias_leave(bias);
    return NULL;
}

__attribute__((noinline)) static int
send_guarded_packet(am_t *am, int rank, am_id_t id, const void *data, size_t size, unsigned flags)
{
    struct bias *bias = enter_biased(am, rank, data);
    bool left = bias && try_packet(am, rank, id, data, size, flags);
    sent(bias);
    return left ? AM_OK : send_in_general(am, rank, id, data, size, flags);
}

/* For at most one line. */
__attribute__((always_inline)) static inline int send_small(am_t *am, int rank, am_id_t id,
                                                            const void *data, size_t size,
                                                            unsigned flags, struct bias *bias)
{
    struct peer *peer = am->peers[(unsigned)rank]; /* a silent one's paths are closed */
    if (!(flags & ~AM_TRY)) {
        if (likely(fast_path_is_open(peer)) && likely(id))
            return write_line(am, peer, id, data, size, bias);
    } else if (likely((flags & ~AM_TRY) == AM_BATCH) && join_run(am, peer, id, data, size)) {
        return sent(bias);
    }
    if (!bias)
        return send_packet(am, rank, id, data, size, flags);
    bias_leave(bias);
    return send_guarded_packet(am, rank, id, data, size, flags);
}

__attribute__((always_inline)) static inline int
send_biased(am_t *am, int rank, am_id_t id, const void *data, size_t size, unsigned flags)
{
    struct bias *bias = enter_biased(am, rank, data);
    return likely(bias) ? send_small(am, rank, id, data, size, flags, bias)
                        : send_in_general(am, rank, id, data, size, flags);
}

__attribute__((noinline)) static int send_guarded_word(am_t *am, int rank, am_id_t id,
                                                       const void *data, unsigned flags)
{
    return send_biased(am, rank, id, data, sizeof(uint64_t), flags);
}

__attribute__((noinline)) static int send_guarded(am_t *am, int rank, am_id_t id, const void *data,
                                                  size_t size, unsigned flags)
{
    return size <= LINE_PAYLOAD ? send_biased(am, rank, id, data, size, flags)
                                : send_guarded_packet(am, rank, id, data, size, flags);
}

int am_send(am_t *am, int rank, am_id_t id, const void *data, size_t size, unsigned flags)
{
    if (likely(am) && likely((unsigned)rank < am->fast_ranks)) {
        /* One word is the commonest message, and a constant size makes its path a straight line. */
        if (likely(size == sizeof(uint64_t)) && likely(data))
            return send_small(am, rank, id, data, sizeof(uint64_t), flags, NULL);
        if (size <= LINE_PAYLOAD && (data || !size))
            return send_small(am, rank, id, data, size, flags, NULL);
        if (data)
            return send_packet(am, rank, id, data, size, flags);
    }
    return size == sizeof(uint64_t) ? send_guarded_word(am, rank, id, data, flags)
                                    : send_guarded(am, rank, id, data, size, flags);
}
