/* Receivers always drain. What may not run yet waits in its source's inbox. */
#include "am/receive.h"

#include "am/outbox.h"
#include "am/peers.h"

#include <stdlib.h>

struct waiting_packet {
    struct waiting_packet *next;
    uint64_t phase;
    uint64_t words[];
};

void ami_lose_message(am_t *am, int source, size_t size)
{
    ami_defer_failure(am,
                      ami_fail(AM_ERR_NOMEM,
                               "rank %d had no memory for %zu bytes from rank %d, and lost them",
                               am->rank, size, source));
}

void ami_reject_packet(am_t *am, int source)
{
    ami_peer_lost(am, source, "it sent a malformed packet");
}

static bool open_packet(const am_t *am, int source, const struct packet *packet,
                        struct piece *piece)
{
    size_t size = header_size(packet->header);
    size_t extent_size = packet->header & PACKET_PIECE ? sizeof(struct extent) : 0;
    enum kind kind = header_kind(packet->header);
    if (kind >= KIND_COUNT || header_origin(packet->header) >= am->size)
        return false;
    size_t front = extent_size + am->extensions->protocols[kind]->head_size;
    if (size < front)
        return false;
    *piece = (struct piece){
        source, packet->id,  packet->body + extent_size, packet->body + front, size - front,
        0,      size - front};
    if (!extent_size)
        return true;
    const struct extent *extent = (const struct extent *)(const void *)packet->body;
    piece->offset = extent->offset;
    piece->total = extent->total;
    return piece->offset <= piece->total && piece->size <= piece->total - piece->offset;
}

/* Its sender has left a collective that this rank is still in. */
static bool is_early(const am_t *am, const struct peer *peer, uint64_t phase)
{
    return am->synchronising && phase > phase_with(am, peer) && !am->phases_diverged;
}

static bool may_run(const am_t *am, const struct peer *peer, uint64_t phase)
{
    return !(am->detour & ~(unsigned)DETOUR_INBOX) && !is_early(am, peer, phase);
}

static size_t weight(const struct packet *packet)
{
    return sizeof(struct waiting_packet) + PACKET_HEADER_SIZE + header_size(packet->header);
}

/* A batch may mix origins. Its first one stands for them all. */
static int origin_to_stop(const am_t *am, const struct packet *packet)
{
    const struct run *run = (const struct run *)(const void *)packet->body;
    bool batch = header_kind(packet->header) == KIND_BATCH &&
                 header_size(packet->header) >= sizeof *run && run->origin < (uint32_t)am->size;
    return batch ? (int)run->origin : header_origin(packet->header);
}

static void keep_for_later(am_t *am, struct peer *peer, const struct packet *packet)
{
    struct waiting_packet *waiting = malloc(weight(packet));
    if (!waiting) {
        ami_lose_message(am, peer->link.rank, header_size(packet->header));
        ami_resign(am, AM_ERR_NOMEM);
        return;
    }
    *waiting = (struct waiting_packet){NULL, peer->received_phase};
    memcpy(waiting->words, packet, weight(packet) - sizeof *waiting);
    *(peer->inbox_first ? &peer->inbox_last->next : &peer->inbox_first) = waiting;
    peer->inbox_last = waiting;
    enlist(am, WITH_INBOX, peer);
    am->detour |= DETOUR_INBOX;
    ami_throttle_add(am, &peer->inbox, weight(packet), origin_to_stop(am, packet));
}

void ami_receive(am_t *am, int source, const struct packet *packet)
{
    struct peer *peer = &am->peers[source];
    enum kind kind = header_kind(packet->header);
    struct piece piece;
    am->moves++;
    am->received += kind_is_counted(kind);
    if (unlikely(!open_packet(am, source, packet, &piece))) {
        ami_reject_packet(am, source);
        return;
    }
    const struct protocol *protocol = am->extensions->protocols[kind];
    am->origin = packet->header & PACKET_ORIGIN_BITS;
    if (protocol->arrive)
        protocol->arrive(am, &piece);
    if (!kind_runs_in_order(kind))
        return;
    peer->received_phase +=
        kind == KIND_PHASE ? packet->id : packet->header >> PACKET_PHASE_SHIFT & PACKET_PHASE_MAX;
    if (peer->inbox_first || !may_run(am, peer, peer->received_phase) ||
        (protocol->run && !protocol->run(am, &piece)))
        keep_for_later(am, peer, packet);
}

void ami_deliver_packet(void *core, int rank, const void *bytes, size_t size)
{
    am_t *am = core;
    const struct packet *packet = bytes;
    am->peers[rank].used = true;
    if (size < PACKET_HEADER_SIZE || header_size(packet->header) > size - PACKET_HEADER_SIZE ||
        header_origin(packet->header) >= am->size) {
        ami_reject_packet(am, rank);
        return;
    }
    const struct binding *binding = am->detour ? NULL : plain_binding(am, packet, packet->header);
    if (likely(binding)) {
        am->events++;
        run_plain(am, rank, packet, packet->header, binding);
    } else {
        ami_receive(am, rank, packet);
    }
}

static bool run_first(am_t *am, struct peer *peer)
{
    struct waiting_packet *waiting = peer->inbox_first;
    const struct packet *packet = (const struct packet *)waiting->words;
    const struct protocol *protocol = am->extensions->protocols[header_kind(packet->header)];
    struct piece piece;
    am->origin = packet->header & PACKET_ORIGIN_BITS;
    if (protocol->run && open_packet(am, peer->link.rank, packet, &piece) &&
        !protocol->run(am, &piece))
        return false;
    peer->inbox_first = waiting->next;
    am->moves++;
    ami_throttle_remove(am, &peer->inbox, weight(packet));
    free(waiting);
    return true;
}

static bool run_waiting(am_t *am, struct peer *peer)
{
    while (peer->inbox_first && may_run(am, peer, peer->inbox_first->phase) && run_first(am, peer))
        continue;
    return peer->inbox_first;
}

void ami_inbox_run(am_t *am)
{
    sweep(am, WITH_INBOX, run_waiting);
    if (!am->lists[WITH_INBOX])
        am->detour &= ~(unsigned)DETOUR_INBOX;
}

bool ami_inbox_is_due(const am_t *am)
{
    for (const struct peer *peer = am->lists[WITH_INBOX]; peer; peer = peer->next[WITH_INBOX])
        if (may_run(am, peer, peer->inbox_first->phase) && peer->fetch != FETCH_RUNNING)
            return true;
    return false;
}

void ami_inbox_destroy(struct peer *peer)
{
    FREE_CHAIN(peer->inbox_first, next);
    if (peer->assembly.capacity)
        free(peer->assembly.buffer);
}

const struct protocol ami_phase_protocol = {0}; /* ami_receive counts its id, and that is all */
