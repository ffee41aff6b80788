/*
 * A stream is the messages for one name from one rank to another. They carry no numbers, so a
 * reader pairs sends with handlers by counting, and a trace with gaps must tell it the counts.
 */
#ifndef AM_TRACE_STREAMS_H
#define AM_TRACE_STREAMS_H

#include "am/trace/format.h"
#include "base/common.h"

#include <am/am.h>

#define RECENT_STREAMS 256

struct stream {
    am_id_t id;
    int rank;
    enum record_type end; /* RECORD_SENT or RECORD_RECEIVED */
    uint64_t count;
    uint64_t epoch; /* the trace's, when it was last told the count */
};

struct streams {
    struct stream *recent[RECENT_STREAMS];
    void *tree;
};

/* NULL if memory is short. */
struct stream *ami_streams_find(struct streams *streams, am_id_t id, int rank,
                                enum record_type end);
void ami_streams_destroy(struct streams *streams);

static inline struct stream *stream_of(struct streams *streams, am_id_t id, int rank,
                                       enum record_type end)
{
    struct stream **slot = &streams->recent[(id + 2 * (unsigned)rank + end) % RECENT_STREAMS];
    if (unlikely(!*slot || (*slot)->id != id || (*slot)->rank != rank || (*slot)->end != end))
        *slot = ami_streams_find(streams, id, rank, end);
    return *slot;
}

#endif
