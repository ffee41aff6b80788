/* Remotes: what this rank knows of a registered region, from its key. */
#include "am/memory.h"

#include "am/peers.h"

#include <stdlib.h>
#include <string.h>

static int read_key(const am_t *am, const void *key, size_t size, struct key_head *head)
{
    if (!key || size < sizeof *head || size > KEY_MAX)
        return ami_fail(AM_ERR_ARG, "am_mem_import: %zu bytes cannot be a key", key ? size : 0);
    memcpy(head, key, sizeof *head);
    if (head->checksum != key_checksum(key, size) || head->size > PTRDIFF_MAX)
        return ami_fail(AM_ERR_ARG, "am_mem_import: the key is damaged or cut short");
    if (head->version != KEY_VERSION)
        return ami_fail(AM_ERR_ARG, "am_mem_import: the key has version %u, not %d", head->version,
                        KEY_VERSION);
    if (head->job != am->job || head->rank >= (uint32_t)am->size)
        return ami_fail(AM_ERR_ARG, "am_mem_import: the key is from another job or am_init");
    return AM_OK;
}

static const struct memory_ops *memory_ops_of(const am_remote_t *remote)
{
    return remote->via ? remote->via->ops->memory : NULL;
}

/* Makes a remote like the model. Its transport, if it names one, imports the key. */
static int create(am_remote_t model, uint64_t address, struct span key, am_remote_t **result)
{
    am_remote_t *remote = malloc(sizeof *remote);
    if (!remote)
        return ami_fail_errno("allocating a remote");
    *remote = model;
    remote->imported = (struct imported){address, .size = remote->size};
    const struct memory_ops *ops = memory_ops_of(remote);
    int status =
        ops ? ops->import_key(remote->via, &remote->peer->link, key, &remote->imported) : AM_OK;
    if (status < 0) {
        free(remote);
        return status;
    }
    if (remote->via)
        ami_greet(remote->am, remote->peer);
    if (!remote->mapped)
        remote->mapped = remote->imported.mapped;
    remote->references = 1;
    LIST_INSERT_HEAD(&remote->am->remotes, remote, siblings);
    *result = remote;
    return AM_OK;
}

/* Only a NIC's atomics need a transport to reach it. */
static int import_own(am_mem_t *mem, am_remote_t model, struct span key, am_remote_t **result)
{
    model.mapped = mem->base;
    model.via = mem->size && mem->am->nic_atomics ? mem->am->network : NULL;
    int status = mem->own_remote ? AM_OK : create(model, mem->key->base, key, &mem->own_remote);
    if (status == AM_OK) {
        *result = mem->own_remote;
        mem->own_remote->references++;
    }
    return status;
}

int ami_remote_import(am_t *am, const void *key, size_t key_size, am_remote_t **result)
{
    struct key_head head;
    int status = read_key(am, key, key_size, &head);
    if (status < 0)
        return status;
    struct peer *peer = &am->peers[head.rank];
    bool own = peer->link.rank == am->rank;
    am_mem_t *mem = own ? slots_find(&am->mem_slots, head.number) : NULL;
    if (own && (!mem || key_size != mem->key_size || memcmp(key, mem->key, key_size) != 0))
        return ami_fail(AM_ERR_ARG, "am_mem_import: the key is stale; its memory was released");
    if (peer->lost)
        return ami_fail(AM_ERR_PEER, "am_mem_import: rank %d has gone", peer->link.rank);
    am_remote_t model = {.size = head.size, peer, am, .number = head.number};
    model.via = head.size ? peer->link.via : NULL;
    struct span part = {(const char *)key + sizeof head, key_size - sizeof head};
    if (peer->link.via == am->local)
        part = (struct span){&head.offset, head.offset == NOT_MAPPABLE ? 0 : sizeof head.offset};
    status = own ? import_own(mem, model, part, result) : create(model, head.base, part, result);
    return status < 0 ? ami_fail(status, "am_mem_import from rank %d: %s", peer->link.rank,
                                 am_last_error())
                      : AM_OK;
}

int ami_remote_of_loan(am_t *am, struct peer *peer, uint64_t token, uint64_t address, size_t size,
                       am_remote_t **result)
{
    if (peer->link.via != am->local || !size || peer->lost)
        return ami_fail(AM_ERR_PEER, "rank %d's loan cannot be fetched", peer->link.rank);
    am_remote_t model = {.size = size, peer, am, .loan = token, .via = am->local};
    return create(model, address, (struct span){NULL, 0}, result);
}

static void destroy(am_remote_t *remote)
{
    const struct memory_ops *ops = memory_ops_of(remote);
    if (ops && ops->drop_key)
        ops->drop_key(&remote->imported);
    free(remote);
}

void ami_remote_unreference(am_remote_t *remote)
{
    if (--remote->references)
        return;
    LIST_REMOVE(remote, siblings);
    destroy(remote);
}

void ami_remotes_destroy(am_t *am)
{
    for (am_remote_t *remote = LIST_FIRST(&am->remotes), *next; remote; remote = next) {
        next = LIST_NEXT(remote, siblings);
        destroy(remote);
    }
}

int am_mem_import(am_t *am, const void *key, size_t key_size, am_remote_t **remote)
{
    ENTER(am);
    if (!remote)
        return ami_fail(AM_ERR_ARG, "am_mem_import: remote is NULL");
    return ami_remote_import(am, key, key_size, remote);
}

/* Operations that still use it keep it until they finish. */
int am_remote_release(am_t *am, am_remote_t *remote)
{
    ENTER(am);
    if (!remote || remote->am != am)
        return ami_fail(AM_ERR_ARG,
                        "am_remote_release: remote is NULL, or belongs to another am_t");
    ami_remote_unreference(remote);
    return AM_OK;
}

int am_remote_info(const am_remote_t *remote, am_remote_info_t *info)
{
    if (!remote || !info)
        return ami_fail(AM_ERR_ARG, "am_remote_info: remote or info is NULL");
    *info = (am_remote_info_t){
        .rank = remote->peer->link.rank, .size = remote->size, .address = remote->mapped};
    bool passive = remote->via && remote->imported.usable && remote->via->passive;
    if (!remote->mapped)
        info->needs_poll = AM_POLL_STRIDED | AM_POLL_ATOMIC | (passive ? 0 : AM_POLL_TRANSFER);
    return AM_OK;
}
