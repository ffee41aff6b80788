/*
 * What the parts of the verbs transport share.
 *
 *   verbs.c       the operations table, polling and sleeping
 *   port.c        the choice of device, port, GID and partition
 *   device.c      the queues and pinned buffers that all peers share
 *   fork.c        keeping the device from children
 *   queue_pair.c  making queue pairs and pointing them at a peer
 *   connect.c     handshakes, probes and failure
 *   receive.c     receive buffers, and the credits that stand for them
 *   send.c        a peer's send queue: packets and completions
 *   memory.c      registrations and keys
 *   transfer.c    puts, gets and atomics
 */
#ifndef TRANSPORT_VERBS_STATE_H
#define TRANSPORT_VERBS_STATE_H

#include "transport/transfer_list.h"
#include "transport/verbs/port.h"

#include <string.h>
#include <sys/queue.h>

#define BUFFER_SIZE 8192 /* the largest packet, and a bounced transfer's chunk */
#define SEND_BUFFERS_MAX 256
#define SLAB_BUFFERS 64 /* receive buffers are pinned so many at a time */
#define DATAGRAM_SIZE 128
#define DATAGRAM_BUFFERS 256
#define SEND_DEPTH 64 /* work requests on one queue pair */
#define POLL_BATCH 16
#define DATAGRAM_KEY 0x616d

/* A send's immediate data is the sender's rank, with credits in the byte above it. */
#define CREDITS_HANDED_BACK 0x80U /* they are unused ones, and not new ones for the reader */

/* A wr_id. A failed completion has no opcode, so this has the kind. */
struct work_id {
    enum { ID_WORK, ID_PROBE, ID_RECEIVE, ID_DATAGRAM_IN, ID_DATAGRAM_OUT } kind : 8;
    uint8_t slot;    /* in the peer's ring of work */
    uint16_t epoch;  /* of the queue pair */
    uint32_t number; /* of a rank or a buffer */
};

struct address {
    union ibv_gid gid;
    uint32_t datagram_qpn;
    uint32_t fence_key; /* lets peers read a byte at address 0 for as long as the rank lives */
    uint16_t lid;
    uint8_t is_roce, mtu, reads_accepted;
};

/* The adapter knows registered memory by an address of its own, which memory.c chooses. */
struct registration {
    struct ibv_mr *mr;
    uint64_t shift; /* from the process's addresses to those */
};

struct remote_key {
    uint64_t shift;
    uint32_t rkey;
    _Atomic uint64_t guard; /* the region's number, or 0 once its adapter has refused the key */
};

/* A work request, kept whole until it completes, as a new queue pair may have to repeat it. */
struct work {
    enum { WORK_PLAIN, WORK_PACKET, WORK_FENCE, WORK_SWAP } kind : 8;
    enum ibv_wr_opcode opcode : 8;
    bool inlined, signalled;
    uint32_t immediate;
    struct ibv_sge local;   /* none, if it is empty */
    char *buffer;           /* goes back to the pool */
    void *copy_to;          /* takes the buffer's bytes first */
    struct remote_key *key; /* NULL unless it is part of a transfer */
    uint64_t address, compare_add, swap;
};

/*
 * An adapter that refuses a key stops the queue pair at both ends. So each direction has its own:
 * then only the rank at fault is held up, and it knows exactly which of its requests have run.
 */
struct direction {
    struct ibv_qp *qp;
    uint16_t epoch; /* counts the queue pairs before this one */
    bool aimed;     /* at the other end's, from which it takes packets */
};

/* Allocated on a link's first use. It is kept until close, as completions may still name it. */
struct verbs_peer {
    struct verbs *verbs;
    const struct link *link;
    const struct address *address;
    struct direction out, in;
    bool sendable; /* out works, and so does the other end of it */
    bool broken;   /* stands for the link's state where the link is another transport's */
    int rank;
    uint32_t inline_max;

    unsigned credits;      /* packets that this rank may send */
    unsigned credits_kept; /* how many of them it keeps while it sends nothing */
    bool sent_lately;
    unsigned window;       /* receive buffers set aside for the peer's packets */
    unsigned credits_owed; /* those of them that are free, and that it has not been told of */

    char *packet;       /* acquired or parked */
    char *spare;        /* unpinned; stands in when the pool is low */
    size_t parked_size; /* of a published packet that is not posted yet, or 0 */

    unsigned posted, retired; /* count work requests, and index work */
    unsigned unsignalled;     /* posted since the last signalled one */
    unsigned buffers_posted;
    bool wants_signal;   /* to learn whether the peer lives, and has all that was sent */
    bool owes_confirm;   /* the last handshake may be lost, so a send must repeat its news */
    bool owes_hand_back; /* of the credits beyond those that it keeps */
    bool busy;           /* on the busy list */

