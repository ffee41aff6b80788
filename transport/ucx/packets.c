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
    union {
        struct buffer *next_spare;
        struct peer *peer; /* while UCX sends it */
    };
    char packet[UCX_PACKET_MAX + TRAILER_SIZE];
};

struct early_packet {
    struct early_packet *next;
    uint16_t sequence;
    size_t size;
    char packet[];
};

static void release_buffer(struct ucx *ucx, struct buffer *buffer)
{
    if (unlikely(ucx->spare_count == SPARE_MAX)) {
        free(buffer);
        return;
    }
    buffer->next_spare = ucx->spare;
    ucx->spare = buffer;
    ucx->spare_count++;
}

int ami_ucx_acquire(struct link *link, size_t least, void **buffer, size_t *room)
{
    (void)least;
    struct ucx *ucx = ucx_of(link->via);
    struct peer *peer = peer_of(ucx, link->rank);
    if (unlikely(!peer))
        return AM_ERR_NOMEM;
    if (!peer->current) {
        if (unlikely(peer->buffers >= BUFFERS_MAX))
            return AM_AGAIN;
        if (likely(ucx->spare)) {
            peer->current = ucx->spare;
            ucx->spare = ucx->spare->next_spare;
            ucx->spare_count--;
        } else if (!(peer->current = malloc(sizeof *peer->current))) {
            return ami_fail_errno("ucx: malloc");
        }
    }
    *buffer = peer->current->packet;
    *room = UCX_PACKET_MAX;
    return AM_OK;
}

/* Whether UCX has taken the send to finish later. */
static bool count_if_unfinished(struct peer *peer, ucs_status_ptr_t request)
{
    if (likely(!request))
        return false;
    if (UCS_PTR_IS_ERR(request)) {
        ami_ucx_condemn(peer, ami_ucx_explain(UCS_PTR_STATUS(request)));
        return false;
    }
    begin_work(peer);
    return true;
}

static void send_finished(void *request, ucs_status_t status, void *peer)
{
    ami_ucx_end_work(peer, status);
    ami_ucp.request_free(request);
}

static void packet_sent(void *request, ucs_status_t status, void *user)
{
    struct buffer *buffer = user;
    struct peer *peer = buffer->peer;
    release_buffer(peer->ucx, buffer);
    peer->buffers--;
    send_finished(request, status, peer);
}

void ami_ucx_publish(struct link *link, uint64_t header, size_t size)
{
    struct ucx *ucx = ucx_of(link->via);
    struct peer *peer = ucx->peers[link->rank];
    struct buffer *buffer = peer->current;
    peer->current = NULL;
    if (unlikely(peer->health != PEER_LIVE)) {
        release_buffer(ucx, buffer);
        return;
    }
    uint32_t sequence = peer->next_out++;
    uint32_t trailer = (sequence >> 8) << UCX_RANK_BITS | (uint32_t)ucx->env->rank;
    header = (header & ~UINT64_C(0xff)) | (sequence & 0xff);
    memcpy(buffer->packet, &header, sizeof header);
    memcpy(buffer->packet + size, &trailer, sizeof trailer);

    ucp_request_param_t how; /* not zeroed, for speed: UCX reads only what the mask names */
    how.op_attr_mask =
        UCP_OP_ATTR_FIELD_FLAGS | UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA;
    how.flags = UCP_AM_SEND_FLAG_EAGER;
    how.cb.send = packet_sent;
    how.user_data = buffer;
    buffer->peer = peer;
    ucs_status_ptr_t request = ami_ucp.am_send_nbx(peer->ep, MESSAGE_PACKET, NULL, 0,
                                                   buffer->packet, size + TRAILER_SIZE, &how);
    if (count_if_unfinished(peer, request))
        peer->buffers++;
    else
        release_buffer(ucx, buffer);
    want_fence(peer);
}

/*
 * Over TCP, UCX calls a send complete while its end still waits for room in the socket, but takes
 * no other send until that has gone. An empty message therefore shows when it has. A flush would
 * too, but waits for the peer to poll.
 */
bool ami_ucx_sending(struct transport *transport)
{
    struct ucx *ucx = ucx_of(transport);
    while (ucx->unfenced && !ucx->unfinished) {
        struct peer *peer = ucx->unfenced;
        ucx->unfenced = peer->next_unfenced;
        peer->unfenced = false;
        const ucp_request_param_t how = {
            .op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA,
            .cb.send = send_finished,
            .user_data = peer,
        };
        if (peer->health == PEER_LIVE)
            count_if_unfinished(
                peer, ami_ucp.am_send_nbx(peer->ep, MESSAGE_FENCE, NULL, 0, NULL, 0, &how));
    }
    return ucx->unfinished > 0;
}

static void keep_early(struct peer *peer, uint16_t sequence, const void *packet, size_t size)
{
    uint16_t lead = (uint16_t)(sequence - peer->next_in);
    struct early_packet *early = lead <= INT16_MAX ? malloc(sizeof *early + size) : NULL;
    if (!early) {
        ami_ucx_condemn(peer, "too many of its packets came out of order");
        return;
    }
    struct early_packet **place = &peer->early;
    while (*place && (uint16_t)((*place)->sequence - peer->next_in) < lead)
        place = &(*place)->next;
    *early = (struct early_packet){*place, sequence, size};
    memcpy(early->packet, packet, size);
    *place = early;
}

static void deliver(struct peer *peer, const void *packet, size_t size)
{
    const struct transport_env *env = peer->ucx->env;
    peer->next_in++;
    env->deliver(env->core, peer->rank, packet, size);
}

ucs_status_t ami_ucx_packet_arrived(void *user, const void *unused, size_t unused_size,
                                    void *packet, size_t size, const ucp_am_recv_param_t *how)
{
    (void)unused, (void)unused_size;
    struct ucx *ucx = user;
    if (unlikely(size < PACKET_HEADER_SIZE + TRAILER_SIZE || size > UCX_PACKET_MAX + TRAILER_SIZE ||
                 (how->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) || ucx->closing))
        return UCS_OK;
    size -= TRAILER_SIZE;
    uint64_t header;
    uint32_t trailer;
    memcpy(&header, packet, sizeof header);
    memcpy(&trailer, (char *)packet + size, sizeof trailer);
    int rank = (int)(trailer & ((1U << UCX_RANK_BITS) - 1));
    uint16_t sequence = (uint16_t)((trailer >> UCX_RANK_BITS) << 8 | (header & 0xff));
    if (unlikely(rank >= ucx->env->size))
        return UCS_OK;

    struct peer *peer = ami_ucx_heard_from(ucx, rank);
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

ucs_status_t ami_ucx_fence_arrived(void *user, const void *header, size_t header_size, void *data,
                                   size_t size, const ucp_am_recv_param_t *how)
{
    (void)user, (void)header, (void)header_size, (void)data, (void)size, (void)how;
    return UCS_OK;
}

void ami_ucx_drop_early_packets(struct peer *peer)
{
    while (peer->early) {
        struct early_packet *early = peer->early;
        peer->early = early->next;
        free(early);
    }
}

void ami_ucx_close_packets(struct ucx *ucx)
{
    for (struct peer *peer = ucx->all; peer; peer = peer->next) {
        ami_ucx_drop_early_packets(peer);
        free(peer->current);
    }
    while (ucx->spare) {
        struct buffer *buffer = ucx->spare;
        ucx->spare = buffer->next_spare;
        free(buffer);
    }
}
