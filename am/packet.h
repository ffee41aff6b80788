/*
 * The wire format. A packet is a header word, an id word, and then:
 *
 *     [struct extent, if PACKET_FRAGMENT] [the kind's head] [data]
 *
 * Header bits: 0-7 the transport's, 8-14 kind, 15 fragment, 16-23 phases passed since the last
 * packet, 24-43 origin, 44-63 the size of what follows the two words.
 */
#ifndef AM_PACKET_H
#define AM_PACKET_H

#include "transport/ring.h"

#include <am/am.h>

#define PACKET_KIND_SHIFT 8
#define PACKET_KIND_MASK 0x7fU
#define PACKET_FRAGMENT 0x8000U
#define PACKET_PHASE_SHIFT 16
#define PACKET_PHASE_MAX 0xffU
#define PACKET_ORIGIN_SHIFT 24
#define RANKS_MAX (1 << 20)
#define PACKET_ORIGIN_BITS ((uint64_t)(RANKS_MAX - 1) << PACKET_ORIGIN_SHIFT)
#define PACKET_UNUSUAL_BITS 0xffff00U /* all zero: a whole message of the current phase */
#define LINE_PAYLOAD (RING_LINE - PACKET_HEADER_SIZE)

enum kind {
    /* These run in order, when handlers may. */
    KIND_MESSAGE,
    KIND_BATCH,
    KIND_PHASE, /* id: more phases than a header can count; or see am/msg/phase.h */
    KIND_NOTIFY,
    KIND_CARRY,
    KIND_RENDEZVOUS,
    KIND_STREAM, /* a message that is large enough for a placer, even in one piece */
    KIND_RECEIPT_REQUEST,
    KIND_RELAY,       /* for one destination, on either hop */
    KIND_RELAY_BATCH, /* to a relay: a series of struct relay_head, each followed by its runs */
    /* These act on arrival. */
    KIND_PAUSE,
    KIND_RESUME,
    KIND_NAME_QUERY,
    KIND_NAME_REPLY,
    KIND_DEATH,
    KIND_INDIRECT, /* one of the others, by way of a third rank */
    KIND_GOODBYE,
    KIND_RECEIPT,
    KIND_SURVIVORS,
    KIND_PUT,
    KIND_GET,
    KIND_STRIDED_PUT,
    KIND_STRIDED_GET,
    KIND_ATOMIC,
    KIND_REPLY,
    /* Quiescence uses these, so it does not count them. */
    KIND_COLLECTIVE,
    KIND_READY,
    KIND_OFFER,
    KIND_ABORT,
    KIND_REMINDER,
    KIND_TOKEN,
    KIND_AGREEMENT,
    KIND_COUNT
};

struct packet {
    uint64_t header;
    uint64_t id;
    char body[];
};

struct extent {
    uint64_t offset, total;
};

/* A batch is a series of these, each followed by count messages, run_stride apart. */
struct run {
    am_id_t id;
    uint32_t origin;
    uint16_t size, count;
};

enum relay_flags {
    RELAY_RUNS = 1, /* the data is a batch. Otherwise it is one message, for the packet's id */
    RELAY_ASKS = 2, /* for a receipt with the packet's id */
    RELAY_LAST_HOP = 4,
    RELAY_NAMES_PHASE = 8,
};

struct relay_head {
    uint32_t rank; /* the destination; on the last hop, the source */
    uint16_t size; /* of its runs, in a KIND_RELAY_BATCH */
    uint16_t flags;
    uint64_t phase; /* of the two ranks' teams: a count, or the last one's tag */
};

struct indirect_head {
    uint32_t source, destination;
    uint64_t kind;
};

/* A send descriptor. Data that exceeds a packet goes in fragments, each with the head. */
struct send_desc {
    enum kind kind;
    uint64_t id;
    const void *head;
    size_t head_size; /* a multiple of 8 */
    const void *data;
    size_t size;
};

/* What arrived: size bytes at offset of a message's total. */
struct fragment {
    int source;
    uint64_t id;
    const void *head;
    const char *data;
    size_t size, offset, total;
};

/* Part of a registered region. The answer, if token is not 0, is a KIND_REPLY with it as id. */
struct range_head {
    uint64_t number, offset, size;
    uint64_t token;
};

/* Passed on by ranks that finalize after a failure: see handlers/job/survivors.c. */
struct ring_report {
    uint64_t round;
    uint32_t reach;  /* ranks in a row that have entered the round or are lost */
    uint32_t active; /* one of them has run a handler since the last round */
};

struct protocol {
    size_t head_size;
    void (*arrive)(am_t *am, const struct fragment *fragment);
    /* Returns false to be called again later, with the source's later messages held back. */
    bool (*run)(am_t *am, const struct fragment *fragment);
};

static inline size_t pad8(size_t size)
{
    return (size + 7) & ~(size_t)7;
}

static inline size_t run_stride(size_t size)
{
    return size ? pad8(size) : 8;
}

static inline bool kind_runs_in_order(enum kind kind)
{
    return kind < KIND_PAUSE;
}

static inline bool kind_is_relayed(enum kind kind)
{
    return kind == KIND_RELAY || kind == KIND_RELAY_BATCH;
}

static inline bool kind_is_counted(enum kind kind)
{
    return kind < KIND_COLLECTIVE;
}

static inline enum kind header_kind(uint64_t header)
{
    return (enum kind)(header >> PACKET_KIND_SHIFT & PACKET_KIND_MASK);
}

static inline int header_origin(uint64_t header)
{
    return (int)((header & PACKET_ORIGIN_BITS) >> PACKET_ORIGIN_SHIFT);
}

static inline size_t header_size(uint64_t header)
{
    return header >> PACKET_SIZE_SHIFT;
}

static inline bool fragment_is_last(const struct fragment *fragment)
{
    return fragment->offset + fragment->size == fragment->total;
}

#endif
