/*
 * Registered memory, puts and gets. Atomics are left to the core's handlers: UCX 1.22 has none on
 * an endpoint that reports failure, and Debian's 1.13 drops the operand of and, or and xor.
 */
#include "transport/ucx/ucx.h"

#include <string.h>

#define BULK_MIN (128 * 1024)

/* What a transfer's scratch words hold. */
enum { WAITS, FAILED };

int ami_ucx_register(struct transport *transport, void *base, size_t size,
                     const struct allocation *own, void **registration, void *key, size_t *key_size)
{
    (void)own;
    ucp_context_h context = ucx_of(transport)->engine.context;
    const ucp_mem_map_params_t region = {
        .field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH,
        .address = base,
        .length = size,
    };
    ucp_mem_h memory;
    ucs_status_t status = ami_ucp.mem_map(context, &region, &memory);
    if (status != UCS_OK)
        return ami_ucx_fail("cannot register memory (is 'ulimit -l' high enough?)", status);
    void *packed;
    status = ami_ucp.rkey_pack(context, memory, &packed, key_size);
    if (status != UCS_OK) {
        ami_ucp.mem_unmap(context, memory);
        return ami_ucx_fail("cannot make a memory key", status);
    }
    if (*key_size <= KEY_SECTION_MAX)
        memcpy(key, packed, *key_size);
    ami_ucp.rkey_buffer_release(packed);
    if (*key_size > KEY_SECTION_MAX) {
        ami_ucp.mem_unmap(context, memory);
        return ami_fail(AM_ERR_LIMIT, "ucx: too many devices for one memory key; "
                                      "name fewer in AM_UCX_DEVICES");
    }
    *registration = memory;
    return AM_OK;
}

void ami_ucx_deregister(struct transport *transport, void *registration)
{
    ami_ucp.mem_unmap(ucx_of(transport)->engine.context, registration);
}

int ami_ucx_import_key(struct transport *transport, struct link *link, struct span key,
                       uint64_t address, size_t size, struct imported *imported)
{
    (void)address, (void)size;
    /* UCX takes no length, so a key that is cut short must run into zeros. */
    char padded[2 * KEY_SECTION_MAX] = {0};
    if (key.size == 0 || key.size > KEY_SECTION_MAX)
        return ami_fail(AM_ERR_ARG, "the key's ucx section is malformed");
    memcpy(padded, key.data, key.size);
    struct peer *peer = peer_of(ucx_of(transport), link->rank);
    if (!peer)
        return AM_ERR_NOMEM;
    ucp_rkey_h unpacked = NULL;
    if (peer->health == PEER_LIVE) {
        ucs_status_t status = ami_ucp.ep_rkey_unpack(peer->ep, padded, &unpacked);
        if (status != UCS_OK)
            return ami_ucx_fail("cannot import a memory key", status);
    }
    *imported = (struct imported){.key = unpacked, .usable = true};
    return AM_OK;
}

void ami_ucx_drop_key(struct transport *transport, const struct imported *imported, size_t size)
{
    (void)transport, (void)size;
    if (imported->key)
        ami_ucp.rkey_destroy(imported->key);
}

static void begin_waits(struct peer *peer, struct transfer *transfer, unsigned count)
{
    peer->transfers++;
    transfer->scratch[WAITS] = count;
    transfer->scratch[FAILED] = false;
}

void ami_ucx_end_wait(struct peer *peer, struct transfer *transfer, ucs_status_t status)
{
    if (status != UCS_OK) {
        transfer->scratch[FAILED] = true;
        if (peer->health == PEER_LIVE)
            ami_ucx_condemn(peer, ami_ucx_explain(status));
    }
    if (--transfer->scratch[WAITS] == 0) {
        peer->transfers--;
        append_transfer(&peer->ucx->finished, transfer);
    }
}

static void request_finished(void *request, ucs_status_t status, void *user)
{
    struct peer *peer = user;
    if (!peer->ucx->closing)
        ami_ucx_end_wait(peer, *(struct transfer **)request, status);
    ami_ucp.request_free(request);
}

