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
    size_t whole = sizeof *head + head->read_only_count * sizeof(struct range);
    for (int reach = 0; reach < REACHES; reach++)
        whole += head->part_sizes[reach];
    if (head->checksum != key_checksum(key, size) || whole != size || head->size > PTRDIFF_MAX ||
        !head->number)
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
    size_t at = sizeof *head + head->read_only_count * sizeof(struct range);
    for (int reach = 0; via && reach < (int)via->ops.reach; reach++)
        at += head->part_sizes[reach];
    return (struct span){key + at, via ? head->part_sizes[via->ops.reach] : 0};
}

/* Makes a remote like the model, and not bound. */
static int create(const am_remote_t *model, const void *read_only, struct span part,
                  struct span atomics_part, am_remote_t **result)
{
    size_t ranges_size = model->read_only_count * sizeof(struct range);
    am_remote_t *remote = malloc(sizeof *remote + ranges_size + part.size + atomics_part.size);
    if (!remote)
        return ami_fail(AM_ERR_NOMEM, "allocating a remote: %m");
    *remote = *model;
    remote->guard = &remote->own_guard;
    atomic_init(&remote->own_guard, ~remote->number);
    remote->has_caveats = remote->is_sibling || remote->read_only_count;
    remote->part_size = (uint16_t)part.size;
    if (ranges_size)
        memcpy(remote->read_only, read_only, ranges_size);
    if (part.size)
        memcpy(remote->read_only + remote->read_only_count, part.data, part.size);
    remote->atomics_part_size = (uint16_t)atomics_part.size;
    if (atomics_part.size)
        memcpy((char *)remote->read_only + ranges_size + part.size, atomics_part.data,
               atomics_part.size);
    remote->references = 1;
    LIST_INSERT_HEAD(&remote->am->memory.remotes, remote, entry);
    *result = remote;
    return AM_OK;
}

/* The transport that imports the key, or NULL. */
static struct transport *importer(const am_t *am, int rank, size_t size)
{
    return size && rank != am->rank ? route_to(am, rank) : NULL;
}

static int import_for_atomics(am_remote_t *remote, struct link *link, struct imported imported)
{
    if (!remote->atomics_part_size || remote->atomics_key)
        return AM_OK;
    struct transport *device = network_of(remote->am);
    const char *parts = (const char *)(remote->read_only + remote->read_only_count);
    struct span part = {parts + remote->part_size, remote->atomics_part_size};
    int status = device->ops.import_key(device, link, part, &imported);
    remote->atomics_key = imported.key;
    return status;
}

int ami_remote_bind(am_remote_t *remote)
{
    if (remote->peer)
        return AM_OK;
    struct peer *peer = peer_of(remote->am, remote->rank);
    struct transport *via = importer(remote->am, remote->rank, remote->size);
    if (is_lost(peer))
        return is_gone(peer) ? ami_fail_gone(remote->am, peer)
                             : ami_fail(AM_ERR_PEER, "rank %d has gone", remote->rank);
    struct imported imported = {
        .address = remote->imported.address, .size = remote->size, .number = remote->number};
    struct span part = {remote->read_only + remote->read_only_count, remote->part_size};
    int status = import_for_atomics(remote, &peer->link, imported);
    if (status < 0)
        return status;
    /* Both ends must know of a network link, so that they part in good order. */
    status = via && is_over_network(peer) ? ami_connect(&peer->link) : AM_OK;
    if (via && (status == AM_OK || status == AM_AGAIN))
        status = via->ops.import_key(via, &peer->link, part, &imported);
    if (status < 0)
        return status;
    remote->peer = peer;
    remote->via = via;
    remote->imported = imported;
    remote->mapped =
        remote->rank == remote->am->rank ? (char *)(uintptr_t)imported.address : imported.mapped;
    atomic_init(&remote->own_guard, remote->number);
    if (imported.guard)
        remote->guard = imported.guard;
    return AM_OK;
}

static int bind_or_drop(am_remote_t **remote)
{
    int status = ami_remote_bind(*remote);
    if (status < 0) {
        ami_remote_unreference(*remote);
        *remote = NULL;
    }
    return status;
}

static int create_from_key(am_t *am, const struct key_head *head, const char *key,
                           am_remote_t **result)
{
    int rank = (int)head->rank;
    am_remote_t model = {.number = head->number,
                         .size = head->size,
                         .am = am,
                         .is_sibling = rank != am->rank && head->pid == (uint32_t)am->pid &&
                                       host_of(am, rank) == host_of(am, am->rank),
                         .is_served = head->is_served,
                         .device_atomics = am->routes.device_atomics && head->part_sizes[REACH_ANY],
                         .read_only_count = head->read_only_count,
                         .rank = rank,
                         .imported.address = head->base};
    return create(&model, key + sizeof *head, part_for(importer(am, rank, head->size), head, key),
                  part_for(atomics_route_to(am, rank), head, key), result);
}

static int share_own(am_t *am, const struct key_head *head, struct span key, am_remote_t **result)
{
    am_mem_t *mem = handle_find(&am->memory.handles, head->number);
    if (!mem || key.size != mem->key_size || memcmp(key.data, mem->key, key.size) != 0)
        return ami_fail(AM_ERR_ARG, "am_mem_import: the key is stale; its memory was released");
    am_remote_t *own = mem->own_remote;
    int status = own ? AM_OK : create_from_key(am, head, key.data, &own);
    if (status != AM_OK)
        return status;
    if ((status = ami_remote_bind(own)) != AM_OK) { /* which only a new one can fail */
        ami_remote_unreference(own);
        return status;
    }
    own->references++;
    *result = mem->own_remote = own;
    return AM_OK;
}

