/*
 * Runs a trace again on paper. The program's and the handlers' times stay as recorded, the model
 * gives the library's, and whatever waited for another rank waits again.
 */
#ifndef TOOLS_TUNE_REPLAY_H
#define TOOLS_TUNE_REPLAY_H

#include "tools/trace/reader.h"
#include "tools/tune/model.h"

enum scenario {
    AS_WRITTEN,
    ALL_BATCHED,   /* every small message has AM_BATCH */
    ALL_HIDDEN,    /* only what occupies a processor takes time */
    FREE_MESSAGES, /* nothing takes time, so what is left is waiting for late ranks */
    SCENARIOS
};

/* Means over the ranks that have a trace, in seconds. */
struct replay {
    double computing, handling; /* the first includes the second */
    double long_computing;      /* in stretches that are long enough to hide a message behind */
    double recorded_library, library[SCENARIOS];
    double batchable_share; /* of what travels alone, the part that AM_BATCH would spare */
};

enum reach reach_between(const struct trace *trace, int from, int to);
/* The model has every route that the trace uses. */
struct replay replay_trace(const struct trace *trace, const struct model *model);

#endif
