/*
 * libam: active messages. A sender names the handler that runs when its message arrives.
 *
 * A program calls am_init, gives its handlers names with am_register, and sends to them with
 * am_send. They run inside am_poll, am_wait and am_quiesce. am_finalize ends it all. Those calls
 * come first here, after the types.
 *
 * Calls return AM_OK, a count, or a negative status that am_last_error() explains.
 * docs/promises.md states what every transport guarantees.
 */
#ifndef AM_AM_H
#define AM_AM_H

#include <stddef.h>
#include <stdint.h>
#include <sys/uio.h>

#ifdef __cplusplus
extern "C" {
#endif

#define AM_VERSION_MAJOR 0
#define AM_VERSION_MINOR 3
#define AM_VERSION_PATCH 0

enum {
    AM_OK = 0,
    AM_AGAIN = -1,       /* no room now; nothing was done */
    AM_ERR_ARG = -2,     /* a bad rank, id, flag, range or key */
    AM_ERR_STATE = -3,   /* not allowed here or now, such as waiting in a handler */
    AM_ERR_NOMEM = -4,   /* out of memory */
    AM_ERR_LIMIT = -5,   /* a setting's or the system's limit was reached */
    AM_ERR_HANDLER = -6, /* a name is taken, or messages came for one that is not registered */
    AM_ERR_PEER = -7,    /* another rank died or cannot be reached */
    AM_ERR_CONFIG = -8,  /* a bad setting, or a launcher or transport that cannot be used */
    AM_ERR_SYSTEM = -9   /* a system call or a dependency failed */
};

#define AM_BATCH 1U /* the message may wait for company */
#define AM_TRY 2U   /* return AM_AGAIN rather than wait for room */
#define AM_RELAY 9U /* for messages: AM_BATCH, and it may go by way of another rank */

/* One rank's connection to the job. In C++, the name am is the namespace of am.hpp. */
#ifdef __cplusplus
typedef struct am_context am_t;
#else
typedef struct am am_t;
#endif
typedef struct am_config am_config_t; /* NULL means defaults and the environment */
typedef struct am_mem am_mem_t;       /* local memory registered with every transport in use */
typedef struct am_remote am_remote_t; /* a rank's registered memory, one's own included */
typedef struct am_team am_team_t;     /* some of the ranks; NULL means all of them */
typedef uint64_t am_id_t;             /* a handler's name, hashed: equal on every rank, never 0 */

typedef struct am_msg { /* may grow at its end */
    int source;
    const void *data; /* 8-byte aligned; valid until the handler returns */
    size_t size;
    void *placed; /* am_put_notify: where the bytes landed; otherwise NULL */
    size_t placed_size;
    size_t count; /* 1, or with AM_RUNS the number of messages at data */
} am_msg_t;

/* Handlers run one at a time, inside calls that poll or wait. They may send but never wait. */
typedef void am_handler_t(am_t *am, const am_msg_t *msg, void *user);

typedef struct am_counter { /* starts zeroed, or as AM_COUNTER_INIT */
    size_t pending;
    int status; /* the first failure; the caller clears it */
    void (*done)(am_t *am, struct am_counter *counter); /* optional; runs at each drop to zero */
    void *user;
    void *reserved[4];
} am_counter_t;

/* clang-format off */
#define AM_COUNTER_INIT {0, 0, NULL, NULL, {NULL, NULL, NULL, NULL}}
/* clang-format on */

/* A detour through the PLT would add a sixth to the cost of a batched message. */
#if defined(__GNUC__) && __GNUC__ >= 6 && !defined(__clang__)
#define AM_DIRECT_CALL __attribute__((noplt))
#else
#define AM_DIRECT_CALL
#endif

#ifdef __GNUC__
#define AM_NORETURN __attribute__((noreturn))
#else
#define AM_NORETURN
#endif

/* ---- The calls that most programs need ---- */

/* Joins the job. A program started without a launcher is rank 0 of 1. */
int am_init(am_t **am, const am_config_t *config);
/* Quiesces, then frees am and all that belongs to it, also after a failure. */
int am_finalize(am_t *am);
/* Ends the whole job with this exit status, through the launcher. am may be NULL. */
AM_NORETURN void am_abort(am_t *am, int status);
int am_rank(const am_t *am);
int am_size(const am_t *am);
/* Any thread may register, at any time. A NULL handler unregisters. id may be NULL. */
int am_register(am_t *am, const char *name, am_handler_t *handler, void *user, am_id_t *id);
/* Any size. data is the caller's again on return. */
AM_DIRECT_CALL
int am_send(am_t *am, int rank, am_id_t id, const void *data, size_t size, unsigned flags);
/* Never waits. Returns how many handlers ran and operations finished. */
int am_poll(am_t *am);
/* The same, but waits for one. A timeout of -1 is forever. Returns 0 on time-out. */
int am_wait(am_t *am, int timeout_ms);
/* Collective: returns once every message and operation of the job has finished. */
int am_quiesce(am_t *am);
/* This thread's last failure: what, where, and what to do. */
const char *am_last_error(void);

/* ---- More about messages ---- */

const char *am_strerror(int status);
/* AM_OK, or AM_ERR_PEER once the rank is known to be dead. */
int am_rank_status(const am_t *am, int rank);
/* Local: the id of a name that is served elsewhere. */
int am_lookup(am_t *am, const char *name, am_id_t *id);

/* The handler takes msg->count messages of msg->size bytes, each padded to a multiple of 8. */
#define AM_RUNS 4U
/*
 * Asked where a message that comes in fragments or by rendezvous should land. Returns size
 * bytes, 8-byte aligned, or NULL to let the library choose. It runs as a handler does.
 */
typedef void *am_placer_t(am_t *am, int source, size_t size, void *user);
/* am_register with an optional placer, and flags of 0 or AM_RUNS. */
int am_register_with(am_t *am, const char *name, am_handler_t *handler, am_placer_t *placer,
                     void *user, unsigned flags, am_id_t *id);
/* In a handler: takes over the message's bytes, to be released with free(). */
int am_msg_keep(am_t *am, const am_msg_t *msg, void **data);

/* One message from several parts, such as a header and a payload. */
int am_sendv(am_t *am, int rank, am_id_t id, const struct iovec *parts, int count, unsigned flags);
/* Borrows data until the counter drops. Registered memory is not copied. */
int am_send_zc(am_t *am, int rank, am_id_t id, const void *data, size_t size, unsigned flags,
               am_counter_t *done);
/* Build a message of any size in place. No other call on am may come between these two. */
int am_reserve(am_t *am, int rank, am_id_t id, size_t size, unsigned flags, void **buffer);
#define AM_CANCEL SIZE_MAX /* as used: send nothing */
int am_commit(am_t *am, size_t used);

/* ---- Waiting ---- */

/* Returns once all that this rank has sent or owes needs no further call from it. */
int am_flush(am_t *am);
/*
 * Waits until the condition, which may look at memory that other ranks write, is not 0. It is
 * tested between polls, and must not call libam. Returns AM_AGAIN on time-out; -1 is forever.
 */
typedef int am_condition_t(void *user);
int am_wait_until(am_t *am, am_condition_t *holds, void *user, int timeout_ms);
/* Counts the caller's own work. */
int am_counter_add(am_t *am, am_counter_t *counter, long delta);
/* Waits for the counter to drop to zero, and returns its status. */
int am_counter_wait(am_t *am, am_counter_t *counter);
/* The same, but returns AM_AGAIN on time-out. A timeout of -1 is forever. */
int am_counter_wait_for(am_t *am, am_counter_t *counter, int timeout_ms);
/* AM_AGAIN, or the status of a counter that has dropped. It does not poll, so handlers may call it.
 */
int am_counter_test(am_t *am, const am_counter_t *counter);
/* Collective: says only that all ranks arrived. */
int am_barrier(am_t *am);
/*
 * am_quiesce without the wait. done drops once nothing is in flight and work (optional) is zero on
 * every rank. Until then a rank starts things only in handlers, or while its work is above zero.
 */
int am_quiesce_start(am_t *am, am_counter_t *work, am_counter_t *done);

/*
 * For event loops. Stores a descriptor, the same each time, that becomes readable when am_poll has
 * something to do. Sleep on it only after AM_OK; AM_AGAIN means call am_poll and arm again.
 */
int am_arm(am_t *am, int *fd);
/* Waiting calls run the hook between polls, and do not sleep while it returns non-zero. */
typedef int am_wait_hook_t(am_t *am, void *user);
int am_set_wait_hook(am_t *am, am_wait_hook_t *hook, void *user);

/* ---- Registered memory ---- */

/* Zeroed and page-aligned. Ranks on this host map it, which makes it the fastest kind. */
int am_mem_alloc(am_t *am, size_t size, void **base, am_mem_t **mem);
int am_mem_register(am_t *am, void *base, size_t size, am_mem_t **mem);
int am_mem_release(am_t *am, am_mem_t *mem);
/* Collective: fills one remote per rank. A rank that passes NULL as mem gets NULL entries. */
int am_mem_share(am_t *am, am_mem_t *mem, am_remote_t **remotes);
/* The key lives as long as mem does, and can be sent in a message. */
int am_mem_export(const am_mem_t *mem, const void **key, size_t *key_size);
int am_mem_import(am_t *am, const void *key, size_t key_size, am_remote_t **remote);
int am_remote_release(am_t *am, am_remote_t *remote);

#define AM_POLL_TRANSFER 1U /* am_put and am_get */
#define AM_POLL_STRIDED 2U
#define AM_POLL_ATOMIC 4U   /* atomics of 4 bytes at least */
#define AM_POLL_ATOMIC64 8U /* those of 8 bytes too */
typedef struct am_remote_info {
    int rank;
    unsigned needs_poll; /* AM_POLL_*: operations that finish only while the owner calls libam */
    size_t size;
    void *address; /* where this process can load and store the memory, or NULL */
    void *reserved[4];
} am_remote_info_t;
int am_remote_info(const am_remote_t *remote, am_remote_info_t *info);

/* ---- One-sided operations. With a NULL counter, am_quiesce finishes them. ---- */

int am_put(am_t *am, am_remote_t *to, size_t offset, const void *from, size_t size, unsigned flags,
           am_counter_t *done);
/* The same, but from is the caller's again on return. */
int am_put_copy(am_t *am, am_remote_t *to, size_t offset, const void *from, size_t size,
                unsigned flags, am_counter_t *done);
int am_get(am_t *am, void *to, am_remote_t *from, size_t offset, size_t size, unsigned flags,
           am_counter_t *done);
/* A put, and a message whose handler runs after the bytes land. */
int am_put_notify(am_t *am, am_remote_t *to, size_t offset, const void *from, size_t size,
                  am_id_t id, const void *data, size_t data_size, unsigned flags,
                  am_counter_t *done);

#define AM_MAX_DIMS 8
typedef struct am_shape { /* blocks of contiguous bytes; dimension 0 varies fastest */
    size_t block_size;
    size_t dims;
    size_t count[AM_MAX_DIMS];
    size_t local_stride[AM_MAX_DIMS]; /* strides are in bytes */
    size_t remote_stride[AM_MAX_DIMS];
} am_shape_t;
/* An id of 0 notifies nobody. Otherwise msg->placed spans from the first block to the last. */
int am_put_strided(am_t *am, am_remote_t *to, size_t offset, const void *from,
                   const am_shape_t *shape, am_id_t id, const void *data, size_t data_size,
                   unsigned flags, am_counter_t *done);
int am_get_strided(am_t *am, void *to, am_remote_t *from, size_t offset, const am_shape_t *shape,
                   unsigned flags, am_counter_t *done);

typedef enum am_atomic_op {
    AM_ATOMIC_ADD,
    AM_ATOMIC_AND,
    AM_ATOMIC_OR,
    AM_ATOMIC_XOR,
    AM_ATOMIC_SWAP,
    AM_ATOMIC_CAS, /* stores operand if the word equals expected */
    AM_ATOMIC_FETCH,
    AM_ATOMIC_MIN, /* these two are signed */
    AM_ATOMIC_MAX,
    AM_ATOMIC_UMIN,
    AM_ATOMIC_UMAX,
    AM_ATOMIC_FADD /* on the bits of a float or a double */
} am_atomic_op_t;
/* On an aligned word of 4 or 8 bytes. old (optional, as wide) is set when the counter drops. */
int am_atomic(am_t *am, am_remote_t *at, size_t offset, size_t width, am_atomic_op_t op,
              uint64_t operand, uint64_t expected, void *old, unsigned flags, am_counter_t *done);

/* At each rank, earlier puts and atomics take effect before later ones, and later messages. */
int am_fence(am_t *am);

/* ---- Collectives. With a NULL counter the call waits. Roots are ranks in the team. ---- */

#define AM_NO_TEAM (-1) /* as colour: join none, and get NULL */
#define AM_BY_HOST (-2) /* as colour: one team for each host */
/* Collective on parent. Ranks of one colour form a team, ordered by key, then by rank in parent. */
int am_team_split(am_t *am, am_team_t *parent, int colour, int key, am_team_t **team);
/*
 * These two are among the live members, whichever die meanwhile. They wait, and give all the same
 * result. AM_ERR_PEER means that this rank is cut off, and that the others go on without it.
 */
/* *bits becomes the AND of their values. */
int am_team_agree(am_t *am, am_team_t *team, uint64_t *bits);
/* A new team of them, in the old order. */
int am_team_shrink(am_t *am, am_team_t *team, am_team_t **survivors);
int am_team_release(am_t *am, am_team_t *team);
int am_team_rank(const am_t *am, const am_team_t *team);
int am_team_size(const am_t *am, const am_team_t *team);
/* The rank in the job of the team's index-th member. */
int am_team_member(const am_t *am, const am_team_t *team, int index);

typedef enum am_type {
    AM_INT32,
    AM_UINT32,
    AM_INT64,
    AM_UINT64,
    AM_FLOAT,
    AM_DOUBLE,
    AM_INT8,
    AM_UINT8,
    AM_INT16,
    AM_UINT16
} am_type_t;
typedef int am_op_t;
enum { AM_SUM, AM_PROD, AM_MIN, AM_MAX, AM_AND, AM_OR, AM_XOR /* the last three are bitwise */ };
/* out[i] = a[i] op b[i], associative and commutative. out may be a or b. */
typedef void am_combine_t(void *out, const void *a, const void *b, size_t count, void *user);
/* Local. A reduction with this operation ignores its type argument. */
int am_op_define(am_t *am, am_combine_t *combine, size_t element_size, void *user, am_op_t *op);

int am_team_barrier(am_t *am, am_team_t *team, am_counter_t *done);
/*
 * Ends once all messages and operations among the members have finished, and none has work of its
 * own counted on done.
 */
int am_team_quiesce(am_t *am, am_team_t *team, am_counter_t *done);
/* am_mem_share, with one remote per member, in team order. It always waits. */
int am_team_mem_share(am_t *am, am_team_t *team, am_mem_t *mem, am_remote_t **remotes);
int am_broadcast(am_t *am, am_team_t *team, void *data, size_t size, int root, am_counter_t *done);
/* In these, in and out may be equal or overlap. am_reduce uses out only on the root. */
int am_reduce(am_t *am, am_team_t *team, const void *in, void *out, size_t count, am_type_t type,
              am_op_t op, int root, am_counter_t *done);
int am_allreduce(am_t *am, am_team_t *team, const void *in, void *out, size_t count, am_type_t type,
                 am_op_t op, am_counter_t *done);
/* out is op over the members before the caller; the first member's is left alone. */
int am_exscan(am_t *am, am_team_t *team, const void *in, void *out, size_t count, am_type_t type,
              am_op_t op, am_counter_t *done);
/* size bytes from each member into the root's out, and from the root's in to each member. */
int am_gather(am_t *am, am_team_t *team, const void *in, void *out, size_t size, int root,
              am_counter_t *done);
int am_scatter(am_t *am, am_team_t *team, const void *in, void *out, size_t size, int root,
               am_counter_t *done);
/* size bytes from each member, in team order. in may be the caller's own part of out. */
int am_allgather(am_t *am, am_team_t *team, const void *in, void *out, size_t size,
                 am_counter_t *done);
/* sizes[i] bytes from member i, back to back. */
int am_allgatherv(am_t *am, am_team_t *team, const void *in, void *out, const size_t *sizes,
                  am_counter_t *done);
/* size bytes to and from each member. */
int am_alltoall(am_t *am, am_team_t *team, const void *in, void *out, size_t size,
                am_counter_t *done);
/* Sizes and offsets are in bytes. NULL offsets mean back to back. */
int am_alltoallv(am_t *am, am_team_t *team, const void *in, const size_t *in_sizes,
                 const size_t *in_offsets, void *out, const size_t *out_sizes,
                 const size_t *out_offsets, am_counter_t *done);

/* ---- Configuration and threads ---- */

/* A copy of base, or if that is NULL the defaults and the environment. */
int am_config_create(am_config_t **config, const am_config_t *base);
void am_config_destroy(am_config_t *config);
/* name is an AM_* variable's, in either case, with or without the prefix: "threads", "shared". */
int am_config_set(am_config_t *config, const char *name, const char *value);
/* Gathers size bytes from every process, in rank order. Returns 0 on success. */
typedef int am_allgather_t(const void *mine, void *all, size_t size, void *user);
/* Start up through the caller's allgather, not a launcher. It is used only inside am_init. */
int am_config_set_allgather(am_config_t *config, int rank, int size, am_allgather_t *allgather,
                            void *user);
/*
 * am_init for count ranks in this process, numbered consecutively. Give each to a thread of its
 * own, which also finalizes it. Processes may differ in count.
 */
int am_init_endpoints(am_t **ams, int count, const am_config_t *config);

/* ---- What is there. Listing calls return 1 for an entry, and 0 past the last. ---- */

const char *am_version(void);

typedef struct am_setting_info {
    const char *name; /* the environment variable */
    const char *help;
    const char *default_value;
    char value[128];
    const char *source; /* "default", "tuning file", "environment" or "program" */
    void *reserved[3];
} am_setting_info_t;
int am_setting_info(const am_config_t *config, int index, am_setting_info_t *info);

typedef struct am_transport_info {
    const char *name;
    int status;       /* AM_OK if it starts on this host */
    char detail[512]; /* what it uses, or why it cannot start */
    void *reserved[4];
} am_transport_info_t;
/* Loads and starts the transport to find out. */
int am_transport_info(const am_config_t *config, int index, am_transport_info_t *info);

typedef struct am_rank_info {
    const char *host;  /* lives as long as am */
    const char *route; /* from this rank: "self", "shm", "ucx", "verbs" or "ofi" */
    int host_index;    /* hosts are numbered in the order of their first ranks */
    void *reserved[4];
} am_rank_info_t;
int am_rank_info(const am_t *am, int rank, am_rank_info_t *info);

/* ---- What this rank has done since am_init. It needs AM_COUNTERS, AM_STATS or AM_TRACE. ---- */

typedef struct am_amount {
    uint64_t count, bytes;
} am_amount_t;

typedef struct am_peer_stats {
    am_amount_t sent, received; /* messages */
    am_amount_t one_sided;      /* puts, gets and atomics that this rank started */
    am_amount_t collective;     /* what this rank sent for collectives */
    uint64_t stalls;            /* calls that waited for room */
    uint64_t refusals;          /* calls that returned AM_AGAIN */
    uint64_t reserved[6];
} am_peer_stats_t;

/* A rank is at exactly one at a time. */
typedef enum am_activity {
    AM_IN_PROGRAM, /* outside the library */
    AM_IN_HANDLERS,
    AM_IN_POLLS, /* and in calls that fit nowhere else */
    AM_IN_SENDS, /* one-sided calls too */
    AM_IN_STALLS,
    AM_IN_WAITS,
    AM_IN_COLLECTIVES
} am_activity_t;
#define AM_ACTIVITIES 16 /* with room for more */
#define AM_SIZE_CLASSES 48

typedef struct am_stats {
    double seconds[AM_ACTIVITIES]; /* by am_activity_t */
    am_peer_stats_t all_peers;
    uint64_t collectives;
    uint64_t sizes[AM_SIZE_CLASSES]; /* messages sent, by the number of bits in their size */
    uint64_t reserved[15];
} am_stats_t;

typedef struct am_handler_stats {
    const char *name; /* lives as long as am */
    am_id_t id;
    am_amount_t received;
    uint64_t calls; /* with AM_RUNS, fewer than the messages */
    double seconds;
    uint64_t reserved[6];
} am_handler_stats_t;

int am_stats(am_t *am, am_stats_t *stats);
/* These two are listing calls. Handlers are numbered in the order in which they first ran. */
int am_peer_stats(am_t *am, int rank, am_peer_stats_t *stats);
int am_handler_stats(am_t *am, int index, am_handler_stats_t *stats);

/* ---- What this rank's trace shows. Without AM_TRACE, these calls do nothing. ---- */

/* A rank records from am_init on. These two leave out what comes between them. */
int am_trace_stop(am_t *am);
int am_trace_start(am_t *am);
/* The two ends of a region of the program. Regions may nest and overlap. */
int am_trace_begin(am_t *am, const char *name);
int am_trace_end(am_t *am, const char *name);

#ifdef __cplusplus
}
#endif

#endif
