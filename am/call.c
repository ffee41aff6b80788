#include "am/call.h"

int ami_refuse(am_t *am, bool entered, const char *call)
{
    if (!am)
        return ami_fail(AM_ERR_ARG, "%s: am is NULL", call);
    if (!entered)
        return ami_fail(AM_ERR_STATE,
                        "%s: another thread has long been inside this am_t, as in a handler; set "
                        "AM_THREADS=shared, "
                        "so that threads need not wait for handlers",
                        call);
    if (am->attention & ATTEND_RESERVED)
        return ami_fail(AM_ERR_STATE, "%s: am_commit must follow am_reserve first%s", call,
                        am->lock.several ? "; if another thread reserved, set AM_THREADS=shared"
                                         : "");
    return ami_fail(AM_ERR_STATE, "%s: a handler cannot poll or wait; use a counter's done instead",
                    call);
}

void ami_defer_failure(am_t *am, int status)
{
    if (am->unclaimed_failure.status == AM_OK)
        ami_keep_failure(&am->unclaimed_failure, status);
}
