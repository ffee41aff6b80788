#include "transport/ucx/library.h"

#include "base/loader.h"
#include "transport/transport.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

struct ucp_calls ami_ucp;

static pthread_mutex_t start_lock = PTHREAD_MUTEX_INITIALIZER;
static bool loaded;

static int load(void)
{
    __typeof__(ucs_log_push_handler) *push_log_handler;
    const struct symbol symbols[] = {{"ucs_log_push_handler", &push_log_handler},
                                     {"ucs_status_string", &ami_ucp.status_string},
#define RESOLVE(name) {"ucp_" #name, &ami_ucp.name},
                                     UCP_CALLS(RESOLVE)
#undef RESOLVE
    };
    if (loaded)
        return AM_OK;
    int status = ami_load_library(UCX_LIBDIR, "libucp.so.0", symbols, COUNT(symbols));
    if (status != AM_OK)
        return status;
    push_log_handler(ami_ucx_keep_complaint);
    loaded = true;
    return AM_OK;
}

/*
 * The caller's environment followed by libam's defaults for UCX, or NULL. UCX reads some of these
 * while it loads, and its call to change the others takes different names in different versions.
 * Another thread may still be inside getenv afterwards, so the array is kept.
 */
static char **environment_with_defaults(size_t timeout_s)
{
    static char keepalive[64];
    static char *const defaults[] = {
        "UCX_HANDLE_ERRORS=none",
        "UCX_DEBUG_SIGNO=0",
        "UCX_MEM_EVENTS=n", /* no hooks in mmap or malloc, and so no registration cache */
        "UCX_MEMTYPE_CACHE=n",
        "UCX_VFS_ENABLE=n",
        "UCX_WARN_UNUSED_ENV_VARS=n",
        "UCX_MM_ERROR_HANDLING=y",     /* or endpoints that report failure avoid shared memory */
        "UCX_CMA_MEMORY_INVALIDATE=y", /* or they avoid its single-copy reads */
        "UCX_TCP_CONN_NB=y",           /* or connecting to a silent host blocks for minutes */
        "UCX_TCP_TX_SEG_SIZE=64K",     /* a whole packet in one system call */
        "UCX_TCP_MAX_NUM_EPS=inf",
        "UCX_TCP_BRIDGE_ENABLE=y", /* devices.c has already chosen */
        "UCX_TLS=^posix",          /* which cannot start without a writable /dev/shm */
        keepalive,
        NULL,
    };
    static char **kept;

    size_t count = 0;
    while (environ && environ[count])
        count++;
    char **entries = reallocarray(kept, count + COUNT(defaults), sizeof *entries);
    if (!entries)
        return NULL;
    snprintf(keepalive, sizeof keepalive, "UCX_KEEPALIVE_INTERVAL=%zums", timeout_s * 1000 / 4);
    for (size_t i = 0; i < count; i++)
        entries[i] = environ[i];
    /* getenv takes the first match, so the user's own values win. */
    memcpy(entries + count, defaults, sizeof defaults);
    return kept = entries;
}

static int create(const struct engine_options *options, struct engine *engine)
{
    const ucp_params_t context = {
        .field_mask = UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_REQUEST_SIZE |
                      UCP_PARAM_FIELD_ESTIMATED_NUM_EPS,
        .features = UCP_FEATURE_AM | UCP_FEATURE_RMA | UCP_FEATURE_WAKEUP,
        .request_size = options->request_size,
        .estimated_num_eps = (size_t)options->ranks,
    };
    const ucp_worker_params_t worker = {
        .field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE | UCP_WORKER_PARAM_FIELD_EVENT_FD,
        .thread_mode = UCS_THREAD_MODE_SERIALIZED,
        .event_fd = options->epoll_fd,
    };
    ucp_config_t *config;
    ucs_status_t status = ami_ucp.config_read(NULL, NULL, &config);
    if (status != UCS_OK)
        return ami_ucx_fail("cannot read its settings", status);
    status = ami_ucp.config_modify(config, "NET_DEVICES", options->devices);
    if (status == UCS_OK)
        status =
            ami_ucp.init_version(UCP_API_MAJOR, UCP_API_MINOR, &context, config, &engine->context);
    ami_ucp.config_release(config);
    if (status != UCS_OK)
        return ami_ucx_fail("cannot start", status);
    status = ami_ucp.worker_create(engine->context, &worker, &engine->worker);
    if (status == UCS_OK)
        return AM_OK;
    engine->worker = NULL;
    ami_ucp.cleanup(engine->context);
    return ami_ucx_fail("cannot create a worker", status);
}

int ami_ucx_start(const struct engine_options *options, struct engine *engine)
{
    pthread_mutex_lock(&start_lock);
    ami_ucx_count_engines(1);
    char **callers = environ;
    char **ours = environment_with_defaults(options->timeout_s);
    int status = ours ? AM_OK : ami_fail_errno("ucx: allocating its environment");
    if (ours) {
        /* UCX's thread inherits this mask, and so never takes a signal meant for the caller. */
        sigset_t all, before;
        sigfillset(&all);
        pthread_sigmask(SIG_SETMASK, &all, &before);
        environ = ours;
        status = load();
        if (status == AM_OK)
            status = create(options, engine);
        environ = callers;
        pthread_sigmask(SIG_SETMASK, &before, NULL);
    }
    if (status != AM_OK)
        ami_ucx_count_engines(-1);
    pthread_mutex_unlock(&start_lock);
    return status;
}

void ami_ucx_stop(struct engine *engine)
{
    if (!engine->worker)
        return;
    ami_ucp.worker_destroy(engine->worker);
    ami_ucp.cleanup(engine->context);
    ami_ucx_count_engines(-1);
}
