/*
 * A peer's life: handshake, probes and failure.
 *
 * Ranks swap queue pair numbers in datagrams. A rank that wants a link repeats its greeting until
 * it hears that the other end can receive; the other only answers. Both may want it at once.
 */
#include "transport/base/clock.h"
#include "transport/verbs/state.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define RETRIES 6          /* Soft-RoCE takes 7 to mean for ever */
#define RETRY_WHILE_FULL 7 /* for ever: a receiver without buffers is busy, not dead */
#define FULL_PAUSE 12      /* 0.64 ms */
#define READS_IN_FLIGHT 16
#define PROBES_PER_TIMEOUT 5
#define VOUCHED_TIMEOUTS                                                                           \
    100 /* how long a rank that others watch may leave a greeting unanswered                       \
         */
#define FAREWELL_NS (100 * NS_PER_MS)
#define PSN_MASK 0xffffffU

struct greeting {
    uint64_t from_nonce, to_nonce;
    uint64_t anchor;
    uint32_t anchor_key, rank, qpn;
    uint8_t state; /* the sender's view of the link; PEER_FAILED says that it has closed */
    uint8_t window, reads_accepted;
};

_Static_assert(sizeof(struct ibv_grh) + sizeof(struct greeting) <= DATAGRAM_SIZE, "it must fit");

