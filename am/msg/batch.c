#include "am/msg/batch.h"

#include "am/msg/backlog.h"
#include "am/trace/observe.h"

#include <stdlib.h>

static void start_run(struct batch *batch, am_id_t id, uint64_t origin, size_t size)
{
    batch->run = (struct run *)(void *)batch->cursor;
    *batch->run = (struct run){id, (uint32_t)header_origin(origin), (uint16_t)size, 0};
    batch->cursor += sizeof(struct run);
    batch->limit = batch->end - run_stride(size) + 1;
    batch->id = id;
    batch->key = origin | size;
}

static inline void end_run(am_t *am, struct peer *peer)
{
    struct batch *batch = &peer->batch;
    if (!batch->run)
        return;
    batch->run->count = run_length(batch->run, batch->cursor);
    if (unlikely(am->observer))
        ami_observe_run_end(am, peer);
    if (batch->run->count == 0) /* its only message was reserved and cancelled */
        batch->cursor = (char *)batch->run;
    batch->run = NULL;
    batch->limit = NULL;
}

void ami_batch_close(am_t *am, struct peer *peer)
{
    struct batch *batch = &peer->batch;
    if (!batch->start)
        return;
    end_run(am, peer);
    size_t size = (size_t)(batch->cursor - batch->start);
    struct pending_send *pending = batch->pending;
    batch->start = NULL;
    batch->pending = NULL;
    if (size == 0 || is_lost(peer)) {
        free(pending);
    } else if (pending) {
        /* Often a small part of it was used, and the backlog should weigh what it holds. */
        struct pending_send *shrunk = realloc(pending, sizeof *pending + size);
        if (shrunk) {
            pending = shrunk;
            pending->weight = sizeof *pending + size;
        }
        pending->desc = (struct send_desc){KIND_BATCH, 0, pending->bytes, 0, pending->bytes, size};
        ami_backlog_add(am, pending);
    } else {
        publish(am, peer, next_header(am, peer, KIND_BATCH), size);
    }
}

static bool open_batch(am_t *am, struct peer *peer, size_t least, bool may_queue)
{
    struct batch *batch = &peer->batch;
    size_t capacity = batch_capacity(am, peer), room;
    struct packet *packet;
    ami_batch_close(am, peer);
    if (is_gone(peer) || ami_announce_phases(am, peer) < 0)
        return false;
    if (acquire_in_turn(peer, PACKET_HEADER_SIZE + least, &packet, &room) == AM_OK) {
        packet->id = 0;
        batch->start = packet->body;
        capacity = smaller(capacity, room & ~(size_t)7);
    } else if (may_queue && (batch->pending = ami_pending_create(
                                 peer, &(struct send_desc){.size = capacity}, 0))) {
        batch->start = pending_data(batch->pending);
    } else {
        return false;
    }
    batch->cursor = batch->start;
    batch->end = batch->start + capacity - PACKET_HEADER_SIZE;
    batch->seen = NULL;
    note_progress(am);
    close_fast_path(peer);
    enlist(am, WITH_BATCH, peer);
    return true;
}

static char *make_room(am_t *am, struct peer *peer, am_id_t id, size_t size)
{
    bool may_queue = in_handler(am); /* an outside call waits for room instead */
    struct batch *batch = &peer->batch;
    if (size > batch_capacity(am, peer) / 4) /* large enough to travel alone */
        return NULL;
    if (batch->cursor < batch->limit && batch->id == id && batch->key == (am->origin | size))
        return batch->cursor;
    size_t least = sizeof(struct run) + run_stride(size);
    end_run(am, peer);
    bool usable = batch->start && least <= (size_t)(batch->end - batch->cursor) &&
                  (may_queue || !batch->pending);
    if (!usable && !open_batch(am, peer, least, may_queue))
        return NULL;
    start_run(batch, id, am->origin, size);
    return batch->cursor;
}

bool ami_batch_add(am_t *am, struct peer *peer, am_id_t id, const void *data, size_t size)
{
    char *place = make_room(am, peer, id, size);
    if (place) {
        copy_bytes(place, data, size);
        peer->batch.cursor = place + run_stride(size);
    }
    return place;
}

char *ami_batch_reserve(am_t *am, struct peer *peer, am_id_t id, size_t size)
{
    struct batch *batch = &peer->batch;
    /* Leave room for the run of its own that a shorter message would need. */
    if (batch->run && size > 0 &&
        (size_t)(batch->end - batch->cursor) < sizeof(struct run) + pad8(size))
        end_run(am, peer);
    return make_room(am, peer, id, size);
}

void ami_batch_commit(am_t *am, struct peer *peer, size_t used)
{
    struct batch *batch = &peer->batch;
    if (used != batch->run->size) {
        char *built = batch->cursor;
        end_run(am, peer);
        memmove(batch->cursor + sizeof(struct run), built, used);
        start_run(batch, batch->id, batch->key & PACKET_ORIGIN_BITS, used);
    }
    batch->cursor += run_stride(used);
}
