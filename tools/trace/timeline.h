/* The Chrome trace format, which Perfetto and chrome://tracing open. */
#ifndef TOOLS_TRACE_TIMELINE_H
#define TOOLS_TRACE_TIMELINE_H

#include "tools/trace/reader.h"

#include <stdio.h>

/* Of the events that touch the time from one instant to the other. */
void write_timeline(FILE *out, const struct trace *trace, int64_t from, int64_t to);

#endif
