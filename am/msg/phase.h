/* Phases keep a message from running before its receiver has left the same collective. */
#ifndef AM_MSG_PHASE_H
#define AM_MSG_PHASE_H

#include "am/msg/lists.h"

static inline uint64_t phase_with(const am_t *am, const struct peer *peer)
{
    return am->phases.of_job + (am->phases.of_teams ? am->phases.of_teams[peer->link.rank] : 0);
}

/* Before this rank's first team. Returns false if memory is short. */
static inline bool phases_allow_teams(am_t *am)
{
    if (!am->phases.of_teams)
        am->phases.of_teams = calloc((size_t)am->size, sizeof *am->phases.of_teams);
    return am->phases.of_teams;
}

/* Around the wait of a call that ends a phase. */
static inline void phase_begin_waiting(am_t *am)
{
    am->phases.synchronising++;
}

static inline void phase_stop_waiting(am_t *am)
{
    am->phases.synchronising--;
}

/* With the ranks, or if that is NULL with the whole job. */
static inline void phase_end(am_t *am, const int *ranks, int count)
{
    am->phases.of_job += !ranks;
    for (int i = 0; ranks && i < count; i++)
        am->phases.of_teams[ranks[i]]++;
    close_fast_paths(am); /* the next message to each peer must tell of the new phase */
}

/* After a failure, ranks no longer agree on their phases. */
static inline void phases_abandon(am_t *am)
{
    am->phases.diverged = true;
}

#endif
