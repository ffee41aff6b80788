/* Turns letters into packets, and keeps the backlog of those that do not fit yet. */
#include "am/outbox.h"

#include "am/operation.h"
#include "am/peers.h"

#include <stdlib.h>

#define PIECE_MAX ((size_t)16 << 10) /* on a ring: small enough for both ends to copy at once */
#define PIECE_UNIT 64                /* so that no piece splits an element of a reduction */
#define PIECES_PER_TURN 64
#define CONGESTED_WINDOWS 64

static bool close_fast_path(am_t *am, struct peer *peer)
{
    (void)am;
    peer->fast_limit = NULL;
    return false;
}

void ami_close_fast_paths(am_t *am)
{
    sweep(am, WITH_FAST_PATH, close_fast_path);
}

/* data is the letter's, or the original of which the parcel has no copy yet. */
static int emit_pieces(am_t *am, struct peer *peer, struct parcel *parcel, const char *data)
{
    const struct letter *letter = &parcel->letter;
    size_t front = sizeof(struct extent) + letter->head_size;
    size_t most = (peer->link.via->packet_max - PACKET_HEADER_SIZE - front) & -(size_t)PIECE_UNIT;
    if (!peer->link.via->ops->network)
        most = smaller(most, PIECE_MAX);
    /* Bounded, so that one large message cannot keep a poll from returning. */
    for (int pieces = 0; parcel->sent < letter->size; pieces++) {
        size_t size = smaller(most, letter->size - parcel->sent), room;
        struct packet *packet;
        int status = pieces < PIECES_PER_TURN
                         ? acquire(peer, PACKET_HEADER_SIZE + front + size, &packet, &room)
                         : AM_AGAIN;
        if (status < 0)
            return status;
        copy_to_packet(peer, packet->body + front, data + parcel->sent, size);
        memcpy(packet->body + sizeof(struct extent), letter->head, letter->head_size);
        memcpy(packet->body, &(struct extent){parcel->sent, letter->size}, sizeof(struct extent));
        packet->id = letter->id;
        publish(am, peer, parcel->header | PACKET_PIECE, front + size);
        parcel->header &= ~((uint64_t)PACKET_PHASE_MAX << PACKET_PHASE_SHIFT);
        parcel->sent += size;
        am->moves++;
    }
    return AM_OK;
}

static int emit(am_t *am, struct peer *peer, struct parcel *parcel)
{
    const struct letter *letter = &parcel->letter;
    if (parcel->blocked)
        return AM_AGAIN;
    if (parcel->cancelled)
        return AM_OK;
    if (!fits_one_packet(peer, letter))
        return emit_pieces(am, peer, parcel, letter->data);
    size_t size = letter->head_size + letter->size, room;
    struct packet *packet;
    int status = acquire(peer, PACKET_HEADER_SIZE + size, &packet, &room);
    if (status == AM_OK) {
        fill(peer, packet, letter);
        publish(am, peer, parcel->header, size);
    }
    return status;
}

struct parcel *ami_parcel_create(struct peer *peer, const struct letter *letter, unsigned flags)
{
    size_t capacity = flags & POST_BORROW ? 0 : letter->size;
    size_t size = sizeof(struct parcel) + letter->head_size + capacity;
    struct parcel *parcel = capacity <= PTRDIFF_MAX / 2 ? malloc(size) : NULL;
    if (!parcel) {
        ami_set_error("out of memory for %zu bytes that wait to go to rank %d", capacity,
                      peer->link.rank);
        return NULL;
    }
    *parcel = (struct parcel){
        .letter = *letter, .weight = flags & POST_URGENT ? 0 : size, .rank = peer->link.rank};
    copy_bytes(parcel->bytes, letter->head, letter->head_size);
    parcel->letter.head = parcel->bytes;
    if (!(flags & POST_BORROW))
        parcel->letter.data = parcel_data(parcel);
    return parcel;
}

static void weigh_backlog(am_t *am, size_t bytes)
{
    am->backlog_bytes = bytes;
    if (bytes > smaller(CONGESTED_WINDOWS * am->settings.window, am->settings.backlog_limit / 2))
        am->detour |= DETOUR_CONGESTED;
    else
        am->detour &= ~(unsigned)DETOUR_CONGESTED;
}

/* An urgent parcel is one that weighs nothing. */
static void enqueue(am_t *am, struct peer *peer, struct parcel *parcel)
{
    struct parcel *before = parcel->weight ? peer->last_parcel : peer->last_urgent;
    struct parcel **place = before ? &before->next : &peer->outbox;
    parcel->next = *place;
    *place = parcel;
    if (!parcel->next)
        peer->last_parcel = parcel;
    peer->fast_limit = NULL;
    enlist(am, WITH_OUTBOX, peer);
    am->moves++;
    if (parcel->weight) {
        weigh_backlog(am, am->backlog_bytes + parcel->weight);
        ami_throttle_add(am, &peer->backlog, parcel->weight, cause(am));
    } else {
        peer->last_urgent = parcel;
    }
}

