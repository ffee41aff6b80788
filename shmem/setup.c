/* Initialising and finalizing, and what the library says about itself. */
#include "shmem/network.h"

#include <shmemx.h>

struct job amsh_job;

static unsigned depth; /* initialisations that have not been finalized */
static int thread_level;

static void join_job(const char *call)
{
    am_config_t *config;
    am_t *am;
    require_ok(call, am_config_create(&config, NULL));
    require_ok(call, am_config_set(config, "threads", "shared"));
    require_ok(call, am_init(&am, config));
    am_config_destroy(config);
    amsh_job = (struct job){am, am_rank(am), am_size(am), false};
}

static void open_all(const char *call)
{
    join_job(call);
    thread_level = SHMEM_THREAD_SINGLE;
    struct environment environment = amsh_read_environment(call);
    amsh_exits_open(call);
    amsh_network_open(call);
    amsh_variables_open(call);
    amsh_heap_open(call, environment);
    amsh_teams_open(call);
    amsh_reductions_open(call);
    amsh_service_start(call);
}

/* Every level gets the same locking, so a later call may raise it. */
static void initialise(const char *call, int level)
{
    if (depth++ == 0)
        open_all(call);
    thread_level = level > thread_level ? level : thread_level;
    uint64_t highest = (uint64_t)thread_level;
    amsh_agree(call, &highest, 1);
    amsh_job.has_concurrent_callers = highest == SHMEM_THREAD_MULTIPLE;
}

ROUTINE(void, shmem_init, void)
{
    initialise(CALL, SHMEM_THREAD_SINGLE);
}

ROUTINE(int, shmem_init_thread, int requested, int *provided)
{
    if (requested < SHMEM_THREAD_SINGLE || requested > SHMEM_THREAD_MULTIPLE)
        return -1;
    initialise(CALL, requested);
    if (provided)
        *provided = thread_level;
    return 0;
}

ROUTINE(void, start_pes, int npes)
{
    (void)npes;
    if (depth == 0)
        initialise(CALL, SHMEM_THREAD_SINGLE);
}

ROUTINE(void, shmem_finalize, void)
{
    if (depth == 0)
        return;
    if (--depth) {
        amsh_quiet(CALL, &amsh_default_context);
        AWAIT(CALL, am_barrier(amsh_job.am));
        return;
    }
    amsh_service_stop();
    require_ok(CALL, am_quiesce(amsh_job.am));
    amsh_teams_close();
    amsh_heap_close();
    amsh_variables_close(CALL);
    amsh_segments_close();
    amsh_network_close();
    am_t *am = amsh_job.am;
    amsh_job = (struct job){.me = amsh_job.me};
    require_ok(CALL, am_finalize(am));
}

ROUTINE(void, shmem_query_initialized, int *initialized)
{
    *initialized = depth > 0;
}

ROUTINE(void, shmem_query_thread, int *provided)
{
    *provided = thread_level;
}

static int my_pe(void)
{
    return amsh_job.size ? amsh_job.me : -1;
}

static int n_pes(void)
{
    return amsh_job.size ? amsh_job.size : -1;
}

ROUTINE(int, shmem_my_pe, void)
{
    return my_pe();
}

ROUTINE(int, shmem_n_pes, void)
{
    return n_pes();
}

ROUTINE(int, _my_pe, void)
{
    return my_pe();
}

ROUTINE(int, _num_pes, void)
{
    return n_pes();
}

ROUTINE(void, shmem_info_get_version, int *major_version, int *minor_version)
{
    *major_version = SHMEM_MAJOR_VERSION;
    *minor_version = SHMEM_MINOR_VERSION;
}

ROUTINE(void, shmem_info_get_name, char *name)
{
    memcpy(name, SHMEM_VENDOR_STRING, sizeof SHMEM_VENDOR_STRING);
}

/* The specification defines this as doing nothing: it is there for a profiler to replace. */
ROUTINE(void, shmem_pcontrol, int level, ...)
{
    (void)level;
}

ROUTINE(am_t *, shmemx_am, void)
{
    return amsh_job.am;
}
