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

#include "transport/transfer_list.h"
#include "transport/verbs/port.h"

#include <sys/queue.h>

#define BUFFER_SIZE 8192 /* the largest packet, and a bounced transfer's chunk */
#define SEND_BUFFERS_MAX 256
#define SEND_DEPTH 64 /* work requests on one queue pair */
#define POLL_BATCH 16
#define DATAGRAM_KEY 0x616d

/* A failed completion has no opcode, so a wr_id is an aligned pointer with its kind added. */
enum { ID_PEER, ID_RECEIVE, ID_DATAGRAM, ID_KIND_MASK = 3 };

struct address {
    union ibv_gid gid;
    uint32_t datagram_qpn;
    uint16_t lid;
    uint8_t is_roce, mtu, reads_accepted;
};

/* What to do when a work request has completed. */
struct work {
    struct transfer *transfer; /* finishes then, with all that started before it */
    char *buffer;              /* goes back to the pool */
    void *copy_to;             /* takes copy_size bytes of the buffer first */
    uint32_t copy_size;
    enum { WORK_PLAIN, WORK_PACKET, WORK_FENCE, WORK_SWAP } kind : 8;
    bool signalled;
};

enum peer_state {
    PEER_NEW,    /* its queue pair's number is not known yet */
    PEER_HEARD,  /* it can send to this rank */
    PEER_READY,  /* and this rank to it */
    PEER_FAILED, /* the core has yet to disconnect it */
    PEER_CLOSED, /* kept until close, as completions may still name it */
};

/* Allocated on a link's first use. */
struct verbs_peer {
    struct verbs *verbs;
    const struct address *address;
    struct ibv_qp *qp;
    enum peer_state state;
    int rank;
    uint32_t inline_max;

    unsigned credits;      /* packets that this rank may send */
    unsigned credits_owed; /* packets received since the peer was last told */
    char *packet;          /* acquired or parked */
    char *spare;           /* unpinned; stands in when the pool is low */
    size_t parked_size;    /* of a published packet that is not posted yet, or 0 */

    unsigned posted, retired; /* count work requests, and index work */
    unsigned unsignalled;     /* posted since the last signalled one */
    bool wants_signal;        /* to learn whether the peer lives, and has all that was sent */
    bool busy;                /* on the busy list */

    struct transfer_list transfers; /* they are posted, and finish, in this order */
    struct transfer *unposted;      /* the first that is not wholly posted */
    struct transfer *unfenced;      /* the last posted put, if no read has followed it */
    bool fencing, swapping;         /* a fence is in flight; a compare-and-swap for unposted is */
    uint64_t guess;                 /* at the word that the next compare-and-swap finds */

    bool wanted; /* by this rank, which therefore repeats its handshake until the peer answers */
    struct ibv_ah *route; /* for datagrams */
    uint64_t silent_ns, repeat_after_ns;

    STAILQ_ENTRY(verbs_peer) busy_entry;
    struct verbs_peer *next;
    struct work work[SEND_DEPTH];
};

STAILQ_HEAD(peer_queue, verbs_peer);

struct verbs {
    struct transport transport;

    struct port port;
    struct address address;

    struct ibv_pd *domain;
    struct ibv_comp_channel *channel;
    struct ibv_cq *cq;   /* the only one, so that a peer's last packets precede its failure */
    struct ibv_srq *srq; /* takes datagrams too */
    struct ibv_qp *datagram_qp;

    char *pool; /* every pinned buffer. The first is where fences read to. */
    struct ibv_mr *pool_mr;
    char *free_buffers[SEND_BUFFERS_MAX];
    unsigned free_count, send_buffer_count, receive_buffer_count;
    unsigned work_count, work_limit; /* over all peers, so that the CQ cannot overrun */
    unsigned window;                 /* the credits that each peer gets */
    uint32_t inline_request;

    struct verbs_peer **peers; /* by rank */
    struct verbs_peer *all;
    struct peer_queue busy; /* peers with something to post */
    size_t packets_unconfirmed;
    bool packets_unsignalled; /* perhaps, on some link */

