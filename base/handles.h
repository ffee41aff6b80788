/* Numbers objects so that a stale or forged number finds nothing. */
#ifndef BASE_HANDLES_H
#define BASE_HANDLES_H

#include <stddef.h>
#include <stdint.h>

struct handle_table {
    struct slot {
        void *object;
        uint32_t generation, next_free;
    } * all;
    uint32_t count, first_free; /* first_free is an index plus one */
};

/* Returns the object's number, or 0 if memory is short. */
uint64_t ami_handle_add(struct handle_table *table, void *object);
void ami_handle_remove(struct handle_table *table, uint64_t number);

static inline void *handle_find(const struct handle_table *table, uint64_t number)
{
    uint32_t index = (uint32_t)number;
    return index < table->count && table->all[index].generation == number >> 32
               ? table->all[index].object
               : NULL;
}

#endif
