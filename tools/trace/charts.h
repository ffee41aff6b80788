/* The report's drawings, in SVG. In a large job, neighbouring ranks share a row. */
#ifndef TOOLS_TRACE_CHARTS_H
#define TOOLS_TRACE_CHARTS_H

#include "tools/trace/reader.h"

#include <stdio.h>

struct label {
    char text[40];
};
struct label label_time(double ns);
struct label label_bytes(double bytes);
struct label label_count(double count);

int ranks_per_row(const struct trace *trace);
/* Stalls, waits, collectives and idle polls, less the handlers that ran in them. */
double waiting_ns(const struct trace_rank *rank);

void draw_activities(FILE *out, const struct trace *trace);
void draw_waiting(FILE *out, const struct trace *trace);
void draw_traffic(FILE *out, const struct trace *trace, bool in_bytes);

#endif
