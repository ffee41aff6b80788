/*
 * A single-producer, single-consumer ring of packets, inlined into the core's fast paths.
 *
 * A packet starts on a cache line with a header word, stored last. The word's lowest byte is the
 * lap's tag, which says "ready", and its top bits are the size of what follows the first 16 bytes.
 */
#ifndef TRANSPORT_RING_H
#define TRANSPORT_RING_H

#include "base/common.h"

#include <stdatomic.h>

#define RING_LINE 64
#define PACKET_HEADER_SIZE 16
#define PACKET_SIZE_SHIFT 44
#define RING_COPY_MIN 3000
#define RING_LOOKAHEAD 2048 /* see ring_look_ahead */

#define RING_WRAP 0xff00U /* in a header: no packet; go on at the start */

/* Shared by both ends, in front of the packets. Lines come in pairs, as prefetchers fetch them. */
struct ring_control {
    _Alignas(2 * RING_LINE) _Atomic uint64_t consumed; /* bytes since the first lap began */
    _Atomic uint32_t writer_waits;
    _Alignas(2 * RING_LINE) _Atomic uint32_t watched; /* 0: the reader must be told of packets */
};

struct ring_writer {
    char *cursor;
    uint64_t tag;
    struct ring_control *control;
    char *limit; /* packets may end here: the line at limit is free too */
    char *base;
    size_t capacity;
    uint64_t lap_start;            /* bytes written before this lap */
    uint32_t copies, copy_cost[2]; /* see ring_copy.c */
    void (*alert)(struct ring_writer *writer);
};

struct ring_reader {
    char *cursor;
    uint8_t tag;
    bool active;
    int rank;
    unsigned wrapped_in_poll;
    struct ring_reader *next;
    char *report_at; /* never past the last line */
    char *base;
    char *reported_to;

    size_t capacity;
    uint64_t lap_start;
    struct ring_control *control;
    void (*wake_writer)(struct ring_reader *reader);
};

struct ring_set {
    struct ring_reader *active;
    const _Atomic uint32_t *bell; /* non-zero: a transport's poll has rings to activate */
};

extern const _Atomic uint32_t ami_silent_bell;

static inline _Atomic uint64_t *ring_word(char *line)
{
    return (_Atomic uint64_t *)(void *)line;
}

static inline size_t ring_span(size_t packet_size)
{
    return (packet_size + RING_LINE - 1) & ~(size_t)(RING_LINE - 1);
}

/* Makes sure that what an earlier lap left at line cannot pass for a header with this tag. */
static inline void ring_scrub(char *line, uint64_t tag)
{
    /* Relaxed: only this writer stores here, and the next header's release publishes it. */
    if (unlikely((uint8_t)atomic_load_explicit(ring_word(line), memory_order_relaxed) ==
                 (uint8_t)tag))
        atomic_store_explicit(ring_word(line), 0, memory_order_relaxed);
}

static inline void prefetch_for_write(const char *address)
{
#ifdef __x86_64__ /* the built-in needs a compiler flag for this; older processors ignore it */
    __asm__("prefetchw (%0)" : : "r"(address));
#else
    __builtin_prefetch(address, 1);
#endif
}

/*
 * Between cores that share no cache, each line would cost the writer a whole miss, and its own
 * other stores keep the misses from overlapping. So it asks for lines well ahead. That works only
 * once its own copy from the last lap is gone, which is why the reader writes to lines as it
 * reports them. The lines that far ahead are always free, or padding at the ring's end.
 */
static inline void ring_look_ahead(const char *packet, size_t span)
{
    for (size_t at = 0; at < span; at += RING_LINE)
        prefetch_for_write(packet + RING_LOOKAHEAD + at);
}

/* Publishes span bytes at packet, which is the cursor. Returns whether the caller must alert. */
static inline bool ring_publish(struct ring_writer *writer, char *packet, uint64_t header,
                                size_t span)
{
    uint64_t tag = writer->tag;
    struct ring_control *control = writer->control;
    writer->cursor = packet + span;
    ring_scrub(packet + span, tag);
    /* Release: pairs with the acquire in ring_peek. */
    atomic_store_explicit(ring_word(packet), header | tag, memory_order_release);
    /* No fence: a reader that stops watching looks again once this store must have landed. */
    atomic_signal_fence(memory_order_seq_cst);
    return !atomic_load_explicit(&control->watched, memory_order_relaxed);
}

/* No packet passes it, so there is always room for a RING_WRAP. */
static inline char *ring_last_line(const struct ring_reader *reader)
{
    return reader->base + reader->capacity - RING_LINE;
}

static inline bool ring_peek(const struct ring_reader *reader, uint64_t *header)
{
    /* Acquire: pairs with the release in ring_publish. */
    *header = atomic_load_explicit(ring_word(reader->cursor), memory_order_acquire);
    return (uint8_t)*header == reader->tag;
}

/* The first ring that has a packet, or NULL. */
static inline struct ring_reader *ring_set_peek(const struct ring_set *set, uint64_t *header)
{
    struct ring_reader *ring = set->active;
    while (ring && !ring_peek(ring, header))
        ring = ring->next;
    return ring;
}

/* The memory is zeroed, line-aligned, and starts with the control block. */
void ami_ring_init_writer(struct ring_writer *writer, void *memory, size_t size);
void ami_ring_init_reader(struct ring_reader *reader, void *memory, size_t size, int rank);
/* The largest packet that always fits an idle ring of this size. */
size_t ami_ring_packet_max(size_t size);
/* Tries to make room for size bytes between cursor and limit. */
bool ami_ring_make_room(struct ring_writer *writer, size_t size);
/* memcpy of at least RING_COPY_MIN bytes into the ring, in whichever way is faster. */
void ami_ring_copy(struct ring_writer *writer, char *to, const char *from, size_t size);
/* Gives back what lies before the cursor, which is due at report_at. See ring_look_ahead too. */
void ami_ring_report(struct ring_reader *reader, bool writer_looks_ahead);
/* Follows a RING_WRAP header. */
void ami_ring_wrap(struct ring_reader *reader);
void ami_ring_activate(struct ring_set *set, struct ring_reader *reader);
void ami_ring_deactivate(struct ring_set *set, struct ring_reader *reader);

#endif
