/*
 * What the parts of the ofi transport share.
 *
 *   ofi.c       the operations table, completions and sleeping
 *   library.c   loading libfabric as a good guest
 *   provider.c  the choice of provider and device
 *   endpoint.c  the domain, its completion queue and its two endpoints
 *   memory.c    registrations, keys and buffers
 *   peers.c     connection, failure and parting
 *   send.c      packets that leave, and the window that bounds them
 *   receive.c   packets that come, and their order
 *   transfer.c  puts, gets and atomics
 */
#ifndef TRANSPORT_OFI_STATE_H
#define TRANSPORT_OFI_STATE_H

#include "transport/keepalive.h"
#include "transport/ofi/provider.h"
#include "transport/transfer_list.h"

#include <rdma/fi_atomic.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_rma.h>

#define NAME_MAX_SIZE 128
#define RAW_KEY_MAX 64
#define BOUNCE_SIZE 4096
#define REQUESTS_MAX 64
/* A provider keeps what it has no receive for, without bound. So a link has a window of credits. */
#define CREDIT_SIZE ((size_t)16 << 10)
#define WINDOW_CREDITS 512

/*
 * A provider with connections ends one on which it refuses a key, and loses what else was on it.
 * So transfers have an endpoint of their own, where they can be repeated.
 */
enum lane { LANE_PACKETS, LANE_TRANSFERS, LANES };

/* All messages but MESSAGE_CREDITS are numbered, and taken in order. */
enum message_kind { MESSAGE_PACKETS, MESSAGE_HELLO, MESSAGE_CLOSE, MESSAGE_CREDITS };

/* Packets follow it, each from a multiple of 8. */
struct head {
    uint64_t job;
    uint32_t kind_and_rank;
    uint16_t sequence;
    uint16_t credits_freed; /* by the sender, since the link began; it wraps */
};

/* How a peer names registered memory. */
struct packed_key {
    uint64_t base; /* the provider's address for the first byte */
    uint64_t raw_size;
    uint8_t raw[RAW_KEY_MAX]; /* a number, unless the provider demands FI_MR_RAW */
};

struct remote_key {
    struct ofi *ofi;
    uint64_t base, key;
    _Atomic uint64_t guard; /* the region's number, or 0 once the key has been refused */
};

struct address {
    struct listener_address listener;
    char provider[32];
    struct packed_key probe; /* of a byte that peers may read as long as the rank lives */
    uint32_t name_size, lanes;
    char names[LANES * NAME_MAX_SIZE]; /* only the used part is exchanged */
};

/* Starts whatever is posted, and so serves as its context. */
struct work {
    struct fi_context2 for_provider;
    enum { WORK_SEND, WORK_RECEIVE, WORK_REQUEST } kind;
    int error; /* once it has completed */
    struct ofi_peer *peer;
    struct work *next;
};

struct work_list {
    struct work *first, *last;
};

struct buffer {
    struct work work;
    struct buffer *next_made;
    struct fid_mr *mr; /* NULL unless the provider demands FI_MR_LOCAL */
    size_t size;       /* with the head */
    struct head head;
    char packets[];
};

/* One step of a transfer, or a probe. The provider may read the descriptors until it completes. */
struct request {
    struct work work;
    struct transfer *transfer; /* NULL for a probe, and once its peer is gone */
    enum { STEP_PROBE, STEP_DATA, STEP_FENCE } step;
    size_t size;
    struct fid_mr *own_mr; /* made for this step alone */
    bool bounced;
    union {
        struct iovec local;
        struct fi_ioc operands[3];
    };
    struct fi_rma_iov remote;
    struct fi_rma_ioc word;
    void *descriptor;
    _Alignas(8) char bounce[BOUNCE_SIZE];
};

/* Allocated on first use. It is kept until close, as completions may still name it. */
struct ofi_peer {
    struct ofi *ofi;
    struct link *link;
    const struct address *address;
    fi_addr_t at[LANES];
    struct keepalive keepalive;
    uint64_t made_ns, failed_ns, closed_ns;
    bool heard, heard_close, closed; /* closed: only MESSAGE_CLOSE may still be sent */
    bool owes_hello, owes_ping, owes_close;

    uint16_t next_out, next_in;
    uint16_t credits_spent, credits_returned; /* by this rank, and to it */
    uint16_t credits_freed, credits_told;     /* by this rank, and how many the peer knows of */
    unsigned buffers;                         /* published and not completed */
    struct buffer *current;
    struct work_list unsent;
    struct early_message *early; /* in sequence order */

    /* After a failure, those in doubt go one at a time, and each that fails again is refused. */
    struct transfer_list unposted, in_doubt;
    struct transfer *refused; /* unless the probe that follows it fails too */
    struct remote_key probe_key;
    unsigned requests;
    bool wants_probe, probed_once, alone, waits_for_tick;
    uint64_t probed_ns, probe_answered_ns;

    bool busy;
    struct ofi_peer *next, *next_busy;
};

struct ofi {
    struct transport base;

    struct provider provider;
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_cq *cq;
    bool can_wait; /* the queue has a descriptor */
    struct fid_av *av;
    struct fid_ep *ep[LANES]; /* that for transfers may be NULL */
    struct listener listener;
    struct address address;
    uint64_t next_key;

    struct buffer *made;
    struct work *spare_buffers, *spare_requests;
    struct request *requests; /* and after them the byte that peers probe */
    struct fid_mr *requests_mr, *probe_mr;
    struct work_list completed; /* receives and requests, which only a poll may act on */
    struct work_list unposted;  /* receives */

