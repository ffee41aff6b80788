/* am_send and am_reserve, and the pace that outside calls must keep. */
#include "am/send.h"

#include "am/observe.h"
#include "am/operation.h"
#include "am/peers.h"
#include "am/progress.h"

#include <stdlib.h>

#define WINDOWS_BETWEEN_POLLS 4
#define BATCH_PREFETCH 512 /* the reader's cache still has those lines from the last lap */

int ami_check_message(const am_t *am, const char *call, int rank, am_id_t id, const void *data,
                      size_t size)
{
    if (unlikely(rank < 0 || rank >= am->size))
        return ami_fail(AM_ERR_ARG, "%s: there is no rank %d; the job has ranks 0 to %d", call,
                        rank, am->size - 1);
    if (unlikely(!id))
        return ami_fail(AM_ERR_ARG, "%s: id 0 names no handler; use am_register or am_lookup",
                        call);
    if (unlikely(!data && size))
        return ami_fail(AM_ERR_ARG, "%s: data is NULL, but its size is %zu", call, size);
    if (unlikely(size > PTRDIFF_MAX / 2))
        return ami_fail(AM_ERR_ARG, "%s: no buffer has %zu bytes; is the size negative?", call,
                        size);
    return AM_OK;
}

/* A sender that never found a full ring would otherwise never hear that it has been stopped. */
static inline bool owes_a_poll(am_t *am)
{
    uint64_t traffic = am->sent * RING_LINE + am->bulk_bytes;
    if (am->window_polls != am->polls + am->received) {
        am->window_polls = am->polls + am->received;
        am->window_end = traffic + WINDOWS_BETWEEN_POLLS * am->settings.window;
    }
    return traffic > am->window_end;
}

static int find_room(am_t *am, struct peer *peer, size_t size)
{
    if (!in_handler(am) && (ami_is_stopped(am) || peer->operations.bytes > am->settings.window))
        return AM_AGAIN;
    size_t packet_size = smaller(PACKET_HEADER_SIZE + size, peer->link.via->packet_max), room;
    struct packet *packet;
    int status = ami_prepare(am, peer);
    return status < 0 ? status : ami_acquire(peer, packet_size, &packet, &room);
}

static int try_for_room(am_t *am, struct peer *peer, size_t size, unsigned flags)
{
    const struct batch *batch = &peer->batch;
    if (flags & AM_BATCH && batch->start && !batch->parcel &&
        sizeof(struct run) + run_stride(size) <= (size_t)(batch->end - batch->cursor))
        return AM_OK;
    if (!in_handler(am) && owes_a_poll(am))
        ami_progress_without_handlers(am);
    int status = find_room(am, peer, size);
    if (status == AM_AGAIN && !in_handler(am)) {
        if (peer->link.via->ops->network)
            ami_progress_without_handlers(am);
        else
            ami_outbox_pump(am);
        status = find_room(am, peer, size);
    }
    if (status == AM_AGAIN && am->observer)
        ami_observe_refusal(am, peer);
    if (status == AM_AGAIN)
        ami_set_error("no room on the route to a rank; poll, then try again");
    return status;
}

int ami_admit(am_t *am, const char *call, struct peer *peer, size_t size, unsigned flags)
{
    if (unlikely(flags & ~(AM_BATCH | AM_TRY)))
        return ami_fail(AM_ERR_ARG, "%s: flags 0x%x; only AM_BATCH and AM_TRY apply", call, flags);
    if (unlikely(is_gone(peer)))
        return ami_fail_gone(am, peer);
    if (unlikely(flags & AM_TRY))
        return try_for_room(am, peer, size, flags);
    if (unlikely(peer->ordered.first) && in_handler(am) &&
        am->backlog_bytes >= am->settings.backlog_limit) {
        ami_set_error("%s: rank %d's backlog has reached %zu bytes, so a handler's message to rank "
                      "%d was refused; raise AM_BACKLOG_LIMIT",
                      call, am->rank, am->backlog_bytes, peer->link.rank);
        ami_defer_failure(am, AM_ERR_LIMIT);
        return AM_ERR_LIMIT;
    }
    return AM_OK;
}

struct pace_goal {
    const struct peer *peer;
    uint64_t parcels, operations_left;
    enum pace pace;
};

/* Each test has an end of its own, since handlers may keep the queues long. */
static bool may_go_on(const am_t *am, const struct pace_goal *goal)
{
    const struct peer *peer = goal->peer;
    size_t window = am->settings.window;
    if (is_gone(peer))
        return true;
    if (peer->parcels_out < goal->parcels &&
        (goal->pace == PACE_UNTIL_SENT || peer->backlog.bytes > window))
        return false;
    if (peer->operations.bytes > window && peer->operations.left < goal->operations_left)
        return false;
    return !ami_is_stopped(am);
}

