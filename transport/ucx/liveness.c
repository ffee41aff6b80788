/*
 * Tells a dead peer from one that computes or is stopped. A keep-alive socket does that for a link
 * on TCP or shared memory. A link on an adapter does not depend on IP, so there the socket can only
 * show that the peer's process has ended, and probes on the link itself do the rest.
 */
#include "transport/ucx/ucx.h"

#include "base/clock.h"

#include <stdio.h>

#define PROBES_PER_TIMEOUT 4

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
             ami_ip_text(&peer->identity->listener.ip, ip), cause,
             transferring ? "see that no put or get names memory that it has released, " : "");
    peer->failed_ns = coarse_now_ns();
    ucx->base.env->lost(ucx->base.env->core, peer->rank, LOSS_UNREACHABLE, why);
}

void ami_ucx_keepalive_broke(void *peer, bool ended, const char *cause)
{
    if (!is_on_adapter(peer) || ended)
        ami_ucx_mark_failed(peer, cause);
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
        return peer->keepalive.fd >= 0 && env->presumed_alive(env->core, peer->rank);
    return peer->keepalive.fd >= 0 || peer->medium == MEDIUM_RDMA;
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
