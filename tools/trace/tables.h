/* Growing arrays, and a map from one number to another. They exit if memory runs out. */
#ifndef TOOLS_TRACE_TABLES_H
#define TOOLS_TRACE_TABLES_H

#include <stddef.h>
#include <stdint.h>

void *must_have(void *memory);
/* Zeroed, and never NULL. */
void *new_array(size_t count, size_t size);
/* An array that has only ever grown by this call, with room for one more than count. */
void *with_room(void *array, size_t count, size_t size);

struct map { /* starts zeroed */
    struct map_entry {
        uint64_t key;
        uint32_t value;
        uint32_t used;
    } * entries;
    size_t count, capacity;
};

/* Where the key's value is, until the next call. A new key has the value UINT32_MAX. */
uint32_t *map_at(struct map *map, uint64_t key);
void map_clear(struct map *map);

/* NOLINTBEGIN(bugprone-macro-parentheses): entry is a name to declare */
#define FOR_EACH_ENTRY(map, entry)                                                                 \
    for (struct map_entry *entry = (map)->entries;                                                 \
         entry && entry < (map)->entries + (map)->capacity; entry++)                               \
        if (entry->used)
/* NOLINTEND(bugprone-macro-parentheses) */

#endif
