/*
 * An eager active message carries one packet, or several small ones, each from a multiple of 8. UCX
 * names no sender and promises no order, so a trailer holds the rank and half of a sequence number,
 * and the first header's lowest byte the other half. The trailer ends with the number that the
 * sender expects next. No more than that is added, so that a small message stays in one cache line.
 *
 * A gathered packet has its front and trailer as UCX's header, and the caller's bytes as its data.
 */
#include "transport/ucx/ucx.h"

#include <stdlib.h>
#include <string.h>

#define BUFFERS_MAX 8   /* on their way to one peer */
#define JOINED_MAX 2048 /* a packet up to this size is worth copying to share a message */

#define SOCKET_ROOM 8192 /* half of what a TCP socket starts with */

struct early_packet {
    struct early_packet *next;
    uint16_t sequence;
    size_t size;
    char packet[];
};

static size_t padded(size_t size)
{
    return (size + 7) & ~(size_t)7;
}

int ami_ucx_acquire(struct link *link, size_t least, void **buffer, size_t *room)
{
    (void)least;
    struct ucx_peer *peer = link->context;
    if (unlikely(peer->buffers >= BUFFERS_MAX))
        return AM_AGAIN;
    int status = peer->current ? AM_OK : ami_ucx_take_buffer(peer, &peer->current);
    if (unlikely(status < 0))
        return peer->buffers ? AM_AGAIN : status;
    *buffer = peer->current->bytes;
    *room = UCX_PACKET_MAX;
    return AM_OK;
}

/* Gives the message the next sequence number. Returns its size with the trailer. */
static inline size_t seal(const struct ucx_peer *peer, char *message, size_t size)
{
    uint32_t trailer =
        (uint32_t)(peer->next_out >> 8) << RANK_BITS | (uint32_t)peer->ucx->hello.rank;
    uint64_t header;
    memcpy(&header, message, sizeof header);
    header = (header & ~UINT64_C(0xff)) | (peer->next_out & 0xff);
    memcpy(message, &header, sizeof header);
    memcpy(message + size, &trailer, sizeof trailer);
    memcpy(message + size + sizeof trailer, &peer->next_in, sizeof peer->next_in);
    return size + TRAILER_SIZE;
}

static inline void note_sent(struct ucx_peer *peer, size_t size)
{
    peer->recent_sizes[peer->next_out++ % RECENT_MESSAGES] = size;
    if (likely(peer->unfenced))
        return;
    peer->unfenced = true;
    peer->next_unfenced = peer->ucx->unfenced;
    peer->ucx->unfenced = peer;
}

static void release_buffer(struct ucx_peer *peer, void *buffer)
{
    peer->buffers--;
    ami_ucx_give_buffer(peer->ucx, buffer);
}

static inline void send_buffer(struct ucx_peer *peer, struct buffer *buffer)
{
    ucp_request_param_t how;
    followed(&how, peer, UCP_AM_SEND_FLAG_EAGER, buffer->registration);
    size_t size = seal(peer, buffer->bytes, buffer->size);
    ucs_status_ptr_t request =
        ami_ucp.am_send_nbx(peer->ep, MESSAGE_PACKETS, NULL, 0, buffer->bytes, size, &how);
    if (likely(!request))
        release_buffer(peer, buffer);
    else
        ami_ucx_follow(peer, request, (struct completion){release_buffer, buffer});
    note_sent(peer, size);
}

/* What handlers send has to wait for the end of the poll, so it may as well travel together. */
static bool join_unsent(struct ucx_peer *peer, const struct buffer *buffer)
{
    struct buffer *last = peer->first_unsent ? peer->last_unsent : NULL;
    size_t most = peer->link->caps->fragment_max ? peer->link->caps->fragment_max : UCX_PACKET_MAX;
    if (!last || buffer->size > JOINED_MAX || padded(last->size) + buffer->size > most)
        return false;
    memset(last->bytes + last->size, 0, 8);
    memcpy(last->bytes + padded(last->size), buffer->bytes, buffer->size);
    last->size = padded(last->size) + buffer->size;
    return true;
}

void ami_ucx_publish(struct link *link, uint64_t header, size_t size)
{
    struct ucx_peer *peer = link->context;
    struct buffer *buffer = peer->current;
    memcpy(buffer->bytes, &header, sizeof header);
    buffer->size = size;
    if (unlikely(!is_live(peer)) || join_unsent(peer, buffer))
        return;
    peer->current = NULL;
    peer->buffers++;
    if (!peer->ucx->in_callbacks && !peer->first_unsent) {
        send_buffer(peer, buffer);
        return;
    }
    buffer->next = NULL;
    *(peer->first_unsent ? &peer->last_unsent->next : &peer->first_unsent) = buffer;
    peer->last_unsent = buffer;
    mark_busy(peer);
}

void ami_ucx_send_unsent(struct ucx_peer *peer)
{
    for (struct buffer *buffer; (buffer = peer->first_unsent) && is_live(peer);) {
        peer->first_unsent = buffer->next;
        send_buffer(peer, buffer);
    }
}

/*
 * Over TCP, a send that must complete at once is one sendmsg from the caller's bytes, and UCX
 * copies only what the socket does not take. If the socket is still full from the last, the core's
 * copy of this one queues behind that, and its completion tells when there is room.
 */
