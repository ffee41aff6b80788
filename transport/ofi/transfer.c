/*
 * The provider's puts, gets and atomics. A transfer has one step in flight at a time, and many
 * transfers are in flight at once.
 *
 * A refused key may fail all that shared its connection. So after a failure, a probe first shows
 * that the peer answers again, and then each transfer in doubt is repeated alone. One that fails
 * then, between two probes that work, names released memory. An atomic is never repeated.
 */
#include "transport/ofi/state.h"

#include "base/clock.h"

#include <string.h>

enum { OPERAND, EXPECTED, RESULT };

static const struct {
    enum fi_op op;
    enum fi_datatype type;
} atomics[] = {
    [AM_ATOMIC_ADD] = {FI_SUM, FI_UINT64},
    [AM_ATOMIC_AND] = {FI_BAND, FI_UINT64},
    [AM_ATOMIC_OR] = {FI_BOR, FI_UINT64},
    [AM_ATOMIC_XOR] = {FI_BXOR, FI_UINT64},
    [AM_ATOMIC_SWAP] = {FI_ATOMIC_WRITE, FI_UINT64},
    [AM_ATOMIC_CAS] = {FI_CSWAP, FI_UINT64},
    [AM_ATOMIC_FETCH] = {FI_SUM, FI_UINT64}, /* the core makes this an add of 0 */
    [AM_ATOMIC_MIN] = {FI_MIN, FI_INT64},
    [AM_ATOMIC_MAX] = {FI_MAX, FI_INT64},
    [AM_ATOMIC_UMIN] = {FI_MIN, FI_UINT64},
    [AM_ATOMIC_UMAX] = {FI_MAX, FI_UINT64},
    [AM_ATOMIC_FADD] = {FI_SUM, FI_DOUBLE},
};

bool ami_ofi_has_atomics(struct ofi *ofi)
{
    struct fid_ep *ep = ofi->ep[LANE_TRANSFERS];
    for (size_t i = 0, count; ep && i < sizeof atomics / sizeof *atomics; i++)
        if ((i == AM_ATOMIC_CAS ? fi_compare_atomicvalid : fi_fetch_atomicvalid)(
                ep, atomics[i].type, atomics[i].op, &count) != 0)
            return false;
    return ep;
}

static char *local_of(const struct transfer *transfer)
{
    return (char *)transfer->local + transfer->progress;
}

static ssize_t post_rma(struct request *request, bool writes, const struct remote_key *key,
                        uint64_t offset)
{
    const struct ofi_peer *peer = request->work.peer;
    struct fid_ep *ep = peer->ofi->ep[LANE_TRANSFERS];
    request->local.iov_len = request->size;
    request->remote = (struct fi_rma_iov){key->base + offset, request->size, key->key};
    const struct fi_msg_rma message = {&request->local,
                                       &request->descriptor,
                                       1,
                                       peer->at[LANE_TRANSFERS],
                                       &request->remote,
                                       1,
                                       request,
                                       0};
    return writes ? fi_writemsg(ep, &message, FI_COMPLETION | FI_DELIVERY_COMPLETE)
                  : fi_readmsg(ep, &message, FI_COMPLETION);
}

static ssize_t post_probe(struct request *request)
{
    request->size = 1;
    request->local.iov_base = request->bounce;
    return post_rma(request, false, &request->work.peer->probe_key, 0);
}

/* Unregistered memory bounces if it is small or cannot be registered. */
static ssize_t post_data(struct request *request, struct transfer *transfer)
{
    struct ofi *ofi = request->work.peer->ofi;
    bool writes = transfer->kind == TRANSFER_PUT;
    request->size =
        smaller(transfer->size - transfer->progress, ofi->provider.info->ep_attr->max_msg_size);
    if (demands(ofi, FI_MR_LOCAL) && !transfer->registration)
        request->bounced =
            request->size <= BOUNCE_SIZE ||
            ami_ofi_register(ofi, LANE_TRANSFERS, (struct span){local_of(transfer), request->size},
                             writes ? FI_WRITE : FI_READ, &request->own_mr) != 0;
    request->local.iov_base = request->bounced ? request->bounce : local_of(transfer);
    if (!request->bounced)
        request->descriptor =
            descriptor_of(request->own_mr ? request->own_mr : transfer->registration);
    else
        request->size = smaller(request->size, BOUNCE_SIZE);
    if (request->bounced && writes)
        memcpy(request->bounce, local_of(transfer), request->size);
    return post_rma(request, writes, transfer->key, transfer->offset + transfer->progress);
}

