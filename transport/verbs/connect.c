/*
 * A peer's life: handshake, probes and failure.
 *
 * Ranks swap queue pair numbers in datagrams. Each end repeats its own until it hears that the
 * other can receive.
 */
#include "base/clock.h"
#include "transport/verbs/state.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define RETRIES 6          /* Soft-RoCE takes 7 to mean for ever */
#define RETRY_WHILE_FULL 7 /* for ever: a receiver without buffers is busy, not dead */
#define FULL_PAUSE 12      /* 0.64 ms */
#define PROBES_PER_TIMEOUT 5
#define PRESUMED_ALIVE_TIMEOUTS                                                                    \
    100 /* for which a rank that others watch may ignore a handshake                               \
         */
#define FAREWELL_NS (100 * NS_PER_MS)
#define PSN_MASK 0xffffffU

struct handshake {
    uint64_t job; /* another job may have taken over a queue pair's number */
    uint32_t from, to, qpn;
    uint16_t state; /* the sender's view of the link; PEER_CLOSED says farewell */
    uint16_t window;
};

static uint64_t timeout_ns(const struct verbs *verbs)
{
    return verbs->transport.env->settings->timeout_s * NS_PER_S;
}

/*
 * The NIC waits 4096 ns << exponent for each acknowledgement, and ConnectX twice that. Seven tries
 * then take at most 0.7 of the time-out, which leaves time to start a probe.
 */
static uint8_t ack_timeout_exponent(const struct verbs *verbs)
{
    uint8_t exponent = 20; /* longer would make one lost packet too dear */
    while (exponent > 12 && UINT64_C(4096) << exponent > timeout_ns(verbs) / 20)
        exponent--;
    return exponent;
}

static struct ibv_ah_attr route_to(const struct verbs *verbs, const struct address *to)
{
    const struct port *port = &verbs->port;
    return (struct ibv_ah_attr){
        .grh = {.dgid = to->gid, .sgid_index = (uint8_t)port->gid.gid_index, .hop_limit = 255},
        .dlid = to->lid,
        .is_global = port_is_roce(port) || port->attributes.flags & IBV_QPF_GRH_REQUIRED ||
                     to->gid.global.subnet_prefix != port->gid.gid.global.subnet_prefix,
        .port_num = port->number,
    };
}

