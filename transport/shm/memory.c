/* One-sided access on a host: allocated memory is mapped, and the kernel copies the rest (CMA). */
#include "transport/shm/shm.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

static void give_back(const struct shm *shm, uint64_t offset, size_t size)
{
    fallocate(shm->heap_fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)offset, (off_t)size);
}

/* Offsets are never used again, so a peer's stale mapping cannot reach a later allocation. */
int ami_shm_allocate(struct transport *transport, size_t size, struct allocation *allocation)
{
    struct shm *shm = (struct shm *)transport;
    int status = ami_shm_file_reserve(shm->heap_fd, shm->heap_end, size);
    if (status == AM_OK)
        status = ami_shm_file_map(shm->heap_fd, shm->heap_end, size, &allocation->base);
    if (status < 0) {
        give_back(shm, shm->heap_end, size);
        return status;
    }
    allocation->size = size;
    allocation->offset = shm->heap_end;
    shm->heap_end += size;
    return AM_OK;
}

void ami_shm_deallocate(struct transport *transport, const struct allocation *allocation)
{
    munmap(allocation->base, allocation->size);
    give_back((struct shm *)transport, allocation->offset, allocation->size);
}

/* The key of an allocation is its offset. Other memory needs none. */
int ami_shm_register_memory(struct transport *transport, const struct region *region,
                            void **registration, void *key)
{
    (void)transport, (void)registration;
    if (!region->allocation)
        return 0;
    memcpy(key, &region->allocation->offset, sizeof region->allocation->offset);
    return sizeof region->allocation->offset;
}

static int copy_across(struct neighbour *neighbour, bool put, char *local, uint64_t address,
                       size_t size)
{
    pid_t pid = neighbour->mailbox->heap.pid;
    for (size_t done = 0; done < size;) {
        struct iovec here = {local + done, size - done};
        struct iovec there = {(void *)(uintptr_t)(address + done), size - done};
        ssize_t moved = put ? process_vm_writev(pid, &here, 1, &there, 1, 0)
                            : process_vm_readv(pid, &here, 1, &there, 1, 0);
        if (moved > 0) {
            done += (size_t)moved;
        } else if (errno == ESRCH) {
            return ami_fail(AM_ERR_PEER, "rank %d has died", neighbour->link->rank);
        } else if (errno == EFAULT) {
            return ami_fail(AM_ERR_ARG, "the local buffer or rank %d's memory is not mapped",
                            neighbour->link->rank);
        } else {
            neighbour->cma = CMA_FORBIDDEN;
            return TRANSFER_DECLINED;
        }
    }
    neighbour->cma = CMA_WORKS;
    return TRANSFER_DONE;
}

static int map_allocation(struct neighbour *neighbour, struct span key, size_t size, void **mapped)
{
    uint64_t offset;
    memcpy(&offset, key.data, sizeof offset);
    int fd;
    int status = ami_shm_file_open(&neighbour->mailbox->heap, neighbour->link->rank, &fd);
    if (status < 0)
        return status;
    /* Touching a page beyond the end of the file would raise SIGBUS. */
    struct stat heap;
    if (fstat(fd, &heap) != 0)
        status = ami_fail_errno("shm: measuring a peer's memory");
    else if (offset % (uint64_t)getpagesize() || offset > (uint64_t)heap.st_size ||
             size > (uint64_t)heap.st_size - offset)
        status = ami_fail(AM_ERR_ARG, "the key names memory that rank %d never allocated",
                          neighbour->link->rank);
    else
        status = ami_shm_file_map(fd, offset, size, mapped);
    close(fd);
    return status;
}

int ami_shm_import_key(struct transport *transport, struct link *link, struct span key,
                       struct imported *imported)
{
    struct neighbour *neighbour = link->context;
    imported->usable = true;
    if (key.size == sizeof(uint64_t)) {
        int status = map_allocation(neighbour, key, imported->size, &imported->mapped);
        if (status != AM_ERR_CONFIG)
            return status;
    }
    if (!transport->env->settings->cma)
        neighbour->cma = CMA_FORBIDDEN;
    char probe;
    if (neighbour->cma == CMA_UNTRIED)
        copy_across(neighbour, false, &probe, imported->address, 1);
    imported->usable = neighbour->cma == CMA_WORKS;
    return AM_OK;
}

void ami_shm_drop_key(const struct imported *imported)
{
    if (imported->mapped)
        munmap(imported->mapped, imported->size);
}

int ami_shm_start(struct transport *transport, struct link *link, struct transfer *transfer)
{
    (void)transport;
    struct neighbour *neighbour = link->context;
    if (neighbour->cma == CMA_FORBIDDEN)
        return TRANSFER_DECLINED;
    return copy_across(neighbour, transfer->kind == TRANSFER_PUT, transfer->local,
                       transfer->address, transfer->size);
}