static ssize_t post_atomic(struct request *request, const struct transfer *transfer)
{
    const struct ofi_peer *peer = request->work.peer;
    const struct remote_key *key = transfer->key;
    struct fid_ep *ep = peer->ofi->ep[LANE_TRANSFERS];
    uint64_t *words = memcpy(request->bounce, (uint64_t[]){transfer->operand, transfer->expected},
                             2 * sizeof *words);
    for (int i = OPERAND; i <= RESULT; i++)
        request->operands[i] = (struct fi_ioc){words + i, 1};
    request->size = transfer->size;
    request->word = (struct fi_rma_ioc){key->base + transfer->offset, 1, key->key};
    void **descriptor = &request->descriptor;
    const struct fi_msg_atomic message = {&request->operands[OPERAND],
                                          descriptor,
                                          1,
                                          peer->at[LANE_TRANSFERS],
                                          &request->word,
                                          1,
                                          atomics[transfer->op].type,
                                          atomics[transfer->op].op,
                                          request,
                                          0};
    if (transfer->op == AM_ATOMIC_CAS)
        return fi_compare_atomicmsg(ep, &message, &request->operands[EXPECTED], descriptor, 1,
                                    &request->operands[RESULT], descriptor, 1, FI_COMPLETION);
    return fi_fetch_atomicmsg(ep, &message, &request->operands[RESULT], descriptor, 1,
                              FI_COMPLETION);
}

static void release(struct ofi *ofi, struct request *request)
{
    close_object(request->own_mr);
    request->own_mr = NULL;
    request->transfer = NULL;
    push_spare(&ofi->spare_requests, &request->work);
}

/* Posts the transfer's next step, or a probe if it is NULL. Returns false if it has to wait. */
static bool post(struct ofi_peer *peer, struct transfer *transfer)
{
    struct ofi *ofi = peer->ofi;
    struct request *request = (struct request *)ofi->spare_requests;
    if (!request) {
        retry_later(peer);
        return false;
    }
    ofi->spare_requests = request->work.next;
    request->work = (struct work){.kind = WORK_REQUEST, .peer = peer};
    request->transfer = transfer;
    request->step = !transfer                             ? STEP_PROBE
                    : transfer->progress < transfer->size ? STEP_DATA
                                                          : STEP_FENCE;
    request->bounced = false;
    request->descriptor = descriptor_of(ofi->requests_mr);
    ssize_t error = request->step != STEP_DATA          ? post_probe(request)
                    : transfer->kind == TRANSFER_ATOMIC ? post_atomic(request, transfer)
                                                        : post_data(request, transfer);
    if (error == -FI_EAGAIN) {
        release(ofi, request);
        retry_later(peer);
        return false;
    }
    peer->requests++;
    if (error) {
        request->work.error = (int)-error;
        append_work(&ofi->completed, &request->work);
    }
    return true;
}

static bool post_first(struct ofi_peer *peer, struct transfer_list *list)
{
    return list->first && post(peer, list->first) && pop_transfer(list);
}

bool ami_ofi_post_transfers(struct ofi_peer *peer)
{
    if (!is_live(peer) || peer->waits_for_tick || (peer->alone && peer->requests))
        return false;
    if (peer->wants_probe) {
        peer->probed_ns = peer->probed_ns ? peer->probed_ns : coarse_now_ns();
        peer->wants_probe = !post(peer, NULL);
        if (peer->wants_probe || peer->alone)
            return !peer->wants_probe;
    }
    if (peer->in_doubt.first && peer->in_doubt.first->kind == TRANSFER_ATOMIC) {
        if (!post(peer, NULL))
            return false;
        peer->refused = pop_transfer(&peer->in_doubt);
        return true;
    }
    if (peer->in_doubt.first)
        return post_first(peer, &peer->in_doubt);
    peer->alone = false;
    bool moved = false;
    while (peer->requests < REQUESTS_MAX / 2 && post_first(peer, &peer->unposted))
        moved = true;
    return moved;
}

