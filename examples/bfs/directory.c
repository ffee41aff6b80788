#include "examples/bfs/directory.h"

#include <stdlib.h>

directory_t directory_create(size_t capacity)
{
    directory_t directory = {job_alloc(capacity, sizeof *directory.entries), capacity, 0};
    for (size_t i = 0; i < capacity; i++)
        directory.entries[i].label = NO_LABEL;
    return directory;
}

static void grow(directory_t *directory)
{
    directory_t larger = directory_create(2 * directory->capacity);
    for (size_t i = 0; i < directory->capacity; i++)
        if (directory->entries[i].label != NO_LABEL)
            *directory_find(&larger, directory->entries[i].label) = directory->entries[i];
    larger.count = directory->count;
    free(directory->entries);
    *directory = larger;
}

directory_entry_t *directory_add(directory_t *directory, label_t label)
{
    if (directory->count > directory->capacity / 8 * 5)
        grow(directory);
    directory_entry_t *entry = directory_find(directory, label);
    directory->count += entry->label == NO_LABEL;
    entry->label = label;
    return entry;
}
