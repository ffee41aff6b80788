/* The segment and its links. */
#include "transport/shm/shm.h"

#include "base/topology.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <unistd.h>

#define RING_SIZE_MOST ((size_t)256 << 10)
#define RING_SIZE_LEAST ((size_t)32 << 10)
#define INBOUND_BUDGET ((size_t)8 << 20) /* all of one rank's rings, where their floor allows */

static void shm_close(struct transport *transport)
{
    struct shm *shm = (struct shm *)transport;
    ami_shm_depart(shm);
    for (size_t i = 0; i < shm->count; i++)
        if (i != shm->index && shm->neighbours[i].link->ring.control)
            munmap(shm->neighbours[i].link->ring.control, shm->ring_size);
    if (shm->mailboxes)
        munmap(shm->mailboxes, shm->mailboxes_size);
    if (shm->inbound)
        munmap(shm->inbound, shm->count * shm->ring_size);
    ami_shm_heap_close(shm);
    ami_shm_guards_close(shm);
    close_if_open(&shm->segment_fd);
    close_if_open(&shm->guards_fd);
    close_if_open(&shm->socket_fd);
    close_if_open(&transport->fd);
    free(shm->neighbours);
}

static int shm_open_transport(struct transport *transport)
{
    struct shm *shm = (struct shm *)transport;

    shm->segment_fd = shm->guards_fd = shm->socket_fd = -1;
    transport->address = (struct span){&shm->address, sizeof shm->address};
    ami_shm_find_credentials(&shm->address);
    snprintf(transport->detail, sizeof transport->detail, "rings in memfd memory");
    transport->fd = epoll_create1(EPOLL_CLOEXEC);
    if (transport->fd < 0)
        return ami_fail_errno("shm: epoll_create1");
    int status = ami_shm_doorbell_open(shm);
    return status < 0 ? status
                      : ami_shm_file_create("libam-rings", &shm->segment_fd, &shm->address.segment);
}

static int list_neighbours(struct shm *shm, size_t count)
{
    const struct transport_env *env = shm->transport.env;

    shm->neighbours = calloc(count, sizeof *shm->neighbours);
    if (!shm->neighbours)
        return ami_fail_errno("shm: allocating the list of neighbours");
    shm->count = shm->index = 0;
    for (int rank = 0; rank < env->size; rank++) {
        if (env->hosts[rank] != env->hosts[env->rank])
            continue;
        if (rank == env->rank)
            shm->index = shm->count;
        struct neighbour *neighbour = &shm->neighbours[shm->count++];
        *neighbour =
            (struct neighbour){.shm = shm, .link = env->link(env->core, rank), .pidfd = -1};
        if (rank != env->rank)
            neighbour->link->context = neighbour;
    }
    return AM_OK;
}

static size_t choose_ring_size(const struct shm *shm)
{
    size_t size = RING_SIZE_MOST;
    while (size > RING_SIZE_LEAST && size * shm->count > INBOUND_BUDGET)
        size /= 2;
    if (shm->transport.env->settings->ring_size)
        size = shm->transport.env->settings->ring_size;
    return round_up(size, (size_t)getpagesize());
}

static uint64_t ring_offset(const struct shm *shm, size_t reader, size_t writer)
{
    size_t alignment = shm->ring_size >= HUGE_PAGE_SIZE ? HUGE_PAGE_SIZE : 1;
    return round_up(shm->mailboxes_size, alignment) +
           (reader * shm->count + writer) * shm->ring_size;
}

static int map_segment(struct shm *shm)
{
    size_t bits_size = round_up(shm->count, 64) / 64 * sizeof *shm->mailbox->bits;
    size_t mailbox_size = round_up(sizeof(struct mailbox) + bits_size, 2 * (size_t)RING_LINE);
    size_t inbound_size = shm->count * shm->ring_size;
    shm->mailboxes_size = round_up(shm->count * mailbox_size, (size_t)getpagesize());
    int status = shm->index > 0 ? ami_shm_fetch_segment(shm) : ami_shm_hand_out_segment(shm);
    if (status == AM_OK)
        status = ami_shm_file_reserve(shm->segment_fd, 0, shm->mailboxes_size);
    /* The last page too: a limit on file sizes should fail here, not at some later send. */
    if (status == AM_OK)
        status = ami_shm_file_reserve(shm->segment_fd, ring_offset(shm, shm->count, 0) - 1, 1);
    if (status == AM_OK)
        status = ami_map_pages(shm->segment_fd, 0, shm->mailboxes_size, (void **)&shm->mailboxes);
    if (status == AM_OK)
        status = ami_map_pages(shm->segment_fd, ring_offset(shm, shm->index, 0), inbound_size,
                               (void **)&shm->inbound);
    if (status != AM_OK)
        return status;
    ami_prefer_local_memory(shm->inbound, inbound_size);
    for (size_t i = 0; i < shm->count; i++) {
        struct neighbour *neighbour = &shm->neighbours[i];
        neighbour->mailbox = (struct mailbox *)(void *)(shm->mailboxes + i * mailbox_size);
        ami_ring_init_reader(&neighbour->reader, shm->inbound + i * shm->ring_size, shm->ring_size,
                             neighbour->link->rank);
        neighbour->reader.wake_writer = ami_shm_wake_writer;
    }
    shm->mailbox = shm->neighbours[shm->index].mailbox;
    return AM_OK;
}

