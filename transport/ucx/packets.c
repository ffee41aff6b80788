/*
 * A packet is one eager active message. UCX names no sender and promises no order, so a 4-byte
 * trailer holds the rank and half of a sequence number, and the header's lowest byte the other
 * half. No more than that is added, so that a small message stays in one cache line.
 */
#include "transport/ucx/ucx.h"

#include <stdlib.h>
#include <string.h>

#define BUFFERS_MAX 8 /* that UCX may hold for one link */
#define SPARE_MAX 16
#define TRAILER_SIZE sizeof(uint32_t)

struct buffer {
    struct buffer *next;

    char packet[UCX_PACKET_MAX + TRAILER_SIZE];
};

struct early_packet {
    struct early_packet *next;
    uint16_t sequence;
    size_t size;
    char packet[];
};

static void release_buffer(struct ucx_peer *peer, void *subject)
{
    struct ucx *ucx = peer->ucx;
    struct buffer *buffer = subject;
    peer->buffers--;
    if (unlikely(ucx->spare_count == SPARE_MAX)) {
        free(buffer);
        return;
    }
    buffer->next = ucx->spare;
    ucx->spare = buffer;
    ucx->spare_count++;
}

int ami_ucx_acquire(struct link *link, size_t least, void **buffer, size_t *room)
{
    (void)least;
    struct ucx *ucx = ucx_of(link->via);
    struct ucx_peer *peer = link->context;
    if (unlikely(peer->buffers >= BUFFERS_MAX))
        return AM_AGAIN;
    if (!peer->current && likely(ucx->spare)) {
        peer->current = ucx->spare;
        ucx->spare = ucx->spare->next;
        ucx->spare_count--;
    } else if (!peer->current && !(peer->current = malloc(sizeof *peer->current))) {
        return ami_fail_errno("ucx: allocating a packet");
    }
    *buffer = peer->current->packet;
    *room = UCX_PACKET_MAX;
    return AM_OK;
}

static inline void send_packet(struct ucx_peer *peer, struct buffer *buffer, size_t size)
{

    ucp_request_param_t how;
    followed(&how, peer, UCP_AM_SEND_FLAG_EAGER);
    ucs_status_ptr_t request =
        ami_ucp.am_send_nbx(peer->ep, MESSAGE_PACKET, NULL, 0, buffer->packet, size, &how);
    if (likely(!request))
        release_buffer(peer, buffer);
    else
        ami_ucx_follow(peer, request, (struct completion){release_buffer, buffer});
    want_fence(peer);
}

void ami_ucx_publish(struct link *link, uint64_t header, size_t size)
{
    const struct transport_env *env = link->via->env;
    struct ucx_peer *peer = link->context;
    if (unlikely(!is_live(peer)))
        return;
    struct buffer *buffer = peer->current;
    peer->current = NULL;
    peer->buffers++;
    uint32_t sequence = peer->next_out++;
    uint32_t trailer = (sequence >> 8) << RANK_BITS | (uint32_t)env->rank;
    header = (header & ~UINT64_C(0xff)) | (sequence & 0xff);
    memcpy(buffer->packet, &header, sizeof header);
    memcpy(buffer->packet + size, &trailer, sizeof trailer);
    send_packet(peer, buffer, size + TRAILER_SIZE);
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
        ami_ucx_send_bare(peer, MESSAGE_PACKET, NULL, 0);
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

static void deliver(struct ucx_peer *peer, const void *packet, size_t size)
{
    const struct transport_env *env = peer->ucx->base.env;
    peer->next_in++;
    env->deliver(env->core, peer->rank, packet, size);
}

ucs_status_t ami_ucx_packet_arrived(void *user, const void *unused, size_t unused_size,
                                    void *packet, size_t size, const ucp_am_recv_param_t *how)
{
    (void)unused, (void)unused_size;
    struct ucx *ucx = user;
    if (unlikely(size < PACKET_HEADER_SIZE + TRAILER_SIZE || size > UCX_PACKET_MAX + TRAILER_SIZE ||
                 (how->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV)))
        return UCS_OK;
    size -= TRAILER_SIZE;
    uint64_t header;
    uint32_t trailer;
    memcpy(&header, packet, sizeof header);
    memcpy(&trailer, (char *)packet + size, sizeof trailer);
    uint16_t sequence = (uint16_t)((trailer >> RANK_BITS) << 8 | (header & 0xff));

    struct ucx_peer *peer = sender_of(ucx, trailer & RANK_MASK);
    if (unlikely(!peer))
        return UCS_OK;
    if (unlikely(sequence != peer->next_in)) {
        keep_early(peer, sequence, packet, size);
        return UCS_OK;
    }
    deliver(peer, (uintptr_t)packet % 8 ? memcpy(ucx->aligned, packet, size) : packet, size);
    while (unlikely(peer->early) && peer->early->sequence == peer->next_in) {
        struct early_packet *early = peer->early;
        peer->early = early->next;
        deliver(peer, early->packet, early->size);
        free(early);
    }
    return UCS_OK;
}

void ami_ucx_free_packets(struct ucx *ucx)
{
    for (struct ucx_peer *peer = ucx->all; peer; peer = peer->next) {
        FREE_CHAIN(peer->early, next);

        free(peer->current);
    }
    FREE_CHAIN(ucx->spare, next);
}
