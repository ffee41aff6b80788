/* One rank's state, and the guard that every public call starts with. */
#ifndef AM_CONTEXT_H
#define AM_CONTEXT_H

#include "am/config.h"
#include "am/packet.h"
#include "am/slots.h"

#include <sched.h>
#include <stdio.h>
#include <sys/queue.h>
#include <sys/types.h>

#define NAME_CACHE_SIZE 256
#define HOST_NAME_SIZE 72
#define NO_ORIGIN (-1)

/* Reasons to leave the fast path of am_poll. */
enum attention {
    ATTEND_POLLING = 1 << 0, /* so the caller is a handler */
    ATTEND_RESERVED = 1 << 1,
    ATTEND_NETWORK = 1 << 2, /* it is lively enough for every poll */
    ATTEND_ARMED = 1 << 3,
    ATTEND_BATCHES = 1 << 4,
    ATTEND_OUTBOX = 1 << 5,
    ATTEND_INBOX = 1 << 6,
    ATTEND_HELD = 1 << 7,
    ATTEND_COUNTERS = 1 << 8,
    ATTEND_QUIESCE = 1 << 9,
    ATTEND_LOSSES = 1 << 10,
    ATTEND_DEATHS = 1 << 11, /* one that am_poll has yet to report */
};

/* Reasons for messages to go by way of the inbox. */
enum detour { DETOUR_INBOX = 1, DETOUR_CONGESTED = 2, DETOUR_NO_HANDLERS = 4 };

/* Measures a queue, and stops the origins that make it long. */
struct throttle {
    size_t bytes;
    uint64_t left; /* bytes that have ever left */
    uint64_t resume_when_left;
    size_t resume_below;
    struct parcel *resumes; /* one for each stopped origin, ready to be sent */
};

/* Peers that need something, so that no poll has to look at them all. */
enum peer_list { WITH_FAST_PATH, WITH_BATCH, WITH_OUTBOX, WITH_INBOX, PEER_LISTS };

enum peer_state { PEER_ALIVE, PEER_LEFT, PEER_DEAD };

struct peer {
    /* Where the cursor must stay below for the inlined send. NULL forces the general path. */
    _Alignas(RING_LINE) char *fast_limit;
    struct link link;

    struct batch {
        char *cursor, *limit; /* one more message of this run fits while cursor < limit */
        am_id_t id;
        uint64_t key; /* the run's origin bits and size */
        struct run *run;
        char *start, *end;     /* start is NULL unless a batch is open */
        struct parcel *parcel; /* if it is being built outside the transport */
        const char *seen;      /* the cursor at the last poll */
    } batch;

    struct parcel *outbox, *last_urgent, *last_parcel; /* urgent parcels stand at the front */
    uint64_t flush_goal;                               /* for backlog.left */
    struct throttle backlog, operations;

    struct waiting_packet *inbox_first, *inbox_last;
    struct throttle inbox;
    struct assembly {
        char *buffer;    /* NULL while total is not 0: the message is being dropped */
        size_t capacity; /* 0 if the buffer is the user's */
        size_t total, filled;
    } assembly;
    enum { FETCH_NONE, FETCH_RUNNING, FETCH_ENDED } fetch; /* of a lent message */
    int fetch_status;

    uint64_t team_phase, sent_phase, received_phase;

    struct peer *next[PEER_LISTS], *next_lost;
    bool listed[PEER_LISTS];
    bool used, greeted, said_hello, said_goodbye, heard_goodbye;
    bool lost; /* reported by the transport; state follows once its packets have run */
    bool died;
    _Atomic unsigned char state;
    int host;
    char *cause_of_death;
    uint64_t gone_at_ns;
};

struct binding {
    am_handler_t *handler;
    void *user;
    am_placer_t *placer;
    bool takes_runs;
};

struct cached_name {
    _Alignas(RING_LINE) _Atomic am_id_t id;
    struct binding binding;
};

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

