/* Remotes: what this rank knows of a registered region, from its key. */
#include "am/mem/memory.h"

#include "am/call.h"

#include <stdlib.h>
#include <string.h>

static int read_key(const am_t *am, const void *key, size_t size, struct key_head *head)
{
    if (!key || size < sizeof *head || size > KEY_MAX)
        return ami_fail(AM_ERR_ARG, "am_mem_import: %zu bytes cannot be a key", key ? size : 0);
    memcpy(head, key, sizeof *head);
    size_t whole = sizeof *head;
    for (int reach = 0; reach < REACHES; reach++)
        whole += head->part_sizes[reach];
    if (head->checksum != key_checksum(key, size) || whole != size || head->size > PTRDIFF_MAX)
        return ami_fail(AM_ERR_ARG, "am_mem_import: the key is damaged or cut short");
    if (head->version != KEY_VERSION)
        return ami_fail(AM_ERR_ARG, "am_mem_import: the key has version %u, not %d", head->version,
                        KEY_VERSION);
    if (head->job != am->job || head->rank >= (uint32_t)am->size)
        return ami_fail(AM_ERR_ARG, "am_mem_import: the key is from another job or am_init");
    return AM_OK;
}

/* The part of a key that the transport's counterpart made. */
static struct span part_for(const struct transport *via, const struct key_head *head,
                            const char *key)
{
    size_t at = sizeof *head;
    for (int reach = 0; via && reach < (int)via->ops.reach; reach++)
        at += head->part_sizes[reach];
    return (struct span){key + at, via ? head->part_sizes[via->ops.reach] : 0};
}

/* Makes a remote like the model. Its transport, if it names one, imports the key. */
static int create(am_remote_t model, uint64_t address, struct span key, am_remote_t **result)
{
    am_remote_t *remote = malloc(sizeof *remote);
    if (!remote)
        return ami_fail_errno("allocating a remote");
    *remote = model;
    remote->imported = (struct imported){address, .size = remote->size};
    struct link *link = &remote->peer->link;
    /* Both ends must know of a network link, so that they part in good order. */
    int status = remote->via && is_over_network(remote->peer) ? ami_connect(link) : AM_OK;
    if (remote->via && (status == AM_OK || status == AM_AGAIN))
        status = remote->via->ops.import_key(remote->via, link, key, &remote->imported);
    if (status < 0) {
        free(remote);
        return status;
    }

    if (!remote->mapped)
        remote->mapped = remote->imported.mapped;
    remote->references = 1;
    LIST_INSERT_HEAD(&remote->am->memory.remotes, remote, siblings);
    *result = remote;
    return AM_OK;
}

static int import_own(am_mem_t *mem, am_remote_t model, struct span key, am_remote_t **result)
{
    model.mapped = mem->base;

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
    struct peer *peer = peer_of(am, head.rank);
    bool own = peer->link.rank == am->rank;
    am_mem_t *mem = own ? handle_find(&am->memory.handles, head.number) : NULL;
    if (own && (!mem || key_size != mem->key_size || memcmp(key, mem->key, key_size) != 0))
        return ami_fail(AM_ERR_ARG, "am_mem_import: the key is stale; its memory was released");
    if (is_lost(peer))
        return ami_fail(AM_ERR_PEER, "am_mem_import: rank %d has gone", peer->link.rank);
    am_remote_t model = {.size = head.size, peer, am, .number = head.number};
    /* Only device atomics need a transport to reach one's own memory. */
    if (head.size)
        model.via = !own ? peer->link.via : am->routes.device_atomics ? network_of(am) : NULL;
    struct span part = part_for(model.via, &head, key);
    status = own ? import_own(mem, model, part, result) : create(model, head.base, part, result);
    return status < 0 ? ami_fail(status, "am_mem_import from rank %d: %s", peer->link.rank,
                                 am_last_error())
                      : AM_OK;
}

int ami_remote_of_offer(am_t *am, struct peer *peer, uint64_t token, uint64_t address, size_t size,
                        am_remote_t **result)
{
    if (!link_can(&peer->link, LINK_SHARED_MEMORY) || !size || is_lost(peer))
        return ami_fail(AM_ERR_PEER, "rank %d's offer cannot be fetched", peer->link.rank);
    am_remote_t model = {.size = size, peer, am, .offer = token, .via = peer->link.via};
    return create(model, address, (struct span){NULL, 0}, result);
}

static void destroy(am_remote_t *remote)
{
    if (remote->via)
        remote->via->ops.drop_key(&remote->imported);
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
    for (am_remote_t *remote = LIST_FIRST(&am->memory.remotes), *next; remote; remote = next) {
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
    bool passive =
        remote->via && remote->imported.usable && link_can(&remote->peer->link, LINK_PASSIVE_RMA);
    if (!remote->mapped)
        info->needs_poll = AM_POLL_STRIDED | AM_POLL_ATOMIC | (passive ? 0 : AM_POLL_TRANSFER);
    return AM_OK;
}
