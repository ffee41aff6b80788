/*
 * A peer's life: connection, requests and parting.
 *
 * Each end says hello once its endpoint is connected, and sends nothing else until it has heard the
 * other's. That keeps out a job that has taken over a dead rank's port. It also delays UCX's own
 * handshake until both ends can answer at once: 1.13 aborts if a link ends while its answer waits.
 * Each then says that it is ready, which needs that handshake, so it is over before the link can
 * fill.
 */
#include "transport/ucx/ucx.h"

#include "base/clock.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>

#define DRAIN_NS (200 * NS_PER_MS) /* for a failed peer's last packets, amid other traffic */
#define PARTING_NS (2 * NS_PER_S)
#define SEGMENT_DATA 8064 /* UCX puts anything longer together in a buffer of its own */

static const struct link_caps caps_by_medium[] = {
    [MEDIUM_TCP] = {UCX_PACKET_MAX, .gather_max = UCX_GATHER_MAX},
    [MEDIUM_MEMORY] = {UCX_PACKET_MAX, .fragment_max = SEGMENT_DATA},
    [MEDIUM_DATAGRAMS] = {UCX_PACKET_MAX, .fragment_max = SEGMENT_DATA},
    [MEDIUM_RDMA] = {UCX_PACKET_MAX, SEGMENT_DATA, .flags = LINK_PASSIVE_RMA},
};

static void check_status(void *user, ucp_ep_h ep, ucs_status_t status)
{
    (void)ep;
    struct ucx_peer *peer = user;
    if (status != UCS_OK && is_live(peer))
        ami_ucx_mark_failed(peer, ami_ucx_explain(status));
}

void ami_ucx_send_bare(struct ucx_peer *peer, enum message_id id, const void *data, size_t size)
{
    ucp_request_param_t how;
    if (is_live(peer))
        ami_ucx_follow(
            peer,
            ami_ucp.am_send_nbx(peer->ep, id, NULL, 0, data, size, followed(&how, peer, 0, NULL)),
            (struct completion){0});
}

void ami_ucx_flush(struct ucx_peer *peer, struct completion completion)
{
    ucp_request_param_t how;
    if (is_live(peer))
        ami_ucx_follow(peer, ami_ucp.ep_flush_nbx(peer->ep, followed(&how, peer, 0, NULL)),
                       completion);
}

static void note_wired(struct ucx_peer *peer, void *unused)
{
    (void)unused;
    peer->wired = peer->owes_hello = true;
    peer->probed_ns = 0;
    mark_busy(peer);
}

static void open_endpoint(struct ucx_peer *peer)
{
    const ucp_ep_params_t endpoint = {
        .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                      UCP_EP_PARAM_FIELD_ERR_HANDLER,
        .address = (const void *)peer->identity->worker,
        .err_mode = UCP_ERR_HANDLING_MODE_PEER,
        .err_handler = {check_status, peer},
    };
    check_status(peer, NULL, ami_ucp.ep_create(peer->ucx->engine.worker, &endpoint, &peer->ep));
    if (is_live(peer) && ami_ucx_inquire_link(peer) != AM_OK)
        ami_ucx_mark_failed(peer, am_last_error());
    peer->probed_ns = coarse_now_ns();
    ami_ucx_flush(peer, (struct completion){note_wired, NULL});
}

/* Its hello and what follows may come in either order. */
void ami_ucx_report_if_connected(const struct ucx_peer *peer)
{
    if (!peer->heard || !peer->spoke || !peer->ep)
        return;
    peer->link->caps = &caps_by_medium[peer->medium];
    peer->ucx->base.env->connected(peer->ucx->base.env->core, peer->rank);
}

static void greet(struct ucx_peer *peer)
{
    struct ucx *ucx = peer->ucx;
    if (peer->wants_endpoint && !peer->ep)
        open_endpoint(peer);
    /* What a broken socket means depends on the medium. */
    if (!peer->watched)
        ami_keepalive_open(&peer->keepalive, &ucx->listener.address, &peer->identity->listener,
                           ucx->base.env->settings->timeout_s);
    peer->watched = true;
    if (peer->owes_hello)
        ami_ucx_send_bare(peer, MESSAGE_HELLO, &ucx->hello, sizeof ucx->hello);
    if (peer->owes_ready && is_live(peer)) {
        ucp_request_param_t how;
        followed(&how, peer, UCP_AM_SEND_FLAG_EAGER | UCP_AM_SEND_FLAG_REPLY, NULL);
        ami_ucx_follow(peer,
                       ami_ucp.am_send_nbx(peer->ep, MESSAGE_READY, NULL, 0, &ucx->hello,
                                           sizeof ucx->hello, &how),
                       (struct completion){0});
        ami_ucx_report_if_connected(peer);
    }
    peer->owes_hello = peer->owes_ready = false;
}

