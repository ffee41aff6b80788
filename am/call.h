/* The guard that every public call starts with, and failures that wait for a caller. */
#ifndef AM_CALL_H
#define AM_CALL_H

#include "am/context.h"

/* Sets the text for a call that ENTER turned away. */
int ami_refuse(am_t *am, const char *call) __attribute__((cold));
/* Keeps this thread's last error for the next am_quiesce, unless an earlier one waits. */
void ami_defer_failure(am_t *am, int status);

static inline void name_call(am_t *am, const char *call)
{
    am->call = call;
}

static inline am_t *enter(am_t *am, const char *call)
{
    if (am && unlikely(am->guarded))
        am->upcalls->enter(am);
    if (am && !in_handler(am))
        name_call(am, call);
    return am;
}

static inline void leave(am_t **entered)
{
    if (*entered && unlikely((*entered)->guarded))
        (*entered)->upcalls->leave(*entered);
}

/* Holds the lock, if there is one, to the end of the function. Returns if the call is misplaced. */
#define ENTER_AS(am, call, forbidden)                                                              \
    am_t *entered __attribute__((cleanup(leave), unused)) = enter(am, call);                       \
    if (unlikely(!(am) || (am)->attention & (forbidden)))                                          \
    return ami_refusal(am, call)
#define ENTER(am) ENTER_AS(am, __func__, ATTEND_RESERVED)
#define ENTER_TO_WAIT(am) ENTER_AS(am, __func__, ATTEND_RESERVED | ATTEND_POLLING)

static inline int ami_refusal(am_t *am, const char *call)
{
    int status = ami_refuse(am, call);
    if (status >= 0)
        __builtin_unreachable();
    return status;
}

#endif
