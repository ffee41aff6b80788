/*
 * A peer's life. An endpoint has no connections to report on, so each end says hello, and at last
 * that it has closed. In between, a keep-alive socket tells a dead peer from a silent one. Where an
 * adapter answers for its rank, probes do that, and the socket only shows that a process has ended.
 */
#include "transport/ofi/state.h"

#include "base/clock.h"

#include <poll.h>
#include <stdio.h>
#include <string.h>

#define DRAIN_NS (200 * NS_PER_MS) /* for a failed peer's last packets, amid other traffic */
#define PARTING_NS (2 * NS_PER_S)
#define PROBES_PER_TIMEOUT 4

static bool is_probed(const struct ofi_peer *peer)
{
    return peer->ofi->base.caps.flags & LINK_PASSIVE_RMA;
}

void ami_ofi_fail_peer(struct ofi_peer *peer, const char *cause)
{
    const struct transport_env *env = peer->ofi->base.env;
    if (!is_live(peer) || peer->ofi->closing)
        return;
    char ip[INET6_ADDRSTRLEN], why[ERROR_TEXT_MAX];
    snprintf(why, sizeof why,
             "ofi lost or cannot reach it at %s (%s); if it is alive, check the network, set "
             "AM_OFI_DEVICE to a device that joins all hosts, or raise AM_TIMEOUT",
             ami_ip_text(&peer->address->listener.ip, ip), cause);
    peer->failed_ns = coarse_now_ns();
    env->lost(env->core, peer->link->rank, LOSS_UNREACHABLE, why);
}

static void keepalive_broke(void *peer, bool ended, const char *cause)
{
    if (ended || !is_probed(peer))
        ami_ofi_fail_peer(peer, cause);
}

static int locate(const struct ofi *ofi, int rank, const struct address **found)
{
    struct span span;
    int status = ofi->base.env->locate(ofi->base.env->core, rank, &span);
    if (status < 0)
        return status;
    const struct address *address = *found = span.data;
    const size_t front = offsetof(struct address, names);
    if (span.size < front || address->lanes - 1 >= LANES ||
        span.size - front != (size_t)address->lanes * address->name_size)
        return ami_fail(AM_ERR_CONFIG, "rank %d has no ofi address", rank);
    if (strncmp(address->provider, ofi->address.provider, sizeof address->provider) != 0)
        return ami_fail(AM_ERR_CONFIG,
                        "rank %d's provider, %.31s, does not match this rank's, %s; set "
                        "FI_PROVIDER to one that all hosts have",
                        rank, address->provider, ofi->address.provider);
    if (address->lanes != ofi->address.lanes)
        return ami_fail(AM_ERR_CONFIG, "AM_OFI_RMA differs between this rank and rank %d", rank);
    return AM_OK;
}

static int insert_address(struct ofi_peer *peer, size_t lane)
{
    const char *name = peer->address->names + lane * peer->address->name_size;
    int count = fi_av_insert(peer->ofi->av, name, 1, &peer->at[lane], 0, NULL);
    return count == 1 ? AM_OK
                      : ami_ofi_fail("resolve its address", count < 0 ? count : -FI_EADDRNOTAVAIL);
}

/* ofi_rxm keeps a connection that an adapter has stopped, until its address is removed. */
void ami_ofi_renew_transfers(struct ofi_peer *peer)
{
    if (fi_av_remove(peer->ofi->av, &peer->at[LANE_TRANSFERS], 1, 0) == 0 &&
        insert_address(peer, LANE_TRANSFERS) < 0)
        ami_ofi_fail_peer(peer, am_last_error());
}

static int insert_addresses(struct ofi_peer *peer)
{
    const struct address *address = peer->address;
    for (size_t lane = 0; lane < address->lanes; lane++) {
        int status = insert_address(peer, lane);
        if (status < 0)
            return status;
    }
    int error =
        address->lanes == LANES ? ami_ofi_map_key(peer->ofi, &address->probe, &peer->probe_key) : 0;
    return error ? ami_ofi_fail("import a memory key", error) : AM_OK;
}

int ami_ofi_peer_of(struct ofi *ofi, struct link *link, struct ofi_peer **found)
{
    if ((*found = ofi->peers[link->rank]))
        return AM_OK;
    const struct address *address;
    int status = locate(ofi, link->rank, &address);
    if (status < 0)
        return status;
    struct ofi_peer *peer = malloc(sizeof *peer);
    if (!peer)
        return ami_fail_errno("ofi: allocating a peer");
    *peer = (struct ofi_peer){ofi, link, address, .made_ns = coarse_now_ns(), .next = ofi->all};
    peer->keepalive = (struct keepalive){keepalive_broke, peer, ofi->base.fd, .fd = -1};
    if ((status = insert_addresses(peer)) < 0) {
        free(peer);
        return status;
    }
    /* A provider may connect on first use, which needs the peer's calls. It is making them now. */
    peer->wants_probe = is_probed(peer);
    peer->probe_answered_ns = peer->made_ns;
    mark_busy(peer);
    *found = ofi->all = ofi->peers[link->rank] = peer;
    return AM_OK;
}

int ami_ofi_connect(struct link *link)
{
    struct ofi *ofi = ofi_of(link->via);
    const struct transport_env *env = ofi->base.env;
    struct ofi_peer *peer;
    if (ami_ofi_peer_of(ofi, link, &peer) < 0) {
        env->lost(env->core, link->rank, LOSS_UNREACHABLE, am_last_error());
        return AM_OK;
    }
    link->context = peer;
    peer->owes_hello = true;
    ami_keepalive_open(&peer->keepalive, &ofi->listener.address, &peer->address->listener,
                       env->settings->timeout_s);
    ami_ofi_send_waiting(peer);
    return AM_OK;
}

