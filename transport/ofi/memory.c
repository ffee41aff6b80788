/* Registered memory: the caller's regions, other ranks' keys, and the transport's buffers. */
#include "transport/ofi/state.h"

#include <string.h>

#define KEY_TRIES 1024
#define LOCAL_ACCESS (FI_READ | FI_WRITE)

/* Keys count up, so that one which was released does not soon name other memory. */
static uint64_t fresh_key(struct ofi *ofi)
{
    size_t size = ofi->provider.info->domain_attr->mr_key_size;
    return ++ofi->next_key & (size && size < 8 ? (UINT64_C(1) << 8 * size) - 1 : UINT64_MAX);
}

int ami_ofi_register(struct ofi *ofi, enum lane lane, struct span memory, uint64_t access,
                     struct fid_mr **mr)
{
    struct fid_mr *made = NULL;
    int error = -FI_ENOKEY;
    for (int tries = 0; error == -FI_ENOKEY && tries < KEY_TRIES; tries++)
        error = fi_mr_reg(ofi->domain, memory.data, memory.size, access, 0,
                          demands(ofi, FI_MR_PROV_KEY) ? 0 : fresh_key(ofi), 0, &made, NULL);
    if (!error && demands(ofi, FI_MR_ENDPOINT) &&
        ((error = fi_mr_bind(made, &ofi->ep[lane]->fid, 0)) || (error = fi_mr_enable(made))))
        close_object(made);
    *mr = error ? NULL : made;
    return error;
}

static int pack_key(struct ofi *ofi, struct fid_mr *mr, const void *base, struct packed_key *key)
{
    *key = (struct packed_key){demands(ofi, FI_MR_VIRT_ADDR) ? (uintptr_t)base : 0,
                               .raw_size = sizeof(uint64_t)};
    if (!demands(ofi, FI_MR_RAW)) {
        memcpy(key->raw, &(uint64_t){fi_mr_key(mr)}, sizeof(uint64_t));
        return 0;
    }
    size_t size = sizeof key->raw;
    int error = fi_mr_raw_attr(mr, &key->base, key->raw, &size, 0);
    key->raw_size = size;
    return error;
}

int ami_ofi_map_key(struct ofi *ofi, const struct packed_key *packed, struct remote_key *key)
{
    key->base = packed->base;
    memcpy(&key->key, packed->raw, sizeof key->key);
    int error = demands(ofi, FI_MR_RAW)
                    ? fi_mr_map_raw(ofi->domain, packed->base, (uint8_t *)packed->raw,
                                    smaller(packed->raw_size, RAW_KEY_MAX), &key->key, 0)
                    : 0;
    key->ofi = error ? NULL : ofi;
    return error;
}

void ami_ofi_unmap_key(const struct remote_key *key)
{
    if (key->ofi && demands(key->ofi, FI_MR_RAW))
        fi_mr_unmap_key(key->ofi->domain, key->key);
}

/* An adapter cannot pin memory for writing if part of it is read-only. That goes in packets. */
int ami_ofi_register_memory(struct transport *transport, const struct region *region,
                            void **registration, void *key)
{
    struct ofi *ofi = ofi_of(transport);
    if (!ofi->ep[LANE_TRANSFERS])
        return 0;
    struct fid_mr *mr;
    struct packed_key packed;
    uint64_t access = region->writable ? LOCAL_ACCESS | FI_REMOTE_READ | FI_REMOTE_WRITE
                                       : FI_WRITE | FI_REMOTE_READ;
    int error = ami_ofi_register(ofi, LANE_TRANSFERS, (struct span){region->base, region->size},
                                 access, &mr);
    if (error || (error = pack_key(ofi, mr, region->base, &packed))) {
        close_object(mr);
        return error == -FI_EFAULT ? 0 : ami_ofi_fail("register memory", error);
    }
    *registration = mr;
    size_t size = offsetof(struct packed_key, raw) + packed.raw_size;
    memcpy(key, &packed, size);
    return (int)size;
}

