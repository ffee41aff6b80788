/*
 * The trace file, which the library writes and tools/trace reads. It is 64-bit words, in the byte
 * order of the host, in blocks of TRACE_BLOCK_SIZE. The first block starts with a header. A block
 * holds records, and ends with a seal unless its writer died, in which case zeros follow.
 *
 * A record is a head, then as its type says two operands, then as its type says some text:
 *
 *     head: bits 0-3 type, 4-6 the am_activity_t from now on, 7-63 ticks since am_init
 *     first operand: depends on the type
 *     second operand: bits 0-19 a rank, 20-23 flags, 24-63 a size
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
#define TRACE_BLOCK_WORDS (TRACE_BLOCK_SIZE / sizeof(uint64_t))

#define RECORD_ACTIVITY_SHIFT 4
#define RECORD_TIME_SHIFT 7
#define RECORD_FLAGS_SHIFT 20
#define RECORD_SIZE_SHIFT 24
#define RECORD_SIZE_MAX (UINT64_MAX >> RECORD_SIZE_SHIFT)
#define RECORD_RUN_SHIFT 16
#define RECORD_WORDS_MAX (3 + 1024 / sizeof(uint64_t))

struct trace_header {
    char magic[8]; /* these two stay first in every version */
    uint64_t version;
    uint64_t job;
    uint64_t rank, size, host;
    uint64_t epoch_ns; /* CLOCK_REALTIME less CLOCK_MONOTONIC */
    char host_name[72];
};

enum record_type {
    /* Only a head. */
    RECORD_TURN = 1, /* to another activity */
    RECORD_IDLE,     /* its time is a sum: of the polls since the last record, which wrote none */
    /* With operands. */
    RECORD_CLOCK,    /* CLOCK_MONOTONIC at its time, which may be later than the next record's */
    RECORD_SEAL,     /* the checksum of the block up to this record; flags: enum trace_ending */
    RECORD_MESSAGE,  /* the handler's id; the receiver, AM_BATCH or 0, and the size */
    RECORD_PUT,      /* 0; the owner and the size */
    RECORD_GET,      /* the same */
    RECORD_ATOMIC,   /* the same */
    RECORD_PART,     /* 0; the receiver and the size of what a collective sends */
    RECORD_HANDLER,  /* its id; the sender and the size */
    RECORD_RUN,      /* the same, with the count of messages above RECORD_RUN_SHIFT in the size */
    RECORD_FINISHED, /* a collective's key */
    /* With text too, whose length is the size, padded to whole words. */
    RECORD_NAME,       /* a handler's id */
    RECORD_COLLECTIVE, /* a key that its members share; members less one, RECORD_SYNCHRONISES */
};

#define RECORD_SYNCHRONISES 1U /* no member finishes before all have started */

enum trace_ending { TRACE_GOES_ON, TRACE_FINALIZED, TRACE_AT_LIMIT, TRACE_WRITE_FAILED };

static inline enum record_type record_type(uint64_t head)
{
    return (enum record_type)(head & ((1U << RECORD_ACTIVITY_SHIFT) - 1));
}

static inline uint64_t trace_checksum(const uint64_t *words, size_t count)
{
    uint64_t sum = 0, sum_of_sums = 0;
    for (size_t i = 0; i < count; i++)
        sum_of_sums += sum += words[i];
    return sum + 2 * sum_of_sums;
}

#endif
