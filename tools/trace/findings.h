/* What am-trace has to say about a trace, on the terminal and on the page. */
#ifndef TOOLS_TRACE_FINDINGS_H
#define TOOLS_TRACE_FINDINGS_H

#include "tools/trace/reader.h"

enum { ACTIVITY_COUNT = AM_IN_COLLECTIVES + 1 };
extern const char *const activity_names[ACTIVITY_COUNT];

struct findings {
    uint64_t events, messages, bytes;
    uint64_t unmatched;                /* messages whose handler is not in the trace */
    double ns[ACTIVITY_COUNT], all_ns; /* of all ranks */
    uint64_t sizes[AM_SIZE_CLASSES];
    struct handler_total {
        uint32_t name;
        uint64_t calls, messages, bytes;
        double ns, longest_ns;
    } * handlers; /* the busiest first */
    size_t handler_count;
    struct region_total {
        uint32_t name;
        uint64_t count, cut;
        double ns, longest_ns;
    } * regions; /* the longest first */
    size_t region_count;
    struct lateness {
        int rank;
        uint64_t count; /* of synchronising collectives that it came to last */
        double ns;      /* after the first member, in all */
    } * late;           /* the latest first */
    size_t late_count;
    uint64_t synchronising;
};

struct findings findings_of(const struct trace *trace);
void findings_free(struct findings *findings);
/* Why the rank's trace is not whole, or NULL. The caller frees it. */
char *describe_gap(const struct trace *trace, int rank);

#endif
