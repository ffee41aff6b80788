/* Connects to peers, notices when they fail, and parts from them. */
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

static struct card card_of(const struct ucx *ucx, int rank)
{
    struct card card;
    memcpy(&card, ucx->addresses + ucx->address_at[rank], sizeof card);
    return card;
}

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
    struct card card = card_of(ucx, peer->rank);
    char ip[INET6_ADDRSTRLEN];
    if (asprintf(&peer->why,
                 "ucx lost or cannot reach it at %s (%s); if it is alive, check the network, set "
                 "AM_UCX_DEVICES to a device that joins all hosts, or raise AM_TIMEOUT",
                 ip_text(&card.anchor, ip), cause) < 0)
        peer->why = NULL;
    drop_lifeline(peer);
    peer->health = PEER_FAILING;
    peer->failed_ns = coarse_now_ns();
    peer->next_failing = ucx->failing;
    ucx->failing = peer;
}

static void endpoint_failed(void *user, ucp_ep_h ep, ucs_status_t status)
{
    (void)ep;
    ami_ucx_condemn(user, ami_ucx_explain(status));
}

/* RDMA adapters probe each other, so between them a lifeline that cannot be tied is no loss. */
static void lifeline_broke(struct peer *peer, int error)
{
    if (peer->lifeline_held || !peer->rdma)
        ami_ucx_condemn(peer, error == EMFILE ? "this rank has too many open files; see 'ulimit -n'"
                                              : strerror(error));
    drop_lifeline(peer);
}

/* Whether connecting to the card's address would in fact reach this host. */
static bool leads_back_here(const struct ucx *ucx, const struct card *card)
{
    char theirs[INET6_ADDRSTRLEN], ours[INET6_ADDRSTRLEN];
    const char *text = ip_text(&card->anchor, theirs);
    return card->network_stack != ucx->card.network_stack &&
           (strcmp(text, ip_text(&ucx->card.anchor, ours)) == 0 || strcmp(text, "::1") == 0 ||
            strncmp(text, "127.", 4) == 0);
}

static void tie_lifeline(struct peer *peer)
{
    struct ucx *ucx = peer->ucx;
    struct card card = card_of(ucx, peer->rank);
    if (leads_back_here(ucx, &card)) {
        if (!peer->rdma)
            ami_ucx_condemn(peer, "this host has that address too");
        return;
    }
    struct epoll_event event = {.events = EPOLLOUT, .data.ptr = peer};
    peer->lifeline = ami_lifeline_throw(&card.anchor, ucx->env->settings->timeout_s);
    if (peer->lifeline < 0 || epoll_ctl(ucx->base.fd, EPOLL_CTL_ADD, peer->lifeline, &event) != 0)
        lifeline_broke(peer, errno);
}

struct peer *ami_ucx_connect(struct ucx *ucx, int rank)
{
    struct peer *peer = malloc(sizeof *peer);
    if (!peer) {
        ami_set_error("ucx: no memory to connect to rank %d", rank);
        return NULL;
    }
    *peer = (struct peer){.ucx = ucx, .rank = rank, .lifeline = -1, .next = ucx->all};
    peer->rdma = ucx->card.rdma && card_of(ucx, rank).rdma;
    ucx->all = ucx->peers[rank] = peer;

    const ucp_ep_params_t endpoint = {
        .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                      UCP_EP_PARAM_FIELD_ERR_HANDLER,
        .address = (void *)(ucx->addresses + ucx->address_at[rank] + sizeof(struct card)),
        .err_mode = UCP_ERR_HANDLING_MODE_PEER,
        .err_handler = {endpoint_failed, peer},
    };
    tie_lifeline(peer);
    if (peer->health != PEER_LIVE)
        return peer;
    ucs_status_t status = ami_ucp.ep_create(ucx->engine.worker, &endpoint, &peer->ep);
    if (status != UCS_OK) {
        peer->ep = NULL;
        ami_ucx_condemn(peer, ami_ucx_explain(status));
    }
    return peer;
}

