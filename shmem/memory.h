/*
 * Symmetric memory is a few segments, numbered alike on all PEs: the program's variables, and then
 * the parts of the heap. An object has the same offset in its segment on every PE.
 */
#ifndef SHMEM_MEMORY_H
#define SHMEM_MEMORY_H

#include "shmem/runtime.h"

#define SEGMENTS_MAX 48

/* The way to one PE's copy of a segment, other than by loads and stores. */
struct window {
    am_remote_t *remote;
    size_t start;    /* of the segment, in the remote */
    bool is_passive; /* a get needs no help from that PE */
};

struct segment {
    char *base;
    _Atomic size_t size; /* 0 ends the table */
    char **mapped;       /* for each PE: where this process has its copy, or NULL */
    struct window *windows;
};

/* A symmetric address, as every PE understands it. */
struct place {
    const struct segment *segment;
    size_t offset;
};

#pragma GCC visibility push(hidden)

/* segments.c writes this. */
extern struct symmetric {
    _Atomic bool has_unmapped;              /* some PE is reached by messages */
    _Atomic bool has_partly_mapped;         /* and one of those by stores as well */
    _Atomic(const struct segment *) newest; /* it is the largest, so it is tried first */
    struct segment segments[SEGMENTS_MAX + 1];
} amsh_symmetric;

/* segments.c */
/*
 * Collective: adds the size bytes at base, which are the part of mem from start on. Returns false
 * on all PEs, and releases mem, if it is NULL on any.
 */
bool amsh_segment_add(const char *call, am_mem_t *mem, size_t start, char *base, size_t size);
void amsh_segments_close(void);
/* Ends the job unless the range is symmetric. */
struct place amsh_place(const char *call, const void *address, size_t size);
/* Collective: the greatest of each value. Returns whether all PEs gave the same. */
bool amsh_agree(const char *call, uint64_t *values, size_t count);

/* variables.c */
void amsh_variables_open(const char *call);
void amsh_variables_close(const char *call);
/* Whether the range is among the program's constants, which are the same on every PE. */
bool amsh_is_constant(const void *address, size_t size);

/* heap.c */
void amsh_heap_open(const char *call, struct environment environment);
void amsh_heap_close(void);

#pragma GCC visibility pop

static inline size_t size_of(const struct segment *segment)
{
    /* Acquire: pairs with the release in amsh_segment_add. */
    return atomic_load_explicit(&segment->size, memory_order_acquire);
}

/* Its segment is NULL unless the whole range is symmetric. */
ALWAYS_INLINE struct place find_place(const void *address, size_t size)
{
    /* Relaxed: size_of orders the rest, and any segment is a valid first guess. */
    const struct segment *at = atomic_load_explicit(&amsh_symmetric.newest, memory_order_relaxed);
    size_t room = size_of(at), offset = (uintptr_t)address - (uintptr_t)at->base;
    if (unlikely(offset >= room)) {
        for (at = amsh_symmetric.segments; likely(room = size_of(at)); at++)
            if ((offset = (uintptr_t)address - (uintptr_t)at->base) < room)
                break;
        if (unlikely(!room))
            return (struct place){NULL, 0};
    }
    return (struct place){likely(size <= room - offset) ? at : NULL, offset};
}

/* Where this process can load and store a PE's copy of the range. NULL also if that is invalid. */
ALWAYS_INLINE char *find_mapped(const void *address, size_t size, int pe)
{
    struct place place = find_place(address, size);
    if (unlikely(!place.segment || !is_index(pe, amsh_job.size) || !place.segment->mapped[pe]))
        return NULL;
    char *mapped = place.segment->mapped[pe] + place.offset;
    if (!mapped)
        __builtin_unreachable(); /* which saves the caller a second test */
    return mapped;
}

ALWAYS_INLINE void require_symmetric(const char *call, const void *address, size_t size)
{
    if (unlikely(!find_place(address, size).segment) && size)
        amsh_place(call, address, size);
}

static inline bool uses_messages(void)
{
    /* Relaxed: it changes before the barrier that hands out the new segment's memory. */
    return atomic_load_explicit(&amsh_symmetric.has_unmapped, memory_order_relaxed);
}

/*
 * A word goes in one store. memmove may store it twice, and so undo the reset of a flag that its
 * owner has already seen.
 */
ALWAYS_INLINE void copy(void *to, const void *from, size_t size)
{
    if (size == 8)
        memmove(to, from, 8);
    else if (size == 4)
        memmove(to, from, 4);
    else if (size == 1)
        memmove(to, from, 1);
    else if (size == 2)
        memmove(to, from, 2);
    else if (size)
        memmove(to, from, size);
}

#endif