static void open_fast_path(am_t *am, struct peer *peer)
{
    if (peer->ordered.first || peer->batch.start || am->stop_count || peer->lost ||
        peer->sent_phase != phase_with(am, peer))
        return;
    peer->fast_limit = peer->link.ring.limit;
    if (!peer->in_fast_list) {
        peer->in_fast_list = true;
        peer->next_fast = am->fast_peers;
        am->fast_peers = peer;
    }
}

int ami_pace(am_t *am, struct peer *peer, unsigned flags, enum pace pace, am_counter_t *counter)
{
    open_fast_path(am, peer);
    if (in_handler(am))
        return AM_OK;
    struct pace_goal goal = {peer, peer->parcels_in,
                             peer->operations.left + am->settings.window / 2, pace};
    int status = AM_OK;
    if (!(flags & AM_TRY) && unlikely(owes_a_poll(am) || !may_go_on(am, &goal))) {
        bool guard = counter && counter->done && counter->pending;
        if (guard)
            ami_counter_raise(am, counter);
        struct wait wait = {.for_what = "room to send to", .on_whom = peer};
        do
            ami_wait_step(am, &wait);
        while (!may_go_on(am, &goal));
        ami_wait_end(am, &wait);
        if (guard)
            ami_counter_lower(am, counter, AM_OK);
        if (pace == PACE_UNTIL_SENT && peer->parcels_out < goal.parcels)
            status = ami_fail_gone(am, peer);
    }
    am->stop_mark = am->stop_serial;
    return status;
}

static int send(am_t *am, struct peer *peer, am_id_t id, const void *data, size_t size,
                unsigned flags)
{
    bool waits = may_wait(am, flags);
    observe_message(am, peer, id, size, flags);
    if (flags & AM_BATCH && ami_batch_add(am, peer, id, data, size))
        return ami_pace(am, peer, flags, PACE_WINDOW, NULL);
    struct letter letter = {KIND_MESSAGE, id, .data = data, .size = size};
    int status = ami_post(am, peer, &letter, waits ? POST_BORROW : 0, NULL);
    if (status < 0)
        return status;
    return ami_pace(am, peer, flags, status == POST_QUEUED ? PACE_UNTIL_SENT : PACE_WINDOW, NULL);
}

__attribute__((noinline)) static int send_in_general(am_t *am, int rank, am_id_t id,
                                                     const void *data, size_t size, unsigned flags)
{
    ENTER_AS(am, "am_send", ATTEND_RESERVED);
    int status = ami_check_message(am, "am_send", rank, id, data, size);
    if (status == AM_OK)
        status = ami_admit(am, "am_send", &am->peers[rank], size, flags);
    return status < 0 ? status : send(am, &am->peers[rank], id, data, size, flags);
}

/* One packet on a clear route: any network's messages, and a ring's longer ones. */
__attribute__((noinline)) static int send_packet(am_t *am, int rank, am_id_t id, const void *data,
                                                 size_t size, unsigned flags)
{
    struct peer *peer = &am->peers[rank];
    if (flags & ~AM_TRY || !id || am->stop_count || owes_a_poll(am) ||
        phase_with(am, peer) - peer->sent_phase > PACKET_PHASE_MAX ||
        !post_at_once(am, peer, &(struct letter){KIND_MESSAGE, id, .data = data, .size = size}))
        return send_in_general(am, rank, id, data, size, flags);
    if (size <= LINE_PAYLOAD && peer->link.ring.cursor)
        open_fast_path(am, peer);
    return AM_OK;
}

__attribute__((noinline)) static int alert(struct ring_writer *writer)
{
    writer->alert(writer);
    return AM_OK;
}

/* For at most one line. */
__attribute__((always_inline)) static inline int
send_small(am_t *am, int rank, am_id_t id, const void *data, size_t size, unsigned flags)
{
    struct peer *peer = &am->peers[(unsigned)rank];
    if (!(flags & ~AM_TRY)) {
        struct packet *packet = (struct packet *)(void *)peer->link.ring.cursor;
        if (likely(fast_path_is_open(peer)) && likely(id)) {
            uint64_t header = am->origin | (uint64_t)size << PACKET_SIZE_SHIFT;
            am->sent++;
            copy_small(packet->body, data, size);
            packet->id = id;
            return unlikely(ring_publish(&peer->link.ring, (char *)packet, header, RING_LINE))
                       ? alert(&peer->link.ring)
                       : AM_OK;
        }
    } else if (likely((flags & ~AM_TRY) == AM_BATCH)) {
        struct batch *batch = &peer->batch;
        char *place = batch->cursor;
        if (likely((uintptr_t)place < (uintptr_t)batch->limit) && likely(batch->id == id) &&
            likely(batch->key == (am->origin | size))) {
            copy_small(place, data, size);
            batch->cursor = place + run_stride(size);
            prefetch_for_write(place + BATCH_PREFETCH);
            return AM_OK;
        }
    }
    return send_packet(am, rank, id, data, size, flags);
}

