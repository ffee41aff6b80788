#include "am/msg/backlog.h"

#include "am/msg/flow.h"
#include "am/msg/operation.h"

#include <stdlib.h>

#define FRAGMENT_UNIT 64 /* so that no fragment splits an element of a reduction */
#define FRAGMENTS_PER_TURN 64
#define CONGESTED_WINDOWS 64

static size_t fragment_room(size_t packet_size, size_t front)
{
    return (packet_size - PACKET_HEADER_SIZE - front) & -(size_t)FRAGMENT_UNIT;
}

static uint64_t with_kind(uint64_t header, enum kind kind)
{
    return (header & ~((uint64_t)PACKET_KIND_MASK << PACKET_KIND_SHIFT)) | (uint64_t)kind
                                                                               << PACKET_KIND_SHIFT;
}

static int gather(am_t *am, struct peer *peer, uint64_t header, size_t front, struct span data)
{
    header |= (uint64_t)(front + data.size) << PACKET_SIZE_SHIFT;
    int status = peer->link.via->ops.gather(&peer->link, header, PACKET_HEADER_SIZE + front, data);
    if (status == AM_OK) {
        count_packet(am, header, front + data.size);
        expect_network(am);
    }
    return status;
}

/* Sends the bytes at rest, or the first of them. Returns how many, AM_AGAIN or a failure. */
static int emit_fragment(am_t *am, struct peer *peer, const struct pending_send *pending,
                         struct span rest)
{
    const struct link_caps *caps = peer->link.caps;
    const struct send_desc *desc = &pending->desc;
    size_t front = sizeof(struct extent) + desc->head_size, room;
    size_t size = smaller(rest.size, fragment_room(caps->packet_max, front));
    if (caps->fragment_max)
        size = smaller(size, caps->fragment_max);
    struct packet *packet;
    int status = acquire(peer, PACKET_HEADER_SIZE + front + size, &packet, &room);
    if (status < 0)
        return status;
    bool gathered = is_gathered(peer, desc);
    if (!gathered)
        copy_to_packet(peer, packet->body + front, rest.data, size);
    memcpy(packet->body + sizeof(struct extent), desc->head, desc->head_size);
    memcpy(packet->body, &(struct extent){pending->sent, desc->size}, sizeof(struct extent));
    packet->id = desc->id;
    uint64_t header = pending->header | PACKET_FRAGMENT;
    if (gathered) {
        struct span part = {rest.data, smaller(rest.size, fragment_room(caps->gather_max, front))};
        header = desc->kind == KIND_MESSAGE ? with_kind(header, KIND_STREAM) : header;
        status = gather(am, peer, header, front, part);
        if (status == AM_OK)
            return (int)part.size;
        if (status == AM_AGAIN && size < rest.size) /* a copy of the end saves the caller a wait */
            return AM_AGAIN;
        memcpy(packet->body + front, rest.data, size);
    }
    publish(am, peer, header, front + size);
    return (int)size;
}

/* data is the descriptor's, or the original of which the send has no copy yet. */
static int emit_fragments(am_t *am, struct peer *peer, struct pending_send *pending,
                          const char *data)
{
    /* Bounded, so that one large message cannot keep a poll from returning. */
    for (int fragments = 0; pending->sent < pending->desc.size; fragments++) {
        struct span rest = {data + pending->sent, pending->desc.size - pending->sent};
        int sent =
            fragments < FRAGMENTS_PER_TURN ? emit_fragment(am, peer, pending, rest) : AM_AGAIN;
        if (sent < 0)
            return sent;
        pending->header &= ~((uint64_t)PACKET_PHASE_MAX << PACKET_PHASE_SHIFT);
        pending->sent += (size_t)sent;
        note_progress(am);
    }
    return AM_OK;
}

static int emit_packet(am_t *am, struct peer *peer, uint64_t header, const struct send_desc *desc)
{
    size_t size = desc->head_size + desc->size, room;
    struct packet *packet;
    int status = acquire(peer, PACKET_HEADER_SIZE + size, &packet, &room);
    if (status == AM_OK) {
        fill(peer, packet, desc);
        publish(am, peer, header, size);
    }
    return status;
}

