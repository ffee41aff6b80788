/*
 * What the parts of the verbs transport share.
 *
 *   verbs.c     the operations table, receiving, polling and sleeping
 *   port.c      the choice of device, port and GID
 *   device.c    the queues and pinned buffers that all peers share
 *   connect.c   a peer's life: handshake, probes and failure
 *   send.c      a peer's send queue: packets, credits and completions
 *   transfer.c  registered memory, puts, gets and atomics
 */
#ifndef TRANSPORT_VERBS_STATE_H
#define TRANSPORT_VERBS_STATE_H

#include "transport/base/transfer_list.h"
#include "transport/verbs/port.h"

#include <sys/queue.h>

#define BUFFER_SIZE 8192 /* the largest packet, and a bounced transfer's chunk */
#define SEND_DEPTH 64    /* work requests on one queue pair */
#define POLL_BATCH 16
#define CREDIT_MASK UINT64_C(0xff) /* in a packet's header */
#define DATAGRAM_SIZE 128          /* a route header and a greeting */
#define DATAGRAM_KEY 0x616d
#define DATAGRAM_SENDS 64
#define DATAGRAM_RECEIVES 128

/* A failed completion has no opcode, so a wr_id is an aligned pointer with its kind added. */
enum { ID_PEER, ID_RECEIVE, ID_DATAGRAM_SEND, ID_DATAGRAM_RECEIVE, ID_KIND_MASK = 3 };

struct address {
    union ibv_gid gid;
    uint64_t nonce; /* tells this rank from an earlier owner of its queue pair number */
    uint32_t datagram_qpn;
    uint16_t lid;
    uint8_t is_roce, mtu;
};

/* What to do when a work request has completed. */
struct work {
    struct transfer *transfer; /* finishes then */
    char *buffer;              /* goes back to the pool */
    void *copy_to;             /* takes copy_size bytes of the buffer first */
    uint32_t copy_size;
    enum { WORK_PLAIN, WORK_PACKET, WORK_FENCE, WORK_SWAP } kind : 8;
    bool signalled;
};

enum peer_state {
    PEER_NEW,      /* its queue pair's number is not known yet */
    PEER_HEARD,    /* it can send to this rank */
    PEER_READY,    /* and this rank to it */
    PEER_FAILED,   /* poll has yet to tell the core */
    PEER_REPORTED, /* kept until close, as completions may still name it */
};

/* Allocated on a link's first use. */
struct peer {
    struct ibv_qp *qp;
    enum peer_state state;
    int rank;
    uint32_t inline_max;

    unsigned credits;      /* packets that this rank may send */
    unsigned credits_owed; /* packets received since the peer was last told */
    unsigned credit_batch; /* what one of the peer's bare credit messages is worth */
    char *packet;          /* acquired or parked */
    char *spare;           /* unpinned; stands in when the pool is low */
    size_t parked_size;    /* of a published packet that is not posted yet, or 0 */
    size_t parked_behind;  /* queued transfers that must be posted before it */
    unsigned packets_unconfirmed;

    unsigned posted, retired;  /* count work requests, and index work */
    unsigned unsignalled;      /* posted since the last signalled one */
    bool wants_fence, fencing; /* a fence is a signalled read of the peer's anchor */
    bool swapping;             /* the first queued transfer awaits a compare-and-swap */
    bool busy;                 /* on the busy list */

    size_t queued_count;
    struct transfer_list queued;   /* not wholly posted */
    struct transfer_list unfenced; /* puts that await the next fence */
    struct transfer_list fenced;   /* puts that await the one in flight */
    uint64_t guess;                /* at the word that the next compare-and-swap finds */
    uint64_t anchor;
    uint32_t anchor_key;

    bool wanted; /* by this rank, which therefore greets until the peer answers */
    bool owes_greeting;
    struct ibv_ah *route; /* for datagrams */
    uint64_t silent_ns, greet_after_ns;
    char why[ERROR_TEXT_MAX]; /* it failed; empty if it closed in good order */

    STAILQ_ENTRY(peer) busy_entry;
    SLIST_ENTRY(peer) entry;
    struct work work[SEND_DEPTH];
};

STAILQ_HEAD(peer_queue, peer);

struct verbs {
    struct transport transport;
    const struct transport_env *env;
    struct port port;
    struct address address;

    struct ibv_pd *domain;
    struct ibv_comp_channel *channel;
    struct ibv_cq *cq; /* the only one, so that a peer's last packets precede its failure */
    struct ibv_srq *srq;
    struct ibv_qp *datagram_qp;

    char *pool; /* every pinned buffer */
    size_t pool_size;
    struct ibv_mr *pool_mr, *anchor_mr;
    char *datagrams; /* to send from */
    char *sink;      /* where fences read to */
    char **free_buffers;
    unsigned free_count, send_buffer_count, receive_buffer_count;
    unsigned datagrams_posted, datagrams_retired;
    unsigned work_count, work_limit; /* over all peers, so that the CQ cannot overrun */
    unsigned window;                 /* the credits that each peer gets */
    uint32_t inline_request;

