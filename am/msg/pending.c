#include "am/msg/pending.h"

struct pending_send *ami_pending_create(struct peer *peer, const struct send_desc *desc,
                                        unsigned flags)
{
    size_t capacity = flags & POST_BORROW ? 0 : desc->size;
    size_t size = sizeof(struct pending_send) + desc->head_size + capacity;
    struct pending_send *pending = capacity <= PTRDIFF_MAX / 2 ? malloc(size) : NULL;
    if (!pending) {
        ami_set_error("out of memory for %zu bytes that wait to go to rank %d", capacity,
                      peer->link.rank);
        return NULL;
    }
    *pending = (struct pending_send){
        .desc = *desc, .weight = flags & POST_URGENT ? 0 : size, .rank = peer->link.rank};
    copy_bytes(pending->bytes, desc->head, desc->head_size);
    pending->desc.head = pending->bytes;
    if (!(flags & POST_BORROW))
        pending->desc.data = pending_data(pending);
    return pending;
}

void ami_pending_insert(am_t *am, struct peer *peer, struct pending_send *pending)
{
    struct pending_queue *queue = &peer->pending;
    struct pending_send *before = pending->weight ? queue->last : queue->last_urgent;
    struct pending_send **place = before ? &before->next : &queue->first;
    pending->next = *place;
    *place = pending;
    if (!pending->next)
        queue->last = pending;
    if (!pending->weight)
        queue->last_urgent = pending;
    close_fast_path(peer);
    enlist(am, WITH_BACKLOG, peer);
    note_progress(am);
}