struct peer *ami_ucx_heard_from(struct ucx *ucx, int rank)
{
    struct peer *peer = peer_of(ucx, rank);
    if (likely(peer))
        return likely(peer->health != PEER_LOST) ? peer : NULL;
    /* The message cannot even be counted, so the link can never be in order again. */
    ucx->env->lost(ucx->env->core, rank, "this rank ran out of memory while connecting to it");
    return NULL;
}

void ami_ucx_end_work(struct peer *peer, ucs_status_t status)
{
    peer->unfinished--;
    if (peer->health != PEER_LOST)
        peer->ucx->unfinished--;
    if (status != UCS_OK && peer->health == PEER_LIVE)
        ami_ucx_condemn(peer, ami_ucx_explain(status));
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
            lifeline_broke(peer, error);
        } else {
            peer->lifeline_held = true;
            events[i].events = EPOLLIN;
            epoll_ctl(ucx->base.fd, EPOLL_CTL_MOD, peer->lifeline, &events[i]);
        }
    }
}

static void keep_until_done(struct peer *peer, ucs_status_ptr_t request)
{
    if (peer->closing)
        ami_ucp.request_free(peer->closing);
    peer->closing = UCS_PTR_IS_PTR(request) ? request : NULL;
}

/* Cancels all that is unfinished, without the peer's help. */
static void close_endpoint(struct peer *peer)
{
    const ucp_request_param_t how = {
        .op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
        .flags = UCP_EP_CLOSE_FLAG_FORCE,
    };
    if (peer->health != PEER_LOST)
        peer->ucx->unfinished -= peer->unfinished;
    peer->health = PEER_LOST;
    if (peer->ep)
        keep_until_done(peer, ami_ucp.ep_close_nbx(peer->ep, &how));
    peer->ep = NULL;
}

/* What a peer sent before it went is delivered first: it may be a goodbye. */
void ami_ucx_report_failures(struct ucx *ucx, bool drained)
{
    uint64_t now = coarse_now_ns();
    struct peer **place = &ucx->failing;
    while (*place) {
        struct peer *peer = *place;
        if (!drained && now - peer->failed_ns < DRAIN_NS) {
            place = &peer->next_failing;
            continue;
        }
        *place = peer->next_failing;
        close_endpoint(peer);
        ami_ucx_drop_early_packets(peer);
        ami_ucx_give_up_bulk(peer);
        ucx->env->lost(ucx->env->core, peer->rank, peer->why ? peer->why : "ucx lost it");
    }
}

static void await_closing(struct ucx *ucx, bool live_only)
{
    uint64_t deadline = now_ns() + PARTING_NS;
    for (struct peer *peer = ucx->all; peer; peer = peer->next)
        while (peer->closing && ami_ucp.request_check_status(peer->closing) == UCS_INPROGRESS &&
               (peer->health == PEER_LIVE || !live_only) && now_ns() < deadline) {
            if (ami_ucp.worker_progress(ucx->engine.worker))
                continue;
            ami_ucx_check_lifelines(ucx);
            if (ami_ucp.worker_arm(ucx->engine.worker) == UCS_OK)
                poll(&(struct pollfd){.fd = ucx->base.fd, .events = POLLIN}, 1, 1);
        }
}

/*
 * Closing a socket or a queue pair can discard what was last sent, so wait a little for each peer
 * to confirm it, or to go. Abandoned transfers are cancelled first, as their buffers may be gone.
 */
void ami_ucx_disconnect_all(struct ucx *ucx)
{
    const ucp_request_param_t plain = {0};
    for (struct peer *peer = ucx->all; peer; peer = peer->next)
        if (peer->health != PEER_LIVE || peer->transfers > 0 || peer->unfinished > peer->buffers)
            close_endpoint(peer);
        else
            keep_until_done(peer, ami_ucp.ep_flush_nbx(peer->ep, &plain));
    await_closing(ucx, true);
    for (struct peer *peer = ucx->all; peer; peer = peer->next) {
        drop_lifeline(peer);
        close_endpoint(peer);
    }
    await_closing(ucx, false);
    for (struct peer *peer = ucx->all; peer; peer = peer->next)
        keep_until_done(peer, NULL);
}
