/*
 * Regions on a host: allocated memory is mapped, and the kernel copies the rest. Each region has a
 * guard, a word in a file of its owner that holds its number until it is released.
 */
#include "transport/shm/shm.h"

#include <search.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#define GUARD_BLOCK_SIZE ((size_t)64 << 10)
#define GUARDS_IN_BLOCK (GUARD_BLOCK_SIZE / sizeof(uint64_t))

/* A mapping of part of a neighbour's file, which all keys into that part share. */
struct view {
    struct neighbour *owner;
    struct extent extent;
    void *base;
    size_t users;
};

struct import {
    struct view *guards, *window;
    const _Atomic uint64_t *guard;
};

static int add_guard_block(struct shm *shm)
{
    size_t count = shm->guard_block_count;
    _Atomic uint64_t **blocks = realloc(shm->guard_blocks, (count + 1) * sizeof *blocks);
    if (!blocks)
        return ami_fail_errno("shm: registering memory");
    shm->guard_blocks = blocks;
    uint64_t offset = count * GUARD_BLOCK_SIZE;
    int status = ami_shm_file_reserve(shm->guards_fd, offset, GUARD_BLOCK_SIZE);
    if (status == AM_OK)
        status = ami_map_pages(shm->guards_fd, offset, GUARD_BLOCK_SIZE, (void **)&blocks[count]);
    shm->guard_block_count += status == AM_OK;
    return status;
}

void ami_shm_guards_close(struct shm *shm)
{
    for (size_t i = 0; i < shm->guard_block_count; i++)
        munmap(shm->guard_blocks[i], GUARD_BLOCK_SIZE);
    free(shm->guard_blocks);
}

/* The registration is the guard. Only an allocation needs a key. */
int ami_shm_register_memory(struct transport *transport, const struct region *region,
                            void **registration, void *key)
{
    struct shm *shm = (struct shm *)transport;
    uint32_t index = (uint32_t)region->number;
    while (shm->guard_block_count <= index / GUARDS_IN_BLOCK) {
        int status = add_guard_block(shm);
        if (status != AM_OK)
            return status;
    }
    ami_shm_settle_access(shm);
    _Atomic uint64_t *guard = &shm->guard_blocks[index / GUARDS_IN_BLOCK][index % GUARDS_IN_BLOCK];
    atomic_store(guard, region->number);
    *registration = guard;
    if (!region->allocation)
        return 0;
    struct place place = ami_shm_place_of(region->allocation);
    memcpy(key, &place, sizeof place);
    return sizeof place;
}

void ami_shm_deregister_memory(struct transport *transport, void *registration)
{
    _Atomic uint64_t *guard = registration;
    ami_shm_cma_drain((struct shm *)transport, atomic_exchange(guard, 0));
}

static int compare_views(const void *first, const void *second)
{
    const struct view *a = first, *b = second;
    if (a->owner != b->owner)
        return a->owner < b->owner ? -1 : 1;
    return memcmp(&a->extent, &b->extent, sizeof a->extent);
}

static int fail_forged(const struct neighbour *owner)
{
    return ami_fail(AM_ERR_ARG, "the key names memory that rank %d never had", owner->link->rank);
}

static int map_view(struct view *view)
{
    const struct extent *extent = &view->extent;
    struct shared_file file = {view->owner->mailbox->heap.pid, (int32_t)extent->fd, extent->inode};
    int fd;
    int status = ami_shm_file_open(&file, view->owner->link->rank, &fd);
    if (status != AM_OK)
        return status;
    /* Touching a page beyond the end of the file would raise SIGBUS. */
    struct stat about;
    if (fstat(fd, &about) != 0)
        status = ami_fail_errno("shm: measuring a peer's memory");
    else if (extent->offset % (uint64_t)getpagesize() || extent->offset > (uint64_t)about.st_size ||
             extent->size > (uint64_t)about.st_size - extent->offset)
        status = fail_forged(view->owner);
    else
        status = ami_map_pages(fd, extent->offset, extent->size, &view->base);
    close(fd);
    return status;
}

static void close_view(struct view *view)
{
    if (!view || --view->users)
        return;
    tdelete(view, &view->owner->shm->views, compare_views);
    if (view->base)
        munmap(view->base, view->extent.size);
    free(view);
}

static int open_view(struct neighbour *owner, struct extent extent, struct view **result)
{
    struct view wanted = {owner, extent, NULL, 1};
    struct view **found = tfind(&wanted, &owner->shm->views, compare_views);
    if (found) {
        *result = *found;
        (*found)->users++;
        return AM_OK;
    }
    struct view *view = malloc(sizeof *view);
    if (!view)
        return ami_fail_errno("shm: importing a key");
    *view = wanted;
    int status = tsearch(view, &owner->shm->views, compare_views)
                     ? map_view(view)
                     : ami_fail_errno("shm: importing a key");
    if (status == AM_OK)
        *result = view;
    else
        close_view(view);
    return status;
}

static int find_guard(struct neighbour *owner, uint64_t number, struct import *import)
{
    const struct shared_file *file = &owner->mailbox->heap;
    uint32_t index = (uint32_t)number;
    struct extent block = {file->inode, index / GUARDS_IN_BLOCK * GUARD_BLOCK_SIZE,
                           GUARD_BLOCK_SIZE, file->fd};
    int status = open_view(owner, block, &import->guards);
    if (status == AM_OK)
        import->guard = (_Atomic uint64_t *)import->guards->base + index % GUARDS_IN_BLOCK;
    return status;
}

static int map_allocation(struct neighbour *owner, struct span key, struct imported *imported)
{
    struct import *import = imported->key;
    struct place place;
    memcpy(&place, key.data, sizeof place);
    if (place.offset % (uint64_t)getpagesize() || place.offset > place.window.size ||
        imported->size > place.window.size - place.offset)
        return fail_forged(owner);
    int status = open_view(owner, place.window, &import->window);
    if (status == AM_OK)
        imported->mapped = (char *)import->window->base + place.offset;
    return status;
}

static int import_region(struct neighbour *owner, struct span key, struct imported *imported)
{
    struct import *import = imported->key;
    int status = find_guard(owner, imported->number, import);
    if (status != AM_OK)
        return status;
    imported->guard = import->guard;
    if (key.size == sizeof(struct place))
        status = map_allocation(owner, key, imported);
    /* Only now, because a release may have closed the file, which looks like a death. */
    if (atomic_load(import->guard) != imported->number)
        return fail_released(owner);
    imported->usable = imported->mapped || ami_shm_cma_works(owner, imported->address);
    return status;
}

int ami_shm_import_key(struct transport *transport, struct link *link, struct span key,
                       struct imported *imported)
{
    (void)transport;
    if (!imported->number) {
        imported->usable = ami_shm_cma_works(link->context, imported->address);
        return AM_OK;
    }
    imported->key = calloc(1, sizeof(struct import));
    if (!imported->key)
        return ami_fail_errno("shm: importing a key");
    int status = import_region(link->context, key, imported);
    if (status == AM_OK || status == AM_ERR_CONFIG) /* an owner that hides its files can be asked */
        return AM_OK;
    ami_shm_drop_key(imported);
    return status;
}

void ami_shm_drop_key(const struct imported *imported)
{
    struct import *import = imported->key;
    if (import) {
        close_view(import->guards);
        close_view(import->window);
    }
    free(import);
}

int ami_shm_start(struct transport *transport, struct link *link, struct transfer *transfer)
{
    (void)transport;
    const struct import *import = transfer->key;
    return ami_shm_cma_copy(link->context, import ? import->guard : NULL, transfer);
}
