/* Contexts, their sessions, and the routines that order and complete their operations. */
#include "shmem/network.h"

#include <pthread.h>
#include <stdlib.h>

#define CONTEXT_OPTIONS (SHMEM_CTX_SERIALIZED | SHMEM_CTX_PRIVATE | SHMEM_CTX_NOSTORE)

struct am_shmem_context amsh_default_context;

static LIST_HEAD(, am_shmem_context) made;
static pthread_mutex_t made_lock = PTHREAD_MUTEX_INITIALIZER;

/* No load that follows may pass a put to mapped memory. It pairs with the same fence on a peer. */
static void complete_stores(void)
{
    atomic_thread_fence(memory_order_seq_cst);
}

void amsh_quiet(const char *call, struct am_shmem_context *context)
{
    complete_stores();
    if (uses_messages())
        amsh_network_quiet(call, context);
}

void amsh_fence(const char *call, struct am_shmem_context *context)
{
    /* Release: pairs with the acquire by which the target reads the later put. */
    atomic_thread_fence(memory_order_release);
    if (uses_messages())
        amsh_network_fence(call, context);
}

ROUTINE(void, shmem_quiet, void)
{
    amsh_quiet(CALL, &amsh_default_context);
}

ROUTINE(void, shmem_ctx_quiet, shmem_ctx_t ctx)
{
    if (ctx != SHMEM_CTX_INVALID)
        amsh_quiet(CALL, context_of(ctx));
}

ROUTINE(void, shmem_fence, void)
{
    amsh_fence(CALL, &amsh_default_context);
}

ROUTINE(void, shmem_ctx_fence, shmem_ctx_t ctx)
{
    if (ctx != SHMEM_CTX_INVALID)
        amsh_fence(CALL, context_of(ctx));
}

static void quiet_some(const char *call, shmem_ctx_t ctx, const int *pes, size_t count)
{
    if (ctx == SHMEM_CTX_INVALID || count == 0)
        return;
    require_initialised(call);
    for (size_t i = 0; i < count; i++)
        require_pe(call, pes[i], context_of(ctx)->team->size);
    complete_stores();
    if (uses_messages())
        amsh_network_quiet_some(call, context_of(ctx), pes, count);
}

ROUTINE(void, shmem_pe_quiet, const int *target_pes, size_t npes)
{
    quiet_some(CALL, SHMEM_CTX_DEFAULT, target_pes, npes);
}

ROUTINE(void, shmem_ctx_pe_quiet, shmem_ctx_t ctx, const int *target_pes, size_t npes)
{
    quiet_some(CALL, ctx, target_pes, npes);
}

static int create(const struct am_shmem_team *team, long options, shmem_ctx_t *ctx)
{
    *ctx = team && !(options & ~CONTEXT_OPTIONS) ? calloc(1, sizeof **ctx) : SHMEM_CTX_INVALID;
    if (*ctx == SHMEM_CTX_INVALID)
        return -1;
    (*ctx)->team = team;
    pthread_mutex_lock(&made_lock);
    LIST_INSERT_HEAD(&made, *ctx, entry);
    pthread_mutex_unlock(&made_lock);
    return 0;
}

ROUTINE(int, shmem_ctx_create, long options, shmem_ctx_t *ctx)
{
    return create(team_of(CALL, SHMEM_TEAM_WORLD), options, ctx);
}

ROUTINE(int, shmem_team_create_ctx, shmem_team_t team, long options, shmem_ctx_t *ctx)
{
    return create(team_of(CALL, team), options, ctx);
}

ROUTINE(void, shmem_ctx_destroy, shmem_ctx_t ctx)
{
    if (ctx == SHMEM_CTX_INVALID)
        return;
    if (ctx == SHMEM_CTX_DEFAULT)
        amsh_fail(CALL, "the default context cannot be destroyed");
    amsh_quiet(CALL, ctx);
    pthread_mutex_lock(&made_lock);
    LIST_REMOVE(ctx, entry);
    pthread_mutex_unlock(&made_lock);
    free(ctx);
}

void amsh_contexts_destroy(const char *call, const struct am_shmem_team *team)
{
    pthread_mutex_lock(&made_lock);
    for (struct am_shmem_context *context = LIST_FIRST(&made), *next; context; context = next) {
        next = LIST_NEXT(context, entry);
        if (context->team != team)
            continue;
        if (call)
            amsh_quiet(call, context);
        LIST_REMOVE(context, entry);
        free(context);
    }
    pthread_mutex_unlock(&made_lock);
}

ROUTINE(int, shmem_ctx_get_team, shmem_ctx_t ctx, shmem_team_t *team)
{
    require_initialised(CALL);
    *team = ctx == SHMEM_CTX_INVALID ? SHMEM_TEAM_INVALID : context_of(ctx)->team->handle;
    return ctx == SHMEM_CTX_INVALID ? -1 : 0;
}

/* A batch leaves when it is full, so the number of operations to come changes nothing. */
ROUTINE(void, shmem_ctx_session_start, shmem_ctx_t ctx, long options,
        const shmem_ctx_session_config_t *config, long config_mask)
{
    (void)config, (void)config_mask;
    if (ctx != SHMEM_CTX_INVALID && options & SHMEM_CTX_SESSION_BATCH)
        context_of(ctx)->batches = true;
}

ROUTINE(void, shmem_ctx_session_stop, shmem_ctx_t ctx)
{
    if (ctx != SHMEM_CTX_INVALID)
        context_of(ctx)->batches = false;
}
