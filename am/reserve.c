/* Messages that the caller builds in place: in a batch, a packet, or else a parcel. */
#include "am/send.h"

#include "am/observe.h"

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
    if (PACKET_HEADER_SIZE + size <= peer->link.via->packet_max &&
        acquire_in_turn(peer, PACKET_HEADER_SIZE + size, &reservation->packet, &room) == AM_OK) {
        *buffer = reservation->packet->body;
        return AM_OK;
    }
    /* Waiting here would let handlers' sends overtake this one, so am_commit waits instead. */
    reservation->parcel =
        ami_parcel_create(peer, &(struct letter){KIND_MESSAGE, reservation->id, .size = size}, 0);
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
    if (!am->guarded) /* else it is 0 already, and other threads read it */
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