/*
 * Nothing is sent from inside UCX's callbacks, where handlers run. A send that fails there closes a
 * socket whose event may be next in UCX's list, and UCX then aborts.
 */
bool ami_ucx_progress(struct ucx *ucx)
{
    ucx->in_callbacks = true;
    bool moved = ami_ucp.worker_progress(ucx->engine.worker);
    ucx->in_callbacks = false;
    if (unlikely(ucx->refusals))
        ami_ucx_send_refusals(ucx);
    for (struct ucx_peer *peer; (peer = ucx->busy); moved = true) {
        ucx->busy = peer->next_busy;
        peer->busy = false;
        if (!is_live(peer))
            continue;
        greet(peer);
        ami_ucx_advance_transfers(peer); /* first, since notices may follow their puts */
        ami_ucx_send_unsent(peer);
    }
    return moved;
}

int ami_ucx_connect(struct link *link)
{
    struct ucx *ucx = ucx_of(link->via);
    int rank = link->rank;
    struct span address;
    int status = ucx->base.env->locate(ucx->base.env->core, rank, &address);
    if (status == AM_OK && address.size <= sizeof(struct ucx_address))
        status = ami_fail(AM_ERR_CONFIG, "it has no ucx address");
    struct ucx_peer *peer = status == AM_OK ? malloc(sizeof *peer) : NULL;
    if (!peer) {
        ucx->base.env->lost(ucx->base.env->core, rank, LOSS_UNREACHABLE,
                            status < 0 ? am_last_error()
                                       : "this rank ran out of memory while connecting to it");
        return AM_OK;
    }
    const struct ucx_address *identity = address.data;
    *peer = (struct ucx_peer){ucx, identity, link, .rank = rank, .next = ucx->all};
    peer->keepalive = (struct keepalive){ami_ucx_keepalive_broke, peer, ucx->base.fd, .fd = -1};
    link->context = ucx->all = ucx->peers[rank] = peer;
    /* At start-up both ends want the link. UCX can abort if TCP connections cross as one dies. */
    peer->wants_endpoint = (ucx->identity->has_adapter && identity->has_adapter) ||
                           rank > ucx->base.env->rank ||
                           ucx->base.env->presumed_alive(ucx->base.env->core, ucx->base.env->rank);
    if (ucx->in_callbacks)
        mark_busy(peer);
    else
        greet(peer);
    return AM_OK;
}

/* The rank that sent it, or -1 if it is not of this job. */
static int read_hello(const struct ucx *ucx, const void *data, size_t size)
{
    struct hello hello;
    if (size != sizeof hello || ucx->closing)
        return -1;
    memcpy(&hello, data, sizeof hello);
    bool ours = hello.job == ucx->hello.job && hello.rank < (uint64_t)ucx->base.env->size;
    return ours ? (int)hello.rank : -1;
}

ucs_status_t ami_ucx_hello_arrived(void *user, const void *header, size_t header_size, void *data,
                                   size_t size, const ucp_am_recv_param_t *how)
{
    (void)header, (void)header_size, (void)how;
    struct ucx *ucx = user;
    int rank = read_hello(ucx, data, size);
    if (rank >= 0 && link_state(ucx->base.env->link(ucx->base.env->core, rank)) == LINK_DEAD)
        ami_ucx_owe_refusal(ucx, rank);
    else if (rank >= 0)
        ucx->base.env->requested(ucx->base.env->core, rank);
    struct ucx_peer *peer = rank < 0 ? NULL : ucx->peers[rank];
    if (peer) {
        peer->heard = peer->wants_endpoint = peer->owes_ready = true;
        mark_busy(peer);
    }
    return UCS_OK;
}

ucs_status_t ami_ucx_ready_arrived(void *user, const void *header, size_t header_size, void *data,
                                   size_t size, const ucp_am_recv_param_t *how)
{
    (void)header, (void)header_size, (void)how;
    int rank = read_hello(user, data, size);
    if (rank >= 0)
        sender_of(user, (uint32_t)rank);
    return UCS_OK;
}

ucs_status_t ami_ucx_refusal_arrived(void *user, const void *header, size_t header_size, void *data,
                                     size_t size, const ucp_am_recv_param_t *how)
{
    (void)header, (void)header_size, (void)how;
    const struct ucx *ucx = user;
    int rank = read_hello(ucx, data, size);
    if (rank >= 0 && ucx->peers[rank])
        ucx->base.env->lost(ucx->base.env->core, rank, LOSS_UNREACHABLE,
                            "it has taken this rank for dead, and refuses the link");
    return UCS_OK;
}

