/* The table of symmetric memory, and the routines that ask about addresses. */
#include "shmem/memory.h"

#include <stdlib.h>

#define AGREED_MAX 8

struct symmetric amsh_symmetric = {.newest = amsh_symmetric.segments};

bool amsh_agree(const char *call, uint64_t *values, size_t count)
{
    uint64_t both[2 * AGREED_MAX]; /* the greatest complement is that of the least value */
    for (size_t i = 0; i < count; i++) {
        both[2 * i] = values[i];
        both[2 * i + 1] = ~values[i];
    }
    AWAIT(call, am_allreduce(amsh_job.am, NULL, both, both, 2 * count, AM_UINT64, AM_MAX, NULL));
    bool same = true;
    for (size_t i = 0; i < count; i++) {
        values[i] = both[2 * i];
        same &= both[2 * i] == ~both[2 * i + 1];
    }
    return same;
}

static void open_windows(const char *call, struct segment *segment, am_mem_t *mem, size_t start)
{
    size_t count = (size_t)amsh_job.size;
    am_remote_t **remotes = amsh_allocate(call, count, sizeof(am_remote_t *));
    size_t *starts = amsh_allocate(call, count, sizeof *starts);
    segment->mapped = amsh_allocate(call, count, sizeof *segment->mapped);
    segment->windows = amsh_allocate(call, count, sizeof *segment->windows);
    AWAIT(call, am_mem_share(amsh_job.am, mem, remotes));
    AWAIT(call, am_allgather(amsh_job.am, NULL, &start, starts, sizeof start, NULL));
    for (int pe = 0; pe < amsh_job.size; pe++) {
        am_remote_info_t info;
        require_ok(call, am_remote_info(remotes[pe], &info));
        segment->windows[pe] =
            (struct window){remotes[pe], starts[pe], !(info.needs_poll & AM_POLL_TRANSFER)};
        if (pe == amsh_job.me)
            segment->mapped[pe] = segment->base;
        else if (info.address)
            segment->mapped[pe] = (char *)info.address + starts[pe];
        else
            amsh_symmetric.has_unmapped = true;
        if (!segment->mapped[pe] != !amsh_symmetric.segments[0].mapped[pe])
            amsh_symmetric.has_partly_mapped = true;
    }
    free(remotes);
    free(starts);
}

bool amsh_segment_add(const char *call, am_mem_t *mem, size_t start, char *base, size_t size)
{
    struct segment *segment = amsh_symmetric.segments;
    while (size_of(segment))
        segment++;
    uint64_t failed = !mem || segment == &amsh_symmetric.segments[SEGMENTS_MAX];
    amsh_agree(call, &failed, 1);
    if (failed) {
        if (mem)
            am_mem_release(amsh_job.am, mem);
        return false;
    }
    segment->base = base;
    open_windows(call, segment, mem, start);
    atomic_store_explicit(&segment->size, size, memory_order_release); /* pairs with size_of */
    amsh_symmetric.newest = segment;
    return true;
}

void amsh_segments_close(void)
{
    for (struct segment *segment = amsh_symmetric.segments; size_of(segment); segment++) {
        segment->size = 0;
        free(segment->mapped);
        free(segment->windows);
    }
    amsh_symmetric.has_unmapped = amsh_symmetric.has_partly_mapped = false;
}

struct place amsh_place(const char *call, const void *address, size_t size)
{
    struct place place = find_place(address, size);
    if (likely(place.segment))
        return place;
    require_initialised(call);
    if (find_place(address, 1).segment)
        amsh_fail(call, "the %zu bytes at %p run past the end of symmetric memory", size, address);
    if (amsh_is_constant(address, 1))
        amsh_fail(call, "the address %p is not symmetric for this call: it is read-only", address);
    amsh_fail(call,
              "the address %p is not symmetric: it is neither from shmem_malloc, nor a global or "
              "static variable of an executable that all PEs run",
              address);
}

ROUTINE(int, shmem_pe_accessible, int pe)
{
    return is_index(pe, amsh_job.size) && am_rank_status(amsh_job.am, pe) == AM_OK;
}

ROUTINE(int, shmem_addr_accessible, const void *addr, int pe)
{
    return pshmem_pe_accessible(pe) && (find_place(addr, 1).segment || amsh_is_constant(addr, 1));
}

ROUTINE(void *, shmem_ptr, const void *dest, int pe)
{
    return find_mapped(dest, 1, pe);
}
