/* The ofi transport's operations table, and its polling and sleeping. */
#include "transport/ofi/state.h"

#include <stdio.h>
#include <sys/epoll.h>
#include <unistd.h>

#define POLL_BATCH 16

static void describe(struct ofi *ofi)
{
    const struct fi_info *info = ofi->provider.info;
    snprintf(ofi->base.detail, sizeof ofi->base.detail,
             "libfabric %u.%u, provider %.32s on %.32s, since %s; it makes %s",
             FI_MAJOR(ami_fi.version()), FI_MINOR(ami_fi.version()), info->fabric_attr->prov_name,
             info->domain_attr->name, ofi->provider.reason,
             ofi->base.caps.flags & LINK_DEVICE_ATOMICS ? "messages, puts, gets and atomics"
             : ofi->ep[LANE_TRANSFERS]                  ? "messages, puts and gets"
                                                        : "messages");
}

static int choose_capabilities(struct ofi *ofi)
{
    bool atomics = ofi->provider.info->caps & FI_ATOMIC && ami_ofi_has_atomics(ofi);
    if (!atomics && ofi->base.env->settings->ofi_atomics == WISH_YES)
        return ami_fail(AM_ERR_CONFIG,
                        "AM_OFI_ATOMICS=yes, but %s lacks some 8-byte atomics, or AM_OFI_RMA=no",
                        ofi->address.provider);
    unsigned needed = SERVES_RMA | (atomics ? SERVES_ATOMICS : 0);
    bool passive = ofi->ep[LANE_TRANSFERS] && (ofi->provider.traits & needed) == needed;
    ofi->base.caps = (struct link_caps){
        (ofi->provider.message_max - sizeof(struct head)) & ~(size_t)7,
        .flags = (passive ? LINK_PASSIVE_RMA : 0) | (atomics ? LINK_DEVICE_ATOMICS : 0)};
    return AM_OK;
}

static int start(void *user)
{
    struct ofi *ofi = user;
    const struct transport_env *env = ofi->base.env;
    int status;
    if ((status = ami_ofi_choose(env, &ofi->provider)) ||
        (status = ami_listener_open(&ofi->listener, env->network_stack,
                                    ofi->provider.info->domain_attr->name)) ||
        (status = ami_ofi_open_endpoints(ofi)) || (status = choose_capabilities(ofi)) ||
        (status = ami_ofi_open_requests(ofi)) || (status = ami_ofi_open_receives(ofi)))
        return status;
    describe(ofi);
    return AM_OK;
}

static int open_ofi(struct transport *transport)
{
    ofi_of(transport)->listener.fd = -1;
    transport->fd = epoll_create1(EPOLL_CLOEXEC);
    return transport->fd < 0 ? ami_fail_errno("ofi: epoll_create1")
                             : ami_ofi_start(transport->env->size, start, transport);
}

static int join(struct transport *transport, int link_count)
{
    (void)link_count;
    struct ofi *ofi = ofi_of(transport);
    ofi->peers = calloc((size_t)transport->env->size, sizeof(struct ofi_peer *));
    return ofi->peers ? AM_OK : ami_fail_errno("ofi: allocating the table of peers");
}

static void close_ofi(struct transport *transport)
{
    struct ofi *ofi = ofi_of(transport);
    ofi->closing = true;
    ami_ofi_disconnect_all(ofi);
    ami_ofi_close_endpoints(ofi);
    if (ofi->provider.info)
        ami_fi.freeinfo(ofi->provider.info);
    if (transport->fd >= 0)
        close(transport->fd);
    FREE_CHAIN(ofi->all, next);
    free(ofi->peers);
}

static void complete(struct ofi *ofi, struct work *work, size_t size, int error)
{
    work->error = error;
    if (work->kind == WORK_RECEIVE)
        ((struct buffer *)work)->size = size;
    if (work->kind == WORK_SEND)
        ami_ofi_end_send((struct buffer *)work);
    else
        append_work(&ofi->completed, work);
}

