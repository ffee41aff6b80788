/*
 * The deprecated collectives on active sets. On the whole world they are the team's. No team can be
 * made for a smaller set, since the other PEs do not call, so its members synchronise through pSync
 * and fetch what they need.
 */
#include "shmem/collectives.h"

#include <stdlib.h>

#define ROUNDS_MAX (SHMEM_SYNC_SIZE - 1) /* the last word of pSync holds a size */
#define LOG_STRIDE_MAX 30

static int member(const struct active_set *set, int index)
{
    return set->start + (index << set->log_stride);
}

static int own_index(const struct active_set *set)
{
    return (amsh_job.me - set->start) >> set->log_stride;
}

/* Checks the set. Threads may run several collectives at once, which only pSync keeps apart. */
static bool is_world(const struct active_set *set)
{
    require_initialised(set->call);
    if (likely(set->start == 0 && set->log_stride == 0 && set->size == amsh_job.size &&
               !amsh_job.has_concurrent_callers))
        return true;
    if (set->start < 0 || set->size < 1 || !is_index(set->log_stride, LOG_STRIDE_MAX + 1) ||
        set->start + ((long)(set->size - 1) << set->log_stride) >= amsh_job.size)
        amsh_fail(set->call,
                  "an active set of %d PEs from PE %d, 2^%d apart, is not within 0 to %d",
                  set->size, set->start, set->log_stride, amsh_job.size - 1);
    if (amsh_job.me < set->start || own_index(set) >= set->size ||
        member(set, own_index(set)) != amsh_job.me)
        amsh_fail(set->call, "this PE is not in the active set");
    return false;
}

static int is_positive(void *word)
{
    return *(_Atomic long *)word > 0;
}

/* A dissemination barrier. Its words count, so a PE that is already in the next one does no harm.
 */
static void synchronise(const struct active_set *set)
{
    long *word = set->sync;
    for (int distance = 1; distance < set->size; distance *= 2, word++) {
        atomically(word, (struct update){OP_ADD, sizeof *word, 1, 0}, NULL,
                   member(set, (own_index(set) + distance) % set->size), set->call,
                   SHMEM_CTX_DEFAULT, URGENT);
        amsh_wait(set->call, is_positive, word);
        --*(_Atomic long *)word;
    }
}

static void complete(const struct active_set *set)
{
    amsh_quiet(set->call, &amsh_default_context);
    synchronise(set);
}

static void start_get(const struct active_set *set, void *dest, const void *source, size_t size,
                      int index)
{
    get(dest, source, size, member(set, index), set->call, SHMEM_CTX_DEFAULT, NON_BLOCKING);
}

static void sync_set(const struct active_set *set)
{
    if (is_world(set))
        AWAIT(set->call, am_barrier(amsh_job.am));
    else
        synchronise(set);
}

ROUTINE(void, shmem_sync, AM_SHMEM_ACTIVE_SET, long *pSync)
{
    sync_set(ACTIVE_SET);
}

ROUTINE(void, shmem_barrier, AM_SHMEM_ACTIVE_SET, long *pSync)
{
    amsh_quiet(CALL, &amsh_default_context);
    sync_set(ACTIVE_SET);
}

static void broadcast(const struct active_set *set, void *dest, const void *source, size_t size,
                      int root)
{
    bool on_world = is_world(set), is_root = own_index(set) == root;
    require_pe(set->call, root, set->size);
    if (!is_root)
        require_symmetric(set->call, dest, size);
    if (on_world) {
        AWAIT(set->call,
              am_broadcast(amsh_job.am, NULL, is_root ? (void *)source : dest, size, root, NULL));
        return;
    }
    synchronise(set);
    if (!is_root)
        start_get(set, dest, source, size, root);
    complete(set);
}

static void collect(const struct active_set *set, char *dest, const void *source, size_t size,
                    bool is_even)
{
    if (is_world(set)) {
        (is_even ? amsh_fcollect : amsh_collect)(set->call, SHMEM_TEAM_WORLD, dest, source, size);
        return;
    }
    long *own = &set->sync[ROUNDS_MAX];
    long *sizes = amsh_allocate(set->call, (size_t)set->size, sizeof *sizes);
    *own = (long)size;
    synchronise(set);
    for (int i = 0; i < set->size; i++)
        start_get(set, &sizes[i], own, sizeof *own, i);
    amsh_quiet(set->call, &amsh_default_context);
    for (int i = 0; i < set->size; dest += sizes[i++]) {
        require_symmetric(set->call, dest, (size_t)sizes[i]);
        start_get(set, dest, source, (size_t)sizes[i], i);
    }
    complete(set);
    *own = SHMEM_SYNC_VALUE;
    free(sizes);
}

