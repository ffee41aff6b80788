/* Messages that the caller builds in place: in a batch, a packet, or else a pending send. */
#include "am/msg/send.h"

#include "am/msg/relay.h"
#include "am/trace/observe.h"

#include <stdlib.h>

static int find_place(am_t *am, struct reservation *reservation, void **buffer)
{
    struct peer *peer = reservation->peer;
    size_t size = reservation->size, room;
    *buffer =
        reservation->flags & AM_BATCH ? ami_batch_reserve(am, peer, reservation->id, size) : NULL;
    int status = *buffer ? AM_OK : ami_prepare(am, peer);
    if (*buffer || status < 0)
        return status;
    if (PACKET_HEADER_SIZE + size <= peer->link.caps->packet_max &&
        acquire_in_turn(peer, PACKET_HEADER_SIZE + size, &reservation->packet, &room) == AM_OK) {
        *buffer = reservation->packet->body;
        return AM_OK;
    }
    /* Waiting here would let handlers' sends overtake this one, so am_commit waits instead. */
    reservation->pending = ami_pending_create(
        peer, &(struct send_desc){KIND_MESSAGE, reservation->id, .size = size}, 0);
    if (!reservation->pending)
        return AM_ERR_NOMEM;
    *buffer = pending_data(reservation->pending);
    return AM_OK;
}

static int reserve(am_t *am, const char *call, int rank, am_id_t id, size_t size, unsigned flags,
                   void **buffer)
{
    int status = ami_check_message(am, call, rank, id, buffer, size);
    if (status == AM_OK)
        status = ami_admit_message(am, call, rank, size, &flags);
    if (status < 0)
        return status;
    if (flags & RELAY_BIT) {
        *buffer = malloc(size ? size : 1);
        am->send.reservation =
            (struct reservation){NULL, id, size, flags, .to_relay = *buffer, .rank = rank};
        return *buffer ? AM_OK : ami_fail_errno(call);
    }
    am->send.reservation = (struct reservation){peer_of(am, rank), id, size, .flags = flags};
    return find_place(am, &am->send.reservation, buffer);
}

static int commit(am_t *am, size_t used)
{
    struct reservation reservation = am->send.reservation;
    struct peer *peer = reservation.peer;
    if (reservation.to_relay) {
        int status = ami_relay_send(am, reservation.rank, reservation.id, reservation.to_relay,
                                    used, reservation.flags);
        free(reservation.to_relay);
        return status;
    }
    if (reservation.pending) {
        observe_message(am, peer, reservation.id, used, reservation.flags);
        reservation.pending->desc.size = used;
        ami_backlog_add(am, reservation.pending);
        if (!in_handler(am))
            ami_pump(am);
        return ami_flow_wait(am, peer, reservation.flags,
                             awaits_handshake(peer) ? WAIT_FOR_WINDOW : WAIT_UNTIL_COPY_SENT, NULL);
    }
    if (reservation.packet) {
        observe_message(am, peer, reservation.id, used, reservation.flags);
        reservation.packet->id = reservation.id;
        publish(am, peer, next_header(am, peer, KIND_MESSAGE), used);
    } else {
        observe_batched(am);
        ami_batch_commit(am, peer, used);
    }
    return ami_flow_wait(am, peer, reservation.flags, WAIT_FOR_WINDOW, NULL);
}

int am_reserve(am_t *am, int rank, am_id_t id, size_t size, unsigned flags, void **buffer)
{
    ENTER(am);
    if (!buffer)
        return ami_fail(AM_ERR_ARG, "am_reserve: buffer is NULL");
    int status = reserve(am, __func__, rank, id, size, flags, buffer);
    if (status < 0)
        return status;
    attend(am, ATTEND_RESERVED);
    am->send.reservation.locked = am->lock.threaded && lock(am); /* until am_commit */
    allow_fast_paths(am, false);
    return AM_OK;
}

int am_commit(am_t *am, size_t used)
{
    ENTER_AS(am, __func__, 0);
    if (!(am->attention & ATTEND_RESERVED))
        return ami_fail(AM_ERR_STATE, "am_commit: nothing is reserved; call am_reserve first");
    if (used != AM_CANCEL && used > am->send.reservation.size)
        return ami_fail(AM_ERR_ARG, "am_commit: %zu bytes used, but %zu reserved; commit again",
                        used, am->send.reservation.size);
    stop_attending(am, ATTEND_RESERVED);
    if (am->send.reservation.locked)
        unlock(am);
    allow_fast_paths(am, true);
    if (used != AM_CANCEL)
        return commit(am, used);
    free(am->send.reservation.pending);
    free(am->send.reservation.to_relay);
    return AM_OK;
}

static int measure_parts(const struct iovec *parts, int count, size_t *size)
{
    if (count < 0 || (count && !parts))
        return ami_fail(AM_ERR_ARG, "am_sendv: parts is NULL, or their count is negative");
    for (int i = 0; i < count; i++) {
        if (parts[i].iov_len && !parts[i].iov_base)
            return ami_fail(AM_ERR_ARG, "am_sendv: part %d is NULL, but its size is %zu", i,
                            parts[i].iov_len);
        if (__builtin_add_overflow(*size, parts[i].iov_len, size))
            return ami_fail(AM_ERR_ARG, "am_sendv: part %d has %zu bytes; is its size negative?", i,
                            parts[i].iov_len);
    }
    return AM_OK;
}

int am_sendv(am_t *am, int rank, am_id_t id, const struct iovec *parts, int count, unsigned flags)
{
    ENTER(am);
    size_t size = 0;
    void *buffer = NULL;
    int status = measure_parts(parts, count, &size);
    if (status == AM_OK)
        status = reserve(am, __func__, rank, id, size, flags, &buffer);
    if (status != AM_OK)
        return status;
    for (char *to = buffer; count--; to += parts++->iov_len)
        copy_bytes(to, parts->iov_base, parts->iov_len);
    return commit(am, size);
}
