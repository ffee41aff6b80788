/*
 * Passes the ranks' output on in whole lines. If amrun writes to a terminal, ranks simply inherit
 * it. Otherwise each gets a pseudo-terminal for its standard output, and a pipe for its errors.
 */
#ifndef TOOLS_AMRUN_OUTPUT_H
#define TOOLS_AMRUN_OUTPUT_H

#include <stdbool.h>
#include <sys/types.h>

/* Returns how many descriptors each rank will cost. */
int output_prepare(int ranks, bool may_use_terminals);
/*
 * What a rank gets as standard output and error. The caller closes both. Returns whether the first
 * is a pseudo-terminal.
 */
bool output_open(int rank, int streams[2]);
/* The rank's process, or 0 once it has ended. */
void output_set_writer(int rank, pid_t process);
/* Copies on a thread of its own, so that a slow reader delays neither signals nor start-up. */
void output_start(void);
/* Once no writer is left. False if a reader still has not taken everything after the time. */
bool output_finish(int timeout_ms);
/* Whether a write failed for a reason other than the reader leaving. */
bool output_was_lost(void);

#endif
