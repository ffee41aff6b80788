#include "am/msg/stream.h"

#include "am/msg/flow.h"
#include "am/msg/receive.h"

#include <string.h>

/* A large message may come in one piece, and its placer is asked all the same. */
static bool stream_run(am_t *am, const struct fragment *fragment)
{
    bool whole = fragment->size == fragment->total && fragment->size;
    void *place = whole ? ami_ask_placer(am, fragment->source, fragment->id, fragment->size) : NULL;
    if (!whole || (!place && (uintptr_t)fragment->data % 8 == 0)) {
        ami_dispatch(am, fragment, NULL, 0);
        return true;
    }
    struct peer *peer = peer_of(am, fragment->source);
    ami_assembly_begin(am, peer, place, fragment->size);
    if (peer->assembly.buffer)
        memcpy(peer->assembly.buffer, fragment->data, fragment->size);
    ami_assembly_dispatch(am, peer, fragment->id, NULL, 0);
    return true;
}

const struct protocol ami_stream_protocol = {.run = stream_run};

/* These take their data at any alignment. A message must be free to run now. */
static bool may_lie_apart(const am_t *am, uint64_t header)
{
    enum kind kind = header_kind(header);
    if (kind == KIND_STREAM)
        return !am->detour && !(header >> PACKET_PHASE_SHIFT & PACKET_PHASE_MAX);
    return kind == KIND_PUT || kind == KIND_REPLY || kind == KIND_COLLECTIVE;
}

/* Whatever is malformed is left for ami_receive to reject. */
bool ami_deliver_apart(void *core, int rank, const void *front, size_t size, struct span data)
{
    am_t *am = core;
    const struct packet *packet = front;
    const struct extent *extent = (const struct extent *)(const void *)packet->body;
    if (!(packet->header & PACKET_FRAGMENT) || !may_lie_apart(am, packet->header))
        return false;
    const struct protocol *protocol = am->upcalls->protocols[header_kind(packet->header)];
    if (size != sizeof *packet + sizeof *extent + protocol->head_size ||
        header_origin(packet->header) >= am->size || extent->offset > extent->total ||
        data.size > extent->total - extent->offset)
        return false;
    struct fragment fragment = {rank,      packet->id,     extent + 1,   data.data,
                                data.size, extent->offset, extent->total};
    note_progress(am);
    am->received += kind_is_counted(header_kind(packet->header));
    am->origin = packet->header & PACKET_ORIGIN_BITS;
    if (protocol->arrive)
        protocol->arrive(am, &fragment);
    else
        protocol->run(am, &fragment);
    return true;
}

void ami_assembly_adopt(am_t *am, struct peer *peer, char *buffer, size_t size)
{
    ami_assembly_begin(am, peer, buffer, size);
    peer->assembly.capacity = size;
}

void ami_deferred_drop(am_t *am, struct peer *peer)
{
    ami_assembly_end(am, &peer->assembly);
    ami_deferred_destroy(peer);
    peer->deferred.first = NULL;
    ami_gauge_remove(am, &peer->deferred.gauge, peer->deferred.gauge.bytes);
}
