/* The ucx transport's operations table, and its start-up, polling and sleeping. */
#include "transport/ucx/ucx.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

static int make_address(struct ucx *ucx, const struct devices *devices)
{
    ucp_address_t *worker;
    size_t size;
    ucs_status_t status = ami_ucp.worker_get_address(ucx->engine.worker, &worker, &size);
    if (status != UCS_OK)
        return ami_ucx_fail("cannot get its address", status);
    ucx->identity = malloc(sizeof *ucx->identity + size);
    if (ucx->identity) {
        *ucx->identity =
            (struct ucx_address){ucx->base.env->network_stack, devices->ip, devices->rdma};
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

static int open_ucx(struct transport *transport)
{
    const struct transport_env *env = transport->env;
    struct ucx *ucx = ucx_of(transport);

    ucx->hello = (struct hello){env->job, (uint64_t)env->rank};
    ucx->listener.fd = -1;
    transport->caps.packet_max = UCX_PACKET_MAX;
    struct devices devices;
    int status = ami_ucx_choose_devices(env->settings->ucx_devices, &devices);
    if (status != AM_OK)
        return status;
    ucx->base.fd = epoll_create1(EPOLL_CLOEXEC);
    if (ucx->base.fd < 0)
        return ami_fail_errno("ucx: epoll_create1");
    const struct engine_options options = {
        .devices = devices.names,
        .timeout_s = env->settings->timeout_s,
        .request_size = sizeof(struct completion),
        .ranks = env->size,
        .epoll_fd = ucx->base.fd,
    };
    if (devices.ip.any.sa_family != AF_UNSPEC)
        status = ami_listener_open(&ucx->listener, &devices.ip);
    if (status || (status = ami_ucx_start(&options, &ucx->engine)) ||
        (status = set_handler(ucx, MESSAGE_PACKET, ami_ucx_packet_arrived)) ||
        (status = set_handler(ucx, MESSAGE_HELLO, ami_ucx_hello_arrived)) ||
        (status = set_handler(ucx, MESSAGE_READY, ami_ucx_ready_arrived)) ||
        (status = set_handler(ucx, MESSAGE_NOTE, ami_ucx_note_arrived)))
        return status;
    snprintf(ucx->base.detail, sizeof ucx->base.detail, "UCX %.20s on %.200s",
             ami_ucp.get_version_string(), devices.names);
    return make_address(ucx, &devices);
}

static void close_ucx(struct transport *transport)
{
    struct ucx *ucx = ucx_of(transport);
    ucx->closing = true;
    ami_ucx_disconnect_all(ucx);
    ami_ucx_stop(&ucx->engine);
    ami_listener_close(&ucx->listener);
    ami_ucx_free_packets(ucx);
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

static bool poll_ucx(struct transport *transport)
{
    struct ucx *ucx = ucx_of(transport);
    bool moved = ami_ucp.worker_progress(ucx->engine.worker);
    if (likely(!ucx->to_flush))
        return moved;
    ami_ucx_flush_puts(ucx);
    return true;
}

static void tick(struct transport *transport, uint64_t now)
{
    (void)now;
    ami_ucx_check_keepalives(ucx_of(transport));
    ami_listener_tend(&ucx_of(transport)->listener);
}

static int arm(struct transport *transport)
{
    struct ucx *ucx = ucx_of(transport);
    ami_ucx_check_keepalives(ucx);
    if (ucx->to_flush || ami_ucp.worker_arm(ucx->engine.worker) != UCS_OK)
        return 0;
    /* Over shared memory, nothing wakes a sender when room appears. */
    return ucx->requests ? 1 : -1;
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
    .acquire = ami_ucx_acquire,
    .publish = ami_ucx_publish,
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
