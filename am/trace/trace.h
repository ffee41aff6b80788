/* One rank's trace file. Records go straight into a mapped block, so they outlive the process. */
#ifndef AM_TRACE_TRACE_H
#define AM_TRACE_TRACE_H

#include "am/context.h"
#include "am/trace/format.h"
#include "base/clock.h"

#include <string.h>

struct trace_file {
    uint32_t *cursor, *limit; /* the cursor is NULL unless the file is open */
    bool recording;           /* it is open, and the program has not stopped it */
    uint64_t first_tick;
    uint64_t last_event, next_clock; /* in ticks since the first */
    uint64_t epoch; /* grows wherever a reader may lack what came before; never 0 */
    uint64_t operands[RECORD_TYPES][2];
    uint32_t *block;
    uint64_t block_number, blocks_max;
    bool is_ring;
    int fd, rank;
};

/* A full disk is not a failure: it only leaves the cursor NULL. */
int ami_trace_open(const am_t *am, struct trace_file *file);
void ami_trace_close(struct trace_file *file, enum trace_ending ending);
/* Says why, and closes the file. */
void ami_trace_give_up(struct trace_file *file, enum trace_ending ending, const char *cause);
/* Begins a new block or notes the clock, if either is due. Returns whether recording goes on. */
bool ami_trace_prepare(struct trace_file *file, uint64_t now);

static inline uint64_t record_operand(int rank, unsigned flags, uint64_t size)
{
    return (uint64_t)rank | flags << RECORD_FLAGS_SHIFT |
           (size < RECORD_SIZE_MAX ? size : RECORD_SIZE_MAX) << RECORD_SIZE_SHIFT;
}

static inline uint32_t *put_field(uint32_t *at, uint64_t value)
{
    memcpy(at, &value, sizeof value);
    return at + 2;
}

__attribute__((always_inline)) static inline void
trace_store(struct trace_file *file, enum record_type type, am_activity_t activity, uint64_t time,
            uint64_t first, uint64_t second, const char *text)
{
    uint32_t *record = file->cursor, *end = record + 1;
    uint32_t head = type | activity << RECORD_ACTIVITY_SHIFT;
    uint64_t *last = file->operands[type];
    if (likely(time <= UINT32_MAX >> RECORD_TIME_SHIFT)) {
        head |= (uint32_t)time << RECORD_TIME_SHIFT;
    } else {
        head |= RECORD_HAS_TIME;
        end = put_field(end, time);
    }
    if (type != RECORD_TURN && first != last[0]) {
        head |= RECORD_HAS_FIRST;
        end = put_field(end, last[0] = first);
    }
    if (type != RECORD_TURN && second != last[1]) {
        head |= RECORD_HAS_SECOND;
        end = put_field(end, last[1] = second);
    }
    size_t length = text ? second >> RECORD_SIZE_SHIFT : 0;
    if (text)
        memcpy(end, text, length);
    file->cursor = end + (length + 3) / 4;
    /* Release, for whoever reads the file: after a kill, a record is whole or has no head. */
    __atomic_store_n(record, head, __ATOMIC_RELEASE);
}

/* Whether an event may be stored, with the records that introduce it. */
static inline bool trace_is_ready(struct trace_file *file, uint64_t now)
{
    return file->recording && (likely(file->cursor < file->limit && now < file->next_clock) ||
                               ami_trace_prepare(file, now));
}

#endif
