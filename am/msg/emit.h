/* Writes one packet straight into a link. */
#ifndef AM_MSG_EMIT_H
#define AM_MSG_EMIT_H

#include "am/msg/phase.h"
#include "am/msg/policy.h"

#include <string.h>

/* The header of a packet that takes its place in the peer's stream now. */
static inline uint64_t next_header(am_t *am, struct peer *peer, enum kind kind)
{
    uint64_t header = (uint64_t)kind << PACKET_KIND_SHIFT | am->origin;
    if (kind_runs_in_order(kind)) {
        header |= (phase_with(am, peer) - peer->phase.sent) << PACKET_PHASE_SHIFT;
        peer->phase.sent = phase_with(am, peer);
    }
    return header;
}

static inline void count_packet(am_t *am, uint64_t header, size_t size)
{
    if (kind_is_counted(header_kind(header)))
        am->sent++;
    am->flow.bulk_bytes += size;
}

/* Sends the acquired packet, whose body has size bytes. */
static inline void publish(am_t *am, struct peer *peer, uint64_t header, size_t size)
{
    struct link *link = &peer->link;
    count_packet(am, header, size);
    header |= (uint64_t)size << PACKET_SIZE_SHIFT;
    if (link->ring.cursor && size <= RING_LOOKAHEAD)
        ring_look_ahead(link->ring.cursor, PACKET_HEADER_SIZE + size);
    if (!link->ring.cursor) {
        expect_network(am);
        link->via->ops.publish(link, header, PACKET_HEADER_SIZE + size);
    } else if (unlikely(ring_publish(&link->ring, link->ring.cursor, header,
                                     ring_span(PACKET_HEADER_SIZE + size)))) {
        link->ring.alert(&link->ring);
    }
}

/* memcpy for at most LINE_PAYLOAD bytes, without the call. */
static inline void copy_small(char *to, const char *from, size_t size)
{
    if (__builtin_constant_p(size)) {
        if (size) /* otherwise from may be NULL */
            memcpy(to, from, size);
    } else if (likely(size - 8 <= 8)) {
        memcpy(to, from, 8);
        memcpy(to + size - 8, from + size - 8, 8);
    } else if (size > 16) {
        memcpy(to, from, 16);
        if (size > 32)
            memcpy(to + 16, from + 16, 16);
        memcpy(to + size - 16, from + size - 16, 16);
    } else if (size >= 4) {
        memcpy(to, from, 4);
        memcpy(to + size - 4, from + size - 4, 4);
    } else if (size) {
        to[0] = from[0];
        to[size / 2] = from[size / 2];
        to[size - 1] = from[size - 1];
    }
}

static inline void copy_bytes(void *to, const void *from, size_t size)
{
    if (size <= LINE_PAYLOAD)
        copy_small(to, from, size);
    else
        memcpy(to, from, size);
}

/* A packet of at least size bytes, else AM_AGAIN or a failure. It overtakes the backlog. */
static inline int acquire(struct peer *peer, size_t size, struct packet **packet, size_t *room)
{
    struct link *link = &peer->link;
    *room = (uintptr_t)link->ring.limit - (uintptr_t)link->ring.cursor;
    if (likely(link->ring.cursor && size <= *room)) {
        *packet = (struct packet *)(void *)link->ring.cursor;
        return AM_OK;
    }
    close_fast_path(peer);
    int status = likely(is_connected(peer)) ? AM_OK : ami_connect(link);
    return status < 0 ? status : link->via->ops.acquire(link, size, (void **)packet, room);
}

static inline int acquire_in_turn(struct peer *peer, size_t size, struct packet **packet,
                                  size_t *room)
{
    return peer->pending.first ? AM_AGAIN : acquire(peer, size, packet, room);
}

static inline void copy_to_packet(struct peer *peer, char *to, const char *from, size_t size)
{
    if (size >= RING_COPY_MIN && peer->link.ring.cursor)
        ami_ring_copy(&peer->link.ring, to, from, size);
    else
        memcpy(to, from, size);
}

static inline bool fits_one_packet(const struct peer *peer, const struct send_desc *desc)
{
    return desc->size <= peer->link.caps->packet_max - PACKET_HEADER_SIZE - desc->head_size;
}

/* The kinds whose data is the caller's bulk. Some others must arrive in one piece. */
static inline bool is_gathered(const struct peer *peer, const struct send_desc *desc)
{
    return unlikely(gathers(&peer->link, desc->size)) &&
           (desc->kind == KIND_MESSAGE || desc->kind == KIND_STREAM || desc->kind == KIND_PUT ||
            desc->kind == KIND_REPLY || desc->kind == KIND_COLLECTIVE);
}

/* Whether it is copied into a single packet, rather than sent as fragments. */
static inline bool is_one_copy(const struct peer *peer, const struct send_desc *desc)
{
    return fits_one_packet(peer, desc) && !is_gathered(peer, desc);
}

/* The reader polls the first line, so writing it last spares that line a second trip. */
__attribute__((always_inline)) static inline void fill(struct peer *peer, struct packet *packet,
                                                       const struct send_desc *desc)
{
    size_t first = desc->head_size < LINE_PAYLOAD ? LINE_PAYLOAD - desc->head_size : 0;
    char *data = packet->body + desc->head_size;
    if (desc->size > first)
        copy_to_packet(peer, data + first, (const char *)desc->data + first, desc->size - first);
    copy_bytes(packet->body, desc->head, desc->head_size);
    copy_small(data, desc->data, smaller(first, desc->size));
    packet->id = desc->id;
}

__attribute__((always_inline)) static inline int emit_whole(am_t *am, struct peer *peer,
                                                            const struct send_desc *desc)
{
    size_t size = desc->head_size + desc->size, room;
    struct packet *packet;
    int status = acquire(peer, PACKET_HEADER_SIZE + size, &packet, &room);
    if (likely(status == AM_OK)) {
        fill(peer, packet, desc);
        publish(am, peer, next_header(am, peer, desc->kind), size);
    }
    return status;
}

/* Sends the message if it can leave at once. The header must be able to count its phases. */
__attribute__((always_inline)) static inline bool post_at_once(am_t *am, struct peer *peer,
                                                               const struct send_desc *desc)
{
    return is_connected(peer) && !peer->batch.start && !peer->pending.first &&
           is_one_copy(peer, desc) && emit_whole(am, peer, desc) == AM_OK;
}

#endif
