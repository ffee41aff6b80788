/*
 * A poll runs handlers for about AM_POLL_US. Each source of messages gets a turn, and those that
 * could not finish in the last poll divide the time among them.
 */
#ifndef AM_MSG_BUDGET_H
#define AM_MSG_BUDGET_H

#include "am/context.h"

void ami_budget_check(am_t *am);

/* After handlers have run. Messages are deferred from the end of a turn until end_turn. */
static inline void spend_budget(am_t *am)
{
    if (unlikely(am->events >= am->budget.check_at))
        ami_budget_check(am);
}

/* How many more handlers may run before spend_budget. At least one. */
static inline uint64_t budget_allowance(const am_t *am)
{
    return am->events < am->budget.check_at ? am->budget.check_at - am->events : 1;
}

static inline bool turn_is_over(const am_t *am)
{
    return am->detour & DETOUR_TURN_OVER;
}

static inline void end_turn(am_t *am)
{
    am->detour &= ~(unsigned)DETOUR_TURN_OVER;
}

#endif
