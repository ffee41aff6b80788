/*
 * Handshakes, probes and failure.
 *
 * Ranks swap queue pair numbers in datagrams. A handshake says all that its sender knows, so any
 * may be lost or come twice. A rank repeats its own until it hears that the other can receive.
 */
#include "base/clock.h"
#include "transport/verbs/state.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#define PROBES_PER_TIMEOUT 5
/* For so many time-outs, a rank that others watch may ignore a handshake. */
#define PRESUMED_ALIVE_TIMEOUTS 100
#define FAREWELL_NS (100 * NS_PER_MS)

struct handshake {
    uint64_t job; /* another job may have taken over a queue pair's number */
    uint32_t from, to;
    uint32_t out_qpn, in_qpn;
    uint16_t out_epoch, in_epoch;
    uint8_t window;
    bool can_receive, can_send, farewell;
};

/* The core hears only of its own links to this transport. Without a reason, the end is orderly. */
static void report_loss(struct verbs_peer *peer, const char *why)
{
    const struct transport_env *env = peer->verbs->transport.env;
    peer->sendable = false;
    if (carries_packets(peer))
        env->lost(env->core, peer->rank, why ? LOSS_UNREACHABLE : LOSS_CLOSED, why);
    else
        peer->broken = true;
}

void ami_verbs_fail(struct verbs_peer *peer, const char *format, ...)
{
    char why[ERROR_TEXT_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(why, sizeof why, format, arguments);
    va_end(arguments);
    report_loss(peer, why);
}

static bool succeeds(struct verbs_peer *peer, int status)
{
    if (status < 0 && status != AM_AGAIN)
        report_loss(peer, am_last_error());
    return status == AM_OK;
}

int ami_verbs_locate(const struct verbs *verbs, int rank, const struct address **address)
{
    struct span found;
    int status = verbs->transport.env->locate(verbs->transport.env->core, rank, &found);
    if (status < 0)
        return status;
    *address = found.data;
    if (found.size != sizeof **address)
        return ami_fail(AM_ERR_CONFIG,
                        "rank %d has a different kind of verbs address; run one version of libam",
                        rank);
    if ((*address)->is_roce != verbs->address.is_roce)
        return ami_fail(AM_ERR_CONFIG,
                        "verbs: rank %d uses %s, but this rank uses %s; choose ports on one "
                        "network with AM_VERBS_DEVICE",
                        rank, verbs->address.is_roce ? "InfiniBand" : "RoCE",
                        verbs->transport.detail);
    return AM_OK;
}

/* Returns whether it was posted. One that was not counts as lost, and so is repeated. */
static bool send_handshake(struct verbs_peer *peer, bool farewell)
{
    struct verbs *verbs = peer->verbs;
    if (has_failed(peer))
        return false;
    if (!peer->route) {
        struct ibv_ah_attr route = ami_verbs_route_to(verbs, peer->address);
        peer->route = ami_ibv.create_ah(verbs->domain, &route);
        peer->route_error = peer->route ? 0 : errno;
    }
    char *buffer = peer->route ? take_buffer(verbs, 0) : NULL;
    if (!buffer)
        return false;
    const struct handshake handshake = {.job = verbs->transport.env->job,
                                        .from = verbs->transport.env->rank,
                                        .to = peer->rank,
                                        .out_qpn = peer->out.qp->qp_num,
                                        .in_qpn = peer->in.qp->qp_num,
                                        .out_epoch = peer->out.epoch,
                                        .in_epoch = peer->in.epoch,
                                        .window = verbs->receives.least_window,
                                        .can_receive = peer->in.aimed,
                                        .can_send = peer->sendable,
                                        .farewell = farewell};
    struct ibv_sge span =
        pool_span(verbs, memcpy(buffer, &handshake, sizeof handshake), sizeof handshake);
    struct ibv_send_wr request = {
        pack_id((struct work_id){ID_DATAGRAM_OUT, .number = buffer - pool_at(verbs, 0)}),
        .sg_list = &span, .num_sge = 1, .opcode = IBV_WR_SEND,
        .wr.ud = {peer->route, peer->address->datagram_qpn, DATAGRAM_KEY}};
    struct ibv_send_wr *refused;
    if (ibv_post_send(verbs->datagram_qp, &request, &refused) == 0)
        return true;
    give_buffer(verbs, buffer);
    return false;
}

static void begin_connecting(struct verbs_peer *peer)
{
    if (!succeeds(peer, ami_verbs_locate(peer->verbs, peer->rank, &peer->address)) ||
        !succeeds(peer, ami_verbs_create_qp(peer, &peer->out, 0)))
        return;
    if (peer->rank == peer->verbs->transport.env->rank) {
        peer->sendable = succeeds(peer, ami_verbs_aim_qp(peer, &peer->out, peer->out.qp->qp_num));
        peer->broken = !peer->sendable;
    } else if (succeeds(peer, ami_verbs_create_qp(peer, &peer->in, 0))) {
        ami_verbs_open_window(peer);
        send_handshake(peer, false);
    }
}

struct verbs_peer *ami_verbs_peer_of(struct verbs *verbs, const struct link *link)
{
    if (likely(verbs->peers[link->rank]))
        return verbs->peers[link->rank];
    struct verbs_peer *peer = malloc(sizeof *peer);
    if (!peer) {
        ami_set_error("verbs: no memory for a link to rank %d", link->rank);
        return NULL;
    }
    *peer = (struct verbs_peer){verbs, link, .rank = link->rank, .next = verbs->all};
    verbs->all = verbs->peers[link->rank] = peer;
    begin_connecting(peer);
    return peer;
}

int ami_verbs_connect(struct link *link)
{
    return ami_verbs_peer_of(as_verbs(link->via), link) ? AM_OK : AM_ERR_NOMEM;
}

static int fail_detached(const struct verbs_peer *peer)
{
    return ami_fail(AM_ERR_PEER,
                    "verbs: %s cannot reach rank %d on this host, as atomics need to; see 'dmesg', "
                    "choose ports on one network with AM_VERBS_DEVICE, or set AM_VERBS_ATOMICS=no",
                    peer->verbs->transport.detail, peer->rank);
}

int ami_verbs_attach(struct transport *transport, struct link *link)
{
    const struct verbs_peer *peer = ami_verbs_peer_of(as_verbs(transport), link);
    if (!peer)
        return AM_ERR_NOMEM;
    return peer->broken ? fail_detached(peer) : peer->sendable ? AM_OK : AM_AGAIN;
}

void ami_verbs_begin_sending(struct verbs_peer *peer)
{
    const struct transport_env *env = peer->verbs->transport.env;
    peer->sendable = true;
    peer->silent_ns = 0;
    ami_verbs_repeat_work(peer);
    mark_busy(peer);
    if (carries_packets(peer) && !peer->out.epoch)
        env->connected(env->core, peer->rank);
}

void ami_verbs_renew(struct verbs_peer *peer)
{
    peer->sendable = false;
    peer->silent_ns = peer->repeat_after_ns = 0;
    uint16_t epoch = peer->out.epoch % UINT16_MAX + 1; /* only the first is 0 */
    if (peer->rank == peer->verbs->transport.env->rank)
        peer->broken = true; /* the core checks its own keys, so the device is at fault */
    else if (succeeds(peer, ami_verbs_create_qp(peer, &peer->out, epoch)))
        send_handshake(peer, false);
}

/* Returns whether both queue pairs now point at those that the handshake names. */
static bool aim_both(struct verbs_peer *peer, const struct handshake *theirs)
{
    struct direction *in = &peer->in, *out = &peer->out;
    if ((int16_t)(theirs->out_epoch - in->epoch) > 0) {
        peer->probing = false;
        if (!succeeds(peer, ami_verbs_create_qp(peer, in, theirs->out_epoch)))
            return false;
    }
    if (theirs->out_epoch != in->epoch ||
        (!in->aimed && !succeeds(peer, ami_verbs_aim_qp(peer, in, theirs->out_qpn))))
        return false;
    if (theirs->in_epoch != out->epoch || out->aimed)
        return true;
    if (!out->epoch)
        peer->credits = peer->credits_kept = theirs->window;
    return succeeds(peer, ami_verbs_aim_qp(peer, out, theirs->in_qpn));
}

static void take_handshake(struct verbs_peer *peer, const struct handshake *theirs)
{
    if (!aim_both(peer, theirs))
        return;
    if (!peer->sendable && theirs->in_epoch == peer->out.epoch && theirs->can_receive) {
        /* This rank may now go off to compute, and am_init first waits for such a send. */
        peer->owes_confirm = !theirs->can_send && !peer->out.epoch;
        peer->verbs->packets_unconfirmed += peer->owes_confirm;
        ami_verbs_begin_sending(peer);
    }
    if (!theirs->can_send)
        send_handshake(peer, false);
}

void ami_verbs_take_datagram(struct verbs *verbs, const char *buffer, size_t size)
{
    const struct transport_env *env = verbs->transport.env;
    struct handshake theirs;
    _Static_assert(sizeof(struct ibv_grh) + sizeof theirs <= DATAGRAM_SIZE, "it fits a buffer");
    if (size != sizeof(struct ibv_grh) + sizeof theirs)
        return;
    memcpy(&theirs, buffer + sizeof(struct ibv_grh), sizeof theirs);
    if (theirs.job != env->job || theirs.to != (uint32_t)env->rank ||
        theirs.from >= (uint32_t)env->size || theirs.from == theirs.to)
        return;
    const struct link *link = env->link(env->core, (int)theirs.from);
    if (link->via == &verbs->transport)
        env->requested(env->core, link->rank);
    else
        ami_verbs_peer_of(verbs, link);
    struct verbs_peer *peer = verbs->peers[theirs.from];
    if (!peer || has_failed(peer))
        return;
    if (theirs.farewell)
        report_loss(peer, NULL);
    else
        take_handshake(peer, &theirs);
}

/* While out is being renewed, only the other direction can show that the peer is alive. */
static void probe_backwards(struct verbs_peer *peer)
{
    struct ibv_send_wr request = {
        pack_id((struct work_id){ID_PROBE, .epoch = peer->in.epoch, .number = peer->rank}),
        .opcode = IBV_WR_RDMA_WRITE, .send_flags = IBV_SEND_SIGNALED};
    struct ibv_send_wr *refused;
    if (!peer->probing && peer->in.aimed)
        peer->probing = ibv_post_send(peer->in.qp, &request, &refused) == 0;
}

static bool has_waited_too_long(const struct verbs_peer *peer)
{
    const struct verbs *verbs = peer->verbs;
    bool may_be_computing =
        peer->silent_ns / PRESUMED_ALIVE_TIMEOUTS < timeout_ns(verbs) && !peer->route_error &&
        verbs->transport.env->presumed_alive(verbs->transport.env->core, peer->rank);
    return peer->silent_ns >= timeout_ns(verbs) / 10 * 9 && !may_be_computing && !peer->probing;
}

static void await_handshake(struct verbs_peer *peer)
{
    const char *detail = peer->verbs->transport.detail;
    if (peer->out.epoch && peer->silent_ns >= timeout_ns(peer->verbs) / PROBES_PER_TIMEOUT)
        probe_backwards(peer);
    if (!has_waited_too_long(peer)) {
        if (peer->silent_ns < peer->repeat_after_ns)
            return;
        peer->repeat_after_ns = peer->silent_ns + smaller(peer->silent_ns / 4, NS_PER_S);
        send_handshake(peer, false);
    } else if (peer->route_error) {
        errno = peer->route_error;
        ami_verbs_fail(peer,
                       "verbs could not resolve its address from %s (%m); check that "
                       "AM_VERBS_DEVICE and AM_VERBS_GID choose one network on all hosts, or raise "
                       "AM_TIMEOUT",
                       detail);
    } else {
        ami_verbs_fail(peer,
                       "it did not answer a verbs connection from %s; check that it runs and that "
                       "AM_VERBS_DEVICE, AM_VERBS_GID and AM_VERBS_PKEY choose one network on all "
                       "hosts, or raise AM_TIMEOUT",
                       detail);
    }
}

static void stop(struct verbs_peer *peer)
{
    /* Keeps the NIC from the buffers. Destroying a queue pair would lose receive buffers. */
    struct direction *both[] = {&peer->out, &peer->in};
    for (size_t i = 0; i < 2; i++) {
        if (both[i]->aimed)
            ami_ibv.modify_qp(both[i]->qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_ERR},
                              IBV_QP_STATE);
        both[i]->aimed = false;
    }
    peer->sendable = false;
    ami_verbs_abandon(peer);
    ami_verbs_close_window(peer);
}

