/*
 * Phases keep a message from running before its receiver has left the same collective.
 *
 * Both ends of a link count them. A failed collective may count on one end only, so from then on a
 * rank names the collectives that it has left, by their tags.
 */
#ifndef AM_MSG_PHASE_H
#define AM_MSG_PHASE_H

#include "am/msg/lists.h"

#define PHASE_FAILED 0 /* in place of a tag */

/* The data of a KIND_PHASE from a rank that no longer counts. */
struct last_phases {
    uint64_t of_job, of_teams;
};

extern const struct protocol ami_phase_protocol;

/* Makes the next message to each of the ranks, or if that is NULL to any, name its phase. */
void ami_phases_divert(am_t *am, const int *ranks, int count);

static inline uint64_t phase_with(const am_t *am, const struct peer *peer)
{
    return am->phases.of_job + (am->phases.of_teams ? am->phases.of_teams[peer->link.rank] : 0);
}

/* The next packet that runs in order will pass through ami_announce_phases. */
static inline void divert_next_message(struct peer *peer)
{
    peer->phase.sent |= PHASE_DIVERTED;
    close_fast_path(peer);
}

/* Before this rank's first team. Returns false if memory is short. */
static inline bool phases_allow_teams(am_t *am)
{
    struct phases *phases = &am->phases;
    if (!phases->of_teams && (phases->of_teams = calloc(2 * (size_t)am->size, sizeof(uint64_t))))
        phases->team_tags = phases->of_teams + am->size;
    return phases->of_teams;
}

/* Around the wait of a call that ends a phase. */
static inline void phase_begin_waiting(am_t *am, struct phase_wait *wait, uint64_t tag)
{
    *wait = (struct phase_wait){am->phases.waits, tag};
    am->phases.waits = wait;
}

static inline void phase_stop_waiting(am_t *am, const struct phase_wait *wait)
{
    struct phase_wait **at = &am->phases.waits;
    while (*at != wait)
        at = &(*at)->next;
    *at = wait->next;
}

static inline void count_phase(uint64_t *count, uint64_t *last_tag, uint64_t tag)
{
    ++*count;
    if (tag != PHASE_FAILED)
        *last_tag = tag;
}

/* With the ranks, or if that is NULL with the whole job. */
static inline void phase_end(am_t *am, const int *ranks, int count, uint64_t tag)
{
    if (unlikely(am->phases.diverged))
        ami_phases_divert(am, ranks, count);
    if (!ranks)
        count_phase(&am->phases.of_job, &am->phases.job_tag, tag);
    for (int i = 0; ranks && i < count; i++)
        count_phase(&am->phases.of_teams[ranks[i]], &am->phases.team_tags[ranks[i]], tag);
    close_fast_paths(am); /* the next message to each peer must tell of the new phase */
}

/* Before any failed collective counts. */
static inline void phases_diverge(am_t *am)
{
    am->phases.diverged = true;
}

#endif