int ami_ucx_gather(struct link *link, uint64_t header, size_t size, struct span data)
{
    struct ucx_peer *peer = link->context;
    if (peer->ucx->in_callbacks || peer->buffers)
        return AM_AGAIN;
    char *front = memcpy(peer->current->bytes, &header, sizeof header);
    ucp_request_param_t how;
    followed(&how, peer, UCP_AM_SEND_FLAG_EAGER, NULL);
    how.op_attr_mask |= UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL;
    ucs_status_ptr_t request = ami_ucp.am_send_nbx(
        peer->ep, MESSAGE_PACKETS, front, seal(peer, front, size), data.data, data.size, &how);
    if (UCS_PTR_STATUS(request) == UCS_ERR_NO_RESOURCE)
        return TRANSFER_DECLINED;
    ami_ucx_follow(peer, request, (struct completion){0});
    note_sent(peer, size + data.size);
    return AM_OK;
}

/* Whether the peer has taken so nearly all messages that the rest cannot have filled the socket. */
static bool socket_had_room(const struct ucx_peer *peer)
{
    if (peer->medium != MEDIUM_TCP || (uint16_t)(peer->next_out - peer->taken) > RECENT_MESSAGES)
        return false;
    size_t size = 0;
    for (uint16_t sequence = peer->taken; sequence != peer->next_out; sequence++)
        size += peer->recent_sizes[sequence % RECENT_MESSAGES];
    return size <= SOCKET_ROOM;
}

/*
 * Over TCP, UCX calls a send complete while its end still waits for room in the socket, but takes
 * no other send until that has gone. An empty message therefore shows when it has. A flush would
 * too, but waits for the peer to poll.
 */
bool ami_ucx_sending(struct transport *transport)
{
    struct ucx *ucx = ucx_of(transport);
    while (ucx->unfenced && !ucx->requests) {
        struct ucx_peer *peer = ucx->unfenced;
        ucx->unfenced = peer->next_unfenced;
        peer->unfenced = false;
        if (!socket_had_room(peer))
            ami_ucx_send_bare(peer, MESSAGE_PACKETS, NULL, 0);
    }
    return ucx->requests > 0;
}

static void keep_early(struct ucx_peer *peer, uint16_t sequence, const void *packet, size_t size)
{
    uint16_t lead = (uint16_t)(sequence - peer->next_in);
    struct early_packet *early = lead <= INT16_MAX ? malloc(sizeof *early + size) : NULL;
    if (!early) {
        ami_ucx_mark_failed(peer, "too many of its packets came out of order");
        return;
    }
    struct early_packet **place = &peer->early;
    while (*place && (uint16_t)((*place)->sequence - peer->next_in) < lead)
        place = &(*place)->next;
    *early = (struct early_packet){*place, sequence, size};
    memcpy(early->packet, packet, size);
    *place = early;
}

static void deliver(struct ucx_peer *peer, const char *packets, size_t size)
{
    const struct transport_env *env = peer->ucx->base.env;
    peer->next_in++;
    for (size_t at = 0, length; at + PACKET_HEADER_SIZE <= size; at += padded(length)) {
        uint64_t header;
        memcpy(&header, packets + at, sizeof header);
        length = smaller(size - at, PACKET_HEADER_SIZE + (header >> PACKET_SIZE_SHIFT));
        env->deliver(env->core, peer->rank, packets + at, length);
    }
}

static void take_message(struct ucx *ucx, const char *front, size_t size, struct span rest)
{
    const struct transport_env *env = ucx->base.env;
    uint64_t header;
    uint32_t trailer;
    memcpy(&header, front, sizeof header);
    memcpy(&trailer, front + size, sizeof trailer);
    uint16_t sequence = (uint16_t)((trailer >> RANK_BITS) << 8 | (header & 0xff));
    struct ucx_peer *peer = sender_of(ucx, trailer & RANK_MASK);
    if (unlikely(!peer))
        return;
    ucx->has_delivered = true;
    memcpy(&peer->taken, front + size + sizeof trailer, sizeof peer->taken);
    if (rest.size || (uintptr_t)front % 8)
        front = memcpy(ucx->aligned, front, size);
    if (rest.size && sequence == peer->next_in &&
        env->deliver_apart(env->core, peer->rank, front, size, rest)) {
        peer->next_in++;
    } else {
        if (rest.size)
            memcpy(ucx->aligned + size, rest.data, rest.size);
        if (likely(sequence == peer->next_in))
            deliver(peer, front, size + rest.size);
        else
            keep_early(peer, sequence, front, size + rest.size);
    }
    while (unlikely(peer->early) && peer->early->sequence == peer->next_in) {
        struct early_packet *early = peer->early;
        peer->early = early->next;
        deliver(peer, early->packet, early->size);
        free(early);
    }
}

ucs_status_t ami_ucx_packets_arrived(void *ucx, const void *header, size_t header_size, void *data,
                                     size_t size, const ucp_am_recv_param_t *how)
{
    size_t front_size = header_size ? header_size : size;
    if (likely(front_size >= PACKET_HEADER_SIZE + TRAILER_SIZE) &&
        likely(header_size + size <= UCX_GATHER_MAX + TRAILER_SIZE) &&
        likely(!(how->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV)))
        take_message(ucx, header_size ? header : data, front_size - TRAILER_SIZE,
                     (struct span){data, header_size ? size : 0});
    return UCS_OK;
}

void ami_ucx_forget_packets(struct ucx_peer *peer)
{
    FREE_CHAIN(peer->early, next);
    for (struct buffer *buffer; (buffer = peer->first_unsent);) {
        peer->first_unsent = buffer->next;
        release_buffer(peer, buffer);
    }
    if (peer->current)
        ami_ucx_give_buffer(peer->ucx, peer->current);
    peer->early = NULL;
    peer->current = NULL;
}
