/*
 * Which rings a rank watches, and how it sleeps. A writer to a ring that is not watched rings the
 * reader's bell. Atomics here are all sequentially consistent: each side stores its own word and
 * then loads the other's, so at least one of them sees the other.
 */
#include "transport/shm/shm.h"

#include "base/clock.h"

#include <sys/epoll.h>

#define STORES_LIKELY_LANDED_NS 1500
#define STORES_LANDED_MS 1
#define LIVENESS_SLEEP_MS 100
#define DATAGRAMS_PER_DRAIN 64

bool ami_shm_watch(const struct shm *shm, int fd, struct neighbour *neighbour)
{
    struct epoll_event event = {EPOLLIN, {.ptr = neighbour}};
    return epoll_ctl(shm->transport.fd, EPOLL_CTL_ADD, fd, &event) == 0;
}

int ami_shm_doorbell_open(struct shm *shm)
{
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    socklen_t size = sizeof name;
    shm->socket_fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (shm->socket_fd < 0 ||
        bind(shm->socket_fd, (struct sockaddr *)&name, sizeof name.sun_family) != 0 ||
        getsockname(shm->socket_fd, (struct sockaddr *)&name, &size) != 0 ||
        !ami_shm_watch(shm, shm->socket_fd, NULL))
        return ami_fail_errno("shm: creating the wake-up socket");
    memcpy(shm->address.socket_name, name.sun_path, SOCKET_NAME_SIZE);
    return AM_OK;
}

void ami_shm_doorbell_drain(struct shm *shm)
{
    char byte;
    for (int i = 0; i < DATAGRAMS_PER_DRAIN && recv(shm->socket_fd, &byte, 1, 0) >= 0; i++)
        continue;
}

static void ring_bell(const struct neighbour *neighbour)
{
    struct mailbox *mailbox = neighbour->mailbox;
    atomic_store(&mailbox->bell, 1);
    if (!atomic_load(&mailbox->sleeping) || !atomic_exchange(&mailbox->sleeping, 0))
        return;
    struct sockaddr_un name;
    socklen_t size = socket_address(mailbox->socket_name, &name);
    /* If this fails, the neighbour is dead, or awake, or its sleep runs out. */
    sendto(neighbour->shm->socket_fd, "", 1, MSG_NOSIGNAL, (struct sockaddr *)&name, size);
}

void ami_shm_alert_reader(struct ring_writer *writer)
{
    const struct neighbour *neighbour = ((struct link *)writer)->context;
    size_t index = neighbour->shm->index;
    atomic_store(&writer->control->watched, 1);
    atomic_fetch_or(&neighbour->mailbox->bits[index / 64].callers, UINT64_C(1) << index % 64);
    ring_bell(neighbour);
}

void ami_shm_disconnect(struct link *link)
{
    const struct neighbour *neighbour = link->context;
    size_t index = neighbour->shm->index;
    if (neighbour->gone)
        return;
    atomic_fetch_or(&neighbour->mailbox->bits[index / 64].quitters, UINT64_C(1) << index % 64);
    ring_bell(neighbour);
}

void ami_shm_wake_writer(struct ring_reader *reader)
{
    ring_bell((struct neighbour *)reader);
}

static uint64_t take_bits(_Atomic uint64_t *word)
{
    return atomic_load(word) ? atomic_exchange(word, 0) : 0;
}

bool ami_shm_poll(struct transport *transport)
{
    struct shm *shm = (struct shm *)transport;
    struct mailbox *mailbox = shm->mailbox;
    if (shm->armed)
        atomic_store(&mailbox->sleeping, 0);
    shm->armed = false;
    if (!atomic_load(&mailbox->bell))
        return false;
    atomic_store(&mailbox->bell, 0);
    for (size_t first = 0; first < shm->count; first += 64) {
        struct neighbour *these = &shm->neighbours[first];
        uint64_t quitters = take_bits(&mailbox->bits[first / 64].quitters);
        for (uint64_t bits = take_bits(&mailbox->bits[first / 64].callers); bits; bits &= bits - 1)
            if (!these[__builtin_ctzll(bits)].forgotten)
                ami_ring_activate(shm->transport.env->rings, &these[__builtin_ctzll(bits)].reader);
        for (; quitters; quitters &= quitters - 1)
            shm->transport.env->lost(
                shm->transport.env->core, these[__builtin_ctzll(quitters)].link->rank,
                LOSS_UNREACHABLE, "it has given up its link to this rank; its own error says why");
    }
    return true;
}

/*
 * Stops watching the rings, or only those that have not moved since the last time. Writers use no
 * fence, so one may have missed the flag while its packet is not yet visible. A membarrier would
 * settle that, but interrupts every core of the host. Instead the ring is scanned for another
 * millisecond, thousands of times longer than a store takes. Returns whether any still is.
 */
static bool park(struct shm *shm, bool only_idle)
{
    uint64_t now = now_ns(), header;
    bool scanning = false;
    for (struct ring_reader **at = &shm->transport.env->rings->active, *reader; (reader = *at);) {
        struct neighbour *neighbour = (struct neighbour *)reader;
        if (reader->rank != shm->transport.env->rank) {
            bool watched = atomic_load(&reader->control->watched);
            if (watched && (!only_idle || neighbour->cursor_at_tick == reader->cursor)) {
                atomic_store(&reader->control->watched, 0);
                shm->unwatched_ns = neighbour->unwatched_ns = now_ns();
            }
            neighbour->cursor_at_tick = reader->cursor;
            reader->active = watched ||
                             now < neighbour->unwatched_ns + STORES_LANDED_MS * NS_PER_MS ||
                             ring_peek(reader, &header);
            scanning |= reader->active;
        }
        if (reader->active)
            at = &reader->next;
        else
            *at = reader->next;
    }
    return scanning;
}

void ami_shm_park_idle_rings(struct shm *shm)
{
    park(shm, true);
}

int ami_shm_arm(struct transport *transport)
{
    struct shm *shm = (struct shm *)transport;
    shm->armed = true;
    atomic_store(&shm->mailbox->sleeping, 1);
    bool scanning = park(shm, false);
    /* So that the core's last look nearly always finds such a packet, and not the end of a nap. */
    while (scanning && now_ns() < shm->unwatched_ns + STORES_LIKELY_LANDED_NS)
        continue;
    if (atomic_load(&shm->mailbox->bell))
        return 0;
    return scanning ? STORES_LANDED_MS : shm->has_pidfds ? -1 : LIVENESS_SLEEP_MS;
}
