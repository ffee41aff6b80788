/* The guard around public calls, failures that wait for a caller, and the hash. */
#include "am/context.h"

#include "am/observe.h"

void ami_enter(am_t *am)
{
    if (am->threads)
        ami_lock(am);
    if (am->observer)
        ami_observe_call(am->observer);
}

void ami_leave(am_t *am)
{
    if (am->observer)
        ami_observe_return(am->observer);
    if (am->threads)
        ami_unlock(am);
}

int ami_refuse(am_t *am, const char *call)
{
    if (!am)
        return ami_fail(AM_ERR_ARG, "%s: am is NULL", call);
    if (am->attention & ATTEND_RESERVED)
        return ami_fail(AM_ERR_STATE, "%s: am_commit must follow am_reserve first", call);
    return ami_fail(AM_ERR_STATE, "%s: a handler cannot poll or wait; use a counter's done instead",
                    call);
}

void ami_keep_failure(struct failure *failure, int status)
{
    failure->status = status;
    if (status < 0)
        snprintf(failure->text, sizeof failure->text, "%s", am_last_error());
}

void ami_defer_failure(am_t *am, int status)
{
    if (am->unclaimed_failure.status == AM_OK)
        ami_keep_failure(&am->unclaimed_failure, status);
}

int ami_claim_failure(struct failure *failure)
{
    int status = failure->status;
    failure->status = AM_OK;
    return status < 0 ? ami_fail(status, "%s", failure->text) : AM_OK;
}

/* FNV-1a, then mixed so that the low bits can index a table. Ids depend on it: never change it. */
uint64_t ami_hash(const void *bytes, size_t size)
{
    uint64_t hash = UINT64_C(0xcbf29ce484222325);
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ ((const unsigned char *)bytes)[i]) * UINT64_C(0x100000001b3);
    hash = (hash ^ hash >> 32) * UINT64_C(0xd6e8feb86659fd93);
    hash ^= hash >> 32;
    return hash ? hash : 1;
}
