#include "am/memory.h"

#include "am/peers.h"

#include <stdlib.h>
#include <string.h>

static int read_key(const am_t *am, const void *key, size_t size, struct key_head *head)
{
    if (!key || size < sizeof *head || size > KEY_MAX)
        return ami_fail(AM_ERR_ARG, "am_mem_import: %zu bytes cannot be a key", key ? size : 0);
    memcpy(head, key, sizeof *head);
    if (head->checksum != key_checksum(key, size) ||
        size != sizeof *head + head->section_sizes[0] + head->section_sizes[1] ||
        head->size > PTRDIFF_MAX)
        return ami_fail(AM_ERR_ARG, "am_mem_import: the key is damaged or cut short");
    if (head->version != KEY_VERSION)
        return ami_fail(AM_ERR_ARG, "am_mem_import: the key has version %u, not %d", head->version,
                        KEY_VERSION);
    if (head->job != am->job || head->rank >= (uint32_t)am->size)
        return ami_fail(AM_ERR_ARG, "am_mem_import: the key is from another job or am_init");
    return AM_OK;
}

static struct span section_of(const char *key, const struct key_head *head, bool network)
{
    size_t local_size = head->section_sizes[SECTION_LOCAL];
    return network ? (struct span){key + sizeof *head + local_size,
                                   head->section_sizes[SECTION_NETWORK]}
                   : (struct span){key + sizeof *head, local_size};
}

static int import_section(am_t *am, am_remote_t *remote, struct span section, struct transport *via)
{
    int status = via->ops->import_key(via, &remote->peer->link, section, remote->base, remote->size,
                                      &remote->imported);
    if (status < 0)
        return status;
    remote->via = via;
    remote->mapped = remote->imported.mapped;
    ami_greet(am, remote->peer);
    return AM_OK;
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
    am_remote_t *remote = malloc(sizeof *remote);
    if (!remote)
        return ami_fail_errno("am_mem_import");
    *remote = (am_remote_t){.size = head.size,
                            .peer = peer,
                            .am = am,
                            .number = head.number,
                            .base = head.base,
                            .nic_atomics = am->nic_atomics,
                            .references = 1};
    struct transport *via = own ? am->network : peer->link.via;
    if (head.size && (!own || am->nic_atomics))
        status = import_section(am, remote, section_of(key, &head, via == am->network), via);
    if (status < 0) {
        free(remote);
        return ami_fail(status, "am_mem_import from rank %d: %s", peer->link.rank, am_last_error());
    }
    if (own)
        remote->mapped = mem->base;
    LIST_INSERT_HEAD(own ? &mem->own_remotes : &am->remotes, remote, siblings);
    *result = remote;
    return AM_OK;
}

int ami_remote_of_loan(am_t *am, struct peer *peer, uint64_t token, uint64_t address, size_t size,
                       am_remote_t **result)
{
    if (peer->link.via != am->local || !size || peer->lost)
        return ami_fail(AM_ERR_PEER, "rank %d's loan cannot be fetched", peer->link.rank);
    am_remote_t *remote = malloc(sizeof *remote);
    if (!remote)
        return ami_fail_errno("fetching a message");
    *remote = (am_remote_t){
        .size = size, .peer = peer, .am = am, .base = address, .loan = token, .references = 1};
    int status = import_section(am, remote, (struct span){NULL, 0}, am->local);
    if (status < 0) {
        free(remote);
        return status;
    }
    LIST_INSERT_HEAD(&am->remotes, remote, siblings);
    *result = remote;
    return AM_OK;
}

static void destroy(am_remote_t *remote)
{
    if (remote->via)
        remote->via->ops->drop_key(remote->via, &remote->imported, remote->size);
    free(remote);
}

void ami_remote_unreference(am_remote_t *remote)
{
    if (--remote->references)
        return;
    LIST_REMOVE(remote, siblings);
    destroy(remote);
}

void ami_remotes_orphan(am_t *am, am_mem_t *mem)
{
    while (!LIST_EMPTY(&mem->own_remotes)) {
        am_remote_t *remote = LIST_FIRST(&mem->own_remotes);
        LIST_REMOVE(remote, siblings);
        LIST_INSERT_HEAD(&am->remotes, remote, siblings);
        remote->mapped = NULL;
        remote->stale = true;
    }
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
