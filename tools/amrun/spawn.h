/* Starting a rank. */
#ifndef TOOLS_AMRUN_SPAWN_H
#define TOOLS_AMRUN_SPAWN_H

#include "tools/amrun/options.h"

#include <signal.h>

/* Ranks get signal_mask. Exits if the job cannot fit in the descriptor limit. */
void spawn_prepare(const struct options *options, const sigset_t *signal_mask);
/* Exits if the first rank's program cannot be run, so that this is said once. */
pid_t spawn_rank(int rank);

#endif
