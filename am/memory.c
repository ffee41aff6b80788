/* This rank's registered memory, and the keys to it. */
#include "am/memory.h"

#include "am/operation.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>
#include <unistd.h>

/* The number of regions that start at or below the address. */
static size_t count_up_to(const am_t *am, const void *address)
{
    size_t low = 0, high = am->mem_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if ((uintptr_t)am->mems[middle]->base <= (uintptr_t)address)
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
    am_mem_t *mem = count ? am->mems[count - 1] : NULL;
    size_t offset = mem ? (uintptr_t)start - (uintptr_t)mem->base : 0;
    return mem && offset <= mem->size && size <= mem->size - offset ? mem : NULL;
}

void *ami_mem_resolve(void *core, uint64_t number, uint64_t offset, uint64_t size)
{
    return mem_resolve(core, number, offset, size);
}

static void destroy(am_t *am, am_mem_t *mem)
{
    if (mem->registration)
        am->network->ops->memory->deregister_memory(am->network, mem->registration);
    if (mem->allocation.size && am->local)
        am->local->ops->memory->deallocate(am->local, &mem->allocation);
    else if (mem->allocation.size)
        munmap(mem->allocation.base, mem->allocation.size);
    if (mem->number)
        ami_slots_remove(&am->mem_slots, mem->number);
    free(mem->key);
    free(mem);
}

static int make_key(am_t *am, am_mem_t *mem)
{
    const struct memory_ops *network = am->network && mem->size ? am->network->ops->memory : NULL;
    char theirs[NETWORK_KEY_MAX];
    int their_size = network ? network->register_memory(am->network, mem->base, mem->size,
                                                        &mem->registration, theirs)
                             : 0;
    if (their_size < 0)
        return their_size;
    mem->key_size = sizeof *mem->key + (size_t)their_size;
    mem->key = malloc(mem->key_size);
    if (!mem->key)
        return ami_fail_errno("allocating a memory key");
    *mem->key = (struct key_head){
        .version = KEY_VERSION,
        .rank = (uint32_t)am->rank,
        .job = am->job,
        .number = mem->number,
        .base = (uintptr_t)mem->base,
        .size = mem->size,
        .offset = am->local && mem->allocation.size ? mem->allocation.offset : NOT_MAPPABLE,
    };
    memcpy(mem->key + 1, theirs, (size_t)their_size);
    mem->key->checksum = key_checksum(mem->key, mem->key_size);
    return AM_OK;
}

static int enrol(am_t *am, am_mem_t *mem)
{
    mem->am = am;
    mem->number = ami_slots_add(&am->mem_slots, mem);
    am_mem_t **mems =
        mem->number ? realloc(am->mems, am->mem_slots.count * sizeof(am_mem_t *)) : NULL;
    if (!mems)
        return ami_fail_errno("registering memory");
    am->mems = mems;
    int status = make_key(am, mem);
    if (status < 0)
        return status;
    size_t at = count_up_to(am, mem->base);
    memmove(mems + at + 1, mems + at, (am->mem_count++ - at) * sizeof(am_mem_t *));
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
    if (am->local)
        return am->local->ops->memory->allocate(am->local, size, allocation);
    void *base = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (base == MAP_FAILED)
        return ami_fail_errno("am_mem_alloc");
    *allocation = (struct allocation){base, size, 0};
    return AM_OK;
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
static bool is_in_use(const am_t *am, const am_mem_t *mem)
{
    if (mem->operations || !mem->allocation.size)
        return mem->operations;
    struct span region = {mem->base, mem->size};
    for (uint32_t i = 0; i < am->operations.count; i++) {
        const struct operation *operation = am->operations.all[i].object;
        if (operation && overlaps(region, operation->transfer.local, operation->transfer.size))
            return true;
    }
    return am->extensions->uses(am, region);
}

int am_mem_release(am_t *am, am_mem_t *mem)
{
    ENTER(am);
    if (!mem || mem->am != am)
        return ami_fail(AM_ERR_ARG, "am_mem_release: mem is NULL, or belongs to another am_t");
    if (is_in_use(am, mem))
        return ami_fail(AM_ERR_STATE, "am_mem_release: unfinished operations use this memory; wait "
                                      "for their counters, or call am_quiesce");
    size_t at = count_up_to(am, mem->base) - 1;
    while (am->mems[at] != mem)
        at--;
    memmove(am->mems + at, am->mems + at + 1, (--am->mem_count - at) * sizeof(am_mem_t *));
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
    for (size_t i = 0; i < am->mem_count; i++)
        destroy(am, am->mems[i]);
    free(am->mems);
    free(am->mem_slots.all);
}
