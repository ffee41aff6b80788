/*
 * Who is still there. On a small host each rank has a pidfd for every other, and hears of a death
 * at once. Those grow with the square of the ranks, so on a large host, or where they cannot be
 * had, the ranks take turns to look at /proc, and note what they find in the mailboxes.
 *
 * Atomics here are sequentially consistent, so a rank's packets are seen before its departure.
 */
#include "transport/shm/shm.h"

#include "base/clock.h"

#include <sys/epoll.h>
#include <sys/syscall.h>

#define PIDFD_RANKS_MAX 32
#define ALWAYS_SCANNED_RANKS 8
#define SWEEP_INTERVAL_NS (50 * NS_PER_MS)

enum presence { PRESENT, FINALIZED, FAILED, DIED };

static void mark(struct mailbox *mailbox, enum presence presence)
{
    atomic_compare_exchange_strong(&mailbox->presence, &(uint32_t){PRESENT}, presence);
}

static void unwatch(const struct shm *shm, struct neighbour *neighbour)
{
    /* Closing alone would not do: a forked child may hold the descriptor too. */
    if (neighbour->pidfd >= 0)
        epoll_ctl(shm->transport.fd, EPOLL_CTL_DEL, neighbour->pidfd, NULL);
    close_if_open(&neighbour->pidfd);
}

void ami_shm_depart(struct shm *shm)
{
    if (shm->mailbox)
        mark(shm->mailbox,
             shm->transport.env->presumed_alive(shm->transport.env->core, shm->transport.env->rank)
                 ? FINALIZED
                 : FAILED);
    for (size_t i = 0; i < shm->count; i++)
        unwatch(shm, &shm->neighbours[i]);
}

static void report_if_gone(struct shm *shm, struct neighbour *neighbour)
{
    enum presence presence = atomic_load(&neighbour->mailbox->presence);
    if (presence == PRESENT || neighbour->gone)
        return;
    neighbour->gone = true;
    unwatch(shm, neighbour);
    shm->transport.env->lost(shm->transport.env->core, neighbour->link->rank,
                             presence == FINALIZED ? LOSS_CLOSED : LOSS_ENDED,
                             presence == FAILED ? "am_init failed there"
                                                : "its process ended without am_finalize");
}

static bool watch_by_pidfd(struct shm *shm)
{
    for (struct neighbour *other = shm->neighbours; other < shm->neighbours + shm->count; other++) {
        if (other->mailbox->heap.pid == shm->mailbox->heap.pid)
            continue;
        other->pidfd = (int)syscall(SYS_pidfd_open, other->mailbox->heap.pid, 0);
        if (other->pidfd < 0 || !ami_shm_watch(shm, other->pidfd, other))
            return false;
    }
    return true;
}

static void sweep(struct shm *shm, uint64_t now)
{
    _Atomic uint64_t *searched_ns = &shm->neighbours[0].mailbox->searched_ns;
    bool search = !shm->has_pidfds && now - atomic_load(searched_ns) >= SWEEP_INTERVAL_NS;
    if (search)
        atomic_store(searched_ns, now);
    for (struct neighbour *other = shm->neighbours; other < shm->neighbours + shm->count; other++) {
        if (search && !other->gone && ami_shm_file_vanished(&other->mailbox->heap))
            mark(other->mailbox, DIED);
        if (other->mailbox != shm->mailbox)
            report_if_gone(shm, other);
    }
    if (shm->count > ALWAYS_SCANNED_RANKS)
        ami_shm_park_idle_rings(shm);
}

void ami_shm_tick(struct transport *transport, uint64_t now)
{
    struct shm *shm = (struct shm *)transport;
    if (!shm->next_sweep_ns) /* the first tick, when every rank has joined */
        shm->has_pidfds = shm->count <= PIDFD_RANKS_MAX && watch_by_pidfd(shm);
    struct epoll_event events[PIDFD_RANKS_MAX];
    for (int i = epoll_wait(transport->fd, events, PIDFD_RANKS_MAX, 0); i-- > 0;) {
        struct neighbour *ended = events[i].data.ptr;
        if (!ended) {
            ami_shm_doorbell_drain(shm);
            continue;
        }
        mark(ended->mailbox, DIED);
        report_if_gone(shm, ended);
    }
    if (now >= shm->next_sweep_ns) {
        shm->next_sweep_ns = now + SWEEP_INTERVAL_NS;
        sweep(shm, now);
    }
}
