/*
 * The trace file, which the library writes and tools/trace reads. It is 32-bit words, in the byte
 * order of the host, in blocks of TRACE_BLOCK_SIZE. The first block starts with a header. A block
 * holds records, and ends with a seal unless its writer died, in which case zeros follow. In a
 * ring, block n lies in place n modulo the ring's length, and needs no earlier block.
 *
 * A record is a head, then the 64-bit fields that the head announces, then text if its type has
 * any.
 *
 *     head: bits 0-4 type, 5-7 the am_activity_t from now on, 8-10 RECORD_HAS_*, 11-31 the time
 *     time, if it does not fit the head: ticks since the last event, unless the type says otherwise
 *     first operand: depends on the type
 *     second operand: bits 0-19 a rank, 20-23 flags, 24-63 a size
 *
 * An operand that is left out is as in the block's last record of that type, or 0. Fresh pages of
 * a file cost more than all else in tracing, so most records are one word.
 *
 * Any change needs a new TRACE_VERSION, and the reader must go on reading the old ones. In version
 * 1 the header ends after host_name, the type has four bits, which leaves one more for the time,
 * the last type is RECORD_FINISHED, and operands carry over from one block to the next.
 */
#ifndef AM_TRACE_FORMAT_H
#define AM_TRACE_FORMAT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TRACE_MAGIC "amtrace\n"
#define TRACE_VERSION 2
#define TRACE_SUFFIX ".amtrace"
#define TRACE_BLOCK_SIZE ((size_t)256 << 10)
#define TRACE_BLOCK_WORDS (TRACE_BLOCK_SIZE / sizeof(uint32_t))

#define RECORD_ACTIVITY_SHIFT 5
#define RECORD_HAS_TIME (1U << 8)
#define RECORD_HAS_FIRST (1U << 9)
#define RECORD_HAS_SECOND (1U << 10)
#define RECORD_TIME_SHIFT 11
#define RECORD_FLAGS_SHIFT 20
#define RECORD_SIZE_SHIFT 24
#define RECORD_SIZE_MAX (UINT64_MAX >> RECORD_SIZE_SHIFT)
#define RECORD_RUN_SHIFT 16
#define RECORD_TEXT_MAX 1024
#define RECORD_WORDS_MAX (7 + RECORD_TEXT_MAX / sizeof(uint32_t))

struct trace_header {
    char magic[8]; /* these two stay first in every version */
    uint64_t version;
    uint64_t job;
    uint64_t rank, size, host;
    uint64_t real_ns, monotonic_ns; /* the two clocks, at one instant */
    char host_name[72];
    int64_t launcher_rank; /* of this process, or -1 */
    uint64_t ring_blocks;  /* 0 if no block is ever overwritten */
};

enum record_type {
    /* These are not events. */
    RECORD_IDLE = 1, /* its time is that of the polls since the last event, which wrote none */
    RECORD_CLOCK,    /* its time is since am_init; CLOCK_MONOTONIC then */
    RECORD_SEAL,     /* the checksum of the block up to this record; flags: enum trace_ending */
    RECORD_NAME,     /* a handler's id; the size of the text */

    RECORD_TURN,       /* to another activity; no operands */
    RECORD_MESSAGE,    /* the handler's id; the receiver, AM_BATCH or 0, and the size */
    RECORD_PUT,        /* 0; the owner and the size */
    RECORD_GET,        /* the same */
    RECORD_ATOMIC,     /* the same */
    RECORD_PART,       /* 0; the receiver and the size of what a collective sends */
    RECORD_HANDLER,    /* its id; the sender and the size */
    RECORD_RUN,        /* the same, with the count of messages above RECORD_RUN_SHIFT in the size */
    RECORD_COLLECTIVE, /* a key that its members share; their number less one, flags, text's size */
    RECORD_FINISHED,   /* a collective's key */
    RECORD_SENDS,  /* as RECORD_RUN, for batched messages to that rank, when the last has joined */
    RECORD_CALLED, /* a turn from a handler that was called for each of a run; their number */
    RECORD_BEGIN,  /* a hash of the region's name; the size of the text */
    RECORD_END,    /* the same */
    RECORD_STOP,   /* nothing is recorded until the next event; no operands */

    /* These are not events either. */
    RECORD_BLOCK,    /* first in each; its time is the last event's since am_init; its number */
    RECORD_SENT,     /* its time is the count of earlier messages; the handler's id; the receiver */
    RECORD_RECEIVED, /* the same, and the sender */
    RECORD_TYPES
};

#define RECORD_SYNCHRONISES 1U /* no member finishes before all have started */

enum trace_ending { TRACE_GOES_ON, TRACE_FINALIZED, TRACE_AT_LIMIT, TRACE_WRITE_FAILED };

static inline enum record_type record_type(uint32_t head)
{
    return (enum record_type)(head & ((1U << RECORD_ACTIVITY_SHIFT) - 1));
}

static inline bool record_is_event(enum record_type type)
{
    return type >= RECORD_TURN && type <= RECORD_STOP;
}

static inline bool record_has_text(enum record_type type)
{
    return type == RECORD_NAME || type == RECORD_COLLECTIVE || type == RECORD_BEGIN ||
           type == RECORD_END;
}

static inline bool record_starts_handler(enum record_type type)
{
    return type == RECORD_HANDLER || type == RECORD_RUN;
}

static inline uint64_t trace_checksum(const uint32_t *words, size_t count)
{
    uint64_t sum = 0, sum_of_sums = 0;
    for (size_t i = 0; i < count; i++)
        sum_of_sums += sum += words[i];
    return sum + 2 * sum_of_sums;
}

#endif
