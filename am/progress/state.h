/* The parts of struct am that am/progress owns. */
#ifndef AM_PROGRESS_STATE_H
#define AM_PROGRESS_STATE_H

#include "base/error.h"

#include <am/am.h>

#include <stdatomic.h>
#include <stdbool.h>

/* Something costly that is done ever more rarely while it achieves nothing. */
struct backoff {
    unsigned patience; /* in polls */
    unsigned last;     /* the poll that last did it */
};

/* How long a caller has waited, for AM_WATCHDOG. */
struct watch {
    uint64_t since_ns, seen_ns, traffic;
    size_t seconds; /* when the next report is due */
};

struct progress {
    uint64_t moves; /* see note_progress */
    uint64_t next_tick_ns;
    struct backoff yielding;
    uint64_t activity_at_poll, seen_at_network_poll;
    uint64_t network_polled, network_patience; /* in ticks */
    bool in_open_ended_wait;
    unsigned interruptions;
    struct failure interruption; /* the latest */
    am_wait_hook_t *wait_hook;
    void *wait_hook_user;
    struct watch watch_on_events;
};

struct sleep {
    int epoll_fd, wake_fd, timer_fd;
    bool asleep;    /* a thread is, in the library */
    bool delegated; /* with threads: one may be, on am_arm's descriptor */
    bool roused, timer_runs;
};

/* A thread's right to the lock without an atomic instruction. Only that thread writes it. */
struct bias {
    uintptr_t thread;
    _Atomic unsigned depth;
    _Atomic bool sending;
    struct bias *next;
};

struct lock {
    _Atomic(struct bias *) bias;    /* never NULL: it may be nobody's */
    _Atomic(struct bias *) granted; /* the same, but it stays until a revocation is complete */
    unsigned mutex_depth;           /* 0 if it is held by a bias */
    bool threaded;                  /* waits and handlers let go of it */
    bool several;                   /* more than one thread has called */
    bool wraps_callbacks;
};

#endif
