/*
 * A peer's life: connection, requests, failure and parting.
 *
 * Each end says hello once its endpoint is connected, and sends nothing else until it has heard the
 * other's. That keeps out a job that has taken over a dead rank's port. It also delays UCX's own
 * handshake until both ends can answer at once: 1.13 aborts if a link ends while its answer waits.
 * Each then says that it is ready, which needs that handshake, so it is over before the link can
 * fill.
 */
#include "transport/ucx/ucx.h"

#include "base/clock.h"

#include <arpa/inet.h>
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#define DRAIN_NS (200 * NS_PER_MS) /* for a failed peer's last packets, amid other traffic */
#define PARTING_NS (2 * NS_PER_S)
#define EVENTS_MAX 64

static const char *ip_text(const union ip_address *ip, char text[INET6_ADDRSTRLEN])
{
    const void *bytes =
        ip->any.sa_family == AF_INET ? (const void *)&ip->v4.sin_addr : &ip->v6.sin6_addr;
    return inet_ntop(ip->any.sa_family, bytes, text, INET6_ADDRSTRLEN) ? text : "no IP address";
}

static void close_keepalive(struct ucx_peer *peer)
{
    if (peer->keepalive < 0)
        return;
    /* Closing alone would leave it in the set while a forked child has it open. */
    epoll_ctl(peer->ucx->base.fd, EPOLL_CTL_DEL, peer->keepalive, NULL);
    close(peer->keepalive);
    peer->keepalive = -1;
}

void ami_ucx_mark_failed(struct ucx_peer *peer, const char *cause)
{
    if (!is_live(peer))
        return;
    struct ucx *ucx = peer->ucx;
    char ip[INET6_ADDRSTRLEN], why[ERROR_TEXT_MAX];
    snprintf(why, sizeof why,
             "ucx lost or cannot reach it at %s (%s); if it is alive, check the network, set "
             "AM_UCX_DEVICES to a device that joins all hosts, or raise AM_TIMEOUT",
             ip_text(&peer->identity->listener, ip), cause);

    peer->failed_ns = coarse_now_ns();
    ucx->base.env->lost(ucx->base.env->core, peer->rank, LOSS_UNREACHABLE, why);
}

static void check_status(void *user, ucp_ep_h ep, ucs_status_t status)
{
    (void)ep;
    struct ucx_peer *peer = user;
    if (status != UCS_OK && is_live(peer))
        ami_ucx_mark_failed(peer, ami_ucx_explain(status));
}

/* RDMA adapters probe each other, so between them a keep-alive socket that cannot be tied is no
 * loss. */
static void keepalive_broke(struct ucx_peer *peer, const char *cause)
{
    if (peer->keepalive_connected || !peer->rdma)
        ami_ucx_mark_failed(peer, cause);
    close_keepalive(peer);
}

/* Whether connecting to the peer's address would in fact reach this host. */
static bool leads_back_here(const struct ucx *ucx, const struct ucx_address *identity)
{
    char theirs[INET6_ADDRSTRLEN], ours[INET6_ADDRSTRLEN];
    const char *text = ip_text(&identity->listener, theirs);
    return identity->network_stack != ucx->identity->network_stack &&
           (strcmp(text, ip_text(&ucx->identity->listener, ours)) == 0 ||
            strcmp(text, "::1") == 0 || strncmp(text, "127.", 4) == 0);
}

static void open_keepalive(struct ucx_peer *peer, const struct ucx_address *identity)
{
    struct ucx *ucx = peer->ucx;
    if (leads_back_here(ucx, identity)) {
        keepalive_broke(peer, "this host has that address too");
        return;
    }
    struct epoll_event event = {.events = EPOLLOUT, .data.ptr = peer};
    peer->keepalive =
        ami_keepalive_connect(&identity->listener, ucx->base.env->settings->timeout_s);
    if (peer->keepalive < 0 || epoll_ctl(ucx->base.fd, EPOLL_CTL_ADD, peer->keepalive, &event) != 0)
        keepalive_broke(peer, errno == EMFILE ? "this rank has too many open files; see 'ulimit -n'"
                                              : strerror(errno));
}

void ami_ucx_send_bare(struct ucx_peer *peer, enum message_id id, const void *data, size_t size)
{
    ucp_request_param_t how;
    if (is_live(peer))
        ami_ucx_follow(
            peer, ami_ucp.am_send_nbx(peer->ep, id, NULL, 0, data, size, followed(&how, peer, 0)),
            (struct completion){0});
}

void ami_ucx_flush(struct ucx_peer *peer, struct completion completion)
{
    ucp_request_param_t how;
    if (is_live(peer))
        ami_ucx_follow(peer, ami_ucp.ep_flush_nbx(peer->ep, followed(&how, peer, 0)), completion);
}

