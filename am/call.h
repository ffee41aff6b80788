/* The guard that every public call starts with, and failures that wait for a caller. */
#ifndef AM_CALL_H
#define AM_CALL_H

#include "am/lock.h"

/* Sets the text for a call that ENTER turned away. */
int ami_refuse(am_t *am, bool entered, const char *call) __attribute__((cold));
/* Keeps this thread's last error for the next am_quiesce, unless an earlier one waits. */
void ami_defer_failure(am_t *am, int status);

static inline void name_call(am_t *am, const char *call)
{
    am->call = call;
}

/* NULL unless the caller now holds the lock. A call that waits begins only between handlers. */
static inline am_t *enter(am_t *am, const char *call, bool waits)
{
    if (unlikely(!am) || !lock(am))
        return NULL;
    if (waits && unlikely(handler_runs_elsewhere(am)) && !(am->attention & ATTEND_RESERVED))
        am->upcalls->await_turn(am);
    if (unlikely(am->observer))
        am->upcalls->enter(am);
    if (!in_handler(am))
        name_call(am, call);
    return am;
}

static inline void leave(am_t **entered)
{
    am_t *am = *entered;
    if (unlikely(!am))
        return;
    if (unlikely(am->observer))
        am->upcalls->leave(am);
    unlock(am);
}

#define FORBID_WAITS (ATTEND_RESERVED | ATTEND_POLLING | ATTEND_ELSEWHERE)

/* Holds the lock to the end of the function. Returns if the call is misplaced. */
#define ENTER_AS(am, call, forbidden)                                                              \
    am_t *entered __attribute__((cleanup(leave))) = enter(am, call, (forbidden) == FORBID_WAITS);  \
    if (unlikely(!entered || (am)->attention & (forbidden)))                                       \
    return ami_refusal(am, entered, call)
#define ENTER(am) ENTER_AS(am, __func__, ATTEND_RESERVED)
#define ENTER_TO_WAIT(am) ENTER_AS(am, __func__, FORBID_WAITS)

static inline int ami_refusal(am_t *am, bool entered, const char *call)
{
    int status = ami_refuse(am, entered, call);
    if (status >= 0)
        __builtin_unreachable();
    return status;
}

#endif
