/* Registered memory: the caller's regions, other ranks' keys, and the transport's buffers. */
#include "transport/ucx/ucx.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define SPARE_MAX 16
#define BUFFER_SPAN (64 * 1024) /* whole pages, so that no other registration overlaps one */

_Static_assert(sizeof(struct buffer) <= BUFFER_SPAN, "a buffer fits its pages");

/* A key is unpacked at its first use, since the endpoint may not exist before. */
struct key {
    ucp_rkey_h unpacked;
    LIST_ENTRY(key) siblings;
    size_t size;
    char packed[];
};

/*
 * UCX 1.13 finds a put's or get's registration only in its cache, which no hook keeps true: see
 * library.c. So UCX is handed no buffer that is not registered here, and the cache forgets a range
 * at both ends of its registration. Each then has a key of its own, which dies with it.
 */
ucs_status_t ami_ucx_map(struct ucx *ucx, void *base, size_t size, ucp_mem_h *registration)
{
    const ucp_mem_map_params_t range = {
        .field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH,
        .address = base,
        .length = size,
    };
    ami_ucp.vm_munmap(base, size);
    ucs_status_t status = ami_ucp.mem_map(ucx->engine.context, &range, registration);
    if (status != UCS_OK)
        *registration = NULL;
    return status;
}

void ami_ucx_deregister_memory(struct transport *transport, void *registration)
{
    ucp_mem_attr_t range = {.field_mask = UCP_MEM_ATTR_FIELD_ADDRESS | UCP_MEM_ATTR_FIELD_LENGTH};
    ami_ucp.mem_query(registration, &range);
    ami_ucp.vm_munmap(range.address, range.length);
    ami_ucp.mem_unmap(ucx_of(transport)->engine.context, registration);
}

static int pack_key(struct ucx *ucx, ucp_mem_h registration, void *key)
{
    void *packed;
    size_t size;
    ucs_status_t status = ami_ucp.rkey_pack(ucx->engine.context, registration, &packed, &size);
    if (status != UCS_OK)
        return ami_ucx_fail("cannot make a memory key", status);
    memcpy(key, packed, smaller(size, TRANSPORT_KEY_MAX));
    ami_ucp.rkey_buffer_release(packed);
    if (size > TRANSPORT_KEY_MAX)
        return ami_fail(AM_ERR_LIMIT,
                        "ucx: too many devices for one memory key; name fewer in AM_UCX_DEVICES");
    return (int)size;
}

/*
 * Without an adapter, transfers travel in packets. So they do for memory that is read-only, even in
 * part, since UCX cannot register that.
 */
int ami_ucx_register_memory(struct transport *transport, const struct region *region,
                            void **registration, void *key)
{
    struct ucx *ucx = ucx_of(transport);
    if (!ucx->identity->has_adapter || !region->writable)
        return 0;
    ucp_mem_h made;
    ucs_status_t status = ami_ucx_map(ucx, region->base, region->size, &made);
    if (status != UCS_OK) {
        int failure = ami_ucx_fail("cannot register memory (is 'ulimit -l' high enough?)", status);
        return strstr(am_last_error(), strerror(EFAULT)) ? 0 : failure;
    }
    int size = pack_key(ucx, made, key);
    if (size < 0)
        ami_ucx_deregister_memory(transport, made);
    else
        *registration = made;
    return size;
}

int ami_ucx_import_key(struct transport *transport, struct link *link, struct span key,
                       struct imported *imported)
{
    (void)link;
    if (key.size > TRANSPORT_KEY_MAX)
        return ami_fail(AM_ERR_ARG, "the key's ucx section is malformed");
    if (!key.size || !ucx_of(transport)->identity->has_adapter)
        return AM_OK;
    struct key *kept = malloc(sizeof *kept + key.size);
    if (!kept)
        return ami_fail_errno("ucx: allocating a key");
    *kept = (struct key){.size = key.size};
    memcpy(kept->packed, key.data, key.size);
    imported->key = kept;
    imported->usable = true;
    return AM_OK;
}

int ami_ucx_unpack_key(struct ucx_peer *peer, void *imported, ucp_rkey_h *unpacked)
{
    struct key *key = imported;
    if (!key->unpacked) {
        /* UCX takes no length, so a key that is cut short must run into zeros. */
        char padded[2 * TRANSPORT_KEY_MAX] = {0};
        memcpy(padded, key->packed, key->size);
        ucs_status_t status = ami_ucp.ep_rkey_unpack(peer->ep, padded, unpacked);
        if (status != UCS_OK)
            return ami_ucx_fail("cannot import a memory key", status);
        key->unpacked = *unpacked;
        LIST_INSERT_HEAD(&peer->keys, key, siblings);
    }
    *unpacked = key->unpacked;
    return AM_OK;
}

static void destroy_unpacked(struct key *key)
{
    ami_ucp.rkey_destroy(key->unpacked);
    key->unpacked = NULL;
    LIST_REMOVE(key, siblings);
}

/* UCX wants them gone before their endpoint, which a remote may outlive. */
void ami_ucx_destroy_keys(struct ucx_peer *peer)
{
    while (!LIST_EMPTY(&peer->keys))
        destroy_unpacked(LIST_FIRST(&peer->keys));
}

void ami_ucx_drop_key(const struct imported *imported)
{
    struct key *key = imported->key;
    if (key && key->unpacked)
        destroy_unpacked(key);
    free(key);
}

int ami_ucx_take_buffer(struct ucx_peer *peer, struct buffer **taken)
{
    struct ucx *ucx = peer->ucx;
    struct buffer *buffer = ucx->spare;
    if (likely(buffer)) {
        ucx->spare = buffer->next;
        ucx->spare_count--;
    } else if ((buffer = aligned_alloc(4096, BUFFER_SPAN))) {
        buffer->registration = NULL;
    } else {
        return ami_fail_errno("ucx: allocating a packet");
    }
    if (is_on_adapter(peer) && unlikely(!buffer->registration)) {
        ucs_status_t status = ami_ucx_map(ucx, buffer, BUFFER_SPAN, &buffer->registration);
        if (status != UCS_OK) {
            ami_ucx_give_buffer(ucx, buffer);
            return ami_ucx_fail("cannot register a packet (is 'ulimit -l' high enough?)", status);
        }
    }
    *taken = buffer;
    return AM_OK;
}

/* One that is registered is kept, so that it is registered only once. */
void ami_ucx_give_buffer(struct ucx *ucx, struct buffer *buffer)
{
    if (unlikely(ucx->spare_count >= SPARE_MAX) && !buffer->registration) {
        free(buffer);
        return;
    }
    buffer->next = ucx->spare;
    ucx->spare = buffer;
    ucx->spare_count++;
}

void ami_ucx_free_buffers(struct ucx *ucx)
{
    for (struct buffer *buffer = ucx->spare; buffer; buffer = buffer->next)
        if (buffer->registration)
            ami_ucx_deregister_memory(&ucx->base, buffer->registration);
    FREE_CHAIN(ucx->spare, next);
    ucx->spare = NULL;
}