int ami_remote_create(am_t *am, const void *key, size_t key_size, am_remote_t **result)
{
    struct key_head head;
    int status = read_key(am, key, key_size, &head);
    if (status < 0)
        return status;
    if (is_lost(peer_at(am, (int)head.rank)))
        return ami_fail(AM_ERR_PEER, "am_mem_import: rank %u has gone", head.rank);
    return (int)head.rank == am->rank ? share_own(am, &head, (struct span){key, key_size}, result)
                                      : create_from_key(am, &head, key, result);
}

int ami_remote_import(am_t *am, const void *key, size_t key_size, am_remote_t **result)
{
    int status = ami_remote_create(am, key, key_size, result);
    return status == AM_OK ? bind_or_drop(result) : status;
}

int ami_remote_of_offer(am_t *am, struct peer *peer, uint64_t token, uint64_t address, size_t size,
                        am_remote_t **result)
{
    if (!link_can(&peer->link, LINK_SHARED_MEMORY) || !size || peer->link.rank == am->rank)
        return ami_fail(AM_ERR_PEER, "rank %d's offer cannot be fetched", peer->link.rank);
    am_remote_t model = {.size = size,
                         .am = am,
                         .rank = peer->link.rank,
                         .offer = token,
                         .imported.address = address};
    int status = create(&model, NULL, (struct span){NULL, 0}, (struct span){NULL, 0}, result);
    return status == AM_OK ? bind_or_drop(result) : status;
}

void ami_remote_revoke(am_remote_t *remote)
{
    atomic_init(&remote->own_guard, 0);
    remote->mapped = NULL;
    ami_remote_unreference(remote);
}

static void destroy(am_remote_t *remote)
{
    if (remote->via)
        remote->via->ops.drop_key(&remote->imported);
    if (remote->atomics_key)
        network_of(remote->am)->ops.drop_key(&(struct imported){.key = remote->atomics_key});
    free(remote);
}

void ami_remote_unreference(am_remote_t *remote)
{
    if (--remote->references)
        return;
    LIST_REMOVE(remote, entry);
    destroy(remote);
}

void ami_remotes_destroy(am_t *am)
{
    for (am_remote_t *remote = LIST_FIRST(&am->memory.remotes), *next; remote; remote = next) {
        next = LIST_NEXT(remote, entry);
        destroy(remote);
    }
}

/* Whether binding would open a link, which only an operation may do. */
static bool is_out_of_touch(const am_remote_t *remote)
{
    return !remote->peer &&
           !(route_to(remote->am, remote->rank)->caps.flags & LINK_SHARED_MEMORY) &&
           link_state(&peer_at(remote->am, remote->rank)->link) == LINK_IDLE;
}

int am_mem_import(am_t *am, const void *key, size_t key_size, am_remote_t **remote)
{
    ENTER(am);
    if (!remote)
        return ami_fail(AM_ERR_ARG, "am_mem_import: remote is NULL");
    am_remote_t *made;
    int status = ami_remote_create(am, key, key_size, &made);
    if (status != AM_OK)
        return status;
    int rank = made->rank;
    if (!is_out_of_touch(made) && (status = bind_or_drop(&made)) < 0)
        return ami_fail(status, "am_mem_import from rank %d: %s", rank, am_last_error());
    *remote = made;
    return AM_OK;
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

/* Making a link needs the owner's calls, and so does attaching to one. */
static bool has_passive_atomics(const am_remote_t *remote)
{
    am_t *am = remote->am;
    if (!remote->device_atomics || !remote->peer)
        return remote->mapped;
    if (!remote->atomics_key || !(network_of(am)->caps.flags & LINK_PASSIVE_RMA))
        return !remote->atomics_key && is_passive(remote);
    return remote->rank == am->rank || (size_t)am->size <= am->settings.connect_limit ||
           (remote->made_atomic &&
            network_of(am)->ops.attach(network_of(am), &remote->peer->link) == AM_OK);
}

int am_remote_info(const am_remote_t *remote, am_remote_info_t *info)
{
    if (!remote || !info)
        return ami_fail(AM_ERR_ARG, "am_remote_info: remote or info is NULL");
    ENTER_AS(remote->am, __func__, 0);
    int status = is_out_of_touch(remote) ? AM_OK : ami_remote_bind((am_remote_t *)remote);
    if (status < 0 && status != AM_ERR_ARG && status != AM_ERR_PEER) /* those have no address */
        return ami_fail(status, "am_remote_info on rank %d: %s", remote->rank, am_last_error());
    *info = (am_remote_info_t){.rank = remote->rank,
                               .size = remote->size,
                               .address = is_current(remote) ? remote->mapped : NULL};
    if (!remote->mapped && !remote->is_served)
        info->needs_poll =
            AM_POLL_ATOMIC | (is_passive(remote) ? 0 : AM_POLL_TRANSFER | AM_POLL_STRIDED);
    if (!has_passive_atomics(remote) && !remote->is_served)
        info->needs_poll |= AM_POLL_ATOMIC | AM_POLL_ATOMIC64;
    return AM_OK;
}
