/* The parts of struct am and struct peer that am/msg owns. */
#ifndef AM_MSG_STATE_H
#define AM_MSG_STATE_H

#include "am/packet.h"
#include "base/error.h"
#include "base/handles.h"

#include <sys/queue.h>

#define NAME_CACHE_SIZE 256

/* ---- Sending ---- */

struct batch {
    char *cursor, *limit; /* one more message of this run fits while cursor < limit */
    am_id_t id;
    uint64_t key; /* the run's origin bits and size */
    struct run *run;
    char *start, *end;            /* start is NULL unless a batch is open */
    struct pending_send *pending; /* if it is being built outside the transport */
    const char *seen;             /* the cursor at the last poll */
};

/* The messages so far in an open run, which ends at the cursor. */
static inline uint16_t run_length(const struct run *run, const char *cursor)
{
    return (uint16_t)((size_t)(cursor - (const char *)(run + 1)) / run_stride(run->size));
}

/* A peer's backlog. Urgent sends stand at the front. */
struct pending_queue {
    struct pending_send *first, *last_urgent, *last;
    uint64_t flush_goal; /* for the gauge's left */
};

/* Peers that need something, so that no poll has to look at them all. */
enum peer_list { WITH_FAST_PATH, WITH_BATCH, WITH_BACKLOG, WITH_DEFERRED, PEER_LISTS };

struct list_places {
    struct peer *next[PEER_LISTS];
    bool listed[PEER_LISTS];
};

struct reservation {
    struct peer *peer;
    am_id_t id;
    size_t size;
    unsigned flags;
    bool locked;
    struct pending_send *pending;
    struct packet *packet; /* with neither of these two, it is in the batch */
    void *to_relay;        /* or else in this, from malloc */
    int rank;
};

struct send_state {
    struct peer *lists[PEER_LISTS];
    size_t backlog_bytes;
    const struct peer *dropped_for; /* the last rank that went while sends waited for it */
    struct reservation reservation;
    am_mem_t *stand_in; /* see send_zc.c */
};

/* ---- Relayed messages ---- */

/* The runs that wait to go to one host. The place of each message's destination follows them. */
struct stage {
    char *cursor, *limit; /* these five are as in a batch */
    am_id_t id;
    uint64_t key;
    struct run *run;
    uint16_t *next_place;
    char *start;
    size_t capacity;
    size_t packed; /* the most that the runs before the open one take in the packet */
    const char *seen;
    struct peer *relay;        /* NULL until it is needed */
    const struct peer *failed; /* the last relay with which messages may have been lost */
};

/* One destination's share of a stage, while that is sorted. */
struct stage_part {
    size_t size;
    char *cursor;
    const struct run *from;
    struct run *run;
};

enum awaited { AWAITS_NOTHING, AWAITS_REQUEST, AWAITS_RECEIPT };

struct destination {
    uint64_t sent_at; /* by the clock below */
    uint32_t host;
    uint16_t place;
    bool is_direct : 1;
    bool is_checked : 1; /* sends take the general path */
    bool may_be_lost : 1;
    bool is_excused : 1; /* a quiescence has failed since */
    uint8_t awaited;     /* before what was sent is known to have run */
};

/* The tables are made for the first message that is relayed. */
struct relay {
    struct destination *destinations; /* by rank */
    struct stage *stages;             /* by host */
    struct stage_part *parts;         /* by place */
    uint64_t clock, confirmed_at;
};

/* ---- Flow control ---- */

/* Measures a queue, and pauses the origins that make it long. */
struct gauge {
    size_t bytes;
    uint64_t left; /* bytes that have ever left */
    uint64_t resume_when_left;
    size_t resume_below;
    struct pending_send *resumes; /* one for each paused origin, ready to be sent */
};

/* A long queue on that rank has asked this one to pause. */
struct pause {
    int rank, hop; /* the resume will come from the hop, which may be that rank */
    uint64_t queue;
    uint64_t serial;
    uint64_t traffic; /* what this rank had sent when it came */
};

struct flow {
    uint64_t bulk_bytes, window_start, window_polls;
    struct pause *pauses; /* oldest first */
    size_t pause_count, pause_capacity;
    size_t
        brakes; /* the pauses, and an observer: each keeps unbatched sends off the inlined paths */
    uint64_t pause_serial, pause_mark;
    size_t resumes_owed;    /* to origins that this rank has paused */
    unsigned leaving_calls; /* while there are any, it pauses none */
};

/* ---- Phases: the synchronising collectives that two ranks have left together ---- */

/* A call in progress that ends a phase. */
struct phase_wait {
    struct phase_wait *next;
    uint64_t tag; /* the same on all that take part, and on no other call */
};

struct phases {
    uint64_t of_job, job_tag;
    uint64_t *of_teams, *team_tags; /* by rank. A tag is that of the last phase to end well */
    struct phase_wait *waits;
    bool diverged; /* since a failure, this rank's counts may differ from its peers' */
};

/* In sent. It looks like more phases than a header can count, which every send tests anyway. */
#define PHASE_DIVERTED (UINT64_C(1) << 63)

struct peer_phase {
    uint64_t sent, received;
};

/* ---- Receipts ---- */

struct receipts {
    uint64_t serial; /* advances at each request, and at the first message after one */
    uint64_t requested, received;
};

/* ---- Receiving ---- */

/* Reasons for messages to be deferred. */
enum detour {
    DETOUR_DEFERRED = 1,
    DETOUR_CONGESTED = 2,
    DETOUR_NO_HANDLERS = 4,
    DETOUR_TURN_OVER = 8,
};

struct budget {
    uint64_t check_at; /* in events */
    uint64_t checked_ns, began_ns;
    unsigned stride, poll;
    unsigned turns_cut, sharers; /* in this poll, and in the one before */
};

/* A peer's packets that may not run yet. */
struct deferred_queue {
    struct deferred_packet *first, *last;
    size_t batch_done; /* where the first goes on, if it is a batch whose turn ended */
    struct gauge gauge;
};

/* Where a message that comes in fragments, or is fetched, is put together. */
struct assembly {
    char *buffer;    /* NULL while total is not 0: the message is being dropped */
    size_t capacity; /* 0 if the buffer is the user's */
    size_t total, filled;
};

struct receive_state {
    struct assembly spare;
};

/* The fetch of a rendezvous message, which holds up its source's later ones. */
struct fetch {
    enum { FETCH_NONE, FETCH_RUNNING, FETCH_ENDED } state;
    int status;
    bool severed; /* it failed, and the later ones have yet to be dropped */
    struct early_fetch *first, *next_to_start, *last; /* for the offers behind it */
};

struct rendezvous {
    am_remote_t *sources[16]; /* memory that was fetched from lately */
    size_t early_bytes;       /* in the buffers of early fetches */
    bool any_severed;
};

struct binding {
    am_handler_t *handler;
    void *user;
    am_placer_t *placer;
    bool takes_runs;
    bool observed; /* then user is the observer's tally */
};

struct cached_name {
    _Alignas(RING_LINE) _Atomic am_id_t id;
    struct binding binding;
};

/* Messages for names that are not registered. */
struct unexpected {
    LIST_HEAD(, name) names;
    size_t bytes;
    struct name *discarded;
    int discarded_source;
};

/* ---- Completion ---- */

struct operations {
    struct handle_table handles;
    struct operation *spare;
    size_t count, needing_calls;
    LIST_HEAD(, operation) straddling; /* their buffers lie partly in allocated memory */
};

struct counters {
    am_counter_t *due_first, *due_last;
    struct counter_waiter *waiters;
    const am_counter_t *in_done;
    struct failure failure;
};

#endif
