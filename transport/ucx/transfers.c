/*
 * Registered memory, and puts and gets. Atomics are left to the core's handlers: UCX 1.22 has none
 * on an endpoint that reports failure, and Debian's 1.13 drops the operand of and, or and xor.
 */
#include "transport/ucx/ucx.h"

#include <string.h>

#define BULK_MIN (128 * 1024) /* without RDMA, the core's packets carry less than this */

int ami_ucx_register_memory(struct transport *transport, const struct region *region,
                            void **registration, void *key)
{
    ucp_context_h context = ucx_of(transport)->engine.context;
    const ucp_mem_map_params_t range = {
        .field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH,
        .address = region->base,
        .length = region->size,
    };
    ucp_mem_h memory;
    ucs_status_t status = ami_ucp.mem_map(context, &range, &memory);
    if (status != UCS_OK)
        return ami_ucx_fail("cannot register memory (is 'ulimit -l' high enough?)", status);
    void *packed;
    size_t key_size;
    status = ami_ucp.rkey_pack(context, memory, &packed, &key_size);
    if (status != UCS_OK) {
        ami_ucp.mem_unmap(context, memory);
        return ami_ucx_fail("cannot make a memory key", status);
    }
    memcpy(key, packed, smaller(key_size, TRANSPORT_KEY_MAX));
    ami_ucp.rkey_buffer_release(packed);
    if (key_size > TRANSPORT_KEY_MAX) {
        ami_ucp.mem_unmap(context, memory);
        return ami_fail(AM_ERR_LIMIT, "ucx: too many devices for one memory key; "
                                      "name fewer in AM_UCX_DEVICES");
    }
    *registration = memory;
    return (int)key_size;
}

void ami_ucx_deregister_memory(struct transport *transport, void *registration)
{
    ami_ucp.mem_unmap(ucx_of(transport)->engine.context, registration);
}

int ami_ucx_import_key(struct transport *transport, struct link *link, struct span key,
                       struct imported *imported)
{
    /* UCX takes no length, so a key that is cut short must run into zeros. */
    char padded[2 * TRANSPORT_KEY_MAX] = {0};
    if (key.size == 0 || key.size > TRANSPORT_KEY_MAX)
        return ami_fail(AM_ERR_ARG, "the key's ucx section is malformed");
    memcpy(padded, key.data, key.size);
    struct ucx_peer *peer = ucx_of(transport)->peers[link->rank];
    ucp_rkey_h unpacked = NULL;
    if (peer && peer->rdma && is_live(peer)) {
        ucs_status_t status = ami_ucp.ep_rkey_unpack(peer->ep, padded, &unpacked);
        if (status != UCS_OK)
            return ami_ucx_fail("cannot import a memory key", status);
    }
    imported->key = unpacked;
    imported->usable = true;
    return AM_OK;
}

void ami_ucx_drop_key(const struct imported *imported)
{
    if (imported->key)
        ami_ucp.rkey_destroy(imported->key);
}

void ami_ucx_finish(struct ucx_peer *peer, void *first)
{
    const struct transport_env *env = peer->ucx->base.env;
    struct transfer_list chain = {.first = first};
    while (chain.first && is_live(peer))
        env->finished(env->core, pop_transfer(&chain), AM_OK);
}

static void want_flush(struct ucx_peer *peer)
{
    if (peer->flushing || !peer->waiting.first)
        return;
    peer->flushing = true;
    peer->next_to_flush = peer->ucx->to_flush;
    peer->ucx->to_flush = peer;
}

static void end_flush(struct ucx_peer *peer, void *puts)
{
    peer->flushing = false;
    want_flush(peer);
    ami_ucx_finish(peer, puts);
}

/* Only a flush shows that puts are visible. A peer has one at a time, for all puts before it. */
void ami_ucx_flush_puts(struct ucx *ucx)
{
    while (ucx->to_flush) {
        struct ucx_peer *peer = ucx->to_flush;
        ucx->to_flush = peer->next_to_flush;
        struct completion completion = {end_flush, peer->waiting.first};
        peer->waiting.first = NULL;
        ami_ucx_flush(peer, completion);
    }
}

static int start_rdma(struct ucx_peer *peer, struct transfer *transfer)
{
    ucp_request_param_t how;
    followed(&how, peer, 0)->memh = transfer->registration;
    if (how.memh)
        how.op_attr_mask |= UCP_OP_ATTR_FIELD_MEMH;
    if (transfer->kind == TRANSFER_GET) {
        ucs_status_ptr_t request = ami_ucp.get_nbx(peer->ep, transfer->local, transfer->size,
                                                   transfer->address, transfer->key, &how);
        if (!request)
            return TRANSFER_DONE;
        ami_ucx_follow(peer, request, (struct completion){ami_ucx_finish, transfer});
        return TRANSFER_STARTED;
    }
    /* UCX would register the source for writing, and fail the link if it is read-only. */
    if (!how.memh)
        return TRANSFER_DECLINED;
    ucs_status_ptr_t request = ami_ucp.put_nbx(peer->ep, transfer->local, transfer->size,
                                               transfer->address, transfer->key, &how);
    ami_ucx_follow(peer, request, (struct completion){0});
    append_transfer(&peer->waiting, transfer);
    want_flush(peer);
    return TRANSFER_STARTED;
}

int ami_ucx_start_transfer(struct transport *transport, struct link *link,
                           struct transfer *transfer)
{
    struct ucx_peer *peer = ucx_of(transport)->peers[link->rank];
    if (!peer || !is_live(peer))
        return TRANSFER_DECLINED;
    if (peer->rdma)
        return start_rdma(peer, transfer);
    if (transfer->size < BULK_MIN || !peer->spoke)
        return TRANSFER_DECLINED;
    ami_ucx_start_bulk(peer, transfer);
    return TRANSFER_STARTED;
}
