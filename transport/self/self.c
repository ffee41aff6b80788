/* A rank's link to itself: a ring in private memory, so that it shares every path with other rings.
 */
#include "transport/transport.h"

#include <sys/mman.h>

#define SELF_RING_SIZE ((size_t)128 << 10)

struct self {
    struct transport transport;

    struct ring_reader reader;
    void *memory;
};

static void start_watching(struct ring_writer *writer)
{
    struct self *self = (struct self *)((struct link *)writer)->via;
    ami_ring_activate(self->transport.env->rings, &self->reader);
}

static void writer_is_awake(struct ring_reader *reader)
{
    (void)reader;
}

static int self_open(struct transport *transport)
{
    struct self *self = (struct self *)transport;
    self->memory =
        mmap(NULL, SELF_RING_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (self->memory == MAP_FAILED)
        return ami_fail_errno("mapping the ring to this rank");
    ami_ring_init_reader(&self->reader, self->memory, SELF_RING_SIZE, transport->env->rank);
    self->reader.wake_writer = writer_is_awake;

    transport->caps = ring_caps(SELF_RING_SIZE, 0);
    return AM_OK;
}

static void self_close(struct transport *transport)
{
    struct self *self = (struct self *)transport;
    if (self->memory != MAP_FAILED)
        munmap(self->memory, SELF_RING_SIZE);
}

static int self_connect(struct link *link)
{
    ami_ring_init_writer(&link->ring, ((struct self *)link->via)->memory, SELF_RING_SIZE);
    link->ring.alert = start_watching;
    link->via->env->connected(link->via->env->core, link->rank);
    return AM_OK;
}

const struct transport_ops ami_self_transport = {
    .name = "self",
    .reach = REACH_SELF,
    .size = sizeof(struct self),
    .open = self_open,
    .close = self_close,
    .connect = self_connect,
    .acquire = ring_acquire,
};
