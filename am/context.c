#include "am/context.h"

#include <stdio.h>
#include <stdlib.h>

int ami_refuse(am_t *am, const char *call)
{
    if (!am)
        return ami_fail(AM_ERR_ARG, "%s: am is NULL", call);
    if (am->attention & ATTEND_RESERVED)
        return ami_fail(AM_ERR_STATE, "%s: am_commit must follow am_reserve first", call);
    return ami_fail(AM_ERR_STATE, "%s: a handler cannot poll or wait; use a counter's done instead",
                    call);
}

void ami_defer_failure(am_t *am, int status)
{
    if (am->unclaimed_failure.status < 0)
        return;
    am->unclaimed_failure.status = status;
    snprintf(am->unclaimed_failure.text, ERROR_TEXT_MAX, "%s", am_last_error());
}

int ami_claim_failure(struct failure *failure)
{
    int status = failure->status;
    failure->status = AM_OK;
    return status < 0 ? ami_fail(status, "%s", failure->text) : AM_OK;
}

uint64_t ami_slots_add(struct slots *slots, void *object)
{
    if (!slots->first_free) {
        uint32_t count = slots->count ? 2 * slots->count : 16;
        struct slot *all = count ? realloc(slots->all, count * sizeof *all) : NULL;
        if (!all)
            return 0;
        for (uint32_t i = slots->count; i < count; i++)
            all[i] = (struct slot){NULL, 1, i + 1 < count ? i + 2 : 0};
        *slots = (struct slots){all, count, slots->count + 1};
    }
    uint32_t index = slots->first_free - 1;
    struct slot *slot = &slots->all[index];
    slots->first_free = slot->next_free;
    slot->object = object;
    return (uint64_t)slot->generation << 32 | index;
}

void ami_slots_remove(struct slots *slots, uint64_t number)
{
    struct slot *slot = &slots->all[(uint32_t)number];
    *slot = (struct slot){NULL, slot->generation % UINT32_MAX + 1, slots->first_free};
    slots->first_free = (uint32_t)number + 1;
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
