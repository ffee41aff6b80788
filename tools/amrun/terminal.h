/*
 * A pseudo-terminal to carry a rank's output. Run-time libraries write to a terminal line by line,
 * but keep what is bound for a file or pipe in a buffer, which a crash destroys.
 */
#ifndef TOOLS_AMRUN_TERMINAL_H
#define TOOLS_AMRUN_TERMINAL_H

#include <stdbool.h>

/* As pipe2 with O_CLOEXEC, and bytes pass unchanged. False if the host has no terminal to give. */
bool terminal_open(int ends[2]);

#endif
