/*
 * Passes the ranks' output on in whole lines. A terminal, or the stream of a lone rank, is simply
 * inherited: nothing then cuts its lines, and the program can tell what it is writing to.
 */
#ifndef TOOLS_AMRUN_OUTPUT_H
#define TOOLS_AMRUN_OUTPUT_H

#include <stdbool.h>

/* Returns how many descriptors each rank will cost. */
int output_prepare(int ranks);
/* What the next rank gets as standard output and error. The caller closes both. */
void output_open(int streams[2]);
/* Copies on a thread of its own, so that a slow reader delays neither signals nor start-up. */
void output_start(void);
/* Once no writer is left. False if a reader still has not taken everything after the time. */
bool output_finish(int timeout_ms);
/* Whether a write failed for a reason other than the reader leaving. */
bool output_was_lost(void);

#endif