int ami_ofi_attach(struct transport *transport, struct link *link)
{
    struct ofi_peer *peer;
    return ami_ofi_peer_of(ofi_of(transport), link, &peer);
}

void ami_ofi_report_if_connected(const struct ofi_peer *peer)
{
    const struct transport_env *env = peer->ofi->base.env;
    if (peer->heard && !peer->owes_hello && (peer->probed_once || !is_probed(peer)) &&
        !peer->ofi->closing)
        env->connected(env->core, peer->link->rank);
}

/* Until a probe has been answered, and after a refusal, it may need the peer's calls. */
static bool silence_is_excused(const struct ofi_peer *peer)
{
    return peer->keepalive.fd >= 0 && (!peer->probed_once || peer->alone);
}

void ami_ofi_watch(struct ofi_peer *peer, uint64_t now)
{
    const struct transport_env *env = peer->ofi->base.env;
    uint64_t timeout_ns = env->settings->timeout_s * NS_PER_S;
    if (peer->waits_for_tick)
        mark_busy(peer);
    peer->waits_for_tick = false;
    if (peer->owes_close && now < peer->closed_ns + timeout_ns)
        mark_busy(peer);
    if (!is_live(peer) || !carries_packets(peer))
        return;
    /* During start-up no rank computes. */
    if (link_state(peer->link) == LINK_CONNECTING && now > peer->made_ns + timeout_ns &&
        !env->presumed_alive(env->core, env->rank))
        ami_ofi_fail_peer(peer, "it does not answer through the provider");
    if (!is_probed(peer))
        return;
    /* A probe may leave a quarter late, and be looked at late. */
    if (peer->probed_ns && now > peer->probed_ns + timeout_ns / 2 && !silence_is_excused(peer) &&
        !ami_ofi_collect(peer->ofi) && !peer->ofi->completed.first)
        ami_ofi_fail_peer(peer, "its adapter does not answer");
    if (!peer->probed_ns && now > peer->probe_answered_ns + timeout_ns / PROBES_PER_TIMEOUT) {
        peer->wants_probe = true;
        mark_busy(peer);
    }
}

static void close_peer(struct ofi_peer *peer)
{
    if (peer->closed)
        return;
    ami_ofi_forget_packets(peer);
    ami_ofi_forget_transfers(peer);
    peer->ofi->buffers -= peer->buffers;
    peer->closed = true;
    peer->closed_ns = coarse_now_ns();
    peer->owes_close = carries_packets(peer) && peer->heard;
    ami_ofi_send_waiting(peer);
}

void ami_ofi_disconnect(struct link *link)
{
    struct ofi_peer *peer = ofi_of(link->via)->peers[link->rank];
    if (!peer)
        return;
    /* One poll may read a socket without completing anything. */
    for (int idle = 0; idle < 4 && !peer->heard_close;)
        idle =
            ami_ofi_poll(link->via) && coarse_now_ns() - peer->failed_ns < DRAIN_NS ? 0 : idle + 1;
    if (ami_keepalive_is_refused(&peer->keepalive, peer->heard_close ? 0 : peer->failed_ns))
        link->via->env->lost(link->via->env->core, link->rank, LOSS_REFUSED, NULL);
    close_peer(peer);
    ami_keepalive_close(&peer->keepalive);
    ami_ofi_forget_early(peer);
}

void ami_ofi_detach(struct transport *transport, struct link *link)
{
    if (ofi_of(transport)->peers[link->rank])
        close_peer(ofi_of(transport)->peers[link->rank]);
}

/* Polls while some peer that is there has not closed the link, or with all_gone, its socket. */
static void await_peers(struct ofi *ofi, bool all_gone, uint64_t patience_ns)
{
    uint64_t deadline_ns = now_ns() + patience_ns;
    for (struct ofi_peer *peer = ofi->all; peer; peer = peer->next)
        while (peer->heard && (all_gone || !peer->heard_close) && peer->keepalive.fd >= 0 &&
               now_ns() < deadline_ns)
            if (!ami_ofi_poll(&ofi->base) && ami_ofi_arm(&ofi->base))
                poll(&(struct pollfd){.fd = ofi->base.fd, .events = POLLIN}, 1, 1);
}

/*
 * Closing an endpoint can discard what was last sent, so wait a little for each peer's answer.
 * If libfabric was started without our settings, ofi_rxm sends credits, which must not come while
 * it closes. A peer that has closed its listener has sent the last of those.
 */
void ami_ofi_disconnect_all(struct ofi *ofi)
{
    for (struct ofi_peer *peer = ofi->all; peer; peer = peer->next)
        close_peer(peer);
    await_peers(ofi, false, PARTING_NS);
    ami_listener_close(&ofi->listener);
    if (ofi->all && ofi->provider.info->ep_attr->protocol == FI_PROTO_RXM) {
        await_peers(ofi, true, DRAIN_NS);
        ami_ofi_collect(ofi);
    }
    for (struct ofi_peer *peer = ofi->all; peer; peer = peer->next) {
        ami_keepalive_close(&peer->keepalive);
        ami_ofi_forget_early(peer);
        ami_ofi_unmap_key(&peer->probe_key);
    }
}