void ami_ucx_follow(struct ucx_peer *peer, ucs_status_ptr_t request, struct completion completion)
{
    if (UCS_PTR_IS_PTR(request)) {
        *(struct completion *)request = completion;
        peer->requests++;
        peer->ucx->requests += !peer->closed;
        return;
    }
    check_status(peer, NULL, UCS_PTR_STATUS(request));
    if (completion.run)
        completion.run(peer, completion.subject);
}

void ami_ucx_request_ended(void *request, ucs_status_t status, void *user)
{
    struct ucx_peer *peer = user;
    struct completion completion = *(struct completion *)request;
    ami_ucp.request_free(request);
    peer->requests--;
    peer->ucx->requests -= !peer->closed;
    ami_ucx_follow(peer, UCS_STATUS_PTR(status), completion);
}

/*
 * Cancels all that is unfinished, without the peer's help. An endpoint whose handshake may still
 * come has no transfers, and is left for the worker's end: UCX would make another to answer it.
 */
static void close_endpoint(struct ucx_peer *peer)
{
    if (peer->closed)
        return;
    peer->ucx->requests -= peer->requests;
    peer->closed = true;
    ami_keepalive_close(&peer->keepalive);
    ami_ucx_destroy_keys(peer);
    ucp_request_param_t how;
    if (!peer->spoke && !is_on_adapter(peer))
        peer->ep = NULL;
    if (peer->ep)
        ami_ucx_follow(
            peer,
            ami_ucp.ep_close_nbx(peer->ep, followed(&how, peer, UCP_EP_CLOSE_FLAG_FORCE, NULL)),
            (struct completion){0});
}

/* Bounded, as UCX does not promise to complete what a silent peer has left unfinished. */
static void await_requests(struct ucx_peer *peer, uint64_t deadline_ns)
{
    struct ucx *ucx = peer->ucx;
    while (peer->ep && peer->requests && (peer->closed || is_live(peer)) &&
           now_ns() < deadline_ns) {
        if (ami_ucx_progress(ucx))
            continue;
        ami_keepalives_check(ucx->base.fd);
        if (ami_ucp.worker_arm(ucx->engine.worker) == UCS_OK)
            poll(&(struct pollfd){.fd = ucx->base.fd, .events = POLLIN}, 1, 1);
    }
}

void ami_ucx_disconnect(struct link *link)
{
    struct ucx *ucx = ucx_of(link->via);
    struct ucx_peer *peer = ucx->peers[link->rank];
    if (!peer)
        return;
    while (ami_ucx_progress(ucx) && coarse_now_ns() - peer->failed_ns < DRAIN_NS)
        continue;
    if (ami_keepalive_is_refused(&peer->keepalive, peer->failed_ns))
        ucx->base.env->lost(ucx->base.env->core, link->rank, LOSS_REFUSED, NULL);
    /* This endpoint will stay open, so the peer, which seems alive, would never notice. */
    if (peer->heard && !peer->spoke && peer->ep && !peer->failed_ns && peer->keepalive.fd >= 0)
        ami_ucx_refuse_on(ucx, peer->ep);
    close_endpoint(peer);
    await_requests(peer, now_ns() + DRAIN_NS);
    ami_ucx_forget_transfers(peer);
}

/*
 * Closing a socket or a queue pair can discard what was last sent, so wait a little for each peer
 * to confirm it, or to go. Abandoned transfers are cancelled first, as their buffers may be gone.
 */
void ami_ucx_disconnect_all(struct ucx *ucx)
{
    for (struct ucx_peer *peer = ucx->all; peer; peer = peer->next)
        if (!is_live(peer) || !peer->heard || peer->unposted.first || peer->posted.first ||
            peer->flushing.first)
            close_endpoint(peer);
        else
            ami_ucx_flush(peer, (struct completion){0});
    uint64_t deadline_ns = now_ns() + PARTING_NS;
    for (struct ucx_peer *peer = ucx->all; peer; peer = peer->next) {
        await_requests(peer, deadline_ns);
        close_endpoint(peer);
    }
    deadline_ns = now_ns() + PARTING_NS;
    for (struct ucx_peer *peer = ucx->all; peer; peer = peer->next) {
        await_requests(peer, deadline_ns);
        ami_ucx_forget_transfers(peer);
        ami_ucx_forget_packets(peer);
    }
}
