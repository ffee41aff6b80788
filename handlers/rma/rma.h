/* One-sided operations: by the CPU on mapped memory, by the transport, or else in packets. */
#ifndef HANDLERS_RMA_RMA_H
#define HANDLERS_RMA_RMA_H

#include "am/mem/memory.h"
#include "am/trace/observe.h"

#include "am/msg/send.h"

extern const struct protocol ami_put_protocol, ami_get_protocol, ami_notify_protocol,
    ami_carry_protocol, ami_rendezvous_protocol, ami_strided_put_protocol, ami_strided_get_protocol,
    ami_atomic_protocol, ami_reply_protocol;

enum access_traits {
    WRITES_REMOTE = 1,
    COPIES_RANGE = 2, /* local is a range of the same size, and no copy of it is kept */
};

/* All of check_access, with the error texts. It also binds the remote. */
int ami_check_access(am_t *am, const char *call, am_remote_t *remote, size_t offset,
                     const void *local, size_t size, unsigned flags, unsigned traits);

static inline bool is_plainly_allowed(const am_t *am, const am_remote_t *remote, size_t offset,
                                      const void *local, size_t size, unsigned flags)
{
    return remote && remote->am == am && offset <= remote->size && size <= remote->size - offset &&
           local && !(flags & ~(AM_BATCH | AM_TRY)) && is_current(remote) && !remote->has_caveats &&
           !is_gone(remote->peer) && !remote->peer->fenced_writes;
}

/* Every one-sided call starts with this. Only after it does the remote have a peer. */
static inline int check_access(am_t *am, const char *call, am_remote_t *remote, size_t offset,
                               const void *local, size_t size, unsigned flags, unsigned traits)
{
    if (likely(is_plainly_allowed(am, remote, offset, local, size, flags)))
        return AM_OK;
    int status = ami_check_access(am, call, remote, offset, local, size, flags, traits);
    if (status >= 0 && !remote)
        __builtin_unreachable();
    return status;
}

int ami_fail_stale(const char *call, const am_remote_t *remote) __attribute__((cold));
/* Refuses a notice whose data the put, of that range, would change before it is sent. */
int ami_check_notice_data(const char *call, const am_remote_t *to, size_t offset, size_t size,
                          struct span data);

/* memmove, since the caller's buffer may lie in the mapped memory. */
static inline void move_bytes(char *to, const char *from, size_t size)
{
    if (size - 8 <= 8) {
        uint64_t first, last;
        memcpy(&first, from, 8);
        memcpy(&last, from + size - 8, 8);
        memcpy(to, &first, 8);
        memcpy(to + size - 8, &last, 8);
    } else if (size) {
        memmove(to, from, size);
    }
}

static inline void write_mapped(am_remote_t *to, size_t offset, const void *from, size_t size)
{
    if (size)
        move_bytes(to->mapped + offset, from, size);
}

/*
 * A caller that sees its counter at zero may load next, and needs no call to see that, so only a
 * full fence here keeps the load behind the put. It pairs with the same fence on a peer. Without a
 * counter, am_quiesce's messages finish the put, and a release orders those.
 */
static inline void finish_mapped_put(const am_counter_t *done)
{
    if (done)
        atomic_thread_fence(memory_order_seq_cst);
    else
        atomic_thread_fence(memory_order_release);
}

/* A release that overtook the copy has left zeros in it. The fence pairs with a put's. */
static inline int finish_mapped_get(const char *call, const am_remote_t *from)
{
    atomic_thread_fence(memory_order_acq_rel);
    return likely(is_current(from)) ? AM_OK : ami_fail_stale(call, from);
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

/* fence.c */
static inline bool is_behind_fence(const am_t *am, const struct peer *peer)
{
    return unlikely(peer->fenced_writes) && !in_handler(am);
}
/* For a write that is behind a fence and cannot go as a packet. */
int ami_await_fence(am_t *am, const struct peer *peer, unsigned flags);
void ami_await_operation(am_t *am, uint64_t token);

/* transfer.c. Begins the operation by its transport, or else as a request. Returns the outcome. */
int ami_transfer_start(am_t *am, struct operation *operation);

/* rendezvous.c */
void ami_rendezvous_tick(am_t *am);
/* Frees what is kept for the offers of a peer that has gone, whose messages are then dropped. */
void ami_rendezvous_forget(am_t *am, struct peer *peer);
void ami_rendezvous_destroy(am_t *am);

/* rendezvous.c. A reference to what a collective offers with that key, or NULL. */
am_remote_t *ami_offered_memory(am_t *am, const struct fragment *key,
                                const struct range_head *offer);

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