    struct ofi_peer **peers; /* by rank */
    struct ofi_peer *all, *busy;
    size_t buffers; /* of the peers that are not closed */
    bool delivering;
    bool must_retry; /* the provider was full, and no event tells when it has room */
    bool closing;    /* tell the core nothing more */
};

/* ofi.c */
/* Lets the provider work, and frees the buffers of completed sends. Returns whether any ended. */
bool ami_ofi_collect(struct ofi *ofi);
bool ami_ofi_poll(struct transport *transport);
int ami_ofi_arm(struct transport *transport);

/* endpoint.c */
int ami_ofi_open_endpoints(struct ofi *ofi);
void ami_ofi_close_endpoints(struct ofi *ofi);

/* memory.c. The first two return 0 or libfabric's error. */
int ami_ofi_register(struct ofi *ofi, enum lane lane, struct span memory, uint64_t access,
                     struct fid_mr **mr);
int ami_ofi_map_key(struct ofi *ofi, const struct packed_key *packed, struct remote_key *key);
void ami_ofi_unmap_key(const struct remote_key *key);
int ami_ofi_open_requests(struct ofi *ofi);
int ami_ofi_take_buffer(struct ofi *ofi, struct buffer **buffer);
/* The registrations go before the endpoints that they are bound to, and the memory after. */
void ami_ofi_deregister_pools(struct ofi *ofi);
void ami_ofi_free_pools(struct ofi *ofi);
int ami_ofi_register_memory(struct transport *transport, const struct region *region,
                            void **registration, void *key);
void ami_ofi_deregister_memory(struct transport *transport, void *registration);
int ami_ofi_import_key(struct transport *transport, struct link *link, struct span key,
                       struct imported *imported);
void ami_ofi_drop_key(const struct imported *imported);

/* peers.c */
/* Makes it if need be. */
int ami_ofi_peer_of(struct ofi *ofi, struct link *link, struct ofi_peer **peer);
int ami_ofi_connect(struct link *link);
int ami_ofi_attach(struct transport *transport, struct link *link);
void ami_ofi_report_if_connected(const struct ofi_peer *peer);
void ami_ofi_fail_peer(struct ofi_peer *peer, const char *cause) __attribute__((cold));
void ami_ofi_renew_transfers(struct ofi_peer *peer);
void ami_ofi_watch(struct ofi_peer *peer, uint64_t now);
void ami_ofi_disconnect(struct link *link);
void ami_ofi_detach(struct transport *transport, struct link *link);
void ami_ofi_disconnect_all(struct ofi *ofi);

/* send.c */
int ami_ofi_acquire(struct link *link, size_t least, void **buffer, size_t *room);
void ami_ofi_publish(struct link *link, uint64_t header, size_t size);
/* Posts what waits, as far as there is room. Returns whether any went. */
bool ami_ofi_send_waiting(struct ofi_peer *peer);
void ami_ofi_end_send(struct buffer *buffer);
void ami_ofi_forget_packets(struct ofi_peer *peer);

/* receive.c */
int ami_ofi_open_receives(struct ofi *ofi);
void ami_ofi_post_receives(struct ofi *ofi);
void ami_ofi_end_receive(struct ofi *ofi, struct buffer *buffer);
void ami_ofi_forget_early(struct ofi_peer *peer);

/* transfer.c */
bool ami_ofi_has_atomics(struct ofi *ofi);
int ami_ofi_start_transfer(struct transport *transport, struct link *link,
                           struct transfer *transfer);
/* Returns whether any went. */
bool ami_ofi_post_transfers(struct ofi_peer *peer);
void ami_ofi_end_request(struct request *request);
void ami_ofi_forget_transfers(struct ofi_peer *peer);

static inline struct ofi *ofi_of(struct transport *transport)
{
    return (struct ofi *)transport;
}

static inline bool demands(const struct ofi *ofi, int mr_mode)
{
    return ofi->provider.info->domain_attr->mr_mode & mr_mode;
}

static inline void *descriptor_of(struct fid_mr *mr)
{
    return mr ? fi_mr_desc(mr) : NULL;
}

/* Closes an object of libfabric's, unless it is NULL. Each starts with its fid. */
static inline void close_object(void *object)
{
    if (object)
        fi_close(object);
}

static inline bool is_live(const struct ofi_peer *peer)
{
    return !peer->closed && link_state(peer->link) < LINK_DRAINING;
}

/* Otherwise another transport carries the link's packets, and this one only its atomics. */
static inline bool carries_packets(const struct ofi_peer *peer)
{
    return peer->link->via == &peer->ofi->base;
}

/* It has something to post at the end of the next poll. */
static inline void mark_busy(struct ofi_peer *peer)
{
    if (peer->busy)
        return;
    peer->busy = true;
    peer->next_busy = peer->ofi->busy;
    peer->ofi->busy = peer;
}

static inline void retry_later(struct ofi_peer *peer)
{
    peer->ofi->must_retry = true;
    mark_busy(peer);
}

static inline uint16_t credits_for(size_t size)
{
    return (uint16_t)((size + CREDIT_SIZE - 1) / CREDIT_SIZE);
}

static inline bool owes_credits(const struct ofi_peer *peer)
{
    return peer->owes_ping ||
           (uint16_t)(peer->credits_freed - peer->credits_told) >= WINDOW_CREDITS / 4;
}

static inline void append_work(struct work_list *list, struct work *work)
{
    work->next = NULL;
    *(list->first ? &list->last->next : &list->first) = work;
    list->last = work;
}

static inline struct work *pop_work(struct work_list *list)
{
    struct work *work = list->first;
    if (work)
        list->first = work->next;
    return work;
}

static inline void push_spare(struct work **spare, struct work *work)
{
    work->next = *spare;
    *spare = work;
}

#endif