    struct transfer_list transfers; /* they are posted, and finish, in this order */
    struct transfer *unposted;      /* the first that is not wholly posted */
    bool unfenced;                  /* no read has followed the last put */
    bool fencing, swapping;         /* a fence is in flight; a compare-and-swap for unposted is */
    uint64_t guess;                 /* at the word that the next compare-and-swap finds */

    struct ibv_ah *route; /* for datagrams */
    int route_error;      /* why the peer's address was not resolved the last time, or 0 */
    bool probing;         /* on in, since out is being renewed */
    uint64_t silent_ns, repeat_after_ns;

    STAILQ_ENTRY(verbs_peer) busy_entry;
    struct verbs_peer *next;
    struct work work[SEND_DEPTH];
};

STAILQ_HEAD(peer_queue, verbs_peer);

/* The buffers of the shared receive queue. Each credit that a peer holds has one set aside. */
struct receive_pool {
    struct ibv_mr **slabs;
    unsigned slab_count, slab_limit;
    unsigned least_window;
    int unassigned;   /* for links to come; below 0 if no more could be pinned */
    unsigned surplus; /* for the peers that are sending most */
};

struct verbs {
    struct transport transport;

    struct port port;
    LIST_ENTRY(verbs) open_entry; /* listed while the port is open */
    struct address address;

    struct ibv_pd *domain;
    struct ibv_comp_channel *channel;
    struct ibv_cq *cq; /* the only one, so that a peer's last packets precede its failure */
    struct ibv_srq *srq;
    struct ibv_qp *datagram_qp;

