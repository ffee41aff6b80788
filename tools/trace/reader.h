/*
 * Reads the files that AM_TRACE wrote, and gives one job's events on one clock. Link
 * tools/trace/libtrace.la and cli/libcli.la. Times are nanoseconds since the job's first event.
 */
#ifndef TOOLS_TRACE_READER_H
#define TOOLS_TRACE_READER_H

#include "cli/problem.h"

#include <am/am.h>
#include <stdbool.h>

#define TRACE_NONE UINT32_MAX
#define TRACE_IN_GAP (AM_ACTIVITIES - 1) /* in place of an activity */

enum trace_kind {
    /* These have a length. */
    TRACE_CALL,       /* a stretch of one activity inside the library, with its handlers within */
    TRACE_IDLE_POLLS, /* the polls that found nothing between two others, put end to end */
    TRACE_GAP,        /* the program had stopped the trace */
    TRACE_HANDLER,
    TRACE_COLLECTIVE, /* from this rank's start to its finish; with a counter, it spans calls */
    /* These are the instants at which something was sent or started. */
    TRACE_MESSAGE, /* or a run of them, when its last has joined */
    TRACE_PUT,
    TRACE_GET,
    TRACE_ATOMIC,
    TRACE_PART, /* what a collective sent to one member */
};

struct trace_event {
    int64_t start, end;
    uint64_t size;   /* bytes: of each message, if there are several */
    uint64_t number; /* of earlier messages for this name from this sender to this receiver */
    uint32_t count;  /* of messages; a collective's members; otherwise 1 */
    uint32_t peer;   /* a handler's sender; a collective's index in collectives; or the target */
    uint32_t name;   /* in names: of a message, handler or collective */
    /* In the peer's events, or TRACE_NONE: a message's first handler, and a handler's last message.
     */
    uint32_t match;
    uint8_t kind;     /* enum trace_kind */
    uint8_t activity; /* am_activity_t: a call's own, or the one that a handler interrupts */
    bool batched : 1; /* a message with AM_BATCH */
    bool called_for_each : 1; /* a handler without AM_RUNS, for the messages of a run */
    bool unfinished : 1;      /* the rank's trace stops first, and gives the end */
};

/* From am_trace_begin to am_trace_end. */
struct trace_region {
    int64_t start, end;
    uint32_t name;
    uint32_t outer; /* the region of the same name that was open at its start, or TRACE_NONE */
    bool cut;       /* the trace lacks one of its ends, and gives its own */
};

enum trace_state { TRACE_MISSING, TRACE_COMPLETE, TRACE_CRASHED, TRACE_TOO_LONG, TRACE_DISK_FULL };

struct trace_rank {
    enum trace_state state; /* a missing rank has no events, no host name and host -1 */
    int host;               /* as am_rank_info's host_index */
    char *host_name;        /* as names are */
    int launcher_rank;      /* or -1 */
    bool overwritten;       /* its earlier events were, under AM_TRACE_KEEP=latest */
    int64_t start, end;
    int64_t ns[AM_ACTIVITIES];  /* by am_activity_t; they add up to end less start */
    struct trace_event *events; /* in order of start */
    size_t event_count;
    struct trace_region *regions;
    size_t region_count;
};

static inline int64_t trace_recorded_ns(const struct trace_rank *rank)
{
    return rank->end - rank->start - rank->ns[TRACE_IN_GAP];
}

static inline uint64_t trace_handler_calls(const struct trace_event *handler)
{
    return handler->called_for_each ? handler->count : 1;
}

/* Messages, one-sided operations and parts of collectives. A get flows from the owner. */
struct trace_traffic {
    int from, to;
    uint64_t count, bytes;
};

struct trace_collective {
    uint32_t name;
    uint32_t members, seen; /* fewer are seen if a rank's trace stops early */
    bool synchronises;      /* all but broadcast and reduce */
    int last_rank;
    int64_t first_start, last_start;
};

struct trace {
    uint64_t job;
    int size;
    int complete_ranks; /* whose state is TRACE_COMPLETE */
    struct trace_rank *ranks;
    char *launcher_ranks; /* as text, or NULL if none is known */
    int64_t duration;
    uint64_t matched_messages; /* of which both the send and the handler are there */
    char **names;              /* UTF-8; in one that was not, bytes above 127 are written \xNN */
    size_t name_count;
    struct trace_traffic *traffic; /* only the pairs that have any */
    size_t traffic_count;
    struct trace_collective *collectives;
    size_t collective_count;
    size_t other_jobs; /* that have files in the directory */
};

/*
 * Reads the job whose id is given in hexadecimal, or with NULL the directory's latest. Returns NULL
 * with a message in error, which names the file and the cause. Exits if memory runs out.
 */
struct trace *trace_read(const char *directory, const char *job, char error[PROBLEM_SIZE]);

struct trace_bytes {
    const char *path; /* for messages */
    const void *data; /* 8-byte aligned */
    size_t size;
};
/* trace_read, for one job's files in memory. */
struct trace *trace_parse(const struct trace_bytes *files, size_t count, char error[PROBLEM_SIZE]);
void trace_free(struct trace *trace);

struct trace_job {
    uint64_t id;
    int files; /* whose headers are sound; with none, only the id is known */
    int size;
    uint64_t start_ns;    /* by the real-time clock */
    char *launcher_ranks; /* as in struct trace */
};
/* The directory's jobs, the earliest first, or NULL. The caller frees them, and their texts. */
struct trace_job *trace_list(const char *directory, size_t *count, char error[PROBLEM_SIZE]);

/* A name with its control characters written \xNN, for showing to people. The caller frees it. */
char *trace_printable(const char *name);

#endif
