/* This rank's registered memory, and the keys to it. */
#include "am/mem/memory.h"

#include "am/call.h"

#include <stdlib.h>
#include <string.h>

#include <sys/sysinfo.h>
#include <unistd.h>

/* The number of regions that start at or below the address. */
static size_t count_up_to(const am_t *am, const void *address)
{
    size_t low = 0, high = am->memory.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if ((uintptr_t)am->memory.regions[middle]->base <= (uintptr_t)address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Where regions overlap this may miss one, which costs a copy and nothing else. */
am_mem_t *ami_mem_find(const am_t *am, const void *start, size_t size)
{
    size_t count = count_up_to(am, start);
    am_mem_t *mem = count ? am->memory.regions[count - 1] : NULL;
    size_t offset = mem ? (uintptr_t)start - (uintptr_t)mem->base : 0;
    return mem && offset <= mem->size && size <= mem->size - offset ? mem : NULL;
}

void *ami_mem_resolve(void *core, uint64_t number, uint64_t offset, uint64_t size)
{
    return mem_resolve(core, number, offset, size);
}

/* The nearest transport that leads to other ranks, since it may be able to share the pages. */
static struct transport *allocator(const am_t *am)
{
    struct transport *nearest = transport_from(am, REACH_HOST);
    return nearest ? nearest : am->routes.by_reach[REACH_SELF];
}

static void destroy(am_t *am, am_mem_t *mem)
{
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

static int make_key(am_t *am, am_mem_t *mem)
{
    struct key_head head = {.version = KEY_VERSION,
                            .rank = (uint32_t)am->rank,
                            .job = am->job,
                            .number = mem->number,
                            .base = (uintptr_t)mem->base,
                            .size = mem->size};
    const struct region region = {mem->base, mem->size,
                                  mem->allocation.size ? &mem->allocation : NULL};
    char parts[KEY_MAX];
    size_t used = 0;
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

static int enrol(am_t *am, am_mem_t *mem)
{
    mem->am = am;
    mem->number = ami_handle_add(&am->memory.handles, mem);
    am_mem_t **mems =
        mem->number ? realloc(am->memory.regions, am->memory.handles.count * sizeof(am_mem_t *))
                    : NULL;
    if (!mems)
        return ami_fail_errno("registering memory");
    am->memory.regions = mems;
    int status = make_key(am, mem);
    if (status < 0)
        return status;
    size_t at = count_up_to(am, mem->base);
    memmove(mems + at + 1, mems + at, (am->memory.count++ - at) * sizeof(am_mem_t *));
    mems[at] = mem;
    return AM_OK;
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
        status = enrol(am, made);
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
    int status = enrol(am, made);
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
    size_t at = count_up_to(am, mem->base) - 1;
    while (am->memory.regions[at] != mem)
        at--;
    memmove(am->memory.regions + at, am->memory.regions + at + 1,
            (--am->memory.count - at) * sizeof(am_mem_t *));
    if (mem->own_remote) {
        mem->own_remote->mapped = NULL;
        mem->own_remote->stale = true;
        ami_remote_unreference(mem->own_remote);
    }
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
    for (size_t i = 0; i < am->memory.count; i++)
        destroy(am, am->memory.regions[i]);
    free(am->memory.regions);
    free(am->memory.handles.all);
}