/* A long queue on that rank has asked this one to pause. */
struct stop {
    int rank;
    uint64_t queue;
    uint64_t serial;
};

struct failure {
    int status;
    char text[ERROR_TEXT_MAX];
};

/* How the core reaches the protocols above it. */
struct extensions {
    const struct protocol *protocols[KIND_COUNT];
    void (*tick)(am_t *am); /* also when a rank has gone */
    void (*advance_quiesce)(am_t *am);
    bool (*uses)(const am_t *am, struct span memory);
    void (*describe)(const am_t *am, FILE *out); /* what they wait for */
};

struct am { // NOLINT(clang-analyzer-optin.performance.Padding): grouped by use, and only one
    /* The fast paths use the fields down to msg. */
    unsigned fast_ranks; /* size, or 0 to close them: during a reservation, and if guarded */
    unsigned attention;
    unsigned detour;
    unsigned polls, busy_polls_left;
    struct peer *peers;
    uint64_t received; /* counted packets; apart from events, lest the two be added as a vector */
    uint64_t origin;   /* header bits: the rank whose outside send caused what now runs */
    uint64_t own_origin;
    uint64_t sent;             /* counted packets */
    uint64_t events, reported; /* handlers run and operations finished */
    struct ring_set rings;
    uint64_t next_tick_ns;
    am_msg_t msg;

    /* init.c */
    int rank, size;
    pid_t pid;
    uint64_t job;
    struct settings settings;
    const struct extensions *extensions;
    struct transport_env env;
    struct transport *self, *local, *network; /* the last two may be NULL */
    bool nic_atomics;
    bool started, parting;
    struct directory *directory;
    char (*hosts)[HOST_NAME_SIZE];
    cpu_set_t taken_cpus; /* by the ranks on this machine */

    /* progress.c, wait.c, sleep.c */
    uint64_t moves; /* grows with whatever progress the other counts do not show */
    bool crowded;   /* more ranks than processors */
    struct backoff yielding, network_polling;
    uint64_t activity_at_poll, seen_at_network_poll, network_polled_ns;
    int epoll_fd, wake_fd, timer_fd;
    bool asleep, roused, timer_runs;
    bool needs_ticks; /* even while an event loop sleeps */
    bool in_open_ended_wait;
    am_wait_hook_t *wait_hook;
    void *wait_hook_user;
    struct threads *threads;
    struct observer *observer;
    bool guarded;     /* by either of those: every call passes ami_enter and ami_leave */
    const char *call; /* the latest from outside a handler; NULL in am_init */
    struct watch watch_on_events;

    /* outbox.c, pace.c, throttle.c, reserve.c */
    struct peer *lists[PEER_LISTS];
    struct peer *losses;
    size_t backlog_bytes;
    uint64_t bulk_bytes, window_end;
    uint64_t window_polls;
    struct stop *stops; /* oldest first */
    size_t stop_count, stop_capacity;
    uint64_t stop_serial, stop_mark;
    struct reservation {
        struct peer *peer;
        am_id_t id;
        size_t size;
        unsigned flags;
        struct parcel *parcel;
        struct packet *packet; /* with neither parcel nor packet, it is in the batch */
    } reservation;

    /* receive.c, dispatch.c */
    uint64_t phase;
    unsigned synchronising; /* calls in progress that end a phase */
    bool phases_diverged;
    struct assembly spare;

    /* names.c, held.c */
    struct names *names;
    struct name *held;
    size_t held_bytes;
    unsigned held_generation;
    struct name *discarded;
    int discarded_source;

    /* operation.c, counter.c */
    struct slots operations;
    struct operation *free_operations;
    size_t operation_count, operations_needing_calls;
    am_counter_t *due_first, *due_last;
    struct counter_waiter *counter_waiters;
    struct failure counter_failure, unclaimed_failure;

    /* memory.c, remote.c */
    struct slots mem_slots;
    am_mem_t **mems; /* by address */
    size_t mem_count;
    LIST_HEAD(, am_remote) remotes;
    am_remote_t *borrowed[16]; /* recent lenders' memory */

