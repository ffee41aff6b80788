/* Numbers objects so that a stale or forged number finds nothing. */
#ifndef AM_SLOTS_H
#define AM_SLOTS_H

#include <stddef.h>
#include <stdint.h>

struct slots {
    struct slot {
        void *object;
        uint32_t generation, next_free;
    } * all;
    uint32_t count, first_free; /* first_free is an index plus one */
};

/* Returns the object's number, or 0 if memory is short. */
uint64_t ami_slots_add(struct slots *slots, void *object);
void ami_slots_remove(struct slots *slots, uint64_t number);

static inline void *slots_find(const struct slots *slots, uint64_t number)
{
    uint32_t index = (uint32_t)number;
    return index < slots->count && slots->all[index].generation == number >> 32
               ? slots->all[index].object
               : NULL;
}

#endif
