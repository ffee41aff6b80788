#include "am/msg/post.h"

static inline int make_way(am_t *am, struct peer *peer)
{
    if (unlikely(is_gone(peer)))
        return ami_fail_gone(am, peer);
    if (peer->batch.start)
        ami_batch_close(am, peer);
    return AM_OK;
}

int ami_prepare(am_t *am, struct peer *peer)
{
    int status = make_way(am, peer);
    if (likely(status < 0 || phase_with(am, peer) - peer->phase.sent <= PACKET_PHASE_MAX))
        return status;
    return ami_announce_phases(am, peer);
}

int ami_post(am_t *am, struct peer *peer, const struct send_desc *desc, unsigned flags)
{
    int status = kind_runs_in_order(desc->kind) ? ami_prepare(am, peer) : make_way(am, peer);
    return unlikely(status < 0) ? status : ami_send_or_queue(am, peer, desc, flags);
}

int ami_operation_stream(am_t *am, struct operation *operation, const struct send_desc *desc)
{
    struct peer *peer = peer_of(am, operation->transfer.rank);
    int status = ami_post(am, peer, desc, POST_BORROW);
    if (status < 0 || !peer->pending.first)
        return ami_operation_begin(am, operation, status);
    operation->pending = peer->pending.last;
    operation->pending->operation = operation;
    return ami_operation_begin(am, operation, TRANSFER_STARTED);
}

int ami_request(am_t *am, struct operation *operation, const struct send_desc *desc, unsigned flags)
{
    int status = ami_post(am, peer_of(am, operation->transfer.rank), desc, flags);
    operation->awaits_reply = true;
    return ami_operation_begin(am, operation, status < 0 ? status : TRANSFER_STARTED);
}

static bool pump(am_t *am, struct peer *peer)
{
    /* A batch that is open in the transport's buffer has to leave first. */
    if (!peer->batch.pending || is_gone(peer))
        ami_batch_close(am, peer);
    if (is_gone(peer))
        ami_backlog_drop(am, peer);
    ami_backlog_pump(am, peer);
    return peer->pending.first;
}

void ami_pump(am_t *am)
{
    sweep(am, WITH_BACKLOG, pump);
}
