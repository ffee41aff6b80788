/* The records of one rank's file, in the order in which they were written. */
#ifndef TOOLS_TRACE_RECORDS_H
#define TOOLS_TRACE_RECORDS_H

#include "am/trace/format.h"
#include "tools/trace/reader.h"

#define RANKS_MAX (1U << RECORD_FLAGS_SHIFT)
#define ADVICE "; move the file away to read the other ranks"

struct record {
    enum record_type type;
    am_activity_t activity;
    uint64_t time, first, size;
    uint32_t rank;
    unsigned flags;
    const void *text;
    size_t words;
};

/* Copies the header of any known version, or says what is wrong with the file's start. */
bool read_header(const struct trace_bytes *file, struct trace_header *header, char *error);

/* Returns what is wrong with the record, or NULL. */
typedef const char *take_record_t(void *taker, const struct record *record);
/* Checks the blocks, passes on every record but the seals, and stores how the file ends. */
bool read_records(const struct trace_bytes *file, const struct trace_header *header,
                  take_record_t *take, void *taker, enum trace_state *state, char *error);

#endif
