#include "tools/trace/tables.h"

#include <err.h>
#include <stdlib.h>

#define FIRST_CAPACITY 64

void *must_have(void *memory)
{
    if (!memory)
        errx(EXIT_FAILURE, "out of memory; record less, with a smaller AM_TRACE_LIMIT");
    return memory;
}

void *new_array(size_t count, size_t size)
{
    return must_have(calloc(count ? count : 1, size));
}

/* The capacity is the count rounded up to a power of two, so nobody has to keep it. */
void *with_room(void *array, size_t count, size_t size)
{
    return count & (count - 1) ? array
                               : must_have(reallocarray(array, count ? 2 * count : 1, size));
}

static struct map_entry *find(const struct map *map, uint64_t key)
{
    uint64_t hash = (key ^ key >> 32) * UINT64_C(0x9e3779b97f4a7c15);
    for (size_t at = hash ^ hash >> 32;; at++) {
        struct map_entry *entry = &map->entries[at & (map->capacity - 1)];
        if (!entry->used || entry->key == key)
            return entry;
    }
}

uint32_t *map_at(struct map *map, uint64_t key)
{
    if (2 * map->count >= map->capacity) {
        struct map old = *map;
        map->capacity = old.capacity ? 2 * old.capacity : FIRST_CAPACITY;
        map->entries = new_array(map->capacity, sizeof *map->entries);
        for (size_t i = 0; i < old.capacity; i++)
            if (old.entries[i].used)
                *find(map, old.entries[i].key) = old.entries[i];
        free(old.entries);
    }
    struct map_entry *entry = find(map, key);
    if (!entry->used) {
        *entry = (struct map_entry){key, UINT32_MAX, 1};
        map->count++;
    }
    return &entry->value;
}

void map_clear(struct map *map)
{
    free(map->entries);
    *map = (struct map){0};
}
