/*
 * One rank's state, in parts. The comment on a field names the one folder that may write it; CI
 * checks that. Others use the few functions here, or that folder's own.
 */
#ifndef AM_CONTEXT_H
#define AM_CONTEXT_H

#include "am/config/config.h"
#include "am/mem/state.h"
#include "am/msg/state.h"
#include "am/peer/state.h"
#include "am/progress/state.h"
#include "am/upcalls.h"
#include "base/hash.h"

#include <sys/types.h>

/* Reasons to leave the fast path of am_poll. */
enum attention {
    ATTEND_POLLING = 1 << 0, /* so the caller is a handler */
    ATTEND_RESERVED = 1 << 1,
    ATTEND_NETWORK = 1 << 2, /* the job has one */
    ATTEND_ARMED = 1 << 3,
    ATTEND_BATCHES = 1 << 4,
    ATTEND_BACKLOG = 1 << 5,
    ATTEND_DEFERRED = 1 << 6,
    ATTEND_UNEXPECTED = 1 << 7,
    ATTEND_COUNTERS = 1 << 8,
    ATTEND_QUIESCE = 1 << 9,
    ATTEND_LOSSES = 1 << 10,
    ATTEND_DEATHS = 1 << 11, /* one that am_poll has yet to report */
    ATTEND_TEAM_QUIESCE = 1 << 12,
    ATTEND_ELSEWHERE = 1 << 15, /* a handler is running, but on another thread */
};

/* What this rank keeps about another. It is made on first use: see peer_of. */
struct peer {
    /* Where the cursor must stay below for the inlined send. NULL forces the general path. */
    _Alignas(RING_LINE) char *fast_limit; /* am/msg */
    struct link link;                     /* am/peer */
    struct batch batch;                   /* am/msg */
    struct stage *stage;                  /* am/msg */
    struct pending_queue pending;         /* am/msg */
    struct gauge backlog, operations;     /* am/msg */
    size_t fenced_writes;                 /* am/msg */
    struct deferred_queue deferred;       /* am/msg */
    struct assembly assembly;             /* am/msg */
    struct peer_phase phase;              /* am/msg */
    struct receipts receipts;             /* am/msg */
    struct list_places lists;             /* am/msg */
    struct fetch fetch;                   /* handlers/rma */
    struct connection connection;         /* am/peer */
    size_t credit_used;                   /* handlers/coll */
    bool told_goodbye, goodbye_spread;    /* handlers/job */
};

struct am { // NOLINT(clang-analyzer-optin.performance.Padding): grouped by use, and only one
    /*
     * The words that the fast paths use. fast_ranks is the job's size, or 0 to close them.
     * route_flags are those that change a message's way in this job. origin has the header bits of
     * the rank whose outside send caused what now runs. Packets are counted apart from events, lest
     * the two be added as a vector.
     */
    unsigned fast_ranks;             /* am/progress */
    unsigned attention;              /* am/progress */
    unsigned detour;                 /* am/msg */
    unsigned route_flags;            /* am/msg */
    unsigned polls, busy_polls_left; /* am/progress */
    struct lock lock;                /* am/progress */
    struct peer **peers;             /* am/peer */
    uint64_t received;               /* am/msg */
    uint64_t origin, own_origin;     /* am/msg */
    uint64_t sent;                   /* am/msg */
    uint64_t events, reported;       /* am/progress */
    struct ring_set rings;           /* am/peer */
    am_msg_t msg;                    /* am/msg */
    struct budget budget;            /* am/msg */

    /* Fixed by the end of am_init. checked means under a memory checker. */
    int rank, size;                /* am/init.c */
    pid_t pid;                     /* am/init.c */
    uint64_t job;                  /* am/init.c */
    const struct upcalls *upcalls; /* am/init.c */
    struct transport_env env;      /* am/init.c */
    bool checked;                  /* am/init.c */
    bool started;                  /* am/init.c */

    /* The latest call from outside a handler, and the failure that waits for am_quiesce. */
    const char *call;                 /* am/call.c */
    struct failure unclaimed_failure; /* am/call.c */

    struct routes routes;           /* am/peer */
    struct address_table addresses; /* am/peer */
    struct peer_table peer_table;   /* am/peer */
    struct liveness liveness;       /* am/peer */

    struct memory memory; /* am/mem */

    struct send_state send;       /* am/msg */
    struct receive_state receive; /* am/msg */
    struct relay relay;           /* am/msg */
    struct flow flow;             /* am/msg */
    struct phases phases;         /* am/msg */
    struct names *names;          /* am/msg */
    struct unexpected unexpected; /* am/msg */
    struct operations operations; /* am/msg */
    struct counters counters;     /* am/msg */

    struct progress progress; /* am/progress */
    struct sleep sleep;       /* am/progress */
    struct threads *threads;  /* am/progress */

    struct observer *observer; /* am/trace */

    struct ring_report survivors;    /* handlers/job */
    uint64_t forwarded;              /* handlers/relay */
    struct rendezvous rendezvous;    /* handlers/rma */
    struct collectives *collectives; /* handlers/coll */

    struct settings settings;                  /* am/init.c */
    struct cached_name cache[NAME_CACHE_SIZE]; /* am/msg */
};

/* How any part tells the poller of something. */

static inline void attend(am_t *am, unsigned reasons)
{
    am->attention |= reasons;
}

static inline void stop_attending(am_t *am, unsigned reasons)
{
    am->attention &= ~reasons;
}

/* Handlers that ran and operations that finished: what am_poll counts. */
static inline void count_events(am_t *am, uint64_t count)
{
    am->events += count;
}

/* Progress that no other count shows. It keeps a wait from sleeping. */
static inline void note_progress(am_t *am)
{
    am->progress.moves++;
}

/* Something was just started on the network, so an answer is likely. */
static inline void expect_network(am_t *am)
{
    am->progress.network_patience = 0;
    note_progress(am);
}

/* The next poll looks for dead peers. */
static inline void tick_soon(am_t *am)
{
    am->progress.next_tick_ns = 0;
}

/* Closes or opens every inlined path. */
static inline void allow_fast_paths(am_t *am, bool allowed)
{
    am->fast_ranks = allowed ? (unsigned)am->size : 0;
}

static inline void close_fast_path(struct peer *peer)
{
    peer->fast_limit = NULL;
}

/* A ring that is not watched may have a packet. */
static inline unsigned bell_rang(const am_t *am)
{
    /* Relaxed: the transport's poll looks again, in order. */
    return atomic_load_explicit(am->rings.bell, memory_order_relaxed);
}

static inline bool in_handler(const am_t *am)
{
    return am->attention & ATTEND_POLLING;
}

/* Then the caller may do what that handler may, but must not poll. */
static inline bool handler_runs_elsewhere(const am_t *am)
{
    return am->attention & ATTEND_ELSEWHERE;
}

#endif