    struct ibv_mr *pool; /* a buffer where fences read, those for datagrams, and those for sends */
    struct ibv_mr *fence_mr;
    char *free_buffers[SEND_BUFFERS_MAX];
    unsigned free_count, send_buffer_count;
    unsigned work_count, work_limit; /* over all peers, so that the CQ cannot overrun */
    uint32_t inline_request;
    struct receive_pool receives;
    uint64_t next_iova;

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
int ami_verbs_pin_buffers(struct verbs *verbs, size_t size, struct ibv_mr **mr);
void ami_verbs_post_datagram_receive(struct verbs *verbs, unsigned number);

/* fork.c */
void ami_verbs_keep_from_children(struct verbs *verbs);
void ami_verbs_forget_children(struct verbs *verbs);

/* queue_pair.c */
struct ibv_ah_attr ami_verbs_route_to(const struct verbs *verbs, const struct address *to);
/* Takes the place of the direction's queue pair, if it has one. */
int ami_verbs_create_qp(struct verbs_peer *peer, struct direction *direction, uint16_t epoch);
/* AM_AGAIN if the peer's address is not resolved yet. */
int ami_verbs_aim_qp(struct verbs_peer *peer, struct direction *direction, uint32_t qpn);

/* connect.c */
/* Fails if the rank is on another kind of network. */
int ami_verbs_locate(const struct verbs *verbs, int rank, const struct address **address);
/* Starts connecting if need be. NULL if memory is short. */
struct verbs_peer *ami_verbs_peer_of(struct verbs *verbs, const struct link *link);
int ami_verbs_connect(struct link *link);
int ami_verbs_attach(struct transport *transport, struct link *link);
void ami_verbs_take_datagram(struct verbs *verbs, const char *buffer, size_t size);
/* The other end of out can receive. */
void ami_verbs_begin_sending(struct verbs_peer *peer);
/* Replaces out, which a refused key has stopped. */
void ami_verbs_renew(struct verbs_peer *peer);
/* Looks after a peer for which elapsed_ns have passed. */
void ami_verbs_watch(struct verbs_peer *peer, uint64_t elapsed_ns);
__attribute__((format(printf, 2, 3), cold)) void ami_verbs_fail(struct verbs_peer *peer,
                                                                const char *format, ...);
void ami_verbs_disconnect(struct link *link);
void ami_verbs_detach(struct transport *transport, struct link *link);
void ami_verbs_disconnect_all(struct verbs *verbs);

/* receive.c */
int ami_verbs_open_receives(struct verbs *verbs, unsigned buffer_count);
void ami_verbs_share_receives(struct verbs *verbs, int link_count);
void ami_verbs_open_window(struct verbs_peer *peer);
void ami_verbs_close_window(struct verbs_peer *peer);
void ami_verbs_receive(struct verbs *verbs, const struct ibv_wc *completion, unsigned number);

/* send.c */
int ami_verbs_acquire(struct link *link, size_t least, void **buffer, size_t *room);
void ami_verbs_publish(struct link *link, uint64_t header, size_t size);
bool ami_verbs_sending(struct transport *transport);
/* Needs has_room. On failure the peer fails, and the work stays recorded. */
void ami_verbs_post(struct verbs_peer *peer, const struct work *work);
/* Posts what the busy peers have waiting, as far as there is room. Returns whether any went. */
bool ami_verbs_push(struct verbs *verbs);
/* The work in the slot has completed, and so has all before it. */
void ami_verbs_retire(struct verbs_peer *peer, unsigned slot);
/* The peer's adapter has refused the key of the work in the slot, and has run none after it. */
void ami_verbs_take_refusal(struct verbs_peer *peer, unsigned slot);
/* Posts all unfinished work again, on a new queue pair. */
void ami_verbs_repeat_work(struct verbs_peer *peer);
/* Takes back the buffers of a peer whose queue pair has stopped. */
void ami_verbs_abandon(struct verbs_peer *peer);

/* memory.c */
int ami_verbs_register_memory(struct transport *transport, const struct region *region,
                              void **registration, void *key);
void ami_verbs_deregister_memory(struct transport *transport, void *registration);
int ami_verbs_import_key(struct transport *transport, struct link *link, struct span key,
                         struct imported *imported);
void ami_verbs_drop_key(const struct imported *imported);

/* transfer.c */
int ami_verbs_start_transfer(struct transport *transport, struct link *link,
                             struct transfer *transfer);
/* Posts one request, and needs has_room. Returns false if there is none to post. */
bool ami_verbs_post_transfer(struct verbs_peer *peer);
/* The compare-and-swap that was posted at the position has found this word. */
void ami_verbs_end_swap(struct verbs_peer *peer, const void *word, unsigned position);
/* Finishes the transfers whose last request was posted no later than the position. */
void ami_verbs_finish_transfers(struct verbs_peer *peer, unsigned position);
/* Fails the transfers with this key that still have requests to run. */
void ami_verbs_refuse_transfers(struct verbs_peer *peer, struct remote_key *key);
/* Takes the first transfer off the peer's list, and unpins what was pinned for it. */
struct transfer *ami_verbs_take_transfer(struct verbs_peer *peer);

static inline struct verbs *as_verbs(struct transport *transport)
{
    return (struct verbs *)transport;
}

static inline uint64_t pack_id(struct work_id id)
{
    uint64_t word;
    _Static_assert(sizeof id == sizeof word, "an id fills a wr_id");
    memcpy(&word, &id, sizeof word);
    return word;
}

static inline struct work_id unpack_id(uint64_t word)
{
    struct work_id id;
    memcpy(&id, &word, sizeof id);
    return id;
}

static inline uint64_t timeout_ns(const struct verbs *verbs)
{
    return verbs->transport.env->settings->timeout_s * UINT64_C(1000000000);
}

static inline int remote_access(const struct verbs *verbs)
{
    return IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE |
           (verbs->transport.caps.flags & LINK_DEVICE_ATOMICS ? IBV_ACCESS_REMOTE_ATOMIC : 0);
}

/* Otherwise another transport carries the link's packets, and this one only its atomics. */
static inline bool carries_packets(const struct verbs_peer *peer)
{
    return peer->link->via == &peer->verbs->transport;
}

static inline bool has_failed(const struct verbs_peer *peer)
{
    return peer->broken || link_state(peer->link) >= LINK_DRAINING;
}

static inline bool has_room(const struct verbs_peer *peer)
{
    return peer->sendable && peer->posted - peer->retired < SEND_DEPTH &&
           peer->verbs->work_count < peer->verbs->work_limit;
}

static inline bool owes_credits(const struct verbs_peer *peer)
{
    return peer->credits_owed && 2 * peer->credits_owed >= peer->window;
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

static inline char *pool_at(const struct verbs *verbs, size_t offset)
{
    return (char *)verbs->pool->addr + offset;
}

static inline char *datagram_buffer(const struct verbs *verbs, unsigned number)
{
    return pool_at(verbs, BUFFER_SIZE + (size_t)number * DATAGRAM_SIZE);
}

static inline struct ibv_sge pool_span(const struct verbs *verbs, const void *data, size_t size)
{
    return (struct ibv_sge){(uintptr_t)data, (uint32_t)size, verbs->pool->lkey};
}

static inline size_t clamped(size_t value, size_t least, size_t most)
{
    return value < least ? least : smaller(value, most);
}

#endif
