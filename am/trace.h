/* One rank's trace file. Records go straight into a mapped block, so they outlive the process. */
#ifndef AM_TRACE_H
#define AM_TRACE_H

#include "am/context.h"
#include "am/trace_format.h"
#include "transport/base/clock.h"

struct trace_file {
    uint64_t *cursor, *limit; /* NULL once nothing is being recorded */
    uint64_t next_clock;      /* in ticks */
    uint64_t first_tick;
    uint64_t *block;
    size_t offset, size_limit;
    int fd, rank;
};

/* A full disk is not a failure: it only leaves the cursor NULL. */
int ami_trace_open(const am_t *am, struct trace_file *file);
void ami_trace_close(struct trace_file *file, enum trace_ending ending);
/* For what trace_write cannot do: text, a reading of the clock that is due, and a full block. */
void ami_trace_write(struct trace_file *file, uint64_t head, uint64_t first, uint64_t second,
                     const char *text);

/* clock_gettime alone would take most of the time that an event may cost. */
static inline uint64_t ticks_now(void)
{
#ifdef __x86_64__
    return __builtin_ia32_rdtsc();
#else
    return now_ns();
#endif
}

static inline uint64_t record_operand(int rank, unsigned flags, uint64_t size)
{
    return (uint64_t)rank | flags << RECORD_FLAGS_SHIFT |
           (size < RECORD_SIZE_MAX ? size : RECORD_SIZE_MAX) << RECORD_SIZE_SHIFT;
}

static inline void trace_store(struct trace_file *file, uint64_t head, uint64_t first,
                               uint64_t second)
{
    uint64_t *record = file->cursor++;
    if (record_type(head) >= RECORD_CLOCK) {
        *file->cursor++ = first;
        *file->cursor++ = second;
    }
    /* Release, for whoever reads the file: after a kill, a record is whole or has no head. */
    __atomic_store_n(record, head, __ATOMIC_RELEASE);
}

static inline void trace_write(struct trace_file *file, uint64_t head, uint64_t first,
                               uint64_t second)
{
    if (!file->cursor)
        return;
    if (likely(file->cursor < file->limit && head >> RECORD_TIME_SHIFT < file->next_clock))
        trace_store(file, head, first, second);
    else
        ami_trace_write(file, head, first, second, NULL);
}

#endif
