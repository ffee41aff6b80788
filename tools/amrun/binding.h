/* Which processors each rank gets. */
#ifndef TOOLS_AMRUN_BINDING_H
#define TOOLS_AMRUN_BINDING_H

#include "tools/amrun/options.h"

#include <jansson.h>

/* Stays within this process's own binding. Ranks stay unbound unless each can have a core. */
void binding_plan(enum bind_policy policy, int ranks);
/* Binds the calling process. */
void binding_apply(int rank);
/* A list such as "0-3,8", or "unbound". */
json_t *binding_describe(int rank);

#endif