static void exchange(const struct active_set *set, char *dest, const char *source, ptrdiff_t dst,
                     ptrdiff_t sst, size_t count, size_t element)
{
    if (is_world(set)) {
        amsh_alltoalls(set->call, SHMEM_TEAM_WORLD, dest, source, dst, sst, count, element);
        return;
    }
    struct blocks blocks = amsh_exchanged_blocks(set->call, dst, sst, count, element);
    source += (size_t)own_index(set) * count * (size_t)blocks.source_stride;
    require_symmetric(set->call, dest, bytes_of((size_t)set->size, bytes_of(count, element)));
    synchronise(set);
    for (int i = 0; i < set->size; i++, dest += count * (size_t)blocks.dest_stride) {
        if (dst == 1 && sst == 1)
            start_get(set, dest, source, count * element, i);
        else
            amsh_get_blocks(dest, source, blocks, member(set, i), set->call, SHMEM_CTX_DEFAULT);
    }
    complete(set);
}

/* Each member reduces one slice, which no other reads, and puts it to all. */
static void reduce_slice(const struct active_set *set, char *dest, const char *source, size_t count,
                         struct reduction reduction)
{
    size_t size = count * reduction.size;
    char *parts = amsh_allocate(set->call, (size_t)set->size, size);
    for (int i = 0; i < set->size; i++)
        start_get(set, parts + (size_t)i * size, source, size, i);
    amsh_quiet(set->call, &amsh_default_context);
    for (int i = 1; i < set->size; i++)
        reduction.combine(parts, parts, parts + (size_t)i * size, count, NULL);
    for (int i = 0; i < set->size; i++)
        put(dest, parts, size, member(set, i), set->call, SHMEM_CTX_DEFAULT, BLOCKING);
    free(parts);
}

void amsh_reduce_on_set(const struct active_set *set, void *dest, const void *source, int count,
                        struct reduction reduction)
{
    bool on_world = is_world(set);
    if (count < 0)
        amsh_fail(set->call, "nreduce is %d, which is negative", count);
    require_symmetric(set->call, dest, (size_t)count * reduction.size);
    if (on_world) {
        AWAIT(set->call, am_allreduce(amsh_job.am, NULL, source, dest, (size_t)count,
                                      reduction.type, reduction.op, NULL));
        return;
    }
    size_t first = (size_t)count * (size_t)own_index(set) / (size_t)set->size;
    size_t end = (size_t)count * ((size_t)own_index(set) + 1) / (size_t)set->size;
    synchronise(set);
    if (first < end)
        reduce_slice(set, (char *)dest + first * reduction.size,
                     (const char *)source + first * reduction.size, end - first, reduction);
    complete(set);
}

/* clang-format off */
#define ON_SET(name, statement, ...) \
    ROUTINE(void, name, void *dest, const void *source, __VA_ARGS__, AM_SHMEM_ACTIVE_SET, \
            long *pSync) \
    { \
        statement; \
    }
#define SIZED(bits) \
    ON_SET(shmem_broadcast##bits, \
           broadcast(ACTIVE_SET, dest, source, bytes_of(nelems, (bits) / 8), PE_root), \
           size_t nelems, int PE_root) \
    ON_SET(shmem_collect##bits, \
           collect(ACTIVE_SET, dest, source, bytes_of(nelems, (bits) / 8), false), size_t nelems) \
    ON_SET(shmem_fcollect##bits, \
           collect(ACTIVE_SET, dest, source, bytes_of(nelems, (bits) / 8), true), size_t nelems) \
    ON_SET(shmem_alltoall##bits, exchange(ACTIVE_SET, dest, source, 1, 1, nelems, (bits) / 8), \
           size_t nelems) \
    ON_SET(shmem_alltoalls##bits, exchange(ACTIVE_SET, dest, source, dst, sst, nelems, (bits) / 8), \
           ptrdiff_t dst, ptrdiff_t sst, size_t nelems)

AM_SHMEM_OLD_BITS(SIZED)
/* clang-format on */
