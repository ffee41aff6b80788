/* The way in for every message, and the phases that may hold one back. */
#ifndef BINDINGS_PYTHON_PHASES_H
#define BINDINGS_PYTHON_PHASES_H

#include "job.h"

/* These return libam's status. */
int open_phases(struct job *job);
int serve_name(struct receiver *receiver, const char *name, unsigned flags);
int announce_phase(struct job *job, int rank, unsigned flags);

/* After a collective that no member leaves before all have come. */
void end_phase(struct job *job, const am_team_t *team);
/* After a failure, ranks no longer agree on their phase. */
void lose_phases(struct job *job);
void drop_held(struct job *job);

/* The message's bytes, to be freed by the caller, or NULL with an exception set. */
void *take_bytes(struct job *job, struct delivery *delivery);

static inline uint64_t phase_with(const struct job *job, const struct peer *peer)
{
    return job->phases + peer->team_phases;
}

static inline bool is_in_phase(const struct job *job, int rank)
{
    return job->peers[rank].phase_told == phase_with(job, &job->peers[rank]);
}

/* Before every message. */
static inline int keep_in_phase(struct job *job, int rank, unsigned flags)
{
    return is_in_phase(job, rank) ? AM_OK : announce_phase(job, rank, flags);
}

#endif
