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

#define BLOCKS_PER_CALL 64
#define DRAIN_PAUSE_NS 20000

/* One call's worth of the transfer, from that many bytes into it. */
static ssize_t copy_once(pid_t pid, const struct transfer *transfer, size_t done)
{
    struct iovec here[BLOCKS_PER_CALL], there[BLOCKS_PER_CALL];
    size_t count = 0, skip = done % transfer->size;
    for (size_t block = done / transfer->size;
         block <= transfer->repeats && count < BLOCKS_PER_CALL; block++, skip = 0) {
        char *local = (char *)transfer->local + block * transfer->local_stride + skip;
        uint64_t address = transfer->address + block * transfer->remote_stride + skip;
        here[count] = (struct iovec){local, transfer->size - skip};
        there[count++] = (struct iovec){(void *)(uintptr_t)address, transfer->size - skip};
    }
    return transfer->kind == TRANSFER_PUT ? process_vm_writev(pid, here, count, there, count, 0)
                                          : process_vm_readv(pid, here, count, there, count, 0);
}

static struct transfer read_of_byte(char *byte, uint64_t address)
{
    return (struct transfer){.kind = TRANSFER_GET, .local = byte, .address = address, .size = 1};
}

int ami_shm_cma_probe(struct shm *shm)
{
    const struct transport_env *env = shm->transport.env;
    const struct neighbour *next = &shm->neighbours[(shm->index + 1) % shm->count];
    if (!env->settings->cma)
        return AM_OK;
    const struct shm_address *address;
    int status = ami_shm_locate(next, &address);
    if (status != AM_OK || !ami_shm_is_open_to(address, &shm->address))
        return status;
    char byte;
    struct transfer probe = read_of_byte(&byte, 0);
    /* The kernel checks the permission before the address. */
    if (copy_once(address->segment.pid, &probe, 0) < 0 && errno == EPERM)
        atomic_store(&next->mailbox->cma_refused, true);
    return AM_OK;
}

/*
 * Under Yama, naming the launcher admits its other children. A process can name only one tracer and
 * cannot ask which, so a permission that already works, such as MPI's, must be left alone.
 */
void ami_shm_settle_access(struct shm *shm)
{
    if (shm->settled)
        return;
    shm->settled = true;
    if (atomic_load(&shm->neighbours[0].mailbox->has_hidden_ranks))
        shm->transport.caps.flags &= ~(unsigned)(LINK_ANY_ADDRESS | LINK_MAPS_ALLOCATIONS);
    if (shm->transport.env->settings->cma && atomic_load(&shm->mailbox->cma_refused) &&
        getppid() > 1)
        prctl(PR_SET_PTRACER, getppid(), 0, 0, 0);
}

static int copy_across(struct neighbour *neighbour, const struct transfer *transfer)
{
    for (size_t done = 0; done < transfer->size * (transfer->repeats + 1);) {
        ssize_t moved = copy_once(neighbour->mailbox->heap.pid, transfer, done);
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
    struct transfer probe = read_of_byte(&byte, address);
    if (neighbour->cma == CMA_UNTRIED)
        copy_across(neighbour, &probe);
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
                      : copy_across(neighbour, transfer);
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
