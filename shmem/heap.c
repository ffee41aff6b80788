/*
 * The symmetric heap. Every PE makes the same calls, and so comes to the same offsets. The records
 * are in private memory, out of the reach of a stray put. Shared memory is committed when it is
 * allocated, so the heap starts empty and grows by segments.
 */
#include "shmem/memory.h"

#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <sys/sysinfo.h>

#define BLOCK_ALIGNMENT 64 /* so that no two blocks share a cache line */
#define SEGMENT_ALIGNMENT ((size_t)2 << 20)
#define SEGMENT_SIZE_LEAST ((size_t)8 << 20)
#define REQUEST_MAX ((size_t)1 << 46)

struct block {
    char *start;
    size_t size;
    size_t used;                  /* the bytes that were asked for; 0 if it is free */
    size_t alignment;             /* of its segment, on every PE */
    struct block *before, *after; /* in its segment */
    LIST_ENTRY(block) entry;      /* among the free ones */
};

static struct heap {
    size_t limit, used, committed;
    void *in_use; /* a tree, by address */
    LIST_HEAD(, block) free;
    bool debug;
} heap;

/* Half of the host's memory, divided among its PEs. */
static size_t default_limit(void)
{
    struct sysinfo machine;
    am_rank_info_t own, other;
    size_t sharers = 1;
    if (sysinfo(&machine) != 0 || am_rank_info(amsh_job.am, amsh_job.me, &own) < 0)
        return REQUEST_MAX;
    for (int pe = 0; pe < amsh_job.size; pe++)
        sharers += pe != amsh_job.me && am_rank_info(amsh_job.am, pe, &other) >= 0 &&
                   other.host_index == own.host_index;
    return machine.totalram * machine.mem_unit / 2 / sharers;
}

void amsh_heap_open(const char *call, struct environment environment)
{
    size_t own = environment.heap_limit == SIZE_MAX ? default_limit() : environment.heap_limit;
    uint64_t least = ~smaller(own, REQUEST_MAX);
    amsh_agree(call, &least, 1);
    heap = (struct heap){.limit = ~least, .debug = environment.debug && amsh_job.me == 0};
    if (heap.debug)
        fprintf(stderr, "libam-shmem: %d PEs, each with a heap of up to %zu bytes\n", amsh_job.size,
                heap.limit);
}

void amsh_heap_close(void)
{
    tdestroy(heap.in_use, free);
    for (struct block *block = LIST_FIRST(&heap.free), *next; block; block = next) {
        next = LIST_NEXT(block, entry);
        free(block);
    }
    heap = (struct heap){0};
}

static int by_address(const void *first, const void *second)
{
    const struct block *a = first, *b = second;
    return ((uintptr_t)a->start > (uintptr_t)b->start) -
           ((uintptr_t)a->start < (uintptr_t)b->start);
}

static size_t padding(const void *start, size_t alignment)
{
    return -(uintptr_t)start & (alignment - 1);
}

static struct block *add_segment(const char *call, size_t size, size_t alignment)
{
    am_mem_t *mem = NULL;
    void *pages = NULL;
    if (am_mem_alloc(amsh_job.am, size + alignment, &pages, &mem) < 0 && heap.debug)
        fprintf(stderr, "libam-shmem: %s: %s\n", call, am_last_error());
    size_t start = padding(pages, alignment);
    char *base = mem ? (char *)pages + start : NULL;
    if (!amsh_segment_add(call, mem, start, base, size))
        return NULL;
    heap.committed += size;
    if (heap.debug)
        fprintf(stderr, "libam-shmem: %s: the heap grows to %zu bytes\n", call, heap.committed);
    struct block *block = amsh_allocate(call, 1, sizeof *block);
    *block = (struct block){.start = base, .size = size, .alignment = alignment};
    LIST_INSERT_HEAD(&heap.free, block, entry);
    return block;
}

/* The heap doubles, so that segments stay few, but not beyond what its limit can use. */
static struct block *grow(const char *call, size_t size, size_t alignment)
{
    size_t ample = smaller(larger(heap.committed, SEGMENT_SIZE_LEAST), heap.limit - heap.used);
    alignment = larger(alignment, SEGMENT_ALIGNMENT);
    struct block *block = NULL;
    if (ample > size)
        block = add_segment(call, round_up(ample, SEGMENT_ALIGNMENT), alignment);
    return block ? block : add_segment(call, round_up(size, SEGMENT_ALIGNMENT), alignment);
}

/* Leaves the block so many bytes, and returns the rest as a free block. */
static struct block *split(const char *call, struct block *block, size_t size)
{
    struct block *rest = amsh_allocate(call, 1, sizeof *rest);
    *rest = (struct block){.start = block->start + size,
                           .size = block->size - size,
                           .alignment = block->alignment,
                           .before = block,
                           .after = block->after};
    if (rest->after)
        rest->after->before = rest;
    block->after = rest;
    block->size = size;
    LIST_INSERT_HEAD(&heap.free, rest, entry);
    return rest;
}

static size_t free_after(const struct block *block)
{
    return block->after && !block->after->used ? block->after->size : 0;
}

static void absorb_free_successor(struct block *block)
{
    struct block *next = block->after;
    if (!next || next->used)
        return;
    block->size += next->size;
    block->after = next->after;
    if (block->after)
        block->after->before = block;
    LIST_REMOVE(next, entry);
    free(next);
}

