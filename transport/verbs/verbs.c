/* The verbs transport's operations table, and its receiving, polling and sleeping. */
#include "base/clock.h"
#include "transport/verbs/state.h"

#include <stdlib.h>

#define INLINE_REQUEST 220 /* with its headers, one 256-byte write to a ConnectX */

static void verbs_close(struct transport *transport)
{
    struct verbs *verbs = as_verbs(transport);
    ami_verbs_disconnect_all(verbs);
    ami_verbs_close_device(verbs);
    free(verbs->peers);
}

static int verbs_open(struct transport *transport)
{
    struct verbs *verbs = as_verbs(transport);

    verbs->inline_request = INLINE_REQUEST;
    STAILQ_INIT(&verbs->busy);
    int status = ami_verbs_load();
    if (status == AM_OK)
        status = ami_verbs_open_device(verbs);
    if (status != AM_OK)
        return status;
    transport->address = (struct span){&verbs->address, sizeof verbs->address};
    bool atomics =
        transport->env->settings->verbs_atomics && verbs->port.limits.atomic_cap != IBV_ATOMIC_NONE;
    transport->caps = (struct link_caps){BUFFER_SIZE, .flags = LINK_PASSIVE_RMA |
                                                               (atomics ? LINK_DEVICE_ATOMICS : 0)};
    ami_verbs_describe_port(&verbs->port, transport->detail, sizeof transport->detail);
    return AM_OK;
}

static int verbs_join(struct transport *transport, int link_count)
{
    struct verbs *verbs = as_verbs(transport);
    int size = verbs->transport.env->size;
    verbs->peers = calloc(size, sizeof(struct verbs_peer *));
    if (!verbs->peers)
        return ami_fail_errno("verbs: allocating the table of peers");
    ami_verbs_share_receives(verbs, link_count);
    verbs->last_tick_ns = coarse_now_ns();
    /* If the job mixes InfiniBand and RoCE, some rank differs from the next. */
    const struct address *next;
    return ami_verbs_locate(verbs, (verbs->transport.env->rank + 1) % size, &next);
}

static const char *advice_for(const struct verbs *verbs, enum ibv_wc_status status)
{
    if (verbs->port_down)
        return "this host's port is down";
    if (status == IBV_WC_RETRY_EXC_ERR)
        return "it has died or is cut off; if the network is only slow, raise AM_TIMEOUT";
    return "it has died or dropped the connection, or the device has a fault";
}

/* Requests on a queue pair that has been stopped or replaced are accounted for already. */
static void complete_request(struct verbs_peer *peer, struct work_id id, enum ibv_wc_status status)
{
    const struct direction *direction = id.kind == ID_WORK ? &peer->out : &peer->in;
    if (unlikely(!direction->aimed || id.epoch != direction->epoch))
        return;
    if (likely(status == IBV_WC_SUCCESS) && id.kind == ID_WORK) {
        ami_verbs_retire(peer, id.slot);
    } else if (status == IBV_WC_SUCCESS) {
        peer->probing = false;
        peer->silent_ns = peer->repeat_after_ns = 0;
    } else if (status == IBV_WC_REM_ACCESS_ERR && id.kind == ID_WORK && peer->work[id.slot].key &&
               !has_failed(peer)) {
        ami_verbs_take_refusal(peer, id.slot);
    } else if (id.kind == ID_WORK || !peer->sendable) {
        ami_verbs_fail(peer, "verbs reports \"%s\": %s", ami_ibv.wc_status_str(status),
                       advice_for(peer->verbs, status));
    }
}

static void complete(struct verbs *verbs, const struct ibv_wc *completion)
{
    struct work_id id = unpack_id(completion->wr_id);
    switch (id.kind) {
    case ID_RECEIVE:
        ami_verbs_receive(verbs, completion, id.number);
        break;
    case ID_WORK:
    case ID_PROBE:
        complete_request(verbs->peers[id.number], id, completion->status);
        break;
    case ID_DATAGRAM_IN:
        if (completion->status == IBV_WC_SUCCESS)
            ami_verbs_take_datagram(verbs, datagram_buffer(verbs, id.number), completion->byte_len);
        ami_verbs_post_datagram_receive(verbs, id.number);
        break;
    case ID_DATAGRAM_OUT:
        give_buffer(verbs, pool_at(verbs, id.number));
    }
}