/* An error without a context concerns something of the provider's own. */
static bool collect_error(struct ofi *ofi)
{
    struct fi_cq_err_entry failure = {0};
    if (fi_cq_readerr(ofi->cq, &failure, 0) <= 0)
        return false;
    if (failure.op_context)
        complete(ofi, failure.op_context, 0, failure.err ? abs(failure.err) : FI_EOTHER);
    return true;
}

bool ami_ofi_collect(struct ofi *ofi)
{
    struct fi_cq_msg_entry entries[POLL_BATCH];
    ssize_t count = fi_cq_read(ofi->cq, entries, POLL_BATCH);
    for (ssize_t i = 0; i < count; i++)
        complete(ofi, entries[i].op_context, entries[i].len, 0);
    return count > 0 || (unlikely(count == -FI_EAVAIL) && collect_error(ofi));
}

static bool post_waiting(struct ofi *ofi)
{
    bool moved = false;
    struct ofi_peer *next = ofi->busy;
    ofi->busy = NULL;
    ofi->must_retry = false;
    for (struct ofi_peer *peer; (peer = next);) {
        next = peer->next_busy;
        peer->busy = false;
        moved |= ami_ofi_post_transfers(peer);
        moved |= ami_ofi_send_waiting(peer);
    }
    ami_ofi_post_receives(ofi);
    return moved;
}

bool ami_ofi_poll(struct transport *transport)
{
    struct ofi *ofi = ofi_of(transport);
    bool moved = ofi->completed.first || ami_ofi_collect(ofi);
    struct work *next = ofi->completed.first;
    ofi->completed.first = NULL;
    ofi->delivering = true;
    for (struct work *work; (work = next);) {
        next = work->next;
        if (work->kind == WORK_RECEIVE)
            ami_ofi_end_receive(ofi, (struct buffer *)work);
        else
            ami_ofi_end_request((struct request *)work);
    }
    ofi->delivering = false;
    return ((ofi->busy || ofi->unposted.first) && post_waiting(ofi)) || moved;
}

static void tick(struct transport *transport, uint64_t now)
{
    struct ofi *ofi = ofi_of(transport);
    ami_keepalives_check(transport->fd);
    ami_listener_tend(&ofi->listener);
    for (struct ofi_peer *peer = ofi->all; peer; peer = peer->next)
        ami_ofi_watch(peer, now);
}

/* A provider repeats lost packets on a timer, and raises no event when it has room again. */
int ami_ofi_arm(struct transport *transport)
{
    struct ofi *ofi = ofi_of(transport);
    ami_keepalives_check(transport->fd);
    if (ofi->completed.first || (ofi->busy && !ofi->must_retry) ||
        (ofi->can_wait && fi_trywait(ofi->fabric, &(struct fid *){&ofi->cq->fid}, 1) == -FI_EAGAIN))
        return 0;
    return !ofi->can_wait || ofi->must_retry || ofi->buffers ? 1 : -1;
}

static bool sending(struct transport *transport)
{
    return ofi_of(transport)->buffers;
}

const struct transport_ops ami_ofi_transport = {
    .name = "ofi",
    .reach = REACH_ANY,
    .size = sizeof(struct ofi),
    .claims_host = ami_ofi_claims_host,
    .open = open_ofi,
    .join = join,
    .close = close_ofi,
    .connect = ami_ofi_connect,
    .disconnect = ami_ofi_disconnect,
    .attach = ami_ofi_attach,
    .detach = ami_ofi_detach,
    .acquire = ami_ofi_acquire,
    .publish = ami_ofi_publish,
    .sending = sending,
    .poll = ami_ofi_poll,
    .tick = tick,
    .arm = ami_ofi_arm,
    .register_memory = ami_ofi_register_memory,
    .deregister_memory = ami_ofi_deregister_memory,
    .import_key = ami_ofi_import_key,
    .drop_key = ami_ofi_drop_key,
    .start = ami_ofi_start_transfer,
};