static void say_hello(struct ucx_peer *peer, void *hello)
{
    ami_ucx_send_bare(peer, MESSAGE_HELLO, hello, sizeof(struct hello));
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
    if (peer->ep || !is_live(peer))
        return;
    check_status(peer, NULL, ami_ucp.ep_create(peer->ucx->engine.worker, &endpoint, &peer->ep));
    ami_ucx_flush(peer, (struct completion){say_hello, &peer->ucx->hello});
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
    *peer = (struct ucx_peer){ucx, identity, link, .rank = rank, .keepalive = -1, .next = ucx->all};
    peer->rdma = ucx->identity->rdma && identity->rdma;
    link->context = ucx->all = ucx->peers[rank] = peer;
    open_keepalive(peer, identity);
    /* At start-up both ends want the link. UCX can abort if TCP connections cross as one dies. */
    if (peer->rdma || rank > ucx->base.env->rank ||
        ucx->base.env->presumed_alive(ucx->base.env->core, ucx->base.env->rank))
        open_endpoint(peer);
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
    if (rank >= 0)
        ucx->base.env->requested(ucx->base.env->core, rank);
    struct ucx_peer *peer = rank < 0 ? NULL : ucx->peers[rank];
    if (peer)
        open_endpoint(peer);
    if (!peer || !is_live(peer))
        return UCS_OK;
    peer->heard = true;
    report_if_connected(peer);
    ucp_request_param_t ready;
    followed(&ready, peer, UCP_AM_SEND_FLAG_EAGER | UCP_AM_SEND_FLAG_REPLY);
    ami_ucx_follow(peer,
                   ami_ucp.am_send_nbx(peer->ep, MESSAGE_READY, NULL, 0, &ucx->hello,
                                       sizeof ucx->hello, &ready),
                   (struct completion){0});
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

void ami_ucx_check_keepalives(struct ucx *ucx)
{
    struct epoll_event events[EVENTS_MAX];
    int count = epoll_wait(ucx->base.fd, events, EVENTS_MAX, 0);
    for (int i = 0; i < count; i++) {
        struct ucx_peer *peer = events[i].data.ptr;
        if (!peer)
            continue;
        int error = ami_keepalive_check(peer->keepalive);
        if (error) {
            keepalive_broke(peer, strerror(error));
        } else {
            peer->keepalive_connected = true;
            events[i].events = EPOLLIN;
            epoll_ctl(ucx->base.fd, EPOLL_CTL_MOD, peer->keepalive, &events[i]);
        }
    }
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
    close_keepalive(peer);
    ucp_request_param_t how;
    if (!peer->spoke && !peer->rdma)
        peer->ep = NULL;
    if (peer->ep)
        ami_ucx_follow(
            peer, ami_ucp.ep_close_nbx(peer->ep, followed(&how, peer, UCP_EP_CLOSE_FLAG_FORCE)),
            (struct completion){0});
}

/* Bounded, as UCX does not promise to complete what a silent peer has left unfinished. */
static void await_requests(struct ucx_peer *peer, uint64_t deadline_ns)
{
    struct ucx *ucx = peer->ucx;
    while (peer->ep && peer->requests && (peer->closed || is_live(peer)) &&
           now_ns() < deadline_ns) {
        if (ami_ucp.worker_progress(ucx->engine.worker))
            continue;
        ami_ucx_check_keepalives(ucx);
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
    while (ami_ucp.worker_progress(ucx->engine.worker) &&
           coarse_now_ns() - peer->failed_ns < DRAIN_NS)
        continue;
    close_endpoint(peer);
    await_requests(peer, now_ns() + DRAIN_NS);
}

/*
 * Closing a socket or a queue pair can discard what was last sent, so wait a little for each peer
 * to confirm it, or to go. Abandoned transfers are cancelled first, as their buffers may be gone.
 */
void ami_ucx_disconnect_all(struct ucx *ucx)
{
    for (struct ucx_peer *peer = ucx->all; peer; peer = peer->next)
        if (!is_live(peer) || !peer->heard || peer->requests > peer->buffers)
            close_endpoint(peer);
        else
            ami_ucx_flush(peer, (struct completion){0});
    uint64_t deadline_ns = now_ns() + PARTING_NS;
    for (struct ucx_peer *peer = ucx->all; peer; peer = peer->next) {
        await_requests(peer, deadline_ns);
        close_endpoint(peer);
    }
    deadline_ns = now_ns() + PARTING_NS;
    for (struct ucx_peer *peer = ucx->all; peer; peer = peer->next)
        await_requests(peer, deadline_ns);
}