void ami_ofi_deregister_memory(struct transport *transport, void *registration)
{
    (void)transport;
    close_object(registration);
}

int ami_ofi_import_key(struct transport *transport, struct link *link, struct span key,
                       struct imported *imported)
{
    (void)link;
    struct packed_key packed = {0};
    if (key.size > sizeof packed)
        return ami_fail(AM_ERR_ARG, "the key's ofi section is malformed");
    if (!key.size || !ofi_of(transport)->ep[LANE_TRANSFERS])
        return AM_OK;
    struct remote_key *kept = malloc(sizeof *kept);
    if (!kept)
        return ami_fail_errno("ofi: allocating a key");
    int error = ami_ofi_map_key(ofi_of(transport), memcpy(&packed, key.data, key.size), kept);
    if (error) {
        free(kept);
        return ami_ofi_fail("import a memory key", error);
    }
    atomic_init(&kept->guard, imported->number);
    imported->key = kept;
    imported->guard = &kept->guard;
    imported->usable = true;
    return AM_OK;
}

void ami_ofi_drop_key(const struct imported *imported)
{
    if (imported->key)
        ami_ofi_unmap_key(imported->key);
    free(imported->key);
}

int ami_ofi_open_requests(struct ofi *ofi)
{
    if (!ofi->ep[LANE_TRANSFERS])
        return AM_OK;
    const size_t size = REQUESTS_MAX * sizeof *ofi->requests;
    if (!(ofi->requests = calloc(1, size + 1)))
        return ami_fail_errno("ofi: allocating its requests");
    for (int i = 0; i < REQUESTS_MAX; i++)
        push_spare(&ofi->spare_requests, &ofi->requests[i].work);
    const struct span all = {ofi->requests, size}, probed = {ofi->requests + REQUESTS_MAX, 1};
    int error;
    if ((demands(ofi, FI_MR_LOCAL) &&
         (error = ami_ofi_register(ofi, LANE_TRANSFERS, all, LOCAL_ACCESS, &ofi->requests_mr))) ||
        (error = ami_ofi_register(ofi, LANE_TRANSFERS, probed, FI_REMOTE_READ, &ofi->probe_mr)) ||
        (error = pack_key(ofi, ofi->probe_mr, probed.data, &ofi->address.probe)))
        return ami_ofi_fail("register its requests", error);
    return AM_OK;
}

int ami_ofi_take_buffer(struct ofi *ofi, struct buffer **taken)
{
    if (likely(ofi->spare_buffers)) {
        *taken = (struct buffer *)ofi->spare_buffers;
        ofi->spare_buffers = ofi->spare_buffers->next;
        return AM_OK;
    }
    struct buffer *buffer = malloc(offsetof(struct buffer, head) + ofi->provider.message_max);
    if (!buffer)
        return ami_fail_errno("ofi: allocating a packet");
    *buffer = (struct buffer){.next_made = ofi->made};
    const struct span bytes = {&buffer->head, ofi->provider.message_max};
    int error = demands(ofi, FI_MR_LOCAL)
                    ? ami_ofi_register(ofi, LANE_PACKETS, bytes, FI_SEND | FI_RECV, &buffer->mr)
                    : 0;
    if (error) {
        free(buffer);
        return ami_ofi_fail("register a packet", error);
    }
    *taken = ofi->made = buffer;
    return AM_OK;
}

static void deregister(struct fid_mr **mr)
{
    if (*mr && fi_close(&(*mr)->fid) == 0)
        *mr = NULL;
}

void ami_ofi_deregister_pools(struct ofi *ofi)
{
    for (struct buffer *buffer = ofi->made; buffer; buffer = buffer->next_made)
        deregister(&buffer->mr);
    for (int i = 0; ofi->requests && i < REQUESTS_MAX; i++)
        deregister(&ofi->requests[i].own_mr);
    deregister(&ofi->requests_mr);
    deregister(&ofi->probe_mr);
}

void ami_ofi_free_pools(struct ofi *ofi)
{
    FREE_CHAIN(ofi->made, next_made);
    free(ofi->requests);
}
