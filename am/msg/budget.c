/* The clock costs more than a quick handler, so it is read ever more rarely while they are quick.
 */
#include "am/msg/budget.h"

#include "base/clock.h"

#define STRIDE_MAX 128
#define CHECKS_PER_BUDGET 8

void ami_budget_check(am_t *am)
{
    struct budget *budget = &am->budget;
    uint64_t now = now_ns(), allowed_ns = am->settings.poll_us * NS_PER_US;
    bool quick = (now - budget->checked_ns) * CHECKS_PER_BUDGET < allowed_ns || !allowed_ns;
    budget->stride = quick ? (unsigned)smaller(2 * (size_t)budget->stride + 1, STRIDE_MAX) : 1;
    budget->check_at = am->events + budget->stride;
    budget->checked_ns = now;
    if (budget->poll != am->polls) {
        budget->poll = am->polls;
        budget->began_ns = now;
        budget->sharers = budget->turns_cut;
        budget->turns_cut = 0;
    }
    /* A death is reported only after all that the rank had sent has run. */
    if (!allowed_ns || turn_is_over(am) || am->attention & ATTEND_LOSSES)
        return;
    if (budget->turns_cut + 1 < budget->sharers)
        allowed_ns = allowed_ns * (budget->turns_cut + 1) / budget->sharers;
    if (now - budget->began_ns >= allowed_ns) {
        budget->turns_cut++;
        am->detour |= DETOUR_TURN_OVER;
    }
}
