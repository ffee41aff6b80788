/* Work that outlives the call that started it. */
#ifndef AM_MSG_OPERATION_H
#define AM_MSG_OPERATION_H

#include "am/msg/counter.h"

struct operation {
    struct transfer transfer; /* first: the transport hands it back. rank is always set. */
    uint64_t token;           /* what a reply quotes */
    am_counter_t *counter;
    /* If set, the operation is the library's own, and this takes the counter's place. */
    void (*finish)(am_t *am, struct operation *operation, int status);
    void *context;
    am_mem_t *mem; /* these two are kept while it runs */
    am_remote_t *remote;
    struct pending_send *pending; /* queued, and tied to this operation */
    struct span offered;          /* what the peer may fetch by quoting the token */
    size_t reply_size;            /* the bytes that its reply must bring */
    am_shape_t *shape;            /* of a strided call; owned */
    uint64_t unwanted;            /* an atomic's old value, if the caller gave no place for it */
    void *copy;                   /* of a put's source; owned */
    bool is_fenced;               /* it counts in its peer's fenced_writes */
    bool has_returned_source;     /* transfer.local is the caller's again */
    bool awaits_reply;
    bool needs_calls; /* am_flush waits for it */
    LIST_ENTRY(operation) straddling;
    struct operation *next_free;
};

/* An operation that does not count yet. NULL, with the error text set, if memory is short. */
struct operation *ami_operation_create(am_t *am, int rank);
/* Makes it count if the outcome is TRANSFER_STARTED, and otherwise frees it. Returns outcome. */
int ami_operation_begin(am_t *am, struct operation *operation, int outcome);
/* Frees it. A failure's text must be this thread's last error. */
void ami_operation_finish(am_t *am, struct operation *operation, int status);
void ami_operation_fence(am_t *am, struct operation *operation);
void ami_operations_fail(am_t *am, const struct peer *peer);
/* Whether one will still read or write the allocation, besides those that count in it. */
bool ami_operations_use(const am_t *am, struct span memory);
void ami_operations_destroy(am_t *am);
void ami_transfer_finished(void *core, struct transfer *transfer, int status);

#endif
