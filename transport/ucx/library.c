#include "transport/ucx/library.h"

#include "base/guest.h"
#include "base/loader.h"
#include "transport/transport.h"

#include <pthread.h>
#include <stdio.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

struct start {
    const struct engine_options *options;
    struct engine *engine;
};

struct ucp_calls ami_ucp;

static pthread_mutex_t start_lock = PTHREAD_MUTEX_INITIALIZER;
static bool loaded;

static int load(void)
{
    __typeof__(ucs_log_push_handler) *push_log_handler;
    const struct symbol symbols[] = {{"ucs_log_push_handler", &push_log_handler},
                                     {"ucs_status_string", &ami_ucp.status_string},
                                     {"ucm_vm_munmap", &ami_ucp.vm_munmap},
                                     {"ucm_set_external_event", &ami_ucp.set_external_event},
                                     {"ucm_unset_external_event", &ami_ucp.unset_external_event},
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

/* UCX reads some of these while it loads, and its names for the others differ between versions. */
static char *const *defaults_for(const struct engine_options *options)
{
    static char retry[64], transports[64];
    static char *const defaults[] = {
        "UCX_HANDLE_ERRORS=none",
        "UCX_DEBUG_SIGNO=0",
        "UCX_RCACHE_ENABLE=n", /* only 1.13's own cache for adapters is needed: see memory.c */
        "UCX_MEM_MMAP_HOOK_MODE=reloc", /* the other kind patches mmap as UCX loads */
        "UCX_MEMTYPE_CACHE=n",
        "UCX_VFS_ENABLE=n",
        "UCX_WARN_UNUSED_ENV_VARS=n",
        "UCX_MM_ERROR_HANDLING=y",  /* or endpoints that report failure avoid shared memory */
        "UCX_TCP_CONN_NB=y",        /* or connecting to a silent host blocks for minutes */
        "UCX_TCP_TX_SEG_SIZE=258K", /* a gathered packet in one system call */
        "UCX_TCP_RX_SEG_SIZE=258K",
        "UCX_TCP_MAX_NUM_EPS=inf",
        "UCX_TCP_BRIDGE_ENABLE=y",    /* devices.c has already chosen */
        "UCX_KEEPALIVE_INTERVAL=inf", /* its probes fail a stopped rank, or go by way of IP */
        "UCX_UD_TIMEOUT=43200m",      /* a month, since 1.13 takes inf for 0 */
        "UCX_RC_FC_ENABLE=n",         /* a link that waits for credit could not be probed */
        "UCX_RC_RETRY_COUNT=6",       /* Soft-RoCE takes 7 for ever */
        retry,
        transports,
        NULL,
    };
    /* An adapter tries seven times, and may take twice as long as it is told. */
    snprintf(retry, sizeof retry, "UCX_RC_TIMEOUT=%zums",
             smaller(options->timeout_s * 1000 / 32, 1000));
    /* posix cannot start without a writable /dev/shm. */
    snprintf(transports, sizeof transports, "UCX_TLS=^%s",
             options->shared_memory ? "posix,cma" : "sm");
    return defaults;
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

/*
 * A registration cache that is made meanwhile hooks neither mmap nor malloc, and relies on memory.c
 * to tell it of unmapping. One that MPI makes later installs its hooks as usual.
 */
static int start_without_hooks(void *user)
{
    const struct start *start = user;
    const int events = UCM_EVENT_VM_UNMAPPED | UCM_EVENT_MEM_TYPE_FREE;
    int status = load();
    if (status != AM_OK)
        return status;
    ami_ucp.set_external_event(events);
    status = create(start->options, start->engine);
    ami_ucp.unset_external_event(events);
    return status;
}

int ami_ucx_start(const struct engine_options *options, struct engine *engine)
{
    pthread_mutex_lock(&start_lock);
    ami_ucx_count_engines(1);
    int status = ami_start_as_guest(defaults_for(options), start_without_hooks,
                                    &(struct start){options, engine});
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
