/* Receivers always drain. What may not run yet waits in its source's deferred queue. */
#include "am/msg/receive.h"

#include "am/msg/flow.h"
#include "am/msg/phase.h"

#include <string.h>

struct deferred_packet {
    struct deferred_packet *next;
    uint64_t phase;
    uint64_t words[];
};

static bool open_packet(const am_t *am, int source, const struct packet *packet,
                        struct fragment *fragment)
{
    size_t size = header_size(packet->header);
    size_t extent_size = packet->header & PACKET_FRAGMENT ? sizeof(struct extent) : 0;
    enum kind kind = header_kind(packet->header);
    if (kind >= KIND_COUNT || header_origin(packet->header) >= am->size)
        return false;
    size_t front = extent_size + am->upcalls->protocols[kind]->head_size;
    if (size < front)
        return false;
    *fragment = (struct fragment){
        source, packet->id,  packet->body + extent_size, packet->body + front, size - front,
        0,      size - front};
    if (!extent_size)
        return true;
    const struct extent *extent = (const struct extent *)(const void *)packet->body;
    fragment->offset = extent->offset;
    fragment->total = extent->total;
    return fragment->offset <= fragment->total &&
           fragment->size <= fragment->total - fragment->offset;
}

/* Its sender has left a collective that this rank is still in. */
static bool is_early(const am_t *am, const struct peer *peer, uint64_t phase)
{
    return am->phases.waits && phase > phase_with(am, peer);
}

static bool may_run(const am_t *am, const struct peer *peer, uint64_t phase)
{
    return !(am->detour & ~(unsigned)DETOUR_DEFERRED) && !is_early(am, peer, phase);
}

static size_t weight(const struct packet *packet)
{
    return sizeof(struct deferred_packet) + PACKET_HEADER_SIZE + header_size(packet->header);
}

/* A batch may mix origins. Its first one stands for them all. */
static int origin_to_pause(const am_t *am, const struct packet *packet)
{
    const struct run *run = (const struct run *)(const void *)packet->body;
    bool batch = header_kind(packet->header) == KIND_BATCH &&
                 header_size(packet->header) >= sizeof *run && run->origin < (uint32_t)am->size;
    return batch ? (int)run->origin : header_origin(packet->header);
}

static void keep_for_later(am_t *am, struct peer *peer, const struct packet *packet)
{
    struct deferred_packet *waiting = malloc(weight(packet));
    if (!waiting) {
        ami_lose_message(am, peer->link.rank, header_size(packet->header));
        ami_leave_job(am, AM_ERR_NOMEM);
        return;
    }
    *waiting = (struct deferred_packet){NULL, peer->phase.received};
    memcpy(waiting->words, packet, weight(packet) - sizeof *waiting);
    *(peer->deferred.first ? &peer->deferred.last->next : &peer->deferred.first) = waiting;
    peer->deferred.last = waiting;
    enlist(am, WITH_DEFERRED, peer);
    am->detour |= DETOUR_DEFERRED;
    ami_gauge_add(am, &peer->deferred.gauge, weight(packet), origin_to_pause(am, packet),
                  kind_is_relayed(header_kind(packet->header)));
}

void ami_receive(am_t *am, int source, const struct packet *packet)
{
    struct peer *peer = peer_of(am, source);
    enum kind kind = header_kind(packet->header);
    struct fragment fragment;
    note_progress(am);
    am->received += kind_is_counted(kind);
    if (unlikely(!open_packet(am, source, packet, &fragment))) {
        ami_reject_packet(am, source);
        return;
    }
    const struct protocol *protocol = am->upcalls->protocols[kind];
    am->origin = packet->header & PACKET_ORIGIN_BITS;
    if (protocol->arrive)
        protocol->arrive(am, &fragment);
    if (!kind_runs_in_order(kind))
        return;
    peer->phase.received +=
        kind == KIND_PHASE ? packet->id : packet->header >> PACKET_PHASE_SHIFT & PACKET_PHASE_MAX;
    if (peer->deferred.first || !may_run(am, peer, peer->phase.received) ||
        (protocol->run && !protocol->run(am, &fragment)))
        keep_for_later(am, peer, packet);
}

void ami_deliver_packet(void *core, int rank, const void *bytes, size_t size)
{
    am_t *am = core;
    const struct packet *packet = bytes;

    if (size < PACKET_HEADER_SIZE || header_size(packet->header) > size - PACKET_HEADER_SIZE ||
        header_origin(packet->header) >= am->size) {
        ami_reject_packet(am, rank);
        return;
    }
    const struct binding *binding = am->detour ? NULL : plain_binding(am, packet, packet->header);
    if (likely(binding)) {
        count_events(am, 1);
        run_plain(am, rank, packet, packet->header, binding);
        spend_budget(am);
    } else {
        ami_receive(am, rank, packet);
    }
}

static bool run_first(am_t *am, struct peer *peer)
{
    struct deferred_packet *waiting = peer->deferred.first;
    const struct packet *packet = (const struct packet *)waiting->words;
    const struct protocol *protocol = am->upcalls->protocols[header_kind(packet->header)];
    struct fragment fragment;
    am->origin = packet->header & PACKET_ORIGIN_BITS;
    if (protocol->run && open_packet(am, peer->link.rank, packet, &fragment) &&
        !protocol->run(am, &fragment))
        return false;
    peer->deferred.first = waiting->next;
    note_progress(am);
    ami_gauge_remove(am, &peer->deferred.gauge, weight(packet));
    free(waiting);
    return true;
}

static bool run_waiting(am_t *am, struct peer *peer)
{
    while (peer->deferred.first && may_run(am, peer, peer->deferred.first->phase) &&
           run_first(am, peer))
        continue;
    end_turn(am);
    return peer->deferred.first;
}

void ami_deferred_run(am_t *am)
{
    sweep(am, WITH_DEFERRED, run_waiting);
    if (!am->send.lists[WITH_DEFERRED])
        am->detour &= ~(unsigned)DETOUR_DEFERRED;
}

bool ami_deferred_is_due(const am_t *am)
{
    for (const struct peer *peer = am->send.lists[WITH_DEFERRED]; peer;
         peer = peer->lists.next[WITH_DEFERRED])
        if (peer->deferred.first && /* a queue that was dropped stays listed until the next run */
            may_run(am, peer, peer->deferred.first->phase) && peer->fetch.state != FETCH_RUNNING)
            return true;
    return false;
}

void ami_deferred_destroy(struct peer *peer)
{
    FREE_CHAIN(peer->deferred.first, next);
    if (peer->assembly.capacity)
        free(peer->assembly.buffer);
}
