/*
 * A stage collects the relayed messages for one host in the order in which they are sent. They
 * leave in one packet, sorted by destination, so the relay passes each part on with a single copy.
 */
#ifndef AM_MSG_STAGE_H
#define AM_MSG_STAGE_H

#include "am/msg/emit.h"

/* Gives the stage its buffer and its relay, unless it has them. */
int ami_stage_open(am_t *am, struct stage *stage);
/* Whether such a message can join without a packet having to leave. */
bool ami_stage_has_room(const am_t *am, const struct stage *stage, size_t size);
/* Makes sure that stage_add succeeds for such a message. */
void ami_stage_begin_run(am_t *am, struct stage *stage, am_id_t id, size_t size);
void ami_stage_flush(am_t *am, struct stage *stage);
/* The head of what now leaves for the rank. From here on, its arrival is in doubt. */
struct relay_head ami_stage_head_for(am_t *am, int rank, unsigned flags);

static inline struct stage *stage_for(const am_t *am, int rank)
{
    return &am->relay.stages[am->relay.destinations[rank].host];
}

/* A larger message travels alone. */
static inline bool is_staged(const struct stage *stage, size_t size)
{
    return size <= stage->capacity / 4;
}

/* Returns false unless the stage ends in a run of such messages, with room for one more. */
__attribute__((always_inline)) static inline bool stage_add(am_t *am, int rank, am_id_t id,
                                                            const void *data, size_t size)
{
    struct stage *stage = stage_for(am, rank);
    char *place = stage->cursor;
    if (unlikely((uintptr_t)place >= (uintptr_t)stage->limit) || unlikely(stage->id != id) ||
        unlikely(stage->key != (am->origin | size)))
        return false;
    *stage->next_place++ = am->relay.destinations[rank].place;
    stage->cursor = place + run_stride(size);
    copy_bytes(place, data, size);
    return true;
}

#endif
