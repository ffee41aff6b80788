/*
 * A message carries one packet, or several small ones that had to wait. Nothing is injected: only a
 * completion shows that a message no longer needs this rank's calls.
 */
#include "transport/ofi/state.h"

#include "base/pages.h"

#include <string.h>

#define BYTES_ON_THEIR_WAY ((size_t)1 << 20) /* in the buffers of one link */
#define JOINED_MAX 2048 /* a packet up to this size is worth copying to share a message */

static bool has_spare_room(const struct ofi_peer *peer)
{
    return peer->buffers * peer->ofi->provider.message_max < BYTES_ON_THEIR_WAY;
}

int ami_ofi_acquire(struct link *link, size_t least, void **buffer, size_t *room)
{
    (void)least;
    struct ofi_peer *peer = link->context;
    if (unlikely(!has_spare_room(peer))) {
        ami_ofi_collect(peer->ofi);
        ami_ofi_send_waiting(peer);
        if (!has_spare_room(peer) || !is_live(peer))
            return AM_AGAIN;
    }
    int status = peer->current ? AM_OK : ami_ofi_take_buffer(peer->ofi, &peer->current);
    if (unlikely(status < 0))
        return peer->buffers ? AM_AGAIN : status;
    *buffer = peer->current->packets;
    *room = link->caps->packet_max;
    return AM_OK;
}

static void count_buffer(struct ofi_peer *peer, int change)
{
    peer->buffers += (unsigned)change;
    peer->ofi->buffers += peer->closed ? 0 : (size_t)change;
}

static void release(struct ofi_peer *peer, struct work *work)
{
    count_buffer(peer, -1);
    push_spare(&peer->ofi->spare_buffers, work);
}

static bool post(struct ofi_peer *peer, struct buffer *buffer, enum message_kind kind)
{
    struct ofi *ofi = peer->ofi;
    buffer->work.kind = WORK_SEND;
    buffer->work.peer = peer;
    buffer->head = (struct head){ofi->base.env->job,
                                 (uint32_t)kind << RANK_BITS | (uint32_t)ofi->base.env->rank,
                                 peer->next_out, peer->credits_freed};
    ssize_t error = fi_send(ofi->ep[LANE_PACKETS], &buffer->head, buffer->size,
                            descriptor_of(buffer->mr), peer->at[LANE_PACKETS], buffer);
    if (unlikely(error)) {
        if (error != -FI_EAGAIN)
            ami_ofi_fail_peer(peer, ami_fi.strerror((int)-error));
        else if (!peer->closed || peer->keepalive.fd >= 0)
            retry_later(peer);
        return false;
    }
    peer->credits_told = peer->credits_freed;
    peer->owes_ping = false;
    peer->next_out += kind != MESSAGE_CREDITS;
    return true;
}

static bool post_bare(struct ofi_peer *peer, enum message_kind kind)
{
    struct buffer *buffer;
    if (ami_ofi_take_buffer(peer->ofi, &buffer) < 0) {
        if (!peer->ofi->buffers)
            ami_ofi_fail_peer(peer, am_last_error());
        retry_later(peer);
        return false;
    }
    buffer->size = sizeof buffer->head;
    count_buffer(peer, 1);
    if (post(peer, buffer, kind))
        return true;
    release(peer, &buffer->work);
    return false;
}

static bool post_packets(struct ofi_peer *peer)
{
    bool moved = false;
    for (struct buffer *buffer; (buffer = (struct buffer *)peer->unsent.first); moved = true) {
        uint16_t spent = (uint16_t)(peer->credits_spent + credits_for(buffer->size));
        if ((uint16_t)(spent - peer->credits_returned) > WINDOW_CREDITS ||
            !post(peer, buffer, MESSAGE_PACKETS))
            break;
        peer->credits_spent = spent;
        pop_work(&peer->unsent);
    }
    return moved;
}

bool ami_ofi_send_waiting(struct ofi_peer *peer)
{
    if (unlikely(peer->owes_close))
        return !(peer->owes_close = !post_bare(peer, MESSAGE_CLOSE));
    if (unlikely(!is_live(peer)))
        return false;
    if (unlikely(peer->owes_hello)) {
        peer->owes_hello = !post_bare(peer, MESSAGE_HELLO);
        ami_ofi_report_if_connected(peer);
        return !peer->owes_hello;
    }
    bool moved = post_packets(peer);
    return (unlikely(owes_credits(peer)) && post_bare(peer, MESSAGE_CREDITS)) || moved;
}

static bool join_unsent(struct ofi_peer *peer, const char *packet, size_t size)
{
    struct buffer *last = peer->unsent.first ? (struct buffer *)peer->unsent.last : NULL;
    if (!last || size > JOINED_MAX ||
        round_up(last->size, 8) + size > peer->ofi->provider.message_max)
        return false;
    char *message = (char *)last + offsetof(struct buffer, head);
    memset(message + last->size, 0, 8);
    memcpy(message + round_up(last->size, 8), packet, size);
    last->size = round_up(last->size, 8) + size;
    return true;
}

/* The small packets that handlers send wait for the end of the poll, and travel together. */
void ami_ofi_publish(struct link *link, uint64_t header, size_t size)
{
    struct ofi_peer *peer = link->context;
    struct buffer *buffer = peer->current;
    memcpy(buffer->packets, &header, sizeof header);
    if (unlikely(!is_live(peer)) || join_unsent(peer, buffer->packets, size))
        return;
    buffer->size = sizeof buffer->head + size;
    peer->current = NULL;
    count_buffer(peer, 1);
    append_work(&peer->unsent, &buffer->work);
    if (peer->ofi->delivering && size <= JOINED_MAX)
        mark_busy(peer);
    else
        post_packets(peer);
}

void ami_ofi_end_send(struct buffer *buffer)
{
    struct ofi_peer *peer = buffer->work.peer;
    if (unlikely(buffer->work.error))
        ami_ofi_fail_peer(peer, ami_fi.strerror(buffer->work.error));
    release(peer, &buffer->work);
}

void ami_ofi_forget_packets(struct ofi_peer *peer)
{
    for (struct work *work; (work = pop_work(&peer->unsent));)
        release(peer, work);
}
