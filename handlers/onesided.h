/* One-sided operations: by the CPU on mapped memory, by the transport, or else in packets. */
#ifndef HANDLERS_ONESIDED_H
#define HANDLERS_ONESIDED_H

#include "am/memory.h"
#include "am/observe.h"
#include "am/operation.h"
#include "am/peers.h"
#include "am/send.h"

/* Part of a registered region. The answer, if token is not 0, is a KIND_REPLY with it as id. */
struct range_head {
    uint64_t number, offset, size;
    uint64_t token;
};

struct strided_head {
    struct range_head span;
    uint64_t block_size, dims;
    uint64_t count[AM_MAX_DIMS], stride[AM_MAX_DIMS];
};

struct atomic_head {
    struct range_head word;
    uint64_t operand, expected;
};

struct reply_head {
    int64_t status;
};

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

/* Ends an access to mapped memory. Pairs with the same fence, or a ring's acquire, on other ranks.
 */
static inline void order_with_peers(void)
{
    atomic_thread_fence(memory_order_acq_rel);
}

static inline char *resolve(const am_t *am, const struct range_head *range)
{
    return mem_resolve(am, range->number, range->offset, range->size);
}

/* transfer.c */
/* An operation on the remote that does not count yet. */
struct operation *ami_transfer_create(am_t *am, enum transfer_kind kind, am_remote_t *remote,
                                      size_t offset, void *local, size_t size,
                                      am_counter_t *counter);
/* Returns TRANSFER_STARTED, or discards the operation and returns TRANSFER_DONE or a failure. */
int ami_transfer_start(am_t *am, struct operation *operation);
/* The same, for an operation that the letter asks its owner to carry out. */
int ami_request(am_t *am, struct operation *operation, const struct letter *letter, unsigned flags);
/* What a call returns after one of those two. */
int ami_conclude(am_t *am, int outcome, struct peer *peer, unsigned flags, am_counter_t *counter);
void ami_reply(am_t *am, int rank, uint64_t token, int status, const void *data, size_t size);
void ami_put_arrive(am_t *am, const struct piece *piece);
void ami_get_arrive(am_t *am, const struct piece *piece);
void ami_reply_arrive(am_t *am, const struct piece *piece);

/* notify.c */
/* A notice that is ready to be queued, so that nothing can fail once its put has started. */
struct parcel *ami_notice_create(am_remote_t *to, size_t offset, size_t size, am_id_t id,
                                 const void *data, size_t data_size);
/* Tells of bytes that have landed. */
int ami_notify(am_t *am, am_remote_t *to, size_t offset, size_t size, am_id_t id, const void *data,
               size_t data_size);
bool ami_notify_run(am_t *am, const struct piece *piece);
void ami_carry_arrive(am_t *am, const struct piece *piece);
bool ami_carry_run(am_t *am, const struct piece *piece);

/* loan.c */
bool ami_loan_run(am_t *am, const struct piece *piece);

/* strided.c */
/* Spreads a piece of a strided get's packed bytes over its local blocks. */
void ami_strided_unpack(const am_shape_t *shape, char *local, const struct piece *piece);
void ami_strided_put_arrive(am_t *am, const struct piece *piece);
void ami_strided_get_arrive(am_t *am, const struct piece *piece);

/* atomic.c */
void ami_atomic_arrive(am_t *am, const struct piece *piece);

#endif