    struct ibv_wc completions[POLL_BATCH];
    int completions_held; /* taken by arm, for the next poll */
    uint64_t last_tick_ns;
    const char *broken; /* the event that ended the device */
    bool port_down;
};

/* device.c */
int ami_verbs_open_device(struct verbs *verbs);
void ami_verbs_close_device(struct verbs *verbs);
/* For a failed call that pins memory, with its cause in errno. */
int ami_verbs_pinning_error(const char *what);
void ami_verbs_post_receive(struct verbs *verbs, char *buffer);

/* connect.c */
/* Fails if the rank is on another kind of network. */
int ami_verbs_locate(const struct verbs *verbs, int rank, const struct address **address);
/* Starts connecting if need be. NULL if memory is short. */
struct verbs_peer *ami_verbs_want_peer(struct verbs *verbs, int rank);
void ami_verbs_take_datagram(struct verbs *verbs, const char *buffer, size_t size);
/* Looks after a peer for which elapsed_ns have passed. */
void ami_verbs_watch(struct verbs_peer *peer, uint64_t elapsed_ns);
__attribute__((format(printf, 2, 3), cold)) void ami_verbs_fail(struct verbs_peer *peer,
                                                                const char *format, ...);
int ami_verbs_connect(struct link *link);
/* The other end can receive. */
void ami_verbs_ready(struct verbs_peer *peer);
void ami_verbs_disconnect(struct link *link);
void ami_verbs_disconnect_all(struct verbs *verbs);

/* send.c */
int ami_verbs_acquire(struct link *link, size_t least, void **buffer, size_t *room);
void ami_verbs_publish(struct link *link, uint64_t header, size_t size);
/* Sends an empty packet, which the core never sees. */
void ami_verbs_confirm(struct verbs_peer *peer);
bool ami_verbs_sending(struct transport *transport);
/* Needs has_room. An empty span is none. On failure the peer fails, and the work stays recorded. */
void ami_verbs_post(struct verbs_peer *peer, struct ibv_send_wr *request, struct ibv_sge span,
                    struct work work);
/* Posts what the busy peers have waiting, as far as there is room. Returns whether any went. */
bool ami_verbs_push(struct verbs *verbs);
void ami_verbs_retire(struct verbs_peer *peer);
/* Takes back the buffers of a peer whose queue pair has stopped. */
void ami_verbs_abandon(struct verbs_peer *peer);

/* transfer.c */
int ami_verbs_register_memory(struct transport *transport, const struct region *region,
                              void **registration, void *key);
void ami_verbs_deregister_memory(struct transport *transport, void *registration);
int ami_verbs_import_key(struct transport *transport, struct link *link, struct span key,
                         struct imported *imported);
int ami_verbs_start_transfer(struct transport *transport, struct link *link,
                             struct transfer *transfer);
/* These two post one request, and need has_room. They return false if there is none to post. */
bool ami_verbs_post_transfer(struct verbs_peer *peer);
bool ami_verbs_post_fence(struct verbs_peer *peer);
/* Whether the compare-and-swap that found this word ends its transfer. */
bool ami_verbs_swap_took(struct verbs_peer *peer, const void *word);
/* Takes the first transfer off the peer's list, and unpins what was pinned for it. */
struct transfer *ami_verbs_take_transfer(struct verbs_peer *peer);

static inline struct verbs *as_verbs(struct transport *transport)
{
    return (struct verbs *)transport;
}

static inline int remote_access(const struct verbs *verbs)
{
    return IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE |
           (verbs->transport.caps.flags & LINK_DEVICE_ATOMICS ? IBV_ACCESS_REMOTE_ATOMIC : 0);
}

static inline bool has_room(const struct verbs_peer *peer)
{
    return peer->state == PEER_READY && peer->posted - peer->retired < SEND_DEPTH &&
           peer->verbs->work_count < peer->verbs->work_limit;
}

static inline void mark_busy(struct verbs_peer *peer)
{
    if (!peer->busy)
        STAILQ_INSERT_TAIL(&peer->verbs->busy, peer, busy_entry);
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
