/* A hash table from labels to numbers. Each label has one home rank, whose table holds it. */
#ifndef EXAMPLES_BFS_DIRECTORY_H
#define EXAMPLES_BFS_DIRECTORY_H

#include "cli/random.h"
#include "examples/bfs/edges.h"

typedef struct directory_entry {
    label_t label; /* NO_LABEL while the entry is free */
    uint64_t value;
} directory_entry_t;

typedef struct directory {
    directory_entry_t *entries;
    size_t capacity; /* a power of two */
    size_t count;
} directory_t;

/* The home comes from the hash's high half and the entry from its low half. */
static inline int label_home(label_t label, int ranks)
{
    return (int)((random_mix(label) >> 32) * (uint64_t)ranks >> 32);
}

static inline void directory_prefetch(const directory_t *directory, label_t label)
{
    __builtin_prefetch(&directory->entries[random_mix(label) & (directory->capacity - 1)]);
}

/* The label's entry, or the free one where it would go. */
static inline directory_entry_t *directory_find(const directory_t *directory, label_t label)
{
    for (size_t at = random_mix(label);; at++) {
        directory_entry_t *entry = &directory->entries[at & (directory->capacity - 1)];
        if (entry->label == label || entry->label == NO_LABEL)
            return entry;
    }
}

directory_t directory_create(size_t capacity);
/* The label's entry, added with the value 0 if it is new. */
directory_entry_t *directory_add(directory_t *directory, label_t label);

#endif
