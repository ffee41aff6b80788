/* Work that outlives the call that started it, and the counters that tell of its end. */
#ifndef AM_OPERATION_H
#define AM_OPERATION_H

#include "am/context.h"

struct operation {
    struct transfer transfer; /* first: the transport hands it back. rank is always set. */
    uint64_t token;           /* what a reply quotes */
    am_counter_t *counter;
    /* If set, the operation is the library's own, and this takes the counter's place. */
    void (*finish)(am_t *am, struct operation *operation, int status);
    void *context;
    am_mem_t *mem; /* these two are kept while it runs */
    am_remote_t *remote;
    struct parcel *parcel; /* queued, and tied to this operation */
    struct span lent;      /* what the peer may fetch by quoting the token */
    size_t reply_size;     /* the bytes that its reply must bring */
    am_shape_t *shape;     /* of a strided get; owned */
    uint64_t unwanted;     /* an atomic's old value, if the caller gave no place for it */
    bool awaits_reply;
    bool needs_calls; /* am_flush waits for it */
    struct operation *next_free;
};

/* An operation that does not count yet. NULL, with the error text set, if memory is short. */
struct operation *ami_operation_create(am_t *am, int rank);
/* Makes it count if the outcome is TRANSFER_STARTED, and otherwise frees it. Returns outcome. */
int ami_operation_begin(am_t *am, struct operation *operation, int outcome);
/* Posts a letter whose data is borrowed, and begins an operation that lasts until it has left. */
int ami_operation_stream(am_t *am, struct operation *operation, const struct letter *letter);
/* Frees it. A failure's text must be this thread's last error. */
void ami_operation_finish(am_t *am, struct operation *operation, int status);
void ami_operations_fail(am_t *am, const struct peer *peer);
void ami_operations_destroy(am_t *am);
void ami_transfer_finished(void *core, struct transfer *transfer, int status);

/* counter.c. Both accept NULL. Lowering is put off to a poll if done must then run. */
void ami_counter_raise(am_t *am, am_counter_t *counter);
void ami_counter_lower(am_t *am, am_counter_t *counter, int status);
void ami_counters_run(am_t *am);

/* For an operation that finished inside the call that started it. */
static inline int finished_at_once(am_t *am, am_counter_t *counter)
{
    am->events++;
    if (counter && unlikely(counter->done)) {
        ami_counter_raise(am, counter);
        ami_counter_lower(am, counter, AM_OK);
    }
    return AM_OK;
}

#endif
