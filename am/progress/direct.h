/* Reading rings: for polls, and for a waiting call that knows which packet comes next. */
#ifndef AM_PROGRESS_DIRECT_H
#define AM_PROGRESS_DIRECT_H

#include "am/progress/progress.h"
#include "base/clock.h"

#define POLLS_PER_CLOCK 8
#define DIRECT_SPINS 2048 /* about a microsecond, during which nothing else is served */

static inline const struct packet *packet_at(const struct ring_reader *ring)
{
    return (const struct packet *)(void *)ring->cursor;
}

static inline char *packet_end(const struct ring_reader *ring, uint64_t header)
{
    return ring->cursor + ring_span(PACKET_HEADER_SIZE + header_size(header));
}

/* One test finds both a report that is due and a packet that would pass the ring's end. */
static inline bool ends_before_report(const struct ring_reader *ring, uint64_t header)
{
    return packet_end(ring, header) < ring->report_at;
}

/* The rank's ring with its next packet's header, or NULL if a poll has to find that. */
static inline struct ring_reader *await_in_ring(const am_t *am, int rank, uint64_t *header)
{
    struct ring_reader *ring = am->rings.active;
    while (ring && ring->rank != rank)
        ring = ring->next;
    if (!ring || am->attention & ~(unsigned)ATTEND_NETWORK)
        return NULL;
    for (int spins = am->addresses.crowded ? 1 : DIRECT_SPINS; spins; spins--)
        if (ring_peek(ring, header))
            return ends_before_report(ring, *header) ? ring : NULL;
    return NULL;
}

static inline void consume_from_ring(struct ring_reader *ring, uint64_t header)
{
    ring->cursor = packet_end(ring, header);
}

static inline bool tick_is_due(const am_t *am)
{
    return coarse_now_ns() >= am->progress.next_tick_ns;
}

/*
 * Whether a call that never had to wait may return without a poll. It does not look at the ring
 * that it has just read, whose next line is still in the writer's cache. The packets of ranks that
 * are a collective ahead mostly stay where that call will find them.
 */
static inline bool skip_poll(am_t *am, const struct ring_reader *just_read)
{
    bool thorough = (am->polls + 1) % POLLS_PER_CLOCK == 0;
    if (am->attention || bell_rang(am) || (thorough && tick_is_due(am)))
        return false;
    uint64_t header;
    for (const struct ring_reader *ring = am->rings.active; ring; ring = ring->next)
        if (ring != just_read && ring_peek(ring, &header) &&
            (thorough || header_kind(header) != KIND_COLLECTIVE))
            return false;
    am->polls++;
    if (!am->lock.threaded)
        am->reported = am->events;
    return true;
}

#endif
