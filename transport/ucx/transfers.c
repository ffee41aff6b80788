/*
 * Puts and gets with RDMA. Without it UCX would emulate them, and check no key, so those are left
 * to the core's packets. So are atomics: UCX 1.22 has none on an endpoint that reports failure, and
 * Debian's 1.13 drops the operand of and, or and xor.
 *
 * Memory that is not registered bounces through a buffer, or if it is large, is registered for the
 * one transfer, whose context that is. Either way the target has nothing to do.
 */
#include "transport/ucx/ucx.h"

#include <string.h>

#define BOUNCES_MAX 32 /* for one link */

static void end_bounce(struct ucx_peer *peer, void *subject)
{
    struct buffer *bounce = subject;
    if (bounce->copy_to && is_live(peer))
        memcpy(bounce->copy_to, bounce->bytes, bounce->size);
    ami_ucx_give_buffer(peer->ucx, bounce);
    peer->bounces--;
    if (peer->unposted.first)
        mark_busy(peer);
}

/* Posts the transfer's next bytes, from the memory given. */
static void post(struct ucx_peer *peer, struct transfer *transfer, void *local, size_t size,
                 ucp_mem_h registration, struct completion completion)
{
    uint64_t address = transfer->address + transfer->progress;
    ucp_request_param_t how;
    ucp_rkey_h key = NULL;
    ami_ucx_unpack_key(peer, transfer->key, &key); /* which start has done, so it cannot fail */
    followed(&how, peer, 0, registration);
    transfer->progress += size;
    ami_ucx_follow(peer,
                   transfer->kind == TRANSFER_PUT
                       ? ami_ucp.put_nbx(peer->ep, local, size, address, key, &how)
                       : ami_ucp.get_nbx(peer->ep, local, size, address, key, &how),
                   completion);
}

static bool post_bounced(struct ucx_peer *peer, struct transfer *transfer)
{
    struct buffer *bounce;
    if (peer->bounces == BOUNCES_MAX)
        return false;
    if (ami_ucx_take_buffer(peer, &bounce) != AM_OK) {
        if (!peer->bounces)
            ami_ucx_mark_failed(peer, am_last_error());
        return false;
    }
    char *local = (char *)transfer->local + transfer->progress;
    bounce->size = smaller(transfer->size - transfer->progress, UCX_PACKET_MAX);
    bounce->copy_to = transfer->kind == TRANSFER_GET ? local : NULL;
    if (transfer->kind != TRANSFER_GET)
        memcpy(bounce->bytes, local, bounce->size);
    peer->bounces++;
    post(peer, transfer, bounce->bytes, bounce->size, bounce->registration,
         (struct completion){end_bounce, bounce});
    return true;
}

static void post_transfers(struct ucx_peer *peer)
{
    for (struct transfer *transfer; (transfer = peer->unposted.first) && is_live(peer);) {
        ucp_mem_h registration = transfer->context ? transfer->context : transfer->registration;
        if (registration)
            post(peer, transfer, transfer->local, transfer->size, registration,
                 (struct completion){0});
        else if (!post_bounced(peer, transfer))
            return;
        if (transfer->progress == transfer->size)
            append_transfer(&peer->posted, pop_transfer(&peer->unposted));
    }
}

static struct transfer *take_transfer(struct ucx_peer *peer, struct transfer_list *list)
{
    struct transfer *transfer = pop_transfer(list);
    if (transfer && transfer->context)
        ami_ucx_deregister_memory(&peer->ucx->base, transfer->context);
    return transfer;
}

static void end_flush(struct ucx_peer *peer, void *unused)
{
    (void)unused;
    const struct transport_env *env = peer->ucx->base.env;
    while (peer->flushing.first && is_live(peer))
        env->finished(env->core, take_transfer(peer, &peer->flushing), AM_OK);
    if (peer->posted.first)
        mark_busy(peer);
}

/* Only a flush shows that puts are visible. A peer has one at a time, for all that came before. */
void ami_ucx_advance_transfers(struct ucx_peer *peer)
{
    post_transfers(peer);
    if (peer->flushing.first || !peer->posted.first)
        return;
    peer->flushing = peer->posted;
    peer->posted.first = NULL;
    ami_ucx_flush(peer, (struct completion){end_flush, NULL});
}

void ami_ucx_forget_transfers(struct ucx_peer *peer)
{
    while (take_transfer(peer, &peer->unposted) || take_transfer(peer, &peer->posted) ||
           take_transfer(peer, &peer->flushing))
        continue;
}

int ami_ucx_start_transfer(struct transport *transport, struct link *link,
                           struct transfer *transfer)
{
    struct ucx *ucx = ucx_of(transport);
    struct ucx_peer *peer = link->context;
    if (link_state(link) != LINK_CONNECTED || peer->medium != MEDIUM_RDMA)
        return TRANSFER_DECLINED;
    int status = ami_ucx_unpack_key(peer, transfer->key, &(ucp_rkey_h){0});
    if (status < 0)
        return status;
    /* UCX cannot register what is read-only, and that bounces after all. */
    ucp_mem_h own = NULL;
    if (!transfer->registration && transfer->size > UCX_PACKET_MAX &&
        ami_ucx_map(ucx, transfer->local, transfer->size, &own) != UCS_OK)
        ami_ucx_explain(UCS_OK); /* so that no later error quotes this complaint */
    transfer->context = own;
    /* Only a transfer that bounces may have to wait, and then those behind it do too. */
    bool cannot_wait =
        (own || transfer->registration) && (!peer->unposted.first || peer->unposted.last->precedes);
    append_transfer(&peer->unposted, transfer);
    if (!ucx->in_callbacks)
        post_transfers(peer);
    transfer->precedes = peer->in_order && (cannot_wait || !peer->unposted.first);
    mark_busy(peer); /* the flush waits for the next poll, so that a run of transfers shares it */
    return TRANSFER_STARTED;
}
