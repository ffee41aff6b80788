/* Barriers, and the collectives on teams that move data. They are libam's. */
#include "shmem/collectives.h"

#include <stdlib.h>

#define STRIDE_MAX ((ptrdiff_t)1 << 48)
#define WORDS_ON_STACK 512
#define GUESSED_MAX                                                                                \
    ((size_t)32 << 10) /* for all parts of a collect, beyond which copies cost more */

ROUTINE(void, shmem_barrier_all, void)
{
    require_initialised(CALL);
    if (uses_messages()) /* the barrier's own messages order the stores to mapped memory */
        amsh_quiet(CALL, &amsh_default_context);
    AWAIT(CALL, am_barrier(amsh_job.am));
}

ROUTINE(void, shmem_sync_all, void)
{
    require_initialised(CALL);
    AWAIT(CALL, am_barrier(amsh_job.am));
}

ROUTINE(int, shmem_team_sync, shmem_team_t handle)
{
    const struct am_shmem_team *team = team_of(CALL, handle);
    if (!team)
        return -1;
    AWAIT(CALL, am_team_barrier(amsh_job.am, team->team, NULL));
    return 0;
}

__attribute__((noinline)) static int broadcast(const char *call, shmem_team_t handle, void *dest,
                                               const void *source, size_t size, int root)
{
    const struct am_shmem_team *team = team_of(call, handle);
    if (!team)
        return -1;
    require_pe(call, root, team->size);
    require_symmetric(call, dest, size);
    bool is_root = team->me == root;
    AWAIT(call,
          am_broadcast(amsh_job.am, team->team, is_root ? (void *)source : dest, size, root, NULL));
    if (is_root && dest != source)
        copy(dest, source, size);
    return 0;
}

/*
 * Only its owner knows a part's size. Programs repeat their sizes, so a part that is no larger than
 * those of the last call travels with its size, and then one exchange does.
 */
int amsh_collect(const char *call, shmem_team_t handle, void *dest, const void *source, size_t size)
{
    struct am_shmem_team *team = team_of(call, handle);
    if (!team)
        return -1;
    require_symmetric(call, dest, size);
    size_t count = (size_t)team->size, room = team->collected, stride = sizeof size + room;
    size_t few[WORDS_ON_STACK], needed = count * (sizeof size + stride), total = 0, largest = 0;
    size_t *sizes = needed <= sizeof few ? few : amsh_allocate(call, 1, needed);
    char *slots = (char *)(sizes + count), *own = slots + (size_t)team->me * stride;
    memcpy(own, &size, sizeof size);
    memset(own + sizeof size, 0, room);
    copy(own + sizeof size, source, size <= room ? size : 0);
    AWAIT(call, am_allgather(amsh_job.am, team->team, own, slots, stride, NULL));
    for (size_t i = 0; i < count; i++) {
        memcpy(&sizes[i], slots + i * stride, sizeof size);
        total += sizes[i];
        largest = larger(largest, sizes[i]);
    }
    require_symmetric(call, dest, total);
    if (largest > room)
        AWAIT(call, am_allgatherv(amsh_job.am, team->team, source, dest, sizes, NULL));
    for (size_t i = 0, at = 0; largest <= room && i < count; at += sizes[i++])
        copy((char *)dest + at, slots + i * stride + sizeof size, sizes[i]);
    team->collected = largest <= GUESSED_MAX / count ? largest : 0;
    if (sizes != few)
        free(sizes);
    return 0;
}

int amsh_fcollect(const char *call, shmem_team_t handle, void *dest, const void *source,
                  size_t size)
{
    const struct am_shmem_team *team = team_of(call, handle);
    if (!team)
        return -1;
    require_symmetric(call, dest, bytes_of((size_t)team->size, size));
    AWAIT(call, am_allgather(amsh_job.am, team->team, source, dest, size, NULL));
    return 0;
}

struct blocks amsh_exchanged_blocks(const char *call, ptrdiff_t dst, ptrdiff_t sst, size_t count,
                                    size_t element)
{
    if (dst < 1 || sst < 1 || dst > STRIDE_MAX || sst > STRIDE_MAX)
        amsh_fail(call, "the strides are %td and %td; each must be 1 or more, and fit in memory",
                  dst, sst);
    return (struct blocks){element, count, dst * (ptrdiff_t)element, sst * (ptrdiff_t)element};
}

/* Strided data is packed, exchanged and unpacked. */
int amsh_alltoalls(const char *call, shmem_team_t handle, void *dest, const void *source,
                   ptrdiff_t dst, ptrdiff_t sst, size_t count, size_t element)
{
    const struct am_shmem_team *team = team_of(call, handle);
    if (!team)
        return -1;
    struct blocks all =
        amsh_exchanged_blocks(call, dst, sst, bytes_of((size_t)team->size, count), element);
    if (count) /* the first element, and the distance to the last */
        require_symmetric(call, dest,
                          smaller(bytes_of(all.count - 1, (size_t)all.dest_stride), PTRDIFF_MAX) +
                              element);
    char *in = sst == 1 ? NULL : amsh_allocate(call, all.count, element);
    char *out = dst == 1 ? NULL : amsh_allocate(call, all.count, element);
    if (in)
        amsh_copy_blocks(
            in, source, (struct blocks){element, all.count, (ptrdiff_t)element, all.source_stride});
    AWAIT(call, am_alltoall(amsh_job.am, team->team, in ? in : source, out ? out : dest,
                            count * element, NULL));
    if (out)
        amsh_copy_blocks(dest, out,
                         (struct blocks){element, all.count, all.dest_stride, (ptrdiff_t)element});
    free(in);
    free(out);
    return 0;
}

/* clang-format off */
/* NOLINTBEGIN(bugprone-macro-parentheses): T is a type */
#define ON_TEAM(T, name, result, ...) \
    ROUTINE(int, name, shmem_team_t team, T *dest, const T *source, __VA_ARGS__) \
    { \
        return result; \
    }
#define COLLECTIVES(T, size, N, tail) \
    ON_TEAM(T, shmem##N##_broadcast##tail, \
            broadcast(CALL, team, dest, source, bytes_of(nelems, size), PE_root), \
            size_t nelems, int PE_root) \
    ON_TEAM(T, shmem##N##_collect##tail, \
            amsh_collect(CALL, team, dest, source, bytes_of(nelems, size)), size_t nelems) \
    ON_TEAM(T, shmem##N##_fcollect##tail, \
            amsh_fcollect(CALL, team, dest, source, bytes_of(nelems, size)), size_t nelems) \
    ON_TEAM(T, shmem##N##_alltoall##tail, \
            amsh_alltoalls(CALL, team, dest, source, 1, 1, nelems, size), size_t nelems) \
    ON_TEAM(T, shmem##N##_alltoalls##tail, \
            amsh_alltoalls(CALL, team, dest, source, dst, sst, nelems, size), \
            ptrdiff_t dst, ptrdiff_t sst, size_t nelems)
#define TYPED(T, N, unused) COLLECTIVES(T, sizeof(T), N, )
/* NOLINTEND(bugprone-macro-parentheses) */

AM_SHMEM_RMA(TYPED, )
COLLECTIVES(void, 1, , mem)
/* clang-format on */
