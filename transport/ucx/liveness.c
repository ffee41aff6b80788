/*
 * Tells a dead peer from one that computes or is stopped. A keep-alive socket does that for a link
 * on TCP or shared memory. A link on an adapter does not depend on IP, so there the socket can only
 * show that the peer's process has ended, and probes on the link itself do the rest.
 */
#include "transport/ucx/ucx.h"

#include "base/clock.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#define EVENTS_MAX 64
#define PROBES_PER_TIMEOUT 4

static const char *ip_text(const union ip_address *ip, char text[INET6_ADDRSTRLEN])
{
    const void *bytes =
        ip->any.sa_family == AF_INET ? (const void *)&ip->v4.sin_addr : &ip->v6.sin6_addr;
    return inet_ntop(ip->any.sa_family, bytes, text, INET6_ADDRSTRLEN) ? text : "no IP address";
}

void ami_ucx_mark_failed(struct ucx_peer *peer, const char *cause)
{
    if (!is_live(peer))
        return;
    struct ucx *ucx = peer->ucx;
    char ip[INET6_ADDRSTRLEN], why[ERROR_TEXT_MAX];
    bool transferring = peer->unposted.first || peer->posted.first || peer->flushing.first;
    snprintf(why, sizeof why,
             "ucx lost or cannot reach it at %s (%s); if it is alive, %scheck the network, set "
             "AM_UCX_DEVICES to a device that joins all hosts, or raise AM_TIMEOUT",
             ip_text(&peer->identity->listener, ip), cause,
             transferring ? "see that no put or get names memory that it has released, " : "");
    peer->failed_ns = coarse_now_ns();
    ucx->base.env->lost(ucx->base.env->core, peer->rank, LOSS_UNREACHABLE, why);
}

void ami_ucx_close_keepalive(struct ucx_peer *peer)
{
    if (peer->keepalive < 0)
        return;
    /* Closing alone would leave it in the set while a forked child has it open. */
    epoll_ctl(peer->ucx->base.fd, EPOLL_CTL_DEL, peer->keepalive, NULL);
    close(peer->keepalive);
    peer->keepalive = -1;
}

static void keepalive_broke(struct ucx_peer *peer, int error, const char *cause)
{
    if (!is_on_adapter(peer) || (peer->keepalive_connected && error == ECONNRESET))
        ami_ucx_mark_failed(peer, cause ? cause : strerror(error));
    ami_ucx_close_keepalive(peer);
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

void ami_ucx_open_keepalive(struct ucx_peer *peer)
{
    struct ucx *ucx = peer->ucx;
    if (leads_back_here(ucx, peer->identity)) {
        keepalive_broke(peer, EADDRINUSE, "this host has that address too");
        return;
    }
    struct epoll_event event = {.events = EPOLLOUT, .data.ptr = peer};
    peer->keepalive =
        ami_keepalive_connect(&peer->identity->listener, ucx->base.env->settings->timeout_s);
    if (peer->keepalive < 0 || epoll_ctl(ucx->base.fd, EPOLL_CTL_ADD, peer->keepalive, &event) != 0)
        keepalive_broke(peer, errno,
                        errno == EMFILE ? "this rank has too many open files; see 'ulimit -n'"
                                        : NULL);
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
            keepalive_broke(peer, error, NULL);
        } else {
            peer->keepalive_connected = true;
            events[i].events = EPOLLIN;
            epoll_ctl(ucx->base.fd, EPOLL_CTL_MOD, peer->keepalive, &events[i]);
        }
    }
}

static void end_probe(struct ucx_peer *peer, void *unused)
{
    (void)unused;
    peer->probed_ns = 0;
}

/*
 * An adapter answers for its rank on a reliable connection, and reports a silence by itself. Until
 * there is one, a stopped rank is silent too, and only the socket shows that it is there.
 */
static bool silence_is_excused(const struct ucx_peer *peer)
{
    const struct transport_env *env = peer->ucx->base.env;
    if (!peer->wired)
        return peer->keepalive >= 0 && env->presumed_alive(env->core, peer->rank);
    return peer->keepalive >= 0 || peer->medium == MEDIUM_RDMA;
}

void ami_ucx_probe(struct ucx *ucx, uint64_t now)
{
    uint64_t timeout_ns = ucx->base.env->settings->timeout_s * NS_PER_S;
    if (!ucx->identity->has_adapter || now < ucx->next_probe_ns)
        return;
    ucx->next_probe_ns = now + timeout_ns / PROBES_PER_TIMEOUT;
    for (struct ucx_peer *peer = ucx->all; peer; peer = peer->next) {
        if (!is_on_adapter(peer))
            continue;
        /* A probe may leave a quarter late, and be looked at a quarter late. */
        uint64_t patience_ns = peer->wired ? timeout_ns / 2 : timeout_ns;
        if (!peer->probed_ns) {
            peer->probed_ns = now;
            ami_ucx_send_bare(peer, MESSAGE_PACKETS, NULL, 0);
            ami_ucx_flush(peer, (struct completion){end_probe, NULL});
        } else if (now > peer->probed_ns + patience_ns && !silence_is_excused(peer)) {
            ami_ucx_mark_failed(peer, "it does not answer on the RDMA link");
        }
    }
}
