/*
 * The trace file, which the library writes and tools/trace reads. It is 32-bit words, in the byte
 * order of the host, in blocks of TRACE_BLOCK_SIZE. The first block starts with a header. A block
 * holds records, and ends with a seal unless its writer died, in which case zeros follow.
 *
 * A record is a head, then the 64-bit fields that the head announces, then text if its type has
 * any.
 *
 *     head: bits 0-3 type, 4-6 the am_activity_t from now on, 7-9 RECORD_HAS_*, 10-31 the time
 *     time, if it does not fit the head: ticks since the last event, unless the type says otherwise
 *     first operand: depends on the type
 *     second operand: bits 0-19 a rank, 20-23 flags, 24-63 a size
 *
 * An operand that is left out is as in the last record of that type, or 0. Fresh pages of a file
 * cost more than all else in tracing, so most records are one word.
 *
 * Any change needs a new TRACE_VERSION, and the reader must go on reading the old ones.
 */
#ifndef AM_TRACE_FORMAT_H
#define AM_TRACE_FORMAT_H

#include <stddef.h>
#include <stdint.h>

#define TRACE_MAGIC "amtrace\n"
#define TRACE_VERSION 1
#define TRACE_SUFFIX ".amtrace"
#define TRACE_BLOCK_SIZE ((size_t)256 << 10)
#define TRACE_BLOCK_WORDS (TRACE_BLOCK_SIZE / sizeof(uint32_t))

#define RECORD_ACTIVITY_SHIFT 4
#define RECORD_HAS_TIME (1U << 7)
#define RECORD_HAS_FIRST (1U << 8)
#define RECORD_HAS_SECOND (1U << 9)
#define RECORD_TIME_SHIFT 10
#define RECORD_FLAGS_SHIFT 20
#define RECORD_SIZE_SHIFT 24
#define RECORD_SIZE_MAX (UINT64_MAX >> RECORD_SIZE_SHIFT)
#define RECORD_RUN_SHIFT 16
#define RECORD_WORDS_MAX (7 + 1024 / sizeof(uint32_t))

struct trace_header {
    char magic[8]; /* these two stay first in every version */
    uint64_t version;
    uint64_t job;
    uint64_t rank, size, host;
    uint64_t real_ns, monotonic_ns; /* the two clocks, at one instant */
    char host_name[72];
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
    RECORD_TYPES
};

#define RECORD_SYNCHRONISES 1U /* no member finishes before all have started */

enum trace_ending { TRACE_GOES_ON, TRACE_FINALIZED, TRACE_AT_LIMIT, TRACE_WRITE_FAILED };

static inline enum record_type record_type(uint32_t head)
{
    return (enum record_type)(head & ((1U << RECORD_ACTIVITY_SHIFT) - 1));
}

static inline uint64_t trace_checksum(const uint32_t *words, size_t count)
{
    uint64_t sum = 0, sum_of_sums = 0;
    for (size_t i = 0; i < count; i++)
        sum_of_sums += sum += words[i];
    return sum + 2 * sum_of_sums;
}

#endif
