#include "tests/fuzz/wire.h"

#include "tests/fuzz/fuzz.h"
#include "transport/transport.h"

enum { RING_SIZE = 16 << 10 };

static struct end {
    const struct transport_env *env;
    struct wire_packet outgoing;
    struct wire_queue incoming;
    void *datagram;
    size_t datagram_size;
    void *ring; /* on the heap, so that AddressSanitizer guards its end */
    struct ring_writer writer;
    struct ring_reader reader;
    _Atomic uint32_t bell;
    bool cut;
} ends[WIRE_RANKS];

struct wire {
    struct transport transport;
    struct end *end;
};

static struct end *end_of(struct transport *transport)
{
    return ((struct wire *)transport)->end;
}

struct wire_queue *wire_queue_to(int rank)
{
    return &ends[rank].incoming;
}

void wire_remove(struct wire_queue *queue, size_t index)
{
    memmove(queue->packets + index, queue->packets + index + 1,
            (--queue->count - index) * sizeof *queue->packets);
}

static bool write_to_ring(struct end *end, const struct wire_packet *packet)
{
    size_t span = ring_span(packet->size < PACKET_HEADER_SIZE ? PACKET_HEADER_SIZE : packet->size);
    if (!ami_ring_make_room(&end->writer, span))
        return false;
    char *place = end->writer.cursor;
    memcpy(place + sizeof(uint64_t), packet->words + 1, span - sizeof(uint64_t));
    ring_publish(&end->writer, place, packet->words[0] & ~(uint64_t)UINT8_MAX, span);
    return true;
}

bool wire_release(int rank, enum wire_way way)
{
    struct end *end = &ends[rank];
    const struct wire_packet *packet = end->incoming.packets;
    if (!end->incoming.count || end->datagram)
        return false;
    if (way == AS_DATAGRAM) {
        end->datagram = exact_copy(packet->words, packet->size);
        end->datagram_size = packet->size;
        end->bell = 1;
    } else if (!write_to_ring(end, packet)) {
        return false;
    }
    wire_remove(&end->incoming, 0);
    return true;
}

void wire_cut(void)
{
    for (int rank = 0; rank < WIRE_RANKS; rank++) {
        ends[rank].cut = true;
        ends[rank].bell = 1;
    }
}

static void no_alert(struct ring_writer *writer)
{
    (void)writer;
}

static void no_wake(struct ring_reader *reader)
{
    (void)reader;
}

static int wire_open(struct transport *transport)
{
    transport->address = (struct span){"", 1};
    transport->caps = (struct link_caps){WIRE_PACKET_MAX, .flags = LINK_SHARED_MEMORY};
    return AM_OK;
}

static int wire_join(struct transport *transport, int link_count)
{
    (void)link_count;
    const struct transport_env *env = transport->env;
    struct end *end = ((struct wire *)transport)->end = &ends[env->rank];
    memset(end, 0, sizeof *end);
    end->env = env;
    end->ring = aligned_alloc(_Alignof(struct ring_control), RING_SIZE);
    REQUIRE(end->ring);
    memset(end->ring, 0, RING_SIZE);
    ami_ring_init_writer(&end->writer, end->ring, RING_SIZE);
    ami_ring_init_reader(&end->reader, end->ring, RING_SIZE, !env->rank);
    end->writer.alert = no_alert;
    end->reader.wake_writer = no_wake;
    end->env->link(end->env->core, !end->env->rank);
    end->env->rings->bell = &end->bell;
    ami_ring_activate(end->env->rings, &end->reader);
    return AM_OK;
}

static void wire_close(struct transport *transport)
{
    struct end *end = end_of(transport);
    free(end->datagram);
    free(end->ring);
}

static int wire_acquire(struct link *link, size_t least, void **buffer, size_t *room)
{
    REQUIRE(least <= WIRE_PACKET_MAX);
    if (ends[link->rank].incoming.count == WIRE_QUEUE_MAX)
        return AM_AGAIN;
    *buffer = end_of(link->via)->outgoing.words;
    *room = WIRE_PACKET_MAX;
    return AM_OK;
}

static void wire_publish(struct link *link, uint64_t header, size_t size)
{
    struct wire_queue *queue = &ends[link->rank].incoming;
    REQUIRE(size <= WIRE_PACKET_MAX);
    /* A test may have filled the queue since the acquire. */
    if (queue->count == WIRE_QUEUE_MAX)
        return;
    struct wire_packet *packet = &queue->packets[queue->count++];
    *packet = end_of(link->via)->outgoing;
    packet->words[0] = header;
    packet->size = size;
}

static bool wire_poll(struct transport *transport)
{
    struct end *end = end_of(transport);
    const struct transport_env *env = end->env;
    void *datagram = end->datagram;
    end->datagram = NULL;
    end->bell = 0;
    if (datagram)
        env->deliver(env->core, !env->rank, datagram, end->datagram_size);
    if (end->cut)
        env->lost(env->core, !env->rank, LOSS_ENDED, "the wire was cut");
    end->cut = false;
    bool moved = datagram != NULL;
    free(datagram);
    return moved;
}

static int wire_arm(struct transport *transport)
{
    (void)transport;
    return 0;
}

const struct transport_ops ami_shm_transport = {
    .name = "shm",
    .reach = REACH_HOST,
    .size = sizeof(struct wire),
    .open = wire_open,
    .join = wire_join,
    .close = wire_close,
    .acquire = wire_acquire,
    .publish = wire_publish,
    .poll = wire_poll,
    .arm = wire_arm,
};