/* A pause may have come since am_send_zc chose to stream, and many more of these may wait. */
static bool is_better_offered(const am_t *am, const struct peer *peer,
                              const struct pending_send *pending)
{
    const struct send_desc *desc = &pending->desc;
    return pending->operation && !pending->sent && is_over_network(peer) &&
           (desc->kind == KIND_MESSAGE || desc->kind == KIND_STREAM) &&
           ami_choose_method(am, peer, desc->size, (struct buffer_terms){true, NULL}) ==
               BY_RENDEZVOUS;
}

static int emit_offer(am_t *am, struct peer *peer, struct pending_send *pending)
{
    struct operation *operation = pending->operation;
    const struct send_desc *desc = &pending->desc;
    struct range_head head = {0, (uintptr_t)desc->data, desc->size, operation->token};
    int status =
        emit_packet(am, peer, with_kind(pending->header, KIND_RENDEZVOUS),
                    &(struct send_desc){KIND_RENDEZVOUS, desc->id, &head, sizeof head, NULL, 0});
    if (status == AM_OK) {
        operation->offered = (struct span){desc->data, desc->size};
        operation->awaits_reply = operation->needs_calls = true;
        am->operations.needing_calls++;
        operation->pending = NULL;
        pending->operation = NULL;
    }
    return status;
}

static int emit(am_t *am, struct peer *peer, struct pending_send *pending)
{
    const struct send_desc *desc = &pending->desc;
    if (pending->blocked)
        return AM_AGAIN;
    if (pending->cancelled)
        return AM_OK;
    if (unlikely(am->flow.pause_count) && is_better_offered(am, peer, pending))
        return emit_offer(am, peer, pending);
    if (pending->sent || !is_one_copy(peer, desc))
        return emit_fragments(am, peer, pending, desc->data);
    return emit_packet(am, peer, pending->header, desc);
}

static void weigh_backlog(am_t *am, size_t bytes)
{
    am->send.backlog_bytes = bytes;
    if (bytes > smaller(CONGESTED_WINDOWS * am->settings.window, am->settings.backlog_limit / 2))
        am->detour |= DETOUR_CONGESTED;
    else
        am->detour &= ~(unsigned)DETOUR_CONGESTED;
}

static void enqueue(am_t *am, struct peer *peer, struct pending_send *pending)
{
    ami_pending_insert(am, peer, pending);
    if (pending->weight) {
        weigh_backlog(am, am->send.backlog_bytes + pending->weight);
        ami_gauge_add(am, &peer->backlog, pending->weight, cause(am),
                      kind_is_relayed(pending->desc.kind));
    }
}

void ami_backlog_add(am_t *am, struct pending_send *pending)
{
    struct peer *peer = peer_of(am, pending->rank);
    pending->header = next_header(am, peer, pending->desc.kind);
    enqueue(am, peer, pending);
}

static void retire_first(am_t *am, struct peer *peer, int status)
{
    struct pending_send *pending = peer->pending.first;
    struct operation *operation = pending->operation;
    peer->pending.first = pending->next;
    if (peer->pending.last_urgent == pending)
        peer->pending.last_urgent = NULL;
    if (peer->pending.last == pending)
        peer->pending.last = NULL;
    note_progress(am);
    weigh_backlog(am, am->send.backlog_bytes - pending->weight);
    ami_gauge_remove(am, &peer->backlog, pending->weight);
    /* A put that blocks the send is still the transport's to finish. */
    if (operation)
        operation->pending = NULL;
    if (operation && !pending->blocked)
        ami_operation_finish(am, operation, status);
    free(pending);
}

void ami_backlog_drop(am_t *am, struct peer *peer)
{
    uint64_t left = peer->backlog.left;
    if (peer->backlog.bytes)
        am->send.dropped_for = peer;
    while (peer->pending.first)
        retire_first(am, peer, ami_fail_gone(am, peer));
    peer->backlog.left = left; /* so that a send which waits can tell that it never left */
}