/* The core has not heard of the failure, so it will neither disconnect nor fail the transfers. */
static void fail_atomics(struct verbs_peer *peer)
{
    const struct transport_env *env = peer->verbs->transport.env;
    stop(peer);
    for (struct transfer *transfer; (transfer = ami_verbs_take_transfer(peer));)
        env->finished(env->core, transfer, fail_detached(peer));
}

static void watch_idle_link(struct verbs_peer *peer)
{
    /* The peer's NIC answers a probe while it computes; this NIC reports when it does not. */
    if (peer->silent_ns >= timeout_ns(peer->verbs) / PROBES_PER_TIMEOUT &&
        peer->posted - peer->retired == peer->unsignalled)
        peer->wants_signal = true;
    peer->owes_hand_back = !peer->sent_lately && peer->credits > peer->credits_kept;
    peer->sent_lately = false;
    if (peer->wants_signal || peer->owes_hand_back)
        mark_busy(peer);
}

void ami_verbs_watch(struct verbs_peer *peer, uint64_t elapsed_ns)
{
    if (peer->broken) {
        fail_atomics(peer);
    } else if (!peer->sendable && !has_failed(peer)) {
        /* Time that this rank spent away is not the peer's. */
        peer->silent_ns += smaller(elapsed_ns, timeout_ns(peer->verbs) / 4);
        await_handshake(peer);
    } else if (peer->sendable && carries_packets(peer)) {
        peer->silent_ns += elapsed_ns;
        watch_idle_link(peer);
    }
}