    /* peers.c */
    const struct peer *dropped_for; /* the last rank that went while parcels waited for it */
    int *dead;
    size_t death_count, deaths_polled, deaths_awaited, gone_count;
    struct collectives *collectives;

    struct cached_name cache[NAME_CACHE_SIZE];
};

void ami_lock(am_t *am);
void ami_unlock(am_t *am);
void ami_enter(am_t *am);
void ami_leave(am_t *am);
/* The status, with its text, for a call that ENTER turned away. */
int ami_refuse(am_t *am, const char *call) __attribute__((cold));

static inline void leave(am_t **entered)
{
    if (*entered && unlikely((*entered)->guarded))
        ami_leave(*entered);
}

static inline am_t *enter(am_t *am, const char *call)
{
    if (am && unlikely(am->guarded))
        ami_enter(am);
    if (am && !(am->attention & ATTEND_POLLING))
        am->call = call;
    return am;
}

/* Holds the lock, if there is one, to the end of the function. Returns if the call is misplaced. */
#define ENTER_AS(am, call, forbidden)                                                              \
    am_t *entered __attribute__((cleanup(leave), unused)) = enter(am, call);                       \
    if (unlikely(!(am) || (am)->attention & (forbidden)))                                          \
    return ami_refusal(am, call)
#define ENTER(am) ENTER_AS(am, __func__, ATTEND_RESERVED)
#define ENTER_TO_WAIT(am) ENTER_AS(am, __func__, ATTEND_RESERVED | ATTEND_POLLING)

static inline int ami_refusal(am_t *am, const char *call)
{
    int status = ami_refuse(am, call);
    if (status >= 0)
        __builtin_unreachable();
    return status;
}

static inline bool in_handler(const am_t *am)
{
    return am->attention & ATTEND_POLLING;
}

/* Whom to slow down for what is queued now. Outside calls wait by themselves. */
static inline int cause(const am_t *am)
{
    return in_handler(am) ? header_origin(am->origin) : NO_ORIGIN;
}

static inline enum peer_state state_of(const struct peer *peer)
{
    /* Relaxed: am_rank_status may run on any thread, and nothing is published through this. */
    return (enum peer_state)atomic_load_explicit(&peer->state, memory_order_relaxed);
}

static inline bool is_gone(const struct peer *peer)
{
    return state_of(peer) != PEER_ALIVE;
}

static inline unsigned attention_for(enum peer_list list)
{
    return (const unsigned[]){0, ATTEND_BATCHES, ATTEND_OUTBOX, ATTEND_INBOX}[list];
}

static inline void enlist(am_t *am, enum peer_list list, struct peer *peer)
{
    am->attention |= attention_for(list);
    if (peer->listed[list])
        return;
    peer->listed[list] = true;
    peer->next[list] = am->lists[list];
    am->lists[list] = peer;
}

/* Visits each peer on the list, and keeps those for which visit returns true. */
static inline void sweep(am_t *am, enum peer_list list, bool (*visit)(am_t *, struct peer *))
{
    struct peer *next = am->lists[list];
    am->lists[list] = NULL;
    for (struct peer *peer = next; peer; peer = next) {
        next = peer->next[list];
        bool stays = visit(am, peer);
        peer->listed[list] = false;
        if (stays)
            enlist(am, list, peer);
    }
    if (!am->lists[list])
        am->attention &= ~attention_for(list);
}

/* Something was just started on the network, so an answer is likely. */
static inline void expect_network(am_t *am)
{
    am->network_polling.patience = 0;
    am->attention |= ATTEND_NETWORK;
}

/* Copies this thread's error text. */
void ami_keep_failure(struct failure *failure, int status);
/* Keeps it for the next am_quiesce, unless an earlier one waits. */
void ami_defer_failure(am_t *am, int status);
/* Gives a kept failure to the caller, once. */
int ami_claim_failure(struct failure *failure);

uint64_t ami_hash(const void *bytes, size_t size);

#endif
