/* A trace on its way from files to a struct trace. */
#ifndef TOOLS_TRACE_LOADING_H
#define TOOLS_TRACE_LOADING_H

#include "tools/trace/reader.h"
#include "tools/trace/tables.h"

/* No sum of a few times overflows, whatever a file says. */
#define TIME_MAX 0x1p58

/* The instants of one rank, in order. Until they are final, events hold indices into them. */
struct track {
    char *path;
    int64_t *times;
    uint8_t *activities; /* from each instant on */
    size_t count;
};

struct loading {
    struct trace *trace;
    struct track *tracks;
    uint64_t origin_ns; /* by the first file's real-time clock */
    struct map names, collectives;
    char *error;
};

static inline int64_t bounded_time(double time)
{
    return (int64_t)(time > TIME_MAX ? TIME_MAX : time < -TIME_MAX ? -TIME_MAX : time);
}

/* The steps, in their order. */
bool parse_file(struct loading *loading, const struct trace_bytes *file);
void match_messages(struct trace *trace);
void align_hosts(const struct loading *loading);
bool enforce_order(const struct loading *loading);

/* As trace.names describes; the caller frees it. */
char *as_utf8(const char *bytes, size_t size);
/* As trace.launcher_ranks describes. It overwrites the ranks. The caller frees it. */
char *launcher_ranks_as_text(int *ranks, int count);

#endif