static int take_completions(struct verbs *verbs)
{
    int count = ibv_poll_cq(verbs->cq, POLL_BATCH, verbs->completions);
    if (unlikely(count < 0)) {
        verbs->broken = "its completion queue cannot be read";
        return 0;
    }
    return count;
}

static bool verbs_poll(struct transport *transport)
{
    struct verbs *verbs = as_verbs(transport);
    int count = verbs->completions_held ? verbs->completions_held : take_completions(verbs);
    verbs->completions_held = 0;
    for (int i = 0; i < count; i++)
        complete(verbs, &verbs->completions[i]);
    return (!STAILQ_EMPTY(&verbs->busy) && ami_verbs_push(verbs)) || count > 0;
}

static void take_event(struct verbs *verbs, const struct ibv_async_event *event)
{
    const char *what = ami_ibv.event_type_str(event->event_type);
    switch (event->event_type) {
    case IBV_EVENT_QP_FATAL: /* the end that posted the request deals with a reliable one's */
        if (event->element.qp == verbs->datagram_qp)
            verbs->broken = what;
        break;
    case IBV_EVENT_DEVICE_FATAL:
    case IBV_EVENT_CQ_ERR:
    case IBV_EVENT_SRQ_ERR:
        verbs->broken = what;
        break;
    case IBV_EVENT_PORT_ERR: /* links may yet outlast it */
    case IBV_EVENT_PORT_ACTIVE:
        if (event->element.port_num == verbs->port.number)
            verbs->port_down = event->event_type == IBV_EVENT_PORT_ERR;
        break;
    default:
        break;
    }
}

static void verbs_tick(struct transport *transport, uint64_t now)
{
    struct verbs *verbs = as_verbs(transport);
    uint64_t elapsed_ns = now > verbs->last_tick_ns ? now - verbs->last_tick_ns : 0;
    verbs->last_tick_ns = now;
    struct ibv_async_event event;
    while (ami_ibv.get_async_event(verbs->port.context, &event) == 0) {
        take_event(verbs, &event);
        ami_ibv.ack_async_event(&event);
    }
    for (struct verbs_peer *peer = verbs->all; peer; peer = peer->next) {
        if (verbs->broken)
            ami_verbs_fail(peer, "this host's RDMA device failed: %s; see 'dmesg'", verbs->broken);
        ami_verbs_watch(peer, elapsed_ns);
    }
    ami_verbs_push(verbs);
}

static int verbs_arm(struct transport *transport)
{
    struct verbs *verbs = as_verbs(transport);
    struct ibv_cq *cq;
    void *unused;
    while (ami_ibv.get_cq_event(verbs->channel, &cq, &unused) == 0)
        ami_ibv.ack_cq_events(cq, 1);
    if (ibv_req_notify_cq(verbs->cq, 0) != 0)
        return 1;
    /* What completed before that request raises no event. */
    if (!verbs->completions_held)
        verbs->completions_held = take_completions(verbs);
    return verbs->completions_held || ami_verbs_push(verbs) ? 0 : -1;
}

const struct transport_ops ami_verbs_transport = {
    .name = "verbs",
    .reach = REACH_ANY,
    .size = sizeof(struct verbs),
    .open = verbs_open,
    .join = verbs_join,
    .close = verbs_close,
    .connect = ami_verbs_connect,
    .disconnect = ami_verbs_disconnect,
    .attach = ami_verbs_attach,
    .detach = ami_verbs_detach,
    .acquire = ami_verbs_acquire,
    .publish = ami_verbs_publish,
    .poll = verbs_poll,
    .tick = verbs_tick,
    .arm = verbs_arm,
    .sending = ami_verbs_sending,
    .register_memory = ami_verbs_register_memory,
    .deregister_memory = ami_verbs_deregister_memory,
    .import_key = ami_verbs_import_key,
    .drop_key = ami_verbs_drop_key,
    .start = ami_verbs_start_transfer,
};
