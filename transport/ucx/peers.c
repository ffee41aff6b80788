/*
 * A peer's life: connection, requests, failure and parting.
 *
 * Each end says hello once its endpoint is connected, and sends nothing else until it has heard the
 * other's. That keeps out a job that has taken over a dead rank's port. It also delays UCX's own
 * handshake until both ends can answer at once: 1.13 aborts if a link ends while its answer waits.
 */
#include "transport/ucx/ucx.h"

#include "transport/base/clock.h"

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

static void drop_lifeline(struct peer *peer)
{
    if (peer->lifeline < 0)
        return;
    /* Closing alone would leave it in the set while a forked child has it open. */
    epoll_ctl(peer->ucx->base.fd, EPOLL_CTL_DEL, peer->lifeline, NULL);
    close(peer->lifeline);
    peer->lifeline = -1;
}

void ami_ucx_condemn(struct peer *peer, const char *cause)
{
    if (peer->health != PEER_LIVE)
        return;
    struct ucx *ucx = peer->ucx;
    char ip[INET6_ADDRSTRLEN], why[ERROR_TEXT_MAX];
    snprintf(why, sizeof why,
             "ucx lost or cannot reach it at %s (%s); if it is alive, check the network, set "
             "AM_UCX_DEVICES to a device that joins all hosts, or raise AM_TIMEOUT",
             ip_text(&peer->card->anchor, ip), cause);
    peer->health = PEER_FAILED;
    peer->failed_ns = coarse_now_ns();
    if (!ucx->closing)
        ucx->env->lost(ucx->env->core, peer->rank, why);
}

static void check_status(void *user, ucp_ep_h ep, ucs_status_t status)
{
    (void)ep;
    struct peer *peer = user;
    if (status != UCS_OK && peer->health == PEER_LIVE)
        ami_ucx_condemn(peer, ami_ucx_explain(status));
}

/* RDMA adapters probe each other, so between them a lifeline that cannot be tied is no loss. */
static void lifeline_broke(struct peer *peer, const char *cause)
{
    if (peer->lifeline_held || !peer->rdma)
        ami_ucx_condemn(peer, cause);
    drop_lifeline(peer);
}

/* Whether connecting to the card's address would in fact reach this host. */
static bool leads_back_here(const struct ucx *ucx, const struct card *card)
{
    char theirs[INET6_ADDRSTRLEN], ours[INET6_ADDRSTRLEN];
    const char *text = ip_text(&card->anchor, theirs);
    return card->network_stack != ucx->card->network_stack &&
           (strcmp(text, ip_text(&ucx->card->anchor, ours)) == 0 || strcmp(text, "::1") == 0 ||
            strncmp(text, "127.", 4) == 0);
}

static void tie_lifeline(struct peer *peer, const struct card *card)
{
    struct ucx *ucx = peer->ucx;
    if (leads_back_here(ucx, card)) {
        lifeline_broke(peer, "this host has that address too");
        return;
    }
    struct epoll_event event = {.events = EPOLLOUT, .data.ptr = peer};
    peer->lifeline = ami_lifeline_throw(&card->anchor, ucx->env->settings->timeout_s);
    if (peer->lifeline < 0 || epoll_ctl(ucx->base.fd, EPOLL_CTL_ADD, peer->lifeline, &event) != 0)
        lifeline_broke(peer, errno == EMFILE ? "this rank has too many open files; see 'ulimit -n'"
                                             : strerror(errno));
}

void ami_ucx_send_bare(struct peer *peer, enum message_id id, const void *data, size_t size)
{
    ucp_request_param_t how;
    if (peer->health == PEER_LIVE)
        ami_ucx_follow(
            peer, ami_ucp.am_send_nbx(peer->ep, id, NULL, 0, data, size, followed(&how, peer, 0)),
            (struct sequel){0});
}

void ami_ucx_flush(struct peer *peer, struct sequel sequel)
{
    ucp_request_param_t how;
    if (peer->health == PEER_LIVE)
        ami_ucx_follow(peer, ami_ucp.ep_flush_nbx(peer->ep, followed(&how, peer, 0)), sequel);
}

static void say_hello(struct peer *peer, void *hello)
{
    ami_ucx_send_bare(peer, MESSAGE_HELLO, hello, sizeof(struct hello));
}

static void open_endpoint(struct peer *peer)
{
    const ucp_ep_params_t endpoint = {
        .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                      UCP_EP_PARAM_FIELD_ERR_HANDLER,
        .address = (const void *)peer->card->worker,
        .err_mode = UCP_ERR_HANDLING_MODE_PEER,
        .err_handler = {check_status, peer},
    };
    if (peer->ep || peer->health != PEER_LIVE)
        return;
    check_status(peer, NULL, ami_ucp.ep_create(peer->ucx->engine.worker, &endpoint, &peer->ep));
    ami_ucx_flush(peer, (struct sequel){say_hello, &peer->ucx->hello});
}

