/* Calls point down the layers. Where a lower part must tell a higher one, it uses this table. */
#ifndef AM_UPCALLS_H
#define AM_UPCALLS_H

#include "am/packet.h"

#include <stdio.h>

struct peer;

/* am/init.c fills it. */
struct upcalls {
    const struct protocol *protocols[KIND_COUNT]; /* a packet came */
    /* The peer has left or died, and its last packets are in. */
    void (*peer_gone)(am_t *am, struct peer *peer);

    /* Around each public call, if calls are guarded. */
    void (*enter)(am_t *am);
    void (*leave)(am_t *am);
    /* With threads: keeps the others out between two calls. */
    void (*lock)(am_t *am);
    void (*unlock)(am_t *am);

    /* A send must wait for room, or hear of a pause. */
    void (*wait_for_room)(am_t *am, const struct peer *peer,
                          bool (*has_room)(const am_t *am, const void *goal), const void *goal);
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