void ami_parcel_queue(am_t *am, struct parcel *parcel)
{
    struct peer *peer = &am->peers[parcel->rank];
    parcel->header = next_header(am, peer, parcel->letter.kind);
    enqueue(am, peer, parcel);
}

static void retire_first(am_t *am, struct peer *peer, int status)
{
    struct parcel *parcel = peer->outbox;
    struct operation *operation = parcel->operation;
    peer->outbox = parcel->next;
    if (peer->last_urgent == parcel)
        peer->last_urgent = NULL;
    if (peer->last_parcel == parcel)
        peer->last_parcel = NULL;
    am->moves++;
    weigh_backlog(am, am->backlog_bytes - parcel->weight);
    ami_throttle_remove(am, &peer->backlog, parcel->weight);
    /* A put that blocks the parcel is still the transport's to finish. */
    if (operation)
        operation->parcel = NULL;
    if (operation && !parcel->blocked)
        ami_operation_finish(am, operation, status);
    free(parcel);
}

void ami_outbox_drop(am_t *am, struct peer *peer)
{
    uint64_t left = peer->backlog.left;
    ami_batch_close(am, peer);
    if (peer->backlog.bytes)
        am->dropped_for = peer;
    while (peer->outbox)
        retire_first(am, peer, ami_fail_gone(am, peer));
    peer->backlog.left = left; /* so that a send which waits can tell that it never left */
}

void ami_outbox_destroy(struct peer *peer)
{
    FREE_CHAIN(peer->outbox, next);
    FREE_CHAIN(peer->backlog.resumes, next);
    FREE_CHAIN(peer->operations.resumes, next);
    FREE_CHAIN(peer->inbox.resumes, next);
    free(peer->batch.parcel);
}

static bool pump(am_t *am, struct peer *peer)
{
    if (is_gone(peer))
        ami_outbox_drop(am, peer);
    /* A batch that is open in the transport's buffer has to leave first. */
    if (!peer->batch.parcel)
        ami_batch_close(am, peer);
    int status = AM_OK;
    while (peer->outbox && (status = emit(am, peer, peer->outbox)) == AM_OK)
        retire_first(am, peer, AM_OK);
    /* Nothing behind it may overtake it, so after a failure the link is over. */
    if (status == AM_ERR_PEER)
        ami_peer_lost(am, peer->link.rank, am_last_error());
    else if (status < 0 && status != AM_AGAIN)
        ami_resign(am, status);
    return peer->outbox;
}

void ami_outbox_pump(am_t *am)
{
    sweep(am, WITH_OUTBOX, pump);
}

static int post_in_parcel(am_t *am, struct peer *peer, const struct letter *letter, unsigned flags)
{
    /* Allocated before any piece leaves, so that a failure cannot cut a message short. */
    struct parcel *parcel = ami_parcel_create(peer, letter, flags);
    if (!parcel)
        return AM_ERR_NOMEM;
    const char *data = letter->data;
    parcel->header = next_header(am, peer, letter->kind);
    if (!fits_one_packet(peer, letter) && !peer->outbox &&
        emit_pieces(am, peer, parcel, data) == AM_OK) {
        free(parcel);
        return AM_OK;
    }
    if (!(flags & POST_BORROW) && letter->size)
        memcpy(parcel_data(parcel) + parcel->sent, data + parcel->sent,
               letter->size - parcel->sent);
    enqueue(am, peer, parcel);
    return AM_OK;
}

static inline int make_way(am_t *am, struct peer *peer)
{
    if (unlikely(is_gone(peer)))
        return ami_fail_gone(am, peer);
    if (peer->batch.start)
        ami_batch_close(am, peer);
    return AM_OK;
}

int ami_prepare(am_t *am, struct peer *peer)
{
    int status = make_way(am, peer);
    uint64_t phases = phase_with(am, peer) - peer->sent_phase;
    if (likely(status < 0 || phases <= PACKET_PHASE_MAX))
        return status;
    peer->sent_phase += phases;
    status = ami_post(am, peer, &(struct letter){KIND_PHASE, .id = phases}, 0);
    if (status < 0)
        peer->sent_phase -= phases;
    return status;
}

int ami_post(am_t *am, struct peer *peer, const struct letter *letter, unsigned flags)
{
    int status = kind_runs_in_order(letter->kind) ? ami_prepare(am, peer) : make_way(am, peer);
    if (unlikely(status < 0))
        return status;
    bool must_queue =
        !fits_one_packet(peer, letter) || (flags & POST_URGENT ? peer->last_urgent : peer->outbox);
    status = unlikely(must_queue) ? AM_AGAIN : emit_whole(am, peer, letter);
    if (unlikely(status == AM_AGAIN))
        status = post_in_parcel(am, peer, letter, flags);
    if (unlikely(status < 0) && flags & POST_VITAL && status != AM_ERR_PEER)
        ami_resign(am, status);
    return status;
}