void ami_verbs_fail(struct verbs_peer *peer, const char *format, ...)
{
    if (peer->state >= PEER_FAILED)
        return;
    char why[ERROR_TEXT_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(why, sizeof why, format, arguments);
    va_end(arguments);
    peer->state = PEER_FAILED;
    const struct transport_env *env = peer->verbs->transport.env;
    if (peer->rank != env->rank)
        env->lost(env->core, peer->rank, *why ? LOSS_UNREACHABLE : LOSS_CLOSED, why);
}

static int create_qp(struct verbs *verbs, struct verbs_peer *peer)
{
    /* No attribute gives the inline limit: ask for less until the device agrees. */
    for (uint32_t wanted = verbs->inline_request;; wanted = wanted > 32 ? wanted / 2 : 0) {
        struct ibv_qp_init_attr shape = {
            .qp_context = peer,
            .send_cq = verbs->cq,
            .recv_cq = verbs->cq,
            .srq = verbs->srq,
            .cap = {SEND_DEPTH, .max_send_sge = 1, .max_inline_data = wanted},
            .qp_type = IBV_QPT_RC,
        };
        peer->qp = ami_ibv.create_qp(verbs->domain, &shape);
        if (peer->qp) {
            verbs->inline_request = wanted;
            peer->inline_max = shape.cap.max_inline_data;
            break;
        }
        if (!wanted)
            return ami_verbs_pinning_error("verbs: creating a queue pair");
    }
    struct ibv_qp_attr init = {IBV_QPS_INIT, .port_num = verbs->port.number,
                               .qp_access_flags = remote_access(verbs)};
    errno = ami_ibv.modify_qp(peer->qp, &init,
                              IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
    return errno ? ami_fail_errno("verbs: initialising a queue pair") : AM_OK;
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

/* NULL if memory is short. A peer that can have no queue pair comes back failed. */
static struct verbs_peer *find_peer(struct verbs *verbs, int rank)
{
    if (verbs->peers[rank])
        return verbs->peers[rank];
    struct verbs_peer *peer = malloc(sizeof *peer);
    if (!peer) {
        ami_set_error("verbs: no memory for a link to rank %d", rank);
        return NULL;
    }
    *peer = (struct verbs_peer){.verbs = verbs, .rank = rank, .next = verbs->all};
    verbs->all = verbs->peers[rank] = peer;
    if (ami_verbs_locate(verbs, rank, &peer->address) < 0 || create_qp(verbs, peer) < 0)
        ami_verbs_fail(peer, "%s", am_last_error());
    return peer;
}

/* Leaves the peer in the given state, or failed. */
static void connect_qp(struct verbs_peer *peer, uint32_t qpn, enum peer_state state)
{
    const struct verbs *verbs = peer->verbs;
    const struct address *to = peer->address;
    /* Starting the sequence numbers from the job's keeps out the late packets of an earlier job. */
    struct ibv_qp_attr receive = {
        .qp_state = IBV_QPS_RTR,
        .path_mtu = (enum ibv_mtu)smaller(verbs->address.mtu, to->mtu),
        .rq_psn = verbs->transport.env->job & PSN_MASK,
        .dest_qp_num = qpn,
        .ah_attr = route_to(verbs, to),
        .max_dest_rd_atomic = verbs->address.reads_accepted,
        .min_rnr_timer = FULL_PAUSE,
    };
    struct ibv_qp_attr send = {
        .qp_state = IBV_QPS_RTS,
        .sq_psn = verbs->transport.env->job & PSN_MASK,
        .max_rd_atomic = smaller(verbs->port.limits.max_qp_init_rd_atom, to->reads_accepted),
        .timeout = ack_timeout_exponent(verbs),
        .retry_cnt = RETRIES,
        .rnr_retry = RETRY_WHILE_FULL,
    };
    errno = ami_ibv.modify_qp(peer->qp, &receive,
                              IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                                  IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
    if (!errno)
        errno = ami_ibv.modify_qp(peer->qp, &send,
                                  IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC |
                                      IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY);
    if (errno)
        ami_verbs_fail(peer,
                       "verbs cannot connect to it (%m); check AM_VERBS_DEVICE and AM_VERBS_GID");
    else
        peer->state = state;
}

/* Returns whether it was posted. One that was not counts as lost, and so is repeated. */
static bool send_handshake(struct verbs_peer *peer, enum peer_state state)
{
    struct verbs *verbs = peer->verbs;
    if (peer->state >= PEER_FAILED)
        return false;
    struct ibv_ah_attr route = route_to(verbs, peer->address);
    if (!peer->route)
        peer->route = ami_ibv.create_ah(verbs->domain, &route);
    char *buffer = peer->route ? take_buffer(verbs, 0) : NULL;
    if (!buffer)
        return false;
    const struct handshake handshake = {verbs->transport.env->job,
                                        verbs->transport.env->rank,
                                        peer->rank,
                                        peer->qp->qp_num,
                                        state,
                                        verbs->window};
    struct ibv_sge span =
        pool_span(verbs, memcpy(buffer, &handshake, sizeof handshake), sizeof handshake);
    struct ibv_send_wr request = {
        (uintptr_t)buffer + ID_DATAGRAM, .sg_list = &span, .num_sge = 1, .opcode = IBV_WR_SEND,
        .wr.ud = {peer->route, peer->address->datagram_qpn, DATAGRAM_KEY}};
    struct ibv_send_wr *refused;
    if (ibv_post_send(verbs->datagram_qp, &request, &refused) == 0)
        return true;
    give_buffer(verbs, buffer);
    return false;
}

struct verbs_peer *ami_verbs_want_peer(struct verbs *verbs, int rank)
{
    struct verbs_peer *peer = find_peer(verbs, rank);
    if (!peer || peer->wanted || peer->state >= PEER_READY)
        return peer;
    peer->wanted = true;
    if (rank == verbs->transport.env->rank)
        connect_qp(peer, peer->qp->qp_num, PEER_READY);
    else
        send_handshake(peer, peer->state);
    return peer;
}

int ami_verbs_connect(struct link *link)
{
    return ami_verbs_want_peer(as_verbs(link->via), link->rank) ? AM_OK : AM_ERR_NOMEM;
}

/* The last datagram may be lost, so a send on the queue pair tells the other end for certain. */
void ami_verbs_ready(struct verbs_peer *peer)
{
    const struct transport_env *env = peer->verbs->transport.env;
    peer->state = PEER_READY;
    ami_verbs_confirm(peer);
    env->connected(env->core, peer->rank);
}

void ami_verbs_take_datagram(struct verbs *verbs, const char *buffer, size_t size)
{
    const struct transport_env *env = verbs->transport.env;
    struct handshake theirs;
    if (size != sizeof(struct ibv_grh) + sizeof theirs)
        return;
    memcpy(&theirs, buffer + sizeof(struct ibv_grh), sizeof theirs);
    if (theirs.job != env->job || theirs.to != (uint32_t)env->rank ||
        theirs.from >= (uint32_t)env->size)
        return;
    env->requested(env->core, (int)theirs.from);
    struct verbs_peer *peer = verbs->peers[theirs.from];
    if (!peer)
        return;
    if (theirs.state == PEER_CLOSED)
        ami_verbs_fail(peer, "%s", "");
    if (peer->state == PEER_NEW) {
        peer->credits = theirs.window;
        connect_qp(peer, theirs.qpn, PEER_HEARD);
    }
    if (peer->state == PEER_HEARD && theirs.state != PEER_NEW)
        ami_verbs_ready(peer);
    if (theirs.state < PEER_READY)
        send_handshake(peer, peer->state);
}

static void await_handshake(struct verbs_peer *peer)
{
    const struct verbs *verbs = peer->verbs;
    bool may_be_computing =
        peer->silent_ns / PRESUMED_ALIVE_TIMEOUTS < timeout_ns(verbs) &&
        verbs->transport.env->presumed_alive(verbs->transport.env->core, peer->rank);
    if (peer->silent_ns >= timeout_ns(verbs) / 10 * 9 && !may_be_computing) {
        ami_verbs_fail(peer,
                       "it did not answer a verbs connection from %s; check that it runs and "
                       "that AM_VERBS_DEVICE and AM_VERBS_GID choose one network on all "
                       "hosts, or raise AM_TIMEOUT",
                       verbs->transport.detail);
    } else if (peer->silent_ns >= peer->repeat_after_ns) {
        peer->repeat_after_ns = peer->silent_ns + smaller(peer->silent_ns / 4, NS_PER_S);
        send_handshake(peer, peer->state);
    }
}

static void stop(struct verbs_peer *peer)
{
    /* Keeps the NIC from the buffers. Destroying the queue pair would lose receive buffers. */
    if (peer->qp && peer->state != PEER_CLOSED)
        ami_ibv.modify_qp(peer->qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_ERR}, IBV_QP_STATE);
    peer->state = PEER_CLOSED;
    ami_verbs_abandon(peer);
}

void ami_verbs_watch(struct verbs_peer *peer, uint64_t elapsed_ns)
{
    const struct verbs *verbs = peer->verbs;
    if (peer->state == PEER_READY) {
        /* The peer's NIC answers a probe while it computes; this NIC reports when it does not. */
        peer->silent_ns += elapsed_ns;
        if (peer->silent_ns >= timeout_ns(verbs) / PROBES_PER_TIMEOUT &&
            peer->posted - peer->retired == peer->unsignalled) {
            peer->wants_signal = true;
            mark_busy(peer);
        }
    } else if (peer->state < PEER_READY && peer->wanted) {
        /* Time that this rank spent away is not the peer's. */
        peer->silent_ns += smaller(elapsed_ns, timeout_ns(verbs) / 4);
        await_handshake(peer);
    } else if (peer->state >= PEER_FAILED && peer->rank == verbs->transport.env->rank) {
        stop(peer); /* the core never loses its own rank, so it will not disconnect this link */
        for (struct transfer *transfer; (transfer = ami_verbs_take_transfer(peer));)
            verbs->transport.env->finished(
                verbs->transport.env->core, transfer,
                ami_fail(AM_ERR_SYSTEM, "verbs: this rank's link to itself failed; see 'dmesg'"));
    }
}

void ami_verbs_disconnect(struct link *link)
{
    struct verbs_peer *peer = as_verbs(link->via)->peers[link->rank];
    if (!peer)
        return;
    stop(peer);
    while (ami_verbs_take_transfer(peer))
        continue;
}

/* Spares the peer a time-out on whatever it still has in flight. It may be lost without harm. */
static void say_farewell(struct verbs_peer *peer, uint64_t deadline_ns)
{
    if (peer->verbs->packets_unconfirmed || !peer->route || !send_handshake(peer, PEER_CLOSED))
        return;
    struct ibv_wc completion = {0};
    while ((completion.wr_id & ID_KIND_MASK) != ID_DATAGRAM && now_ns() < deadline_ns)
        ibv_poll_cq(peer->verbs->cq, 1, &completion);
    if ((completion.wr_id & ID_KIND_MASK) == ID_DATAGRAM)
        give_buffer(peer->verbs, (char *)(uintptr_t)completion.wr_id - ID_DATAGRAM);
}

void ami_verbs_disconnect_all(struct verbs *verbs)
{
    uint64_t deadline_ns = now_ns() + FAREWELL_NS;
    for (struct verbs_peer *peer = verbs->all; peer; peer = peer->next)
        say_farewell(peer, deadline_ns);
    for (struct verbs_peer *peer; (peer = verbs->all); free(peer)) {
        verbs->all = peer->next;
        if (peer->qp)
            ami_ibv.destroy_qp(peer->qp);
        if (peer->route)
            ami_ibv.destroy_ah(peer->route);
        while (ami_verbs_take_transfer(peer))
            continue;
        free(peer->spare);
    }
}
