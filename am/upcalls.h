/* Calls point down the layers. Where a lower part must tell a higher one, it uses this table. */
#ifndef AM_UPCALLS_H
#define AM_UPCALLS_H

#include "am/packet.h"

#include <stdio.h>

struct binding;
struct name;
struct peer;

/* am/init.c fills it. */
struct upcalls {
    const struct protocol *protocols[KIND_COUNT]; /* a packet came */
    /* The peer has left or died, and its last packets are in. */
    void (*peer_gone)(am_t *am, struct peer *peer);

    /* Around each public call, if there is an observer. */
    void (*enter)(am_t *am);
    void (*leave)(am_t *am);
    /* For a thread that has no bias: see am/lock.h. */
    bool (*lock)(am_t *am);
    void (*unlock)(am_t *am);
    /* Returns once no handler is running on another thread. */
    void (*await_turn)(am_t *am);
    /* If callbacks are wrapped: replaces a name's binding, and calls a counter's done. */
    void (*wrap_binding)(const am_t *am, struct name *name, struct binding *binding);
    void (*run_done)(am_t *am, am_counter_t *counter);

    /* A send must wait for room, or hear of a pause. */
    void (*wait_for_room)(am_t *am, const struct peer *peer, bool without_handlers,
                          bool (*has_room)(const am_t *am, const void *goal), const void *goal);
    void (*poll)(am_t *am);
    void (*poll_without_handlers)(am_t *am);
    /* From any thread: a name was registered, so end the poller's sleep. */
    void (*wake)(am_t *am);

    /* Makes a transport's descriptor end sleeps. */
    int (*watch)(am_t *am, int fd);

    /* Ten times a second, and when a rank has gone. */
    void (*tick)(am_t *am);
    /* Whether ticks must go on while an event loop sleeps. */
    bool (*needs_ticks)(const am_t *am);
    void (*advance_quiesce)(am_t *am);
    /* Whether something unfinished will still read or write the memory. */
    bool (*uses)(const am_t *am, struct span memory);
    /* For the watchdog: what the protocols wait for. */
    void (*describe)(const am_t *am, FILE *out);
};

#endif