/* The block, with the free space after it, has room. */
static void resize(const char *call, struct block *block, size_t used)
{
    absorb_free_successor(block);
    heap.used += used - block->used;
    block->used = used;
    if (block->size > round_up(used, BLOCK_ALIGNMENT))
        split(call, block, round_up(used, BLOCK_ALIGNMENT));
}

static void *take(const char *call, size_t size, size_t alignment)
{
    if (size > heap.limit - heap.used || alignment > REQUEST_MAX) {
        if (heap.debug)
            fprintf(stderr, "libam-shmem: %s: %zu more bytes exceed SHMEM_SYMMETRIC_SIZE, %zu\n",
                    call, size, heap.limit);
        return NULL;
    }
    struct block *block;
    LIST_FOREACH (block, &heap.free, entry)
        if (alignment <= block->alignment && padding(block->start, alignment) + size <= block->size)
            break;
    if (!block && !(block = grow(call, size, alignment)))
        return NULL;
    if (padding(block->start, alignment))
        block = split(call, block, padding(block->start, alignment));
    LIST_REMOVE(block, entry);
    resize(call, block, size);
    if (!tsearch(block, &heap.in_use, by_address))
        amsh_fail(call, "out of private memory");
    return block->start;
}

static struct block *block_at(const char *call, void *pointer)
{
    struct block **found = tfind(&(struct block){.start = pointer}, &heap.in_use, by_address);
    if (!found)
        amsh_fail(call, "%p is not from shmem_malloc, or has been freed", pointer);
    return *found;
}

static void give_back(struct block *block)
{
    tdelete(block, &heap.in_use, by_address);
    heap.used -= block->used;
    block->used = 0;
    LIST_INSERT_HEAD(&heap.free, block, entry);
    absorb_free_successor(block);
    if (block->before && !block->before->used)
        absorb_free_successor(block->before);
}

/* A barrier that also finds PEs whose heaps would come to differ. */
static void begin(const char *call, const void *pointer, size_t size, size_t alignment)
{
    require_initialised(call);
    pshmem_quiet();
    struct place place = find_place(pointer, 1);
    uint64_t arguments[] = {size, alignment, place.offset,
                            place.segment ? (size_t)(place.segment - amsh_symmetric.segments) : 0};
    if (!amsh_agree(call, arguments, sizeof arguments / sizeof *arguments))
        amsh_fail(call, "the PEs passed different arguments; this one's size is %zu", size);
}

static void *end(const char *call, void *result)
{
    AWAIT(call, am_barrier(amsh_job.am));
    return result;
}

static void *allocate(const char *call, size_t size, size_t alignment, bool zeroed)
{
    if (size == 0)
        return NULL;
    if (alignment == 0 || alignment & (alignment - 1))
        return NULL;
    begin(call, NULL, size, alignment);
    void *result = take(call, size, larger(alignment, BLOCK_ALIGNMENT));
    if (result && zeroed)
        memset(result, 0, size);
    return end(call, result);
}

static void release(const char *call, void *pointer)
{
    if (!pointer)
        return;
    begin(call, pointer, 0, 0);
    give_back(block_at(call, pointer));
}

static void *reallocate(const char *call, void *pointer, size_t size)
{
    if (!pointer)
        return allocate(call, size, 1, false);
    if (size == 0) {
        release(call, pointer);
        return NULL;
    }
    begin(call, pointer, size, 0);
    struct block *block = block_at(call, pointer);
    if (size <= block->size + free_after(block) && size <= heap.limit - heap.used + block->used) {
        resize(call, block, size);
        return end(call, pointer);
    }
    heap.used -= block->used; /* the old copy does not count against the limit */
    void *moved = take(call, size, BLOCK_ALIGNMENT);
    heap.used += block->used;
    if (moved) {
        memcpy(moved, pointer, block->used);
        give_back(block);
    }
    return end(call, moved);
}

ROUTINE(void *, shmem_malloc, size_t size)
{
    return allocate(CALL, size, 1, false);
}

/* Every block suits atomics and signals equally well. */
ROUTINE(void *, shmem_malloc_with_hints, size_t size, long hints)
{
    (void)hints;
    return allocate(CALL, size, 1, false);
}

ROUTINE(void *, shmem_calloc, size_t count, size_t size)
{
    return allocate(CALL, bytes_of(count, size), 1, true);
}

ROUTINE(void *, shmem_align, size_t alignment, size_t size)
{
    return allocate(CALL, size, alignment, false);
}

ROUTINE(void *, shmem_realloc, void *ptr, size_t size)
{
    return reallocate(CALL, ptr, size);
}

ROUTINE(void, shmem_free, void *ptr)
{
    release(CALL, ptr);
}

ROUTINE(void *, shmalloc, size_t size)
{
    return allocate(CALL, size, 1, false);
}

ROUTINE(void *, shmemalign, size_t alignment, size_t size)
{
    return allocate(CALL, size, alignment, false);
}

ROUTINE(void *, shrealloc, void *ptr, size_t size)
{
    return reallocate(CALL, ptr, size);
}

ROUTINE(void, shfree, void *ptr)
{
    release(CALL, ptr);
}