int am_send(am_t *am, int rank, am_id_t id, const void *data, size_t size, unsigned flags)
{
    if (likely(am) && likely((unsigned)rank < am->fast_ranks)) {
        /* One word is the commonest message, and a constant size makes its path a straight line. */
        if (likely(size == sizeof(uint64_t)) && likely(data))
            return send_small(am, rank, id, data, sizeof(uint64_t), flags);
        if (size <= LINE_PAYLOAD && (data || !size))
            return send_small(am, rank, id, data, size, flags);
        if (data)
            return send_packet(am, rank, id, data, size, flags);
    }
    return send_in_general(am, rank, id, data, size, flags);
}

static int find_place(am_t *am, struct reservation *reservation, void **buffer)
{
    struct peer *peer = reservation->peer;
    size_t size = reservation->size, room;
    *buffer =
        reservation->flags & AM_BATCH ? ami_batch_reserve(am, peer, reservation->id, size) : NULL;
    int status = *buffer ? AM_OK : ami_prepare(am, peer);
    if (*buffer || status < 0)
        return status;
    if (PACKET_HEADER_SIZE + size <= peer->link.via->packet_max &&
        ami_acquire(peer, PACKET_HEADER_SIZE + size, &reservation->packet, &room) == AM_OK) {
        *buffer = reservation->packet->body;
        return AM_OK;
    }
    /* Waiting here would let handlers' sends overtake this one, so am_commit waits instead. */
    reservation->parcel =
        ami_parcel_create(peer, &(struct letter){KIND_MESSAGE, .id = reservation->id}, size);
    if (!reservation->parcel)
        return AM_ERR_NOMEM;
    *buffer = parcel_data(reservation->parcel);
    return AM_OK;
}

int am_reserve(am_t *am, int rank, am_id_t id, size_t size, unsigned flags, void **buffer)
{
    ENTER(am);
    if (!buffer)
        return ami_fail(AM_ERR_ARG, "am_reserve: buffer is NULL");
    int status = ami_check_message(am, __func__, rank, id, buffer, size);
    if (status == AM_OK)
        status = ami_admit(am, __func__, &am->peers[rank], size, flags);
    if (status < 0)
        return status;
    am->reservation = (struct reservation){&am->peers[rank], id, size, flags, NULL, NULL};
    status = find_place(am, &am->reservation, buffer);
    if (status < 0)
        return status;
    am->attention |= ATTEND_RESERVED;
    if (am->threads)
        ami_lock(am); /* until am_commit */
    am->fast_ranks = 0;
    return AM_OK;
}

int am_commit(am_t *am, size_t used)
{
    ENTER_AS(am, __func__, 0);
    if (!(am->attention & ATTEND_RESERVED))
        return ami_fail(AM_ERR_STATE, "am_commit: nothing is reserved; call am_reserve first");
    struct reservation reservation = am->reservation;
    struct peer *peer = reservation.peer;
    if (used != AM_CANCEL && used > reservation.size)
        return ami_fail(AM_ERR_ARG, "am_commit: %zu bytes used, but %zu reserved; commit again",
                        used, reservation.size);
    am->attention &= ~ATTEND_RESERVED;
    if (am->threads)
        ami_unlock(am);
    if (!am->guarded)
        am->fast_ranks = (unsigned)am->size;

    if (used == AM_CANCEL) {
        free(reservation.parcel);
        return AM_OK;
    }
    observe_message(am, peer, reservation.id, used, reservation.flags);
    if (reservation.parcel) {
        reservation.parcel->letter.data = parcel_data(reservation.parcel);
        reservation.parcel->letter.size = used;
        ami_parcel_queue(am, reservation.parcel);
        if (!in_handler(am))
            ami_outbox_pump(am);
        return ami_pace(am, peer, reservation.flags, PACE_UNTIL_SENT, NULL);
    }
    if (reservation.packet) {
        reservation.packet->id = reservation.id;
        publish(am, peer, next_header(am, peer, KIND_MESSAGE), used);
    } else {
        ami_batch_commit(peer, used);
    }
    return ami_pace(am, peer, reservation.flags, PACE_WINDOW, NULL);
}
