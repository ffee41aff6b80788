/* Messages from all peers fill one set of buffers. No provider promises that they end in order. */
#include "transport/ofi/state.h"

#include "base/pages.h"

#include <string.h>

#define RECEIVE_BYTES ((size_t)1028 << 10)

struct early_message {
    struct early_message *next;
    size_t size;
    struct head head;
    char packets[];
};

int ami_ofi_open_receives(struct ofi *ofi)
{
    size_t count =
        smaller(RECEIVE_BYTES / ofi->provider.message_max, ofi->provider.info->rx_attr->size);
    for (struct buffer *buffer; count > 0; count--) {
        int status = ami_ofi_take_buffer(ofi, &buffer);
        if (status < 0)
            return status;
        buffer->work.kind = WORK_RECEIVE;
        append_work(&ofi->unposted, &buffer->work);
    }
    ami_ofi_post_receives(ofi);
    return AM_OK;
}

void ami_ofi_post_receives(struct ofi *ofi)
{
    for (struct buffer *buffer; (buffer = (struct buffer *)ofi->unposted.first);) {
        if (fi_recv(ofi->ep[LANE_PACKETS], &buffer->head, ofi->provider.message_max,
                    descriptor_of(buffer->mr), FI_ADDR_UNSPEC, buffer) != 0) {
            ofi->must_retry = true;
            return;
        }
        pop_work(&ofi->unposted);
    }
}

static void deliver(const struct ofi_peer *peer, const char *packets, size_t size)
{
    const struct transport_env *env = peer->ofi->base.env;
    for (size_t at = 0, length; at + PACKET_HEADER_SIZE <= size; at += round_up(length, 8)) {
        uint64_t header;
        memcpy(&header, packets + at, sizeof header);
        length = smaller(size - at, PACKET_HEADER_SIZE + (header >> PACKET_SIZE_SHIFT));
        env->deliver(env->core, peer->link->rank, packets + at, length);
    }
}

static void take_in_turn(struct ofi_peer *peer, const struct head *head, const char *packets,
                         size_t size)
{
    enum message_kind kind = head->kind_and_rank >> RANK_BITS;
    peer->next_in++;
    if (unlikely(kind == MESSAGE_HELLO)) {
        peer->heard = true;
        ami_ofi_report_if_connected(peer);
        /* A rank that was taken for dead has come back. It would take silence for computing. */
        if (peer->closed && link_state(peer->link) == LINK_DEAD) {
            peer->owes_close = true;
            mark_busy(peer);
        }
    } else if (unlikely(kind == MESSAGE_CLOSE)) {
        peer->heard_close = true;
        ami_ofi_fail_peer(peer, "it has closed the link");
    } else if (likely(!peer->closed)) {
        peer->credits_freed += credits_for(size);
        if (unlikely(owes_credits(peer)))
            mark_busy(peer);
        deliver(peer, packets, size - sizeof *head);
    }
}

static void keep_early(struct ofi_peer *peer, const struct buffer *buffer)
{
    uint16_t lead = (uint16_t)(buffer->head.sequence - peer->next_in);
    size_t size = buffer->size - sizeof buffer->head;
    struct early_message *early = lead <= INT16_MAX ? malloc(sizeof *early + size) : NULL;
    if (!early) {
        ami_ofi_fail_peer(peer, "too many of its packets came out of order");
        return;
    }
    struct early_message **place = &peer->early;
    while (*place && (uint16_t)((*place)->head.sequence - peer->next_in) < lead)
        place = &(*place)->next;
    *early = (struct early_message){*place, buffer->size, buffer->head};
    memcpy(early->packets, buffer->packets, size);
    *place = early;
}

/* NULL if the message is to be ignored, as one from a job that has a dead rank's address is. */
static struct ofi_peer *sender_of(struct ofi *ofi, const struct buffer *buffer)
{
    const struct transport_env *env = ofi->base.env;
    int rank = (int)(buffer->head.kind_and_rank & RANK_MASK);
    if (unlikely(buffer->size < sizeof buffer->head || buffer->head.job != env->job ||
                 rank >= env->size))
        return NULL;
    if (unlikely(!ofi->peers[rank]) && !ofi->closing)
        env->requested(env->core, rank);
    struct ofi_peer *peer;
    if (unlikely(!ofi->peers[rank]) && !ofi->closing &&
        link_state(env->link(env->core, rank)) == LINK_DEAD &&
        ami_ofi_peer_of(ofi, env->link(env->core, rank), &peer) == AM_OK)
        peer->closed = true;
    return ofi->peers[rank];
}

/* A receive that failed was cut short by a connection's end, which its sender is told of. */
void ami_ofi_end_receive(struct ofi *ofi, struct buffer *buffer)
{
    const struct head *head = &buffer->head;
    struct ofi_peer *peer = sender_of(ofi, buffer);
    append_work(&ofi->unposted, &buffer->work); /* which is not posted before the poll's end */
    if (unlikely(!peer))
        return;
    if ((int16_t)(head->credits_freed - peer->credits_returned) > 0) {
        peer->credits_returned = head->credits_freed;
        if (peer->unsent.first)
            mark_busy(peer);
    }
    if (unlikely(head->kind_and_rank >> RANK_BITS == MESSAGE_CREDITS))
        return;
    if (likely(head->sequence == peer->next_in))
        take_in_turn(peer, head, buffer->packets, buffer->size);
    else if (!peer->closed || ofi->closing)
        keep_early(peer, buffer);
    while (unlikely(peer->early) && peer->early->head.sequence == peer->next_in) {
        struct early_message *early = peer->early;
        peer->early = early->next;
        take_in_turn(peer, &early->head, early->packets, early->size);
        free(early);
    }
}

void ami_ofi_forget_early(struct ofi_peer *peer)
{
    FREE_CHAIN(peer->early, next);
    peer->early = NULL;
}
