/* Teams and contexts. */
#ifndef SHMEM_TEAM_H
#define SHMEM_TEAM_H

#include "shmem/memory.h"

#include <sys/queue.h>

struct am_shmem_team {
    shmem_team_t handle;
    am_team_t *team; /* NULL for the world */
    int me, size;
    int *members; /* their numbers in the world; NULL for the world */
    int num_contexts;
    size_t collected; /* the largest part of the last collect, if that was small */
    LIST_ENTRY(am_shmem_team) entry;
};

struct am_shmem_context {
    const struct am_shmem_team *team;
    am_counter_t transfers;                /* libam's puts and gets */
    _Atomic unsigned long fences, settled; /* so many were made, and a quiet has followed */
    _Atomic bool follows_fence;            /* the next update is likely a flag that a PE awaits */
    _Atomic bool batches;                  /* in a session that asked for that */
    LIST_ENTRY(am_shmem_context) entry;
};

#pragma GCC visibility push(hidden)

/* teams.c */
extern struct am_shmem_team amsh_world, amsh_shared;
void amsh_teams_open(const char *call);
void amsh_teams_close(void);

/* contexts.c */
extern struct am_shmem_context amsh_default_context;
/* Frees the team's contexts, after a quiet if the call is not NULL. */
void amsh_contexts_destroy(const char *call, const struct am_shmem_team *team);
void amsh_quiet(const char *call, struct am_shmem_context *context);
void amsh_fence(const char *call, struct am_shmem_context *context);

/* reductions.c */
void amsh_reductions_open(const char *call);

#pragma GCC visibility pop

/* NULL for SHMEM_TEAM_INVALID. */
static inline struct am_shmem_team *team_of(const char *call, shmem_team_t handle)
{
    require_initialised(call);
    return handle == SHMEM_TEAM_WORLD    ? &amsh_world
           : handle == SHMEM_TEAM_SHARED ? &amsh_shared
                                         : handle;
}

static inline int member_of(const struct am_shmem_team *team, int index)
{
    return team->members ? team->members[index] : index;
}

static inline struct am_shmem_context *context_of(shmem_ctx_t handle)
{
    return handle == SHMEM_CTX_DEFAULT ? &amsh_default_context : handle;
}

/* The number in the world of a PE in the context's team. The world's are checked where used. */
ALWAYS_INLINE int world_pe(const char *call, shmem_ctx_t handle, int pe)
{
    if (handle == SHMEM_CTX_DEFAULT)
        return pe;
    if (unlikely(handle == SHMEM_CTX_INVALID))
        amsh_fail(call, "the context is SHMEM_CTX_INVALID");
    require_pe(call, pe, handle->team->size);
    return member_of(handle->team, pe);
}

/* Defines a routine and its twin that takes a context. In the body, pe is a PE of the world. */
#define UNPACK(...) __VA_ARGS__
#define WITH_CONTEXT(type, tail, parameters, ...)                                                  \
    ROUTINE(type, shmem##tail, UNPACK parameters, int pe)                                          \
    {                                                                                              \
        shmem_ctx_t ctx = SHMEM_CTX_DEFAULT;                                                       \
        __VA_ARGS__;                                                                               \
    }                                                                                              \
    ROUTINE(type, shmem_ctx##tail, shmem_ctx_t ctx, UNPACK parameters, int pe)                     \
    {                                                                                              \
        pe = world_pe(CALL, ctx, pe);                                                              \
        __VA_ARGS__;                                                                               \
    }

#endif
