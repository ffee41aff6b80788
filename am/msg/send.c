/* am_send: an inlined path for one cache line, one for a packet, and the general one. */
#include "am/msg/send.h"

#include "am/msg/relay.h"
#include "am/msg/stage.h"
#include "am/trace/observe.h"

/* How an inlined path ends. The general one shares these, and holds the lock in its own way. */
static inline int sent(am_t *am, bool inlined)
{
    if (inlined)
        end_inlined_send(am);
    return AM_OK;
}

__attribute__((noinline)) static int alert(am_t *am, struct ring_writer *writer, bool inlined)
{
    writer->alert(writer);
    return sent(am, inlined);
}

/* These two are for at most one line. This one needs the fast path to be open. */
__attribute__((always_inline)) static inline int
write_line(am_t *am, struct peer *peer, am_id_t id, const void *data, size_t size, bool inlined)
{
    struct packet *packet = (struct packet *)(void *)peer->link.ring.cursor;
    uint64_t header = am->origin | (uint64_t)size << PACKET_SIZE_SHIFT;
    am->sent++;
    copy_small(packet->body, data, size);
    packet->id = id;
    ring_look_ahead((char *)packet, RING_LINE);
    return unlikely(ring_publish(&peer->link.ring, (char *)packet, header, RING_LINE))
               ? alert(am, &peer->link.ring, inlined)
               : sent(am, inlined);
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

/* One packet on a clear route: any network's messages, and a ring's longer ones. */
__attribute__((always_inline)) static inline bool
post_packet(am_t *am, struct peer *peer, am_id_t id, const void *data, size_t size)
{
    return !owes_a_poll(am) && phase_with(am, peer) - peer->phase.sent <= PACKET_PHASE_MAX &&
           post_at_once(am, peer,
                        &(struct send_desc){KIND_MESSAGE, id, .data = data, .size = size});
}

/* Returns whether it has left too, as quickly as it would have without the observer. */
__attribute__((noinline)) static bool send_observed(am_t *am, struct peer *peer, am_id_t id,
                                                    const void *data, size_t size, unsigned flags)
{
    observe_message(am, peer, id, size, flags);
    return !am->flow.pause_count && post_packet(am, peer, id, data, size);
}

/* With threads that contend, every message comes this way. */
static int send(am_t *am, struct peer *peer, am_id_t id, const void *data, size_t size,
                unsigned flags)
{
    if (flags & AM_BATCH) {
        observe_batched(am);
        if (size <= LINE_PAYLOAD && join_run(am, peer, id, data, size))
            return AM_OK;
        if (ami_batch_add(am, peer, id, data, size))
            return ami_flow_wait(am, peer, flags, WAIT_FOR_WINDOW, NULL);
    } else if (size <= LINE_PAYLOAD && fast_path_is_open(peer)) {
        return write_line(am, peer, id, data, size, false);
    }
    if (unlikely(am->observer) && send_observed(am, peer, id, data, size, flags))
        return AM_OK;
    struct send_desc desc = {KIND_MESSAGE, id, .data = data, .size = size};
    return ami_post_and_wait(am, peer, &desc, flags);
}

__attribute__((noinline)) static int send_in_general(am_t *am, int rank, am_id_t id,
                                                     const void *data, size_t size, unsigned flags)
{
    ENTER_AS(am, "am_send", ATTEND_RESERVED);
    int status = ami_check_message(am, "am_send", rank, id, data, size);
    if (status == AM_OK)
        status = ami_admit_message(am, "am_send", rank, size, &flags);
    if (status < 0)
        return status;
    return flags & RELAY_BIT ? ami_relay_send(am, rank, id, data, size, flags)
                             : send(am, peer_of(am, rank), id, data, size, flags);
}

__attribute__((always_inline)) static inline bool
try_packet(am_t *am, int rank, am_id_t id, const void *data, size_t size, unsigned flags)
{
    struct peer *peer = am->peers[rank]; /* a silent one is not connected */
    if (flags & ~AM_TRY || !id || am->flow.brakes || !post_packet(am, peer, id, data, size))
        return false;
    if (size <= LINE_PAYLOAD && peer->link.ring.cursor)
        open_fast_path(am, peer);
    return true;
}

__attribute__((noinline)) static int send_packet(am_t *am, int rank, am_id_t id, const void *data,
                                                 size_t size, unsigned flags)
{
    bool left = try_packet(am, rank, id, data, size, flags);
    end_inlined_send(am);
    return left ? AM_OK : send_in_general(am, rank, id, data, size, flags);
}

/* For at most one line, in a job that relays. */
__attribute__((noinline)) static int send_relayed(am_t *am, int rank, am_id_t id, const void *data,
                                                  size_t size, unsigned flags)
{
    const struct destination *to = am->relay.destinations ? &am->relay.destinations[rank] : NULL;
    bool added =
        likely(to) && (to->is_direct ? join_run(am, am->peers[rank], id, data, size)
                                     : !to->is_checked && stage_add(am, rank, id, data, size));
    end_inlined_send(am);
    return likely(added) ? AM_OK : send_in_general(am, rank, id, data, size, flags);
}

/* For at most one line. */
__attribute__((always_inline)) static inline int
send_small(am_t *am, int rank, am_id_t id, const void *data, size_t size, unsigned flags)
{
    struct peer *peer = am->peers[(unsigned)rank]; /* a silent one's paths are closed */
    if (!(flags & ~AM_TRY)) {
        if (likely(fast_path_is_open(peer)) && likely(id))
            return write_line(am, peer, id, data, size, true);
    } else if (likely((flags & am->route_flags) == AM_BATCH)) {
        if (join_run(am, peer, id, data, size))
            return sent(am, true);
    } else if ((flags & ~AM_TRY) == AM_RELAY) {
        return send_relayed(am, rank, id, data, size, flags);
    }
    return send_packet(am, rank, id, data, size, flags);
}

int am_send(am_t *am, int rank, am_id_t id, const void *data, size_t size, unsigned flags)
{
    if (likely(am) && likely(begin_inlined_send(am))) {
        if (likely((unsigned)rank < am->fast_ranks)) {
            /* One word is the commonest message, and a constant size gives it a straight line. */
            if (likely(size == sizeof(uint64_t)) && likely(data))
                return send_small(am, rank, id, data, sizeof(uint64_t), flags);
            if (size <= LINE_PAYLOAD && (data || !size))
                return send_small(am, rank, id, data, size, flags);
            if (data)
                return send_packet(am, rank, id, data, size, flags);
        }
        end_inlined_send(am);
    }
    return send_in_general(am, rank, id, data, size, flags);
}