static int shm_join(struct transport *transport, int link_count)
{
    struct shm *shm = (struct shm *)transport;
    int status = list_neighbours(shm, (size_t)link_count + 1);
    if (status != AM_OK)
        return status;
    shm->ring_size = choose_ring_size(shm);
    transport->caps =
        ring_caps(shm->ring_size, LINK_PASSIVE_RMA | LINK_SYNCHRONOUS_RMA | LINK_STRIDED_RMA |
                                      (transport->env->settings->cma ? LINK_ANY_ADDRESS : 0));
    status = map_segment(shm);
    if (status == AM_OK)
        status = ami_shm_file_create("libam-guards", &shm->guards_fd, &shm->mailbox->heap);
    if (status != AM_OK)
        return status;
    memcpy(shm->mailbox->socket_name, shm->address.socket_name, SOCKET_NAME_SIZE);
    transport->env->rings->bell = &shm->mailbox->bell;
    atomic_store(&shm->mailbox->has_hidden_ranks, shm->has_hidden_ranks);
    return ami_shm_cma_probe(shm);
}

static int shm_connect(struct link *link)
{
    struct shm *shm = (struct shm *)link->via;
    size_t reader = (size_t)((struct neighbour *)link->context - shm->neighbours);
    uint64_t offset = ring_offset(shm, reader, shm->index);
    void *memory;
    ami_shm_settle_access(shm);
    int status = ami_map_pages(shm->segment_fd, offset, shm->ring_size, &memory);
    if (status != AM_OK)
        return status;
    status = ami_shm_file_populate(shm->segment_fd, offset, shm->ring_size, memory);
    if (status != AM_OK) {
        munmap(memory, shm->ring_size);
        return status;
    }
    ami_ring_init_writer(&link->ring, memory, shm->ring_size);
    link->ring.alert = ami_shm_alert_reader;
    link->via->env->connected(link->via->env->core, link->rank);
    return AM_OK;
}

static void release_ring(const struct shm *shm, size_t reader, size_t writer)
{
    fallocate(shm->segment_fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
              (off_t)ring_offset(shm, reader, writer), (off_t)shm->ring_size);
}

/* A ring's pages stay while one of its ends might still touch them. */
static void shm_forget(struct link *link)
{
    struct shm *shm = (struct shm *)link->via;
    struct neighbour *neighbour = link->context;
    neighbour->forgotten = true;
    ami_ring_deactivate(shm->transport.env->rings, &neighbour->reader);
    if (link->ring.control)
        munmap(link->ring.control, shm->ring_size);
    link->ring = (struct ring_writer){0};
    size_t index = (size_t)(neighbour - shm->neighbours);
    for (size_t other = 0; neighbour->gone && other < shm->count; other++) {
        if (other == shm->index ||
            (shm->neighbours[other].gone && shm->neighbours[other].forgotten)) {
            release_ring(shm, index, other);
            release_ring(shm, other, index);
        }
    }
}

const struct transport_ops ami_shm_transport = {
    .name = "shm",
    .reach = REACH_HOST,
    .size = sizeof(struct shm),
    .open = shm_open_transport,
    .join = shm_join,
    .close = shm_close,
    .connect = shm_connect,
    .disconnect = ami_shm_disconnect,
    .forget = shm_forget,
    .acquire = ring_acquire,
    .poll = ami_shm_poll,
    .tick = ami_shm_tick,
    .arm = ami_shm_arm,
    .allocate = ami_shm_allocate,
    .deallocate = ami_shm_deallocate,
    .register_memory = ami_shm_register_memory,
    .deregister_memory = ami_shm_deregister_memory,
    .import_key = ami_shm_import_key,
    .drop_key = ami_shm_drop_key,
    .start = ami_shm_start,
};