    struct address *addresses; /* these two are indexed by rank */
    struct peer **peers;
    SLIST_HEAD(, peer) all_peers;
    struct peer_queue busy;        /* peers with something to post or report */
    struct transfer_list finished; /* poll has yet to tell the core */
    LIST_HEAD(, loan) loans;       /* registrations made for one transfer */
    size_t packets_unconfirmed;
    bool packets_unsignalled; /* perhaps, on some link */

    struct ibv_wc completions[POLL_BATCH];
    int completions_held; /* taken by arm, for the next poll */
    bool caught_up;       /* since the last tick, poll has seen what was then in the CQ */
    int backlog;          /* completions polled since it last caught up */
    uint64_t last_tick_ns;
    const char *broken; /* the event that ended the device */
    bool port_down;
};

/* A transfer's scratch words. */
enum { SCRATCH_POSTED, SCRATCH_LOAN, SCRATCH_PINNING_TRIED, SCRATCH_STATUS };

/* device.c */
int ami_verbs_open_device(struct verbs *verbs);
void ami_verbs_close_device(struct verbs *verbs);
/* For a failed call that pins memory, with its cause in errno. */
int ami_verbs_pinning_error(const char *what);
void ami_verbs_post_receive(struct verbs *verbs, char *buffer);
void ami_verbs_post_datagram_receive(struct verbs *verbs, char *buffer);

/* connect.c */
/* Starts connecting if need be. */
int ami_verbs_want_peer(struct verbs *verbs, int rank, struct peer **peer);
bool ami_verbs_greet(struct verbs *verbs, struct peer *peer);
void ami_verbs_take_datagram(struct verbs *verbs, const char *buffer, size_t size);
/* Looks after a peer for which elapsed_ns have passed. */
void ami_verbs_watch(struct verbs *verbs, struct peer *peer, uint64_t elapsed_ns);
__attribute__((format(printf, 3, 4), cold)) void
ami_verbs_fail_peer(struct verbs *verbs, struct peer *peer, const char *format, ...);
void ami_verbs_disconnect_all(struct verbs *verbs);

/* send.c */
int ami_verbs_acquire(struct link *link, size_t least, void **buffer, size_t *room);
void ami_verbs_publish(struct link *link, uint64_t header, size_t size);
bool ami_verbs_sending(struct transport *transport);
/* Needs has_room. On failure the peer fails, and the work stays recorded. */
void ami_verbs_post(struct verbs *verbs, struct peer *peer, struct ibv_send_wr *request,
                    struct work work);
/* Posts what the peer has waiting, as far as there is room. Returns whether it posted any. */
bool ami_verbs_push(struct verbs *verbs, struct peer *peer);
void ami_verbs_retire(struct verbs *verbs, struct peer *peer);
/* Frees what a failed peer holds, and fails its transfers. */
void ami_verbs_abandon(struct verbs *verbs, struct peer *peer);

/* transfer.c */
int ami_verbs_register(struct transport *transport, void *base, size_t size,
                       const struct allocation *own, void **registration, void *key,
                       size_t *key_size);
void ami_verbs_deregister(struct transport *transport, void *registration);
int ami_verbs_import_key(struct transport *transport, struct link *link, struct span key,
                         uint64_t address, size_t size, struct imported *imported);
int ami_verbs_start(struct transport *transport, struct link *link, struct transfer *transfer);
/* Posts one request for the first queued transfer. Needs has_room. False if it must wait. */
bool ami_verbs_post_transfer(struct verbs *verbs, struct peer *peer);
void ami_verbs_swap_returned(struct verbs *verbs, struct peer *peer, const char *result);
void ami_verbs_finish(struct verbs *verbs, struct transfer *transfer, int status);
void ami_verbs_return_loans(struct verbs *verbs);

static inline struct verbs *as_verbs(struct transport *transport)
{
    return (struct verbs *)transport;
}

static inline int remote_access(const struct verbs *verbs)
{
    return IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE |
           (verbs->transport.atomics ? IBV_ACCESS_REMOTE_ATOMIC : 0);
}

static inline bool has_room(const struct verbs *verbs, const struct peer *peer)
{
    return peer->state == PEER_READY && peer->posted - peer->retired < SEND_DEPTH &&
           verbs->work_count < verbs->work_limit;
}

static inline void mark_busy(struct verbs *verbs, struct peer *peer)
{
    if (!peer->busy)
        STAILQ_INSERT_TAIL(&verbs->busy, peer, busy_entry);
    peer->busy = true;
}

/* Returns NULL rather than leave fewer than reserve. */
static inline char *take_buffer(struct verbs *verbs, unsigned reserve)
{
    return verbs->free_count > reserve ? verbs->free_buffers[--verbs->free_count] : NULL;
}

static inline void give_buffer(struct verbs *verbs, char *buffer)
{
    verbs->free_buffers[verbs->free_count++] = buffer;
}

static inline struct ibv_sge pool_span(const struct verbs *verbs, const void *data, size_t size)
{
    return (struct ibv_sge){(uintptr_t)data, (uint32_t)size, verbs->pool_mr->lkey};
}

static inline size_t clamped(size_t value, size_t least, size_t most)
{
    return value < least ? least : smaller(value, most);
}

#endif