int ami_ofi_start_transfer(struct transport *transport, struct link *link,
                           struct transfer *transfer)
{
    struct ofi_peer *peer;
    int status = ami_ofi_peer_of(ofi_of(transport), link, &peer);
    if (status < 0)
        return status;
    append_transfer(&peer->unposted, transfer);
    ami_ofi_post_transfers(peer);
    return TRANSFER_STARTED;
}

static void finish(const struct ofi_peer *peer, struct transfer *transfer, int status)
{
    peer->ofi->base.env->finished(peer->ofi->base.env->core, transfer, status);
}

static void refuse(const struct ofi_peer *peer, struct transfer *transfer)
{
    struct remote_key *key = transfer->key;
    /* Relaxed: the core reads it under the same lock. A failed atomic may not be the culprit. */
    if (transfer->kind != TRANSFER_ATOMIC)
        atomic_store_explicit(&key->guard, 0, memory_order_relaxed);
    finish(peer, transfer,
           ami_fail(AM_ERR_ARG, "rank %d has released the memory that a remote refers to",
                    peer->link->rank));
}

/* A failure may be that of a key which this rank refused. A message fails only if the link has. */
static void end_probe(struct ofi_peer *peer, int error)
{
    if (error) {
        peer->wants_probe = peer->waits_for_tick = peer->alone = true;
        peer->owes_ping = carries_packets(peer) && !peer->buffers;
        if (!peer->requests)
            ami_ofi_renew_transfers(peer);
        return;
    }
    struct transfer *refused = peer->refused;
    peer->refused = NULL;
    peer->probed_ns = 0;
    peer->probe_answered_ns = coarse_now_ns();
    peer->probed_once = true;
    if (carries_packets(peer))
        ami_ofi_report_if_connected(peer);
    if (refused)
        refuse(peer, refused);
}

static void end_step(struct ofi_peer *peer, struct transfer *transfer, int step)
{
    bool unfenced = step == STEP_DATA && transfer->kind == TRANSFER_PUT &&
                    peer->ofi->provider.traits & COMPLETES_EARLY;
    if (transfer->progress < transfer->size || unfenced)
        append_transfer(&peer->unposted, transfer);
    else
        finish(peer, transfer, AM_OK);
}

/* A transfer's context is set once it is in doubt. */
static void end_failure(struct ofi_peer *peer, struct transfer *transfer)
{
    if (transfer->context && peer->alone && !peer->requests)
        peer->refused = transfer;
    else
        append_transfer(&peer->in_doubt, transfer);
    transfer->context = peer;
    peer->alone = peer->wants_probe = true;
}

void ami_ofi_end_request(struct request *request)
{
    struct ofi_peer *peer = request->work.peer;
    struct transfer *transfer = request->transfer;
    int error = request->work.error, step = request->step;
    if (transfer && !error && step == STEP_DATA) {
        if (transfer->kind == TRANSFER_ATOMIC)
            memcpy(transfer->local, request->operands[RESULT].addr, request->size);
        else if (transfer->kind == TRANSFER_GET && request->bounced)
            memcpy(local_of(transfer), request->bounce, request->size);
        transfer->progress += request->size;
    }
    release(peer->ofi, request);
    peer->requests--;
    if (peer->closed)
        return;
    mark_busy(peer);
    if (!transfer)
        end_probe(peer, error);
    else if (error)
        end_failure(peer, transfer);
    else
        end_step(peer, transfer, step);
}

/* Nothing can cancel a request. It stays the provider's until it completes, if it ever does. */
void ami_ofi_forget_transfers(struct ofi_peer *peer)
{
    for (int i = 0; peer->requests && i < REQUESTS_MAX; i++)
        if (peer->ofi->requests[i].work.peer == peer)
            peer->ofi->requests[i].transfer = NULL;
    peer->unposted.first = peer->in_doubt.first = peer->refused = NULL;
}