static void want_flush(struct peer *peer)
{
    peer->next_to_flush = peer->ucx->to_flush;
    peer->ucx->to_flush = peer;
}

static void end_flush(struct peer *peer, ucs_status_t status)
{
    for (struct transfer *put; (put = pop_transfer(&peer->flushing));)
        ami_ucx_end_wait(peer, put, status);
    if (peer->unflushed.first)
        want_flush(peer);
}

static void flush_finished(void *request, ucs_status_t status, void *user)
{
    struct peer *peer = user;
    if (!peer->ucx->closing)
        end_flush(peer, status);
    ami_ucp.request_free(request);
}

/* Only a flush shows that puts are visible. A peer has one at a time, for all puts before it. */
void ami_ucx_flush_puts(struct ucx *ucx)
{
    while (ucx->to_flush) {
        struct peer *peer = ucx->to_flush;
        ucx->to_flush = peer->next_to_flush;
        peer->flushing = peer->unflushed;
        peer->unflushed.first = NULL;
        const ucp_request_param_t how = {
            .op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA,
            .cb.send = flush_finished,
            .user_data = peer,
        };
        ucs_status_ptr_t request = peer->health == PEER_LIVE ? ami_ucp.ep_flush_nbx(peer->ep, &how)
                                                             : UCS_STATUS_PTR(UCS_ERR_CANCELED);
        if (!UCS_PTR_IS_PTR(request))
            end_flush(peer, UCS_PTR_STATUS(request));
    }
}

static ucs_status_ptr_t post(struct peer *peer, struct transfer *transfer)
{
    ucp_request_param_t how = {
        .op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA,
        .cb.send = request_finished,
        .user_data = peer,
        .memh = transfer->registration,
    };
    if (peer->health != PEER_LIVE)
        return UCS_STATUS_PTR(UCS_ERR_CANCELED);
    if (how.memh)
        how.op_attr_mask |= UCP_OP_ATTR_FIELD_MEMH;
    if (transfer->kind == TRANSFER_PUT)
        return ami_ucp.put_nbx(peer->ep, transfer->local, transfer->size, transfer->address,
                               transfer->key, &how);
    return ami_ucp.get_nbx(peer->ep, transfer->local, transfer->size, transfer->address,
                           transfer->key, &how);
}

int ami_ucx_start_transfer(struct transport *transport, struct link *link,
                           struct transfer *transfer)
{
    struct peer *peer = peer_of(ucx_of(transport), link->rank);
    if (!peer)
        return AM_ERR_NOMEM;
    bool put = transfer->kind == TRANSFER_PUT;
    /* UCX would register the source for writing, and fail the link if it is read-only. */
    if (put && peer->rdma && !transfer->registration)
        return TRANSFER_DECLINED;
    if (transfer->size >= BULK_MIN && !peer->rdma && peer->health == PEER_LIVE) {
        begin_waits(peer, transfer, 2);
        ami_ucx_start_bulk(peer, transfer);
        return TRANSFER_STARTED;
    }
    ucs_status_ptr_t request = post(peer, transfer);
    if (!request && !put)
        return TRANSFER_DONE;

    begin_waits(peer, transfer, put ? 2 : 1); /* the request, and a put's flush */
    if (put) {
        if (!peer->unflushed.first && !peer->flushing.first)
            want_flush(peer);
        append_transfer(&peer->unflushed, transfer);
    }
    if (UCS_PTR_IS_PTR(request))
        *(struct transfer **)request = transfer;
    else
        ami_ucx_end_wait(peer, transfer, UCS_PTR_STATUS(request));
    return TRANSFER_STARTED;
}

void ami_ucx_report_transfers(struct ucx *ucx)
{
    struct transfer_list ready = ucx->finished;
    ucx->finished.first = NULL;
    for (struct transfer *transfer; (transfer = pop_transfer(&ready));) {
        bool failed = transfer->scratch[FAILED];
        /* The core must first hear why. */
        if (failed && ucx->peers[transfer->rank]->health != PEER_LOST)
            append_transfer(&ucx->finished, transfer);
        else
            ucx->env->finished(ucx->env->core, transfer, failed ? AM_ERR_PEER : AM_OK);
    }
}
