/*
 * The kernel's copy between processes (CMA), for memory that cannot be mapped.
 *
 * It reaches whatever is at an address, so a release must not overtake it. The copier announces the
 * region in its mailbox, then reads the guard; the owner clears the guard, then reads the
 * mailboxes. All four are sequentially consistent, so at least one of the two sees the other.
 */
#include "transport/shm/shm.h"

#include <errno.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <time.h>

#define DRAIN_PAUSE_NS 20000

static ssize_t copy_once(pid_t pid, bool put, void *local, uint64_t address, size_t size)
{
    struct iovec here = {local, size}, there = {(void *)(uintptr_t)address, size};
    return put ? process_vm_writev(pid, &here, 1, &there, 1, 0)
               : process_vm_readv(pid, &here, 1, &there, 1, 0);
}

int ami_shm_cma_probe(struct shm *shm)
{
    const struct transport_env *env = shm->transport.env;
    const struct neighbour *next = &shm->neighbours[(shm->index + 1) % shm->count];
    if (!env->settings->cma)
        return AM_OK;
    struct span address;
    int status = env->locate(env->core, next->link->rank, &address);
    if (status != AM_OK || address.size != sizeof(struct shared_file))
        return status;
    char byte;
    pid_t pid = ((const struct shared_file *)address.data)->pid;
    /* The kernel checks the permission before the address. */
    if (copy_once(pid, false, &byte, 0, 1) < 0 && errno == EPERM)
        atomic_store(&next->mailbox->cma_refused, true);
    return AM_OK;
}

/*
 * Under Yama, naming the launcher admits its other children. A process can name only one tracer and
 * cannot ask which, so a permission that already works, such as MPI's, must be left alone.
 */
void ami_shm_cma_permit(struct shm *shm)
{
    if (!shm->cma_settled && shm->transport.env->settings->cma &&
        atomic_load(&shm->mailbox->cma_refused) && getppid() > 1)
        prctl(PR_SET_PTRACER, getppid(), 0, 0, 0);
    shm->cma_settled = true;
}

static int copy_across(struct neighbour *neighbour, bool put, char *local, uint64_t address,
                       size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t moved =
            copy_once(neighbour->mailbox->heap.pid, put, local + done, address + done, size - done);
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

bool ami_shm_cma_works(struct neighbour *neighbour, uint64_t address)
{
    if (!neighbour->shm->transport.env->settings->cma)
        neighbour->cma = CMA_FORBIDDEN;
    char byte;
    if (neighbour->cma == CMA_UNTRIED)
        copy_across(neighbour, false, &byte, address, 1);
    return neighbour->cma == CMA_WORKS;
}

/* Never 0. */
static uint64_t announcement(size_t owner, uint64_t number)
{
    return (uint64_t)(owner + 1) << 32 | (uint32_t)number;
}

int ami_shm_cma_copy(struct neighbour *neighbour, const _Atomic uint64_t *guard,
                     const struct transfer *transfer)
{
    const struct shm *shm = neighbour->shm;
    if (neighbour->cma == CMA_FORBIDDEN)
        return TRANSFER_DECLINED;
    if (guard)
        atomic_store(&shm->mailbox->copying,
                     announcement((size_t)(neighbour - shm->neighbours), transfer->region));
    int outcome = guard && atomic_load(guard) != transfer->region
                      ? fail_released(neighbour)
                      : copy_across(neighbour, transfer->kind == TRANSFER_PUT, transfer->local,
                                    transfer->address, transfer->size);
    atomic_store(&shm->mailbox->copying, 0);
    atomic_thread_fence(memory_order_seq_cst); /* the put is finished: see finish_mapped_put */
    return outcome;
}

void ami_shm_cma_drain(const struct shm *shm, uint64_t number)
{
    for (size_t i = 0; i < shm->count; i++) {
        const struct mailbox *copier = shm->neighbours[i].mailbox;
        while (atomic_load(&copier->copying) == announcement(shm->index, number) &&
               !ami_shm_file_vanished(&copier->heap))
            nanosleep(&(struct timespec){.tv_nsec = DRAIN_PAUSE_NS}, NULL);
    }
}