struct peer *ami_ucx_connect(struct ucx *ucx, int rank)
{
    struct span address;
    int status = ucx->env->locate(ucx->env->core, rank, &address);
    if (status == AM_OK && address.size <= sizeof(struct card))
        status = ami_fail(AM_ERR_CONFIG, "it has no ucx address");
    struct peer *peer = status == AM_OK ? malloc(sizeof *peer) : NULL;
    if (!peer) {
        ucx->env->lost(ucx->env->core, rank,
                       status < 0 ? am_last_error()
                                  : "this rank ran out of memory while connecting to it");
        return NULL;
    }
    const struct card *card = address.data;
    *peer = (struct peer){ucx, card, .rank = rank, .lifeline = -1, .next = ucx->all};
    peer->rdma = ucx->card->rdma && card->rdma;
    ucx->all = ucx->peers[rank] = peer;
    tie_lifeline(peer, card);
    /* At start-up both ends want the link. UCX can abort if TCP connections cross as one dies. */
    if (peer->rdma || rank > ucx->env->rank || ucx->env->vouches(ucx->env->core, rank))
        open_endpoint(peer);
    return peer;
}

ucs_status_t ami_ucx_hello_arrived(void *user, const void *header, size_t header_size, void *data,
                                   size_t size, const ucp_am_recv_param_t *how)
{
    (void)header, (void)header_size, (void)how;
    struct ucx *ucx = user;
    struct hello hello;
    if (size != sizeof hello || ucx->closing)
        return UCS_OK;
    memcpy(&hello, data, sizeof hello);
    bool ours = hello.job == ucx->hello.job && hello.rank < (uint64_t)ucx->env->size;
    struct peer *peer = ours ? peer_of(ucx, (int)hello.rank) : NULL;
    if (peer)
        open_endpoint(peer);
    if (peer && peer->health == PEER_LIVE) {
        peer->heard = true;
        ami_ucx_send_held(peer);
    }
    return UCS_OK;
}

void ami_ucx_check_lifelines(struct ucx *ucx)
{
    struct epoll_event events[EVENTS_MAX];
    int count = epoll_wait(ucx->base.fd, events, EVENTS_MAX, 0);
    for (int i = 0; i < count; i++) {
        struct peer *peer = events[i].data.ptr;
        if (!peer)
            continue;
        int error = ami_lifeline_check(peer->lifeline);
        if (error) {
            lifeline_broke(peer, strerror(error));
        } else {
            peer->lifeline_held = true;
            events[i].events = EPOLLIN;
            epoll_ctl(ucx->base.fd, EPOLL_CTL_MOD, peer->lifeline, &events[i]);
        }
    }
}

void ami_ucx_follow(struct peer *peer, ucs_status_ptr_t request, struct sequel sequel)
{
    if (UCS_PTR_IS_PTR(request)) {
        *(struct sequel *)request = sequel;
        peer->requests++;
        peer->ucx->requests += peer->health != PEER_CLOSED;
        return;
    }
    check_status(peer, NULL, UCS_PTR_STATUS(request));
    if (sequel.run)
        sequel.run(peer, sequel.subject);
}

void ami_ucx_request_ended(void *request, ucs_status_t status, void *user)
{
    struct peer *peer = user;
    struct sequel sequel = *(struct sequel *)request;
    ami_ucp.request_free(request);
    peer->requests--;
    peer->ucx->requests -= peer->health != PEER_CLOSED;
    ami_ucx_follow(peer, UCS_STATUS_PTR(status), sequel);
}

/*
 * Cancels all that is unfinished, without the peer's help. An endpoint whose handshake may still
 * come has no transfers, and is left for the worker's end: UCX would make another to answer it.
 */
static void close_endpoint(struct peer *peer)
{
    if (peer->health == PEER_CLOSED)
        return;
    peer->ucx->requests -= peer->requests;
    peer->health = PEER_CLOSED;
    drop_lifeline(peer);
    ucp_request_param_t how;
    if (!peer->spoke && !peer->rdma)
        peer->ep = NULL;
    if (peer->ep)
        ami_ucx_follow(
            peer, ami_ucp.ep_close_nbx(peer->ep, followed(&how, peer, UCP_EP_CLOSE_FLAG_FORCE)),
            (struct sequel){0});
}

/* Bounded, as UCX does not promise to complete what a silent peer has left unfinished. */
static void await_requests(struct peer *peer, uint64_t deadline_ns)
{
    struct ucx *ucx = peer->ucx;
    while (peer->ep && peer->requests && peer->health != PEER_FAILED && now_ns() < deadline_ns) {
        if (ami_ucp.worker_progress(ucx->engine.worker))
            continue;
        ami_ucx_check_lifelines(ucx);
        if (ami_ucp.worker_arm(ucx->engine.worker) == UCS_OK)
            poll(&(struct pollfd){.fd = ucx->base.fd, .events = POLLIN}, 1, 1);
    }
}

void ami_ucx_disconnect(struct link *link)
{
    struct ucx *ucx = ucx_of(link->via);
    struct peer *peer = ucx->peers[link->rank];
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
    for (struct peer *peer = ucx->all; peer; peer = peer->next)
        if (peer->health != PEER_LIVE || !peer->heard || peer->requests > peer->buffers)
            close_endpoint(peer);
        else
            ami_ucx_flush(peer, (struct sequel){0});
    uint64_t deadline_ns = now_ns() + PARTING_NS;
    for (struct peer *peer = ucx->all; peer; peer = peer->next) {
        await_requests(peer, deadline_ns);
        close_endpoint(peer);
    }
    deadline_ns = now_ns() + PARTING_NS;
    for (struct peer *peer = ucx->all; peer; peer = peer->next)
        await_requests(peer, deadline_ns);
}
