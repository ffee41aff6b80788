/* One-sided operations: by the CPU on mapped memory, by the transport, or else in packets. */
#ifndef HANDLERS_RMA_RMA_H
#define HANDLERS_RMA_RMA_H

#include "am/mem/memory.h"
#include "am/trace/observe.h"

#include "am/msg/send.h"

extern const struct protocol ami_put_protocol, ami_get_protocol, ami_notify_protocol,
    ami_carry_protocol, ami_rendezvous_protocol, ami_strided_put_protocol, ami_strided_get_protocol,
    ami_atomic_protocol, ami_reply_protocol;

/* Sets the text for whichever of check_access's conditions fails. */
int ami_refuse_access(const am_t *am, const char *call, const am_remote_t *remote, size_t offset,
                      size_t size, unsigned flags) __attribute__((cold));

static inline int check_access(const am_t *am, const char *call, const am_remote_t *remote,
                               size_t offset, const void *local, size_t size, unsigned flags)
{
    if (likely(remote && remote->am == am && offset <= remote->size &&
               size <= remote->size - offset && (local || !size) &&
               !(flags & ~(AM_BATCH | AM_TRY)) && !remote->stale && !is_gone(remote->peer)))
        return AM_OK;
    return ami_refuse_access(am, call, remote, offset, size, flags) == AM_ERR_PEER ? AM_ERR_PEER
                                                                                   : AM_ERR_ARG;
}

static inline void write_mapped(am_remote_t *to, size_t offset, const void *from, size_t size)
{
    if (size <= LINE_PAYLOAD && to->peer->link.rank != to->am->rank)
        copy_small(to->mapped + offset, from, size);
    else if (size)
        memmove(to->mapped + offset, from, size); /* one's own memory may overlap the source */
}

/* Ends an access to mapped memory. Pairs with the same fence, or a ring's acquire, on a peer. */
static inline void order_with_peers(void)
{
    atomic_thread_fence(memory_order_acq_rel);
}

static inline char *resolve(const am_t *am, const struct range_head *range)
{
    return mem_resolve(am, range->number, range->offset, range->size);
}

/* request.c. An outcome is TRANSFER_STARTED, TRANSFER_DONE or a failure. */
/* An operation on the remote that does not count yet. */
struct operation *ami_transfer_create(am_t *am, enum transfer_kind kind, am_remote_t *remote,
                                      size_t offset, void *local, size_t size,
                                      am_counter_t *counter);
/* The answer to a request that succeeded. */
struct send_desc ami_answer(const struct fragment *request, const void *data, size_t size);
/* Sends that answer with a copy of the data, or else the failure. */
void ami_reply(am_t *am, const struct fragment *request, int status, const void *data, size_t size);

/* transfer.c. Begins the operation by its transport, or else as a request. Returns the outcome. */
int ami_transfer_start(am_t *am, struct operation *operation);

/* notify.c */
/* Tells the owner of bytes that a put has placed. */
struct notice {
    am_id_t id;
    const void *data;
    size_t size;
    struct range_head placed;
};
int ami_notice_send(am_t *am, struct peer *peer, const struct notice *notice);
/* The same, but only ready to be queued, so that nothing can fail once its put has started. */
struct pending_send *ami_notice_create(struct peer *peer, const struct notice *notice);
/* Sends what a put with that outcome has queued, and then its notice, which may be NULL. */
int ami_notice_follow(am_t *am, int outcome, struct pending_send *notice);

#endif
