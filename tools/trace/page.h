/* The report: one HTML file with no script, whose size does not grow with the job. */
#ifndef TOOLS_TRACE_PAGE_H
#define TOOLS_TRACE_PAGE_H

#include "tools/trace/findings.h"

#include <stdio.h>

void write_page(FILE *out, const struct trace *trace, const struct findings *findings);

#endif
