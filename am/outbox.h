/* Everything that leaves goes through here, or through the inlined paths in send.c. */
#ifndef AM_OUTBOX_H
#define AM_OUTBOX_H

#include "am/context.h"

#include <string.h>

/* A letter that waits for room. */
struct parcel {
    struct parcel *next;
    struct letter letter;
    uint64_t header;
    size_t sent;
    size_t weight;               /* 0: urgent */
    struct operation *operation; /* finishes when the parcel has left */
    int rank;
    bool blocked; /* until a put has landed */
    bool cancelled;
    uint64_t bytes[]; /* the head, then data that is not borrowed */
};

enum post_flags {
    POST_BORROW = 1, /* the data stays valid until it has left */
    POST_URGENT = 2, /* overtakes the backlog; one packet only */
    POST_VITAL = 4,  /* the peer may be waiting for it, so this rank resigns rather than lose it */
};

/* Never waits. Unless it is urgent, the letter has left if and only if the outbox is then empty. */
int ami_post(am_t *am, struct peer *peer, const struct letter *letter, unsigned flags);

/* Copies the head, and has room for the data unless it is borrowed. NULL if memory is short. */
struct parcel *ami_parcel_create(struct peer *peer, const struct letter *letter, unsigned flags);
/* Queues the parcel behind all that was sent before; an urgent one, behind the urgent ones. */
void ami_parcel_queue(am_t *am, struct parcel *parcel);

/* Sends what now fits. */
void ami_outbox_pump(am_t *am);
/* Forgets what waits for the peer, and fails its operations. */
void ami_outbox_drop(am_t *am, struct peer *peer);

void ami_outbox_destroy(struct peer *peer);

/* Closes the peer's batch, so that what follows goes behind it. */
int ami_prepare(am_t *am, struct peer *peer);
void ami_close_fast_paths(am_t *am);

static inline void tell(am_t *am, int rank, enum kind kind, uint64_t id)
{
    ami_post(am, &am->peers[rank], &(struct letter){kind, .id = id}, POST_URGENT | POST_VITAL);
}

static inline char *parcel_data(struct parcel *parcel)
{
    return (char *)parcel->bytes + parcel->letter.head_size;
}

static inline uint64_t phase_with(const am_t *am, const struct peer *peer)
{
    return am->phase + peer->team_phase;
}

/* The header of a packet that takes its place in the peer's stream now. */
static inline uint64_t next_header(am_t *am, struct peer *peer, enum kind kind)
{
    uint64_t header = (uint64_t)kind << PACKET_KIND_SHIFT | am->origin;
    if (kind_runs_in_order(kind)) {
        header |= (phase_with(am, peer) - peer->sent_phase) << PACKET_PHASE_SHIFT;
        peer->sent_phase = phase_with(am, peer);
    }
    return header;
}

/* Sends the acquired packet, whose body has size bytes. */
static inline void publish(am_t *am, struct peer *peer, uint64_t header, size_t size)
{
    struct link *link = &peer->link;
    if (kind_is_counted(header_kind(header)))
        am->sent++;
    am->bulk_bytes += size;
    header |= (uint64_t)size << PACKET_SIZE_SHIFT;
    if (!link->ring.cursor) {
        expect_network(am);
        link->via->ops->publish(link, header, PACKET_HEADER_SIZE + size);
    } else if (unlikely(ring_publish(&link->ring, link->ring.cursor, header,
                                     ring_span(PACKET_HEADER_SIZE + size)))) {
        link->ring.alert(&link->ring);
    }
}

/* memcpy for at most LINE_PAYLOAD bytes, without the call. */
static inline void copy_small(char *to, const char *from, size_t size)
{
    if (__builtin_constant_p(size)) {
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

/* A packet of at least size bytes, else AM_AGAIN or a failure. It overtakes the outbox. */
static inline int acquire(struct peer *peer, size_t size, struct packet **packet, size_t *room)
{
    struct link *link = &peer->link;
    *room = (uintptr_t)link->ring.limit - (uintptr_t)link->ring.cursor;
    if (likely(link->ring.cursor && size <= *room)) {
        *packet = (struct packet *)(void *)link->ring.cursor;
        return AM_OK;
    }
    peer->fast_limit = NULL;
    peer->used = true;
    return peer->lost ? AM_AGAIN : link->via->ops->acquire(link, size, (void **)packet, room);
}

static inline int acquire_in_turn(struct peer *peer, size_t size, struct packet **packet,
                                  size_t *room)
{
    return peer->outbox ? AM_AGAIN : acquire(peer, size, packet, room);
}

static inline void copy_to_packet(struct peer *peer, char *to, const char *from, size_t size)
{
    if (size >= RING_COPY_MIN && peer->link.ring.cursor)
        ami_ring_copy(&peer->link.ring, to, from, size);
    else
        memcpy(to, from, size);
}

static inline bool fits_one_packet(const struct peer *peer, const struct letter *letter)
{
    return letter->size <= peer->link.via->packet_max - PACKET_HEADER_SIZE - letter->head_size;
}

/* The reader polls the first line, so writing it last spares that line a second trip. */
__attribute__((always_inline)) static inline void fill(struct peer *peer, struct packet *packet,
                                                       const struct letter *letter)
{
    size_t first = letter->head_size < LINE_PAYLOAD ? LINE_PAYLOAD - letter->head_size : 0;
    char *data = packet->body + letter->head_size;
    if (letter->size > first)
        copy_to_packet(peer, data + first, (const char *)letter->data + first,
                       letter->size - first);
    copy_bytes(packet->body, letter->head, letter->head_size);
    copy_small(data, letter->data, smaller(first, letter->size));
    packet->id = letter->id;
}

__attribute__((always_inline)) static inline int emit_whole(am_t *am, struct peer *peer,
                                                            const struct letter *letter)
{
    size_t size = letter->head_size + letter->size, room;
    struct packet *packet;
    int status = acquire(peer, PACKET_HEADER_SIZE + size, &packet, &room);
    if (likely(status == AM_OK)) {
        fill(peer, packet, letter);
        publish(am, peer, next_header(am, peer, letter->kind), size);
    }
    return status;
}

/* Sends the letter if it can leave at once. The header must be able to count its phases. */
__attribute__((always_inline)) static inline bool post_at_once(am_t *am, struct peer *peer,
                                                               const struct letter *letter)
{
    return !peer->lost && !peer->batch.start && !peer->outbox && fits_one_packet(peer, letter) &&
           emit_whole(am, peer, letter) == AM_OK;
}

/* batch.c */
/* Returns false if the message has to travel alone. */
bool ami_batch_add(am_t *am, struct peer *peer, am_id_t id, const void *data, size_t size);
/* A place in a batch for a message that may turn out shorter, or NULL. */
char *ami_batch_reserve(am_t *am, struct peer *peer, am_id_t id, size_t size);
void ami_batch_commit(struct peer *peer, size_t used);
void ami_batch_close(am_t *am, struct peer *peer);
void ami_batches_flush(am_t *am);
/* Once a poll: closes the batches that have stopped growing. */
void ami_batches_age(am_t *am);

/* throttle.c */
void ami_throttle_add(am_t *am, struct throttle *throttle, size_t bytes, int origin);
void ami_throttle_remove(am_t *am, struct throttle *throttle, size_t bytes);
extern const struct protocol ami_stop_protocol, ami_resume_protocol;
void ami_forget_stops_from(am_t *am, int rank);
/* Whether outside sends must wait for some rank to resume them. */
bool ami_is_stopped(const am_t *am);

#endif
