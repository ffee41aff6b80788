#include "base/handles.h"

#include <stdlib.h>

uint64_t ami_handle_add(struct handle_table *table, void *object)
{
    if (!table->first_free) {
        uint32_t count = table->count ? 2 * table->count : 16;
        struct slot *all = count ? realloc(table->all, count * sizeof *all) : NULL;
        if (!all)
            return 0;
        for (uint32_t i = table->count; i < count; i++)
            all[i] = (struct slot){NULL, 1, i + 1 < count ? i + 2 : 0};
        *table = (struct handle_table){all, count, table->count + 1};
    }
    uint32_t index = table->first_free - 1;
    struct slot *slot = &table->all[index];
    table->first_free = slot->next_free;
    slot->object = object;
    return (uint64_t)slot->generation << 32 | index;
}

void ami_handle_remove(struct handle_table *table, uint64_t number)
{
    struct slot *slot = &table->all[(uint32_t)number];
    *slot = (struct slot){NULL, slot->generation % UINT32_MAX + 1, table->first_free};
    table->first_free = (uint32_t)number + 1;
}
