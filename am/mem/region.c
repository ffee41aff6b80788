/* This rank's registered memory, and the keys to it. */
#include "am/mem/memory.h"

#include "am/call.h"
#include "base/checker.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysinfo.h>
#include <unistd.h>

static int compare_regions(const void *first, const void *second)
{
    const am_mem_t *a = first, *b = second;
    if (a->base != b->base)
        return (uintptr_t)a->base < (uintptr_t)b->base ? -1 : 1;
    if (a->size != b->size)
        return a->size < b->size ? -1 : 1;
    return (a->number > b->number) - (a->number < b->number);
}

/* These two compare a span with a region, and call a match equal. */
static int compare_if_outside(const void *wanted, const void *region)
{
    const struct span *span = wanted;
    const am_mem_t *mem = region;
    if ((uintptr_t)span->data < (uintptr_t)mem->base)
        return -1;
    size_t offset = (uintptr_t)span->data - (uintptr_t)mem->base;
    return offset > mem->size || span->size > mem->size - offset;
}

static int compare_if_apart(const void *wanted, const void *region)
{
    const struct span *span = wanted;
    const am_mem_t *mem = region;
    if (overlaps(*span, mem->base, mem->size))
        return 0;
    return (uintptr_t)span->data < (uintptr_t)mem->base ? -1 : 1;
}

static void **tree_of(am_t *am, const am_mem_t *mem)
{
    return mem->allocation.size ? &am->memory.allocated : &am->memory.registered;
}

/* Where the user's regions overlap this may miss one, which costs a copy and nothing else. */
am_mem_t *ami_mem_find(const am_t *am, const void *start, size_t size)
{
    struct span span = {start, size};
    am_mem_t **found = tfind(&span, &am->memory.allocated, compare_if_outside);
    if (!found)
        found = tfind(&span, &am->memory.registered, compare_if_outside);
    return found ? *found : NULL;
}

bool ami_mem_touches_allocation(const am_t *am, const void *start, size_t size)
{
    return size && tfind(&(struct span){start, size}, &am->memory.allocated, compare_if_apart);
}

void *ami_mem_resolve(void *core, uint64_t number, uint64_t offset, uint64_t size)
{
    return mem_resolve(core, number, offset, size);
}

void ami_mem_hold(void *core, uint64_t number, bool held)
{
    am_mem_t *mem = handle_find(&((am_t *)core)->memory.handles, number);
    if (mem) /* am_finalize releases even what is held */
        mem->operations += held ? 1 : (size_t)-1;
}

/* The nearest transport that leads to other ranks, since it may be able to share the pages. */
static struct transport *allocator(const am_t *am)
{
    struct transport *nearest = transport_from(am, REACH_HOST);
    return nearest ? nearest : am->routes.by_reach[REACH_SELF];
}

static void destroy(am_t *am, am_mem_t *mem)
{
    tdelete(mem, tree_of(am, mem), compare_regions);
    FOR_EACH_TRANSPORT (am, transport)
        if (mem->registrations[transport->ops.reach])
            transport->ops.deregister_memory(transport, mem->registrations[transport->ops.reach]);
    if (mem->allocation.size)
        allocator(am)->ops.deallocate(allocator(am), &mem->allocation);
    if (mem->number)
        ami_handle_remove(&am->memory.handles, mem->number);
    free(mem->key);
    free(mem);
}

static int make_key(am_t *am, am_mem_t *mem, const struct protection *protection)
{
    struct key_head head = {.version = KEY_VERSION,
                            .rank = (uint32_t)am->rank,
                            .job = am->job,
                            .number = mem->number,
                            .base = (uintptr_t)mem->base,
                            .size = mem->size,
                            .pid = (uint32_t)am->pid,
                            .read_only_count = (uint16_t)protection->count,
                            .is_served = am->settings.threads == THREADS_PROGRESS};
    const struct range *first = protection->read_only;
    const struct region region = {.base = mem->base,
                                  .size = mem->size,
                                  .allocation = mem->allocation.size ? &mem->allocation : NULL,
                                  .writable = first->end - first->start < mem->size,
                                  .number = mem->number};
    char parts[KEY_MAX];
    size_t used = protection->count * sizeof *first;
    memcpy(parts, first, used);
    FOR_EACH_TRANSPORT (am, transport) {
        void **registration = &mem->registrations[transport->ops.reach];
        int size = mem->size ? transport->ops.register_memory(transport, &region, registration,
                                                              parts + used)
                             : 0;
        if (size < 0)
            return size;
        used += head.part_sizes[transport->ops.reach] = (uint16_t)size;
    }
    mem->key_size = sizeof head + used;
    mem->key = malloc(mem->key_size);
    if (!mem->key)
        return ami_fail_errno("allocating a memory key");
    *mem->key = head;
    memcpy(mem->key + 1, parts, used);
    mem->key->checksum = key_checksum(mem->key, mem->key_size);
    return AM_OK;
}

