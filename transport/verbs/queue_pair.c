/* Making reliable queue pairs, and pointing them at a peer's. */
#include "transport/verbs/state.h"

#include <errno.h>

#define RETRIES 6          /* Soft-RoCE takes 7 to mean for ever */
#define RETRY_WHILE_FULL 7 /* for ever: a receiver without buffers is busy, not dead */
#define FULL_PAUSE 12      /* 0.64 ms */
#define PSN_MASK 0xffffffU
#define PSNS_PER_EPOCH 0x9e3779U

/*
 * The NIC waits 4096 ns << exponent for each acknowledgement, and ConnectX twice that. Seven tries
 * then take at most 0.7 of the time-out, which leaves time to start a probe.
 */
static uint8_t ack_timeout_exponent(const struct verbs *verbs)
{
    uint8_t exponent = 31;
    while (exponent > 12 && UINT64_C(4096) << exponent > timeout_ns(verbs) / 20)
        exponent--;
    return exponent;
}

struct ibv_ah_attr ami_verbs_route_to(const struct verbs *verbs, const struct address *to)
{
    const struct port *port = &verbs->port;
    const struct transport_settings *settings = verbs->transport.env->settings;
    return (struct ibv_ah_attr){
        .grh = {.dgid = to->gid,
                .sgid_index = (uint8_t)port->gid.gid_index,
                .hop_limit = 255,
                .traffic_class = (uint8_t)settings->verbs_traffic_class},
        .dlid = to->lid,
        .sl = (uint8_t)settings->verbs_service_level,
        .is_global = port_is_roce(port) || port->attributes.flags & IBV_QPF_GRH_REQUIRED ||
                     to->gid.global.subnet_prefix != port->gid.gid.global.subnet_prefix,
        .port_num = port->number,
    };
}

int ami_verbs_create_qp(struct verbs_peer *peer, struct direction *direction, uint16_t epoch)
{
    struct verbs *verbs = peer->verbs;
    bool outward = direction == &peer->out; /* the other sends nothing but probes */
    if (direction->qp)
        ami_ibv.destroy_qp(direction->qp);
    *direction = (struct direction){.epoch = epoch};
    /* No attribute gives the inline limit: ask for less until the device agrees. */
    for (uint32_t wanted = outward ? verbs->inline_request : 0; !direction->qp;
         wanted = wanted > 32 ? wanted / 2 : 0) {
        struct ibv_qp_init_attr shape = {
            .qp_context = peer,
            .send_cq = verbs->cq,
            .recv_cq = verbs->cq,
            .srq = verbs->srq,
            .cap = {outward ? SEND_DEPTH : 1, .max_send_sge = 1, .max_inline_data = wanted},
            .qp_type = IBV_QPT_RC,
        };
        direction->qp = ami_ibv.create_qp(verbs->domain, &shape);
        if (!direction->qp && !wanted)
            return ami_verbs_pinning_error("verbs: creating a queue pair");
        if (direction->qp && outward) {
            verbs->inline_request = wanted;
            peer->inline_max = shape.cap.max_inline_data;
        }
    }
    struct ibv_qp_attr init = {IBV_QPS_INIT, .port_num = verbs->port.number,
                               .pkey_index = verbs->port.pkey_index,
                               .qp_access_flags = remote_access(verbs)};
    errno = ami_ibv.modify_qp(direction->qp, &init,
                              IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
    return errno ? ami_fail_errno("verbs: initialising a queue pair") : AM_OK;
}

/* On RoCE the kernel looks up the peer's MAC address, and gives up after a second. */
static bool is_unresolved(int error)
{
    return error == ETIMEDOUT || error == EHOSTUNREACH || error == ENETUNREACH || error == ENODATA;
}

int ami_verbs_aim_qp(struct verbs_peer *peer, struct direction *direction, uint32_t qpn)
{
    const struct verbs *verbs = peer->verbs;
    const struct address *to = peer->address;
    /* This keeps out the late packets of an earlier queue pair with the same number. */
    uint32_t first_psn =
        (verbs->transport.env->job + (uint64_t)direction->epoch * PSNS_PER_EPOCH) & PSN_MASK;
    struct ibv_qp_attr receive = {
        .qp_state = IBV_QPS_RTR,
        .path_mtu = (enum ibv_mtu)smaller(verbs->address.mtu, to->mtu),
        .rq_psn = first_psn,
        .dest_qp_num = qpn,
        .ah_attr = ami_verbs_route_to(verbs, to),
        .max_dest_rd_atomic = verbs->address.reads_accepted,
        .min_rnr_timer = FULL_PAUSE,
    };
    struct ibv_qp_attr send = {
        .qp_state = IBV_QPS_RTS,
        .sq_psn = first_psn,
        .max_rd_atomic = smaller(verbs->port.limits.max_qp_init_rd_atom, to->reads_accepted),
        .timeout = ack_timeout_exponent(verbs),
        .retry_cnt = RETRIES,
        .rnr_retry = RETRY_WHILE_FULL,
    };
    errno = ami_ibv.modify_qp(direction->qp, &receive,
                              IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                                  IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
    peer->route_error = is_unresolved(errno) ? errno : 0;
    if (peer->route_error)
        return AM_AGAIN;
    if (!errno)
        errno = ami_ibv.modify_qp(direction->qp, &send,
                                  IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC |
                                      IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY);
    if (errno)
        return ami_fail(AM_ERR_PEER,
                        "verbs cannot connect to it (%m); check AM_VERBS_DEVICE and AM_VERBS_GID");
    direction->aimed = true;
    return AM_OK;
}