void ami_backlog_pump(am_t *am, struct peer *peer)
{
    int status = AM_OK;
    while (peer->pending.first && (status = emit(am, peer, peer->pending.first)) == AM_OK)
        retire_first(am, peer, AM_OK);
    /* Nothing behind it may overtake it, so after a failure the link is over. */
    if (status == AM_ERR_PEER)
        ami_link_lost(am, peer->link.rank, LOSS_UNREACHABLE, am_last_error());
    else if (status < 0 && status != AM_AGAIN)
        ami_leave_job(am, status);
}

static int post_as_pending(am_t *am, struct peer *peer, const struct send_desc *desc,
                           unsigned flags)
{
    /* Allocated before any fragment leaves, so that a failure cannot cut a message short. */
    struct pending_send *pending = ami_pending_create(peer, desc, flags);
    if (!pending)
        return AM_ERR_NOMEM;
    const char *data = desc->data;
    pending->header = next_header(am, peer, desc->kind);
    if (!is_one_copy(peer, desc) && !peer->pending.first &&
        emit_fragments(am, peer, pending, data) == AM_OK) {
        free(pending);
        return AM_OK;
    }
    if (!(flags & POST_BORROW) && desc->size)
        memcpy(pending_data(pending) + pending->sent, data + pending->sent,
               desc->size - pending->sent);
    enqueue(am, peer, pending);
    return AM_OK;
}

int ami_send_or_queue(am_t *am, struct peer *peer, const struct send_desc *desc, unsigned flags)
{
    bool must_queue = !is_one_copy(peer, desc) ||
                      (flags & POST_URGENT ? peer->pending.last_urgent : peer->pending.first);
    int status = unlikely(must_queue) ? AM_AGAIN : emit_whole(am, peer, desc);
    if (unlikely(status == AM_AGAIN))
        status = post_as_pending(am, peer, desc, flags);
    if (unlikely(status < 0) && flags & POST_VITAL && status != AM_ERR_PEER)
        ami_leave_job(am, status);
    return status;
}

int ami_announce_phases(am_t *am, struct peer *peer)
{
    uint64_t phases = phase_with(am, peer) - peer->phase.sent;
    if (likely(phases <= PACKET_PHASE_MAX))
        return AM_OK;
    peer->receipts.serial++;
    phases &= ~PHASE_DIVERTED;
    bool names_them = am->phases.diverged && phases;
    if (!names_them && phases <= PACKET_PHASE_MAX) {
        peer->phase.sent &= ~PHASE_DIVERTED;
        return AM_OK;
    }
    const uint64_t *tags = am->phases.team_tags;
    struct last_phases last = {am->phases.job_tag, tags ? tags[peer->link.rank] : PHASE_FAILED};
    struct send_desc counted = {KIND_PHASE, .id = phases};
    struct send_desc named = {KIND_PHASE, .data = &last, .size = sizeof last};
    uint64_t sent = peer->phase.sent;
    peer->phase.sent = phase_with(am, peer);
    int status = ami_send_or_queue(am, peer, names_them ? &named : &counted, 0);
    if (status < 0)
        peer->phase.sent = sent;
    return status;
}

void ami_backlogs_mark(am_t *am)
{
    am->send.dropped_for = NULL;
    for (struct peer *peer = am->send.lists[WITH_BACKLOG]; peer;
         peer = peer->lists.next[WITH_BACKLOG])
        peer->pending.flush_goal = peer->backlog.left + peer->backlog.bytes;
}

bool ami_marked_sends_wait(const am_t *am)
{
    for (const struct peer *peer = am->send.lists[WITH_BACKLOG]; peer;
         peer = peer->lists.next[WITH_BACKLOG])
        if (peer->backlog.bytes && peer->backlog.left < peer->pending.flush_goal)
            return true;
    return false;
}