void ami_verbs_detach(struct transport *transport, struct link *link)
{
    struct verbs_peer *peer = as_verbs(transport)->peers[link->rank];
    if (!peer)
        return;
    stop(peer);
    while (ami_verbs_take_transfer(peer))
        continue;
}

void ami_verbs_disconnect(struct link *link)
{
    ami_verbs_detach(link->via, link);
}

/* Spares the peer a time-out on whatever it still has in flight. It may be lost without harm. */
static void say_farewell(struct verbs_peer *peer, uint64_t deadline_ns)
{
    struct verbs *verbs = peer->verbs;
    if (verbs->packets_unconfirmed || !carries_packets(peer) || !peer->route ||
        !send_handshake(peer, true))
        return;
    struct ibv_wc completion = {0};
    while (unpack_id(completion.wr_id).kind != ID_DATAGRAM_OUT && now_ns() < deadline_ns)
        ibv_poll_cq(verbs->cq, 1, &completion);
    if (unpack_id(completion.wr_id).kind == ID_DATAGRAM_OUT)
        give_buffer(verbs, pool_at(verbs, unpack_id(completion.wr_id).number));
}

void ami_verbs_disconnect_all(struct verbs *verbs)
{
    uint64_t deadline_ns = now_ns() + FAREWELL_NS;
    for (struct verbs_peer *peer = verbs->all; peer; peer = peer->next)
        say_farewell(peer, deadline_ns);
    for (struct verbs_peer *peer; (peer = verbs->all); free(peer)) {
        verbs->all = peer->next;
        if (peer->out.qp)
            ami_ibv.destroy_qp(peer->out.qp);
        if (peer->in.qp)
            ami_ibv.destroy_qp(peer->in.qp);
        if (peer->route)
            ami_ibv.destroy_ah(peer->route);
        while (ami_verbs_take_transfer(peer))
            continue;
        free(peer->spare);
    }
}
