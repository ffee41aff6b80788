/* The process that owns the ranks: it starts them, serves them, and sees that they end. */
#ifndef TOOLS_AMRUN_KEEPER_H
#define TOOLS_AMRUN_KEEPER_H

#include "tools/amrun/options.h"

#include <signal.h>

/* What the front process writes to the control_pipe for each signal that it gets. */
struct signal_note {
    int number;
    int ranks_have_it; /* a terminal signals the whole process group */
};

/* Returns amrun's exit status. If the control_pipe closes, the job is killed. */
int keeper_run(const struct options *options, const sigset_t *rank_signal_mask, int control_pipe);

#endif