static uint64_t timeout_ns(const struct verbs *verbs)
{
    return verbs->env->settings->timeout_s * NS_PER_S;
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

void ami_verbs_fail_peer(struct verbs *verbs, struct peer *peer, const char *format, ...)
{
    if (peer->state >= PEER_FAILED)
        return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(peer->why, sizeof peer->why, format, arguments);
    va_end(arguments);
    peer->state = PEER_FAILED;
    mark_busy(verbs, peer);
    /* Stops the NIC from using the buffers. Destroying it would lose receive buffers instead. */
    struct ibv_qp_attr stop = {.qp_state = IBV_QPS_ERR};
    if (peer->qp)
        ami_ibv.modify_qp(peer->qp, &stop, IBV_QP_STATE);
}

static int create_qp(struct verbs *verbs, struct peer *peer)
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

/* NULL if memory is short. A peer that can have no queue pair comes back failed. */
static struct peer *find_peer(struct verbs *verbs, int rank)
{
    struct peer *peer = verbs->peers[rank];
    if (peer)
        return peer;
    peer = calloc(1, sizeof *peer);
    if (!peer)
        return NULL;
    peer->rank = rank;
    verbs->peers[rank] = peer;
    SLIST_INSERT_HEAD(&verbs->all_peers, peer, entry);
    if (create_qp(verbs, peer) != AM_OK)
        ami_verbs_fail_peer(verbs, peer, "%s", am_last_error());
    return peer;
}

static struct greeting greeting_for(const struct verbs *verbs, const struct peer *peer)
{
    return (struct greeting){
        .from_nonce = verbs->address.nonce,
        .to_nonce = verbs->addresses[peer->rank].nonce,
        .anchor = (uintptr_t)verbs->anchor_mr->addr,
        .anchor_key = verbs->anchor_mr->rkey,
        .rank = (uint32_t)verbs->env->rank,
        .qpn = peer->qp->qp_num,
        .state = (uint8_t)peer->state,
        .window = (uint8_t)verbs->window,
        .reads_accepted = (uint8_t)smaller(verbs->port.limits.max_qp_rd_atom, READS_IN_FLIGHT),
    };
}

static void connect_qp(struct verbs *verbs, struct peer *peer, const struct greeting *theirs)
{
    const struct address *to = &verbs->addresses[peer->rank];
    /* Random first sequence numbers keep out the late packets of an earlier job. */
    struct ibv_qp_attr receive = {
        .qp_state = IBV_QPS_RTR,
        .path_mtu = (enum ibv_mtu)smaller(verbs->address.mtu, to->mtu),
        .rq_psn = to->nonce & PSN_MASK,
        .dest_qp_num = theirs->qpn,
        .ah_attr = route_to(verbs, to),
        .max_dest_rd_atomic = greeting_for(verbs, peer).reads_accepted,
        .min_rnr_timer = FULL_PAUSE,
    };
    struct ibv_qp_attr send = {
        .qp_state = IBV_QPS_RTS,
        .sq_psn = verbs->address.nonce & PSN_MASK,
        .max_rd_atomic = smaller(verbs->port.limits.max_qp_init_rd_atom, theirs->reads_accepted),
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
    if (errno) {
        ami_verbs_fail_peer(verbs, peer,
                            "verbs cannot connect to it (%m); check AM_VERBS_DEVICE and "
                            "AM_VERBS_GID");
        return;
    }
    peer->state = PEER_HEARD;
    peer->credits = theirs->window;
    peer->credit_batch = theirs->window / 2;
    peer->anchor = theirs->anchor;
    peer->anchor_key = theirs->anchor_key;
}

/* False if the queue is full. A datagram that cannot be sent counts as one that was lost. */
static bool send_greeting(struct verbs *verbs, struct peer *peer, const struct greeting *greeting)
{
    if (verbs->datagrams_posted - verbs->datagrams_retired == DATAGRAM_SENDS)
        return false;
    const struct address *to = &verbs->addresses[peer->rank];
    struct ibv_ah_attr route = route_to(verbs, to);
    if (!peer->route && !(peer->route = ami_ibv.create_ah(verbs->domain, &route)))
        return true;
    char *buffer = verbs->datagrams + verbs->datagrams_posted % DATAGRAM_SENDS * DATAGRAM_SIZE;
    memcpy(buffer, greeting, sizeof *greeting);
    struct ibv_sge span = pool_span(verbs, buffer, sizeof *greeting);
    struct ibv_send_wr *refused, request = {
                                     .wr_id = ID_DATAGRAM_SEND,
                                     .sg_list = &span,
                                     .num_sge = 1,
                                     .opcode = IBV_WR_SEND,
                                     .wr.ud = {peer->route, to->datagram_qpn, DATAGRAM_KEY},
                                 };
    if (ibv_post_send(verbs->datagram_qp, &request, &refused) == 0)
        verbs->datagrams_posted++;
    return true;
}

bool ami_verbs_greet(struct verbs *verbs, struct peer *peer)
{
    if (!peer->owes_greeting || peer->state >= PEER_FAILED)
        return false;
    struct greeting greeting = greeting_for(verbs, peer);
    peer->owes_greeting = !send_greeting(verbs, peer, &greeting);
    return !peer->owes_greeting;
}

static void owe_greeting(struct verbs *verbs, struct peer *peer)
{
    peer->owes_greeting = true;
    if (!ami_verbs_greet(verbs, peer))
        mark_busy(verbs, peer);
}

int ami_verbs_want_peer(struct verbs *verbs, int rank, struct peer **found)
{
    struct peer *peer = *found = find_peer(verbs, rank);
    if (!peer)
        return ami_fail(AM_ERR_NOMEM, "verbs: no memory for a link to rank %d", rank);
    if (peer->wanted || peer->state >= PEER_READY)
        return AM_OK;
    peer->wanted = true;
    if (rank != verbs->env->rank) {
        owe_greeting(verbs, peer);
        return AM_OK;
    }
    struct greeting own = greeting_for(verbs, peer);
    connect_qp(verbs, peer, &own);
    if (peer->state == PEER_HEARD)
        peer->state = PEER_READY;
    return AM_OK;
}

void ami_verbs_take_datagram(struct verbs *verbs, const char *buffer, size_t size)
{
    struct greeting theirs;
    if (size != sizeof(struct ibv_grh) + sizeof theirs)
        return;
    memcpy(&theirs, buffer + sizeof(struct ibv_grh), sizeof theirs);
    if (theirs.to_nonce != verbs->address.nonce || theirs.rank >= (uint32_t)verbs->env->size ||
        theirs.from_nonce != verbs->addresses[theirs.rank].nonce)
        return;
    struct peer *peer = find_peer(verbs, (int)theirs.rank);
    if (!peer)
        return;
    if (theirs.state == PEER_FAILED) {
        ami_verbs_fail_peer(verbs, peer, "%s", "");
        return;
    }
    if (peer->state == PEER_NEW)
        connect_qp(verbs, peer, &theirs);
    if (peer->state == PEER_HEARD && theirs.state != PEER_NEW)
        peer->state = PEER_READY;
    if (theirs.state != PEER_READY)
        owe_greeting(verbs, peer);
}

static bool may_be_computing(const struct verbs *verbs, const struct peer *peer)
{
    const struct transport_env *env = verbs->env;
    return peer->silent_ns / VOUCHED_TIMEOUTS < timeout_ns(verbs) &&
           env->vouches(env->core, peer->rank);
}

static void await_greeting(struct verbs *verbs, struct peer *peer)
{
    if (peer->silent_ns >= timeout_ns(verbs) / 10 * 9 && !may_be_computing(verbs, peer)) {
        ami_verbs_fail_peer(verbs, peer,
                            "it did not answer a verbs connection from %s; check that it runs and "
                            "that AM_VERBS_DEVICE and AM_VERBS_GID choose one network on all "
                            "hosts, or raise AM_TIMEOUT",
                            verbs->transport.detail);
    } else if (peer->silent_ns >= peer->greet_after_ns) {
        peer->greet_after_ns = peer->silent_ns + smaller(peer->silent_ns / 4, NS_PER_S);
        owe_greeting(verbs, peer);
    }
}

void ami_verbs_watch(struct verbs *verbs, struct peer *peer, uint64_t elapsed_ns)
{
    if (peer->state == PEER_READY) {
        /* The peer's NIC answers a probe while it computes; this NIC reports when it does not. */
        peer->silent_ns += elapsed_ns;
        if (peer->silent_ns >= timeout_ns(verbs) / PROBES_PER_TIMEOUT && !peer->fencing) {
            peer->wants_fence = true;
            mark_busy(verbs, peer);
        }
    } else if (peer->state < PEER_READY && peer->wanted && verbs->caught_up) {
        /* Time that this rank spent away, or behind with its completions, is not the peer's. */
        peer->silent_ns += smaller(elapsed_ns, timeout_ns(verbs) / 4);
        await_greeting(verbs, peer);
    }
}

/* Waits until at most count datagrams are unsent, and drops every other completion. */
static void drain_datagrams(struct verbs *verbs, unsigned count, uint64_t deadline_ns)
{
    while (verbs->datagrams_posted - verbs->datagrams_retired > count && now_ns() < deadline_ns) {
        int polled = verbs->completions_held;
        if (!polled)
            polled = ibv_poll_cq(verbs->cq, POLL_BATCH, verbs->completions);
        verbs->completions_held = 0;
        for (int i = 0; i < polled; i++)
            verbs->datagrams_retired += verbs->completions[i].wr_id == ID_DATAGRAM_SEND;
    }
}

/* Spares peers a time-out on whatever they still have in flight. It may be lost without harm. */
static void say_farewell(struct verbs *verbs)
{
    uint64_t deadline_ns = now_ns() + FAREWELL_NS;
    struct peer *peer;
    SLIST_FOREACH (peer, &verbs->all_peers, entry) {
        if (peer->state >= PEER_FAILED || peer->packets_unconfirmed || !peer->route)
            continue;
        struct greeting farewell = greeting_for(verbs, peer);
        farewell.state = PEER_FAILED;
        drain_datagrams(verbs, DATAGRAM_SENDS - 1, deadline_ns);
        send_greeting(verbs, peer, &farewell);
    }
    drain_datagrams(verbs, 0, deadline_ns);
}

void ami_verbs_disconnect_all(struct verbs *verbs)
{
    say_farewell(verbs);
    struct peer *peer;
    while ((peer = SLIST_FIRST(&verbs->all_peers))) {
        SLIST_REMOVE_HEAD(&verbs->all_peers, entry);
        if (peer->qp)
            ami_ibv.destroy_qp(peer->qp);
        if (peer->route)
            ami_ibv.destroy_ah(peer->route);
        free(peer->spare);
        free(peer);
    }
}
