#include "am/slots.h"

#include <stdlib.h>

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
