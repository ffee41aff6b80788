/* The ucx transport's operations table, and its start-up, polling and sleeping. */
#include "transport/ucx/ucx.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#define TURNS_MAX 16

static int make_address(struct ucx *ucx, bool has_adapter)
{
    ucp_address_t *worker;
    size_t size;
    ucs_status_t status = ami_ucp.worker_get_address(ucx->engine.worker, &worker, &size);
    if (status != UCS_OK)
        return ami_ucx_fail("cannot get its address", status);
    ucx->identity = malloc(sizeof *ucx->identity + size);
    if (ucx->identity) {
        *ucx->identity = (struct ucx_address){ucx->listener.address, has_adapter};
        memcpy(ucx->identity->worker, worker, size);
        ucx->base.address = (struct span){ucx->identity, sizeof *ucx->identity + size};
    }
    ami_ucp.worker_release_address(ucx->engine.worker, worker);
    return ucx->identity ? AM_OK : ami_fail(AM_ERR_NOMEM, "ucx: no memory for its address");
}

static int set_handler(struct ucx *ucx, enum message_id id, arrival_t *arrival)
{
    const ucp_am_handler_param_t handler = {
        .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_FLAGS |
                      UCP_AM_HANDLER_PARAM_FIELD_CB | UCP_AM_HANDLER_PARAM_FIELD_ARG,
        .id = id,
        .flags = UCP_AM_FLAG_WHOLE_MSG,
        .cb = arrival,
        .arg = ucx,
    };
    ucs_status_t status = ami_ucp.worker_set_am_recv_handler(ucx->engine.worker, &handler);
    return status == UCS_OK ? AM_OK : ami_ucx_fail("cannot set a message handler", status);
}

/* With no rank on another host, shared memory is sure to be permitted. */
static bool is_on_one_host(const struct transport_env *env)
{
    for (int rank = 0; env->hosts && rank < env->size; rank++)
        if (env->hosts[rank] != env->hosts[0])
            return false;
    return true;
}

static int start_engine(struct ucx *ucx)
{
    const struct transport_env *env = ucx->base.env;
    char allowed[DEVICE_LIST_MAX];
    int status = ami_ucx_choose_devices(env->settings->ucx_devices, allowed);
    if (status != AM_OK)
        return status;
    ucx->base.fd = epoll_create1(EPOLL_CLOEXEC);
    if (ucx->base.fd < 0)
        return ami_fail_errno("ucx: epoll_create1");
    const struct engine_options options = {
        .devices = allowed,
        .shared_memory = is_on_one_host(env),
        .timeout_s = env->settings->timeout_s,
        .request_size = sizeof(struct completion),
        .ranks = env->size,
        .epoll_fd = ucx->base.fd,
    };
    status = ami_listener_open(&ucx->listener, env->network_stack, allowed);
    return status < 0 ? status : ami_ucx_start(&options, &ucx->engine);
}

static int open_ucx(struct transport *transport)
{
    struct ucx *ucx = ucx_of(transport);
    ucx->hello = (struct hello){transport->env->job, (uint64_t)transport->env->rank};
    ucx->listener.fd = -1;
    transport->caps.packet_max = UCX_PACKET_MAX;
    char opened[DEVICE_LIST_MAX];
    bool has_adapter;
    int status;
    if ((status = start_engine(ucx)) ||
        (status = set_handler(ucx, MESSAGE_PACKETS, ami_ucx_packets_arrived)) ||
        (status = set_handler(ucx, MESSAGE_HELLO, ami_ucx_hello_arrived)) ||
        (status = set_handler(ucx, MESSAGE_READY, ami_ucx_ready_arrived)) ||
        (status = set_handler(ucx, MESSAGE_REFUSAL, ami_ucx_refusal_arrived)) ||
        (status =
             ami_ucx_inquire_devices(ucx->engine.context, opened, sizeof opened, &has_adapter)))
        return status;
    snprintf(ucx->base.detail, sizeof ucx->base.detail, "UCX %.20s on %.200s",
             ami_ucp.get_version_string(), *opened ? opened : "shared memory alone");
    return make_address(ucx, has_adapter);
}

static void close_ucx(struct transport *transport)
{
    struct ucx *ucx = ucx_of(transport);
    ucx->closing = true;
    ami_ucx_disconnect_all(ucx);
    ami_ucx_free_buffers(ucx);
    ami_ucx_stop(&ucx->engine);
    FREE_CHAIN(ucx->spare, next); /* what UCX gave back only now */
    ami_listener_close(&ucx->listener);

    FREE_CHAIN(ucx->all, next);
    if (ucx->base.fd >= 0)
        close(ucx->base.fd);
    free(ucx->identity);
    free(ucx->peers);
}

static int join(struct transport *transport, int link_count)
{
    (void)link_count;
    struct ucx *ucx = ucx_of(transport);
    ucx->peers = calloc((size_t)ucx->base.env->size, sizeof(struct ucx_peer *));
    return ucx->peers ? AM_OK : ami_fail_errno("ucx: allocating the table of peers");
}

/* UCX may take one message in a turn, and those that carry no packet must not hide one that does.
 */
static bool poll_ucx(struct transport *transport)
{
    struct ucx *ucx = ucx_of(transport);
    int turns = 0;
    ucx->has_delivered = false;
    while (ami_ucx_progress(ucx) && ++turns < TURNS_MAX && !ucx->has_delivered)
        continue;
    return turns;
}

static void tick(struct transport *transport, uint64_t now)
{
    ami_ucx_probe(ucx_of(transport), now);
    ami_keepalives_check(transport->fd);
    ami_listener_tend(&ucx_of(transport)->listener);
}

static int arm(struct transport *transport)
{
    struct ucx *ucx = ucx_of(transport);
    ami_keepalives_check(transport->fd);
    if (ucx->busy || ami_ucp.worker_arm(ucx->engine.worker) != UCS_OK)
        return 0;
    /* Over shared memory, nothing wakes a sender when room appears. */
    return ucx->requests ? 1 : -1;
}

static void forget(struct link *link)
{
    if (link->context)
        ami_ucx_forget_packets(link->context);
}

const struct transport_ops ami_ucx_transport = {
    .name = "ucx",
    .reach = REACH_ANY,
    .size = sizeof(struct ucx),
    .open = open_ucx,
    .join = join,
    .close = close_ucx,
    .connect = ami_ucx_connect,
    .disconnect = ami_ucx_disconnect,
    .forget = forget,
    .acquire = ami_ucx_acquire,
    .publish = ami_ucx_publish,
    .gather = ami_ucx_gather,
    .poll = poll_ucx,
    .tick = tick,
    .arm = arm,
    .sending = ami_ucx_sending,
    .register_memory = ami_ucx_register_memory,
    .deregister_memory = ami_ucx_deregister_memory,
    .import_key = ami_ucx_import_key,
    .drop_key = ami_ucx_drop_key,
    .start = ami_ucx_start_transfer,
};