static int enrol(am_t *am, am_mem_t *mem, const struct protection *protection)
{
    mem->am = am;
    mem->number = ami_handle_add(&am->memory.handles, mem);
    if (!mem->number || !tsearch(mem, tree_of(am, mem), compare_regions))
        return ami_fail_errno("registering memory");
    return make_key(am, mem, protection);
}

static int allocate(am_t *am, size_t size, struct allocation *allocation)
{
    /* Shared pages are allocated at once, and too many would wake the out-of-memory killer. */
    struct sysinfo machine;
    if (size > PTRDIFF_MAX ||
        (sysinfo(&machine) == 0 && size / machine.mem_unit > machine.totalram + machine.totalswap))
        return ami_fail(AM_ERR_NOMEM, "am_mem_alloc: %zu bytes are more than this host has", size);
    size_t page = (size_t)getpagesize();
    size = size ? (size + page - 1) / page * page : page;
    return allocator(am)->ops.allocate(allocator(am), size, allocation);
}

int am_mem_alloc(am_t *am, size_t size, void **base, am_mem_t **mem)
{
    ENTER(am);
    if (!base || !mem)
        return ami_fail(AM_ERR_ARG, "am_mem_alloc: base or mem is NULL");
    am_mem_t *made = calloc(1, sizeof *made);
    if (!made)
        return ami_fail_errno(__func__);
    int status = allocate(am, size, &made->allocation);
    made->base = made->allocation.base;
    made->size = size;
    if (status == AM_OK)
        status = enrol(am, made, &(struct protection){0});
    if (status < 0) {
        destroy(am, made);
        return status;
    }
    *base = made->base;
    *mem = made;
    return AM_OK;
}

int am_mem_register(am_t *am, void *base, size_t size, am_mem_t **mem)
{
    ENTER(am);
    if (!mem || (!base && size))
        return ami_fail(AM_ERR_ARG, "am_mem_register: base or mem is NULL");
    if (size > PTRDIFF_MAX || (uintptr_t)base + size < size)
        return ami_fail(AM_ERR_ARG, "am_mem_register: no buffer has %zu bytes", size);
    am_mem_t *made = calloc(1, sizeof *made);
    if (!made)
        return ami_fail_errno(__func__);
    made->base = base ? base : (char *)made; /* so that an empty range has an address too */
    made->size = size;
    ami_checker_mark_written(base, size); /* from now on, a put may land unseen */
    struct protection protection = {0};
    int status = ami_find_protection(base, size, &protection);
    if (status == AM_OK)
        status = enrol(am, made, &protection);
    if (status < 0)
        destroy(am, made);
    else
        *mem = made;
    return status;
}

/* An operation counts in one region at most, but allocated memory must outlast any use. */
static bool is_needed(const am_t *am, const am_mem_t *mem)
{
    if (mem->operations || !mem->allocation.size)
        return mem->operations;
    return am->upcalls->uses(am, (struct span){mem->base, mem->size});
}

int am_mem_release(am_t *am, am_mem_t *mem)
{
    ENTER(am);
    if (!mem || mem->am != am)
        return ami_fail(AM_ERR_ARG, "am_mem_release: mem is NULL, or belongs to another am_t");
    if (is_needed(am, mem))
        return ami_fail(AM_ERR_STATE, "am_mem_release: unfinished operations use this memory; wait "
                                      "for their counters, or call am_quiesce");
    if (mem->own_remote)
        ami_remote_revoke(mem->own_remote);
    destroy(am, mem);
    return AM_OK;
}

int am_mem_export(const am_mem_t *mem, const void **key, size_t *key_size)
{
    if (!mem || !key || !key_size)
        return ami_fail(AM_ERR_ARG, "am_mem_export: mem, key or key_size is NULL");
    *key = mem->key;
    *key_size = mem->key_size;
    return AM_OK;
}

void ami_memory_destroy(am_t *am)
{
    ami_remotes_destroy(am);
    for (uint32_t i = 0; i < am->memory.handles.count; i++)
        if (am->memory.handles.all[i].object)
            destroy(am, am->memory.handles.all[i].object);
    free(am->memory.handles.all);
    am->memory.handles = (struct handle_table){0};
}
