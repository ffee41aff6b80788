/*
 * What the parts of the ucx transport share.
 *
 *   ucx.c        the operations table, start-up, polling and sleeping
 *   library.c    loading UCX as a good guest
 *   errors.c     its statuses and its log, in words
 *   devices.c    the choice of network devices
 *   inquiry.c    what UCX really uses, for this rank and for a link
 *   peers.c      connection, requests and parting
 *   liveness.c   telling a dead peer from a busy one
 *   memory.c     registration, buffers and keys
 *   packets.c    packets, and their order
 *   transfers.c  puts and gets with RDMA
 */
#ifndef TRANSPORT_UCX_UCX_H
#define TRANSPORT_UCX_UCX_H

#include "transport/keepalive.h"
#include "transport/transfer_list.h"
#include "transport/ucx/devices.h"
#include "transport/ucx/library.h"

#define UCX_PACKET_MAX (63 * 1024)
#define UCX_GATHER_MAX (257 * 1024) /* with UCX's headers, it fits a TCP segment: see library.c */
#define TRAILER_SIZE 6
#define RECENT_MESSAGES 4

enum message_id { MESSAGE_PACKETS, MESSAGE_HELLO, MESSAGE_READY, MESSAGE_REFUSAL };

/* What carries a link. From MEDIUM_DATAGRAMS on, that is an RDMA adapter. */
enum medium { MEDIUM_TCP, MEDIUM_MEMORY, MEDIUM_DATAGRAMS, MEDIUM_RDMA };

/* A rank's address. */
struct ucx_address {
    struct listener_address listener;
    uint32_t has_adapter;
    char worker[];
};

/* For packets, or for part of a transfer whose own memory is not registered. */
struct buffer {
    struct buffer *next;
    ucp_mem_h registration; /* from its first use on an adapter */
    size_t size;
    void *copy_to; /* once a get has filled it */
    char bytes[UCX_PACKET_MAX + TRAILER_SIZE];
};

/* A rank that this one has sent to or heard from. */
struct ucx_peer {
    struct ucx *ucx;
    const struct ucx_address *identity;
    struct link *link;
    ucp_ep_h ep;
    int rank;
    enum medium medium;
    bool in_order; /* transfers and packets share one connection */
    bool closed;
    uint64_t failed_ns;

    bool wants_endpoint, watched, owes_hello, owes_ready;
    bool wired; /* the endpoint has reached the peer's */
    bool heard; /* its hello has come, so it may be sent more */
    bool spoke; /* it has sent more, so UCX's own handshake is over */

    uint16_t next_out, next_in;           /* sequence numbers */
    uint16_t taken;                       /* the peer's next_in, as its last message gave it */
    size_t recent_sizes[RECENT_MESSAGES]; /* of the last messages to it, by sequence number */
    unsigned requests;                    /* that UCX has not completed */
    unsigned buffers, bounces;            /* on their way, for packets and for transfers */
    bool unfenced; /* UCX may hold the end of a send that it called complete */
    struct buffer *current;
    struct buffer *first_unsent, *last_unsent;
    struct early_packet *early; /* in sequence order */

    struct transfer_list unposted, posted, flushing;
    LIST_HEAD(, key) keys; /* those that are unpacked */

    struct keepalive keepalive;
    uint64_t probed_ns; /* when the probe that is unanswered left, or 0 */

    bool busy;
    struct ucx_peer *next, *next_unfenced, *next_busy;
};

struct hello {
    uint64_t job, rank;
};

struct ucx {
    struct transport base;

    struct engine engine;
    struct listener listener;
    struct ucx_address *identity;
    struct hello hello;
    bool closing;       /* tell the core nothing more */
    bool in_callbacks;  /* see ami_ucx_progress */
    bool has_delivered; /* in this poll */
    uint64_t next_probe_ns;

    struct ucx_peer **peers; /* by rank */
    struct ucx_peer *all, *unfenced, *busy;
    struct refusal *refusals; /* that wait for the end of the callbacks */

    unsigned requests; /* of all peers that are not closed */
    struct buffer *spare;
    unsigned spare_count;
    _Alignas(8) char aligned[UCX_GATHER_MAX]; /* for packets that come unaligned, or in parts */
};

/* What to do when UCX has completed a request, well or badly. It lies in the request. */
struct completion {
    void (*run)(struct ucx_peer *peer, void *subject); /* may be NULL */
    void *subject;
};

typedef ucs_status_t arrival_t(void *ucx, const void *header, size_t header_size, void *data,
                               size_t size, const ucp_am_recv_param_t *how);

/* inquiry.c */
/* Lists the network devices that UCX has opened, and says whether an adapter is among them. */
int ami_ucx_inquire_devices(ucp_context_h context, char *names, size_t size, bool *has_adapter);
/* Sets the medium and in_order. */
int ami_ucx_inquire_link(struct ucx_peer *peer);

/* peers.c */
arrival_t ami_ucx_hello_arrived, ami_ucx_ready_arrived, ami_ucx_refusal_arrived;
int ami_ucx_connect(struct link *link);
void ami_ucx_report_if_connected(const struct ucx_peer *peer);
/* Lets UCX work, and then does what busy peers wait for. Returns whether anything moved. */
bool ami_ucx_progress(struct ucx *ucx);
/* Takes the result of a call made with followed(). A failure marks the peer as failed first. */
void ami_ucx_follow(struct ucx_peer *peer, ucs_status_ptr_t request, struct completion completion);
void ami_ucx_request_ended(void *request, ucs_status_t status, void *peer);
/* These two do nothing for a peer that has failed. The data must outlast the request. */
void ami_ucx_send_bare(struct ucx_peer *peer, enum message_id id, const void *data, size_t size);
void ami_ucx_flush(struct ucx_peer *peer, struct completion completion);
void ami_ucx_disconnect(struct link *link);
void ami_ucx_disconnect_all(struct ucx *ucx);

/* refusal.c */
void ami_ucx_owe_refusal(struct ucx *ucx, int rank);
/* These two are not for UCX's callbacks. */
void ami_ucx_send_refusals(struct ucx *ucx);
void ami_ucx_refuse_on(struct ucx *ucx, ucp_ep_h ep);

/* liveness.c */
void ami_ucx_mark_failed(struct ucx_peer *peer, const char *cause) __attribute__((cold));
void ami_ucx_keepalive_broke(void *peer, bool ended, const char *cause);
void ami_ucx_probe(struct ucx *ucx, uint64_t now_ns);

/* memory.c */
ucs_status_t ami_ucx_map(struct ucx *ucx, void *base, size_t size, ucp_mem_h *registration);
void ami_ucx_deregister_memory(struct transport *transport, void *registration);
int ami_ucx_register_memory(struct transport *transport, const struct region *region,
                            void **registration, void *key);
int ami_ucx_import_key(struct transport *transport, struct link *link, struct span key,
                       struct imported *imported);
void ami_ucx_drop_key(const struct imported *imported);
/* Readies an imported key for the peer's endpoint, if this is its first use. */
int ami_ucx_unpack_key(struct ucx_peer *peer, void *key, ucp_rkey_h *unpacked);
void ami_ucx_destroy_keys(struct ucx_peer *peer);
/* Registered if the peer's medium needs that. */
int ami_ucx_take_buffer(struct ucx_peer *peer, struct buffer **buffer);
void ami_ucx_give_buffer(struct ucx *ucx, struct buffer *buffer);
void ami_ucx_free_buffers(struct ucx *ucx);

/* packets.c */
arrival_t ami_ucx_packets_arrived;
int ami_ucx_acquire(struct link *link, size_t least, void **buffer, size_t *room);
void ami_ucx_publish(struct link *link, uint64_t header, size_t size);
int ami_ucx_gather(struct link *link, uint64_t header, size_t size, struct span data);
void ami_ucx_send_unsent(struct ucx_peer *peer);
bool ami_ucx_sending(struct transport *transport);
void ami_ucx_forget_packets(struct ucx_peer *peer);

/* transfers.c */
int ami_ucx_start_transfer(struct transport *transport, struct link *link,
                           struct transfer *transfer);
void ami_ucx_advance_transfers(struct ucx_peer *peer);
void ami_ucx_forget_transfers(struct ucx_peer *peer);

static inline struct ucx *ucx_of(struct transport *transport)
{
    return (struct ucx *)transport;
}

static inline bool is_live(const struct ucx_peer *peer)
{
    return !peer->closed && link_state(peer->link) < LINK_DRAINING;
}

static inline bool is_on_adapter(const struct ucx_peer *peer)
{
    return peer->medium >= MEDIUM_DATAGRAMS;
}

/* It has something to do at the end of ami_ucx_progress. */
static inline void mark_busy(struct ucx_peer *peer)
{
    if (peer->busy)
        return;
    peer->busy = true;
    peer->next_busy = peer->ucx->busy;
    peer->ucx->busy = peer;
}

/* The sender of a message that follows the hello; NULL if it is to be ignored. */
static inline struct ucx_peer *sender_of(struct ucx *ucx, uint32_t rank)
{
    struct ucx_peer *peer = likely(rank < (uint32_t)ucx->base.env->size) ? ucx->peers[rank] : NULL;
    if (unlikely(!peer || peer->closed || ucx->closing))
        return NULL;
    if (unlikely(!peer->spoke)) {
        peer->spoke = true;
        ami_ucx_report_if_connected(peer);
    }
    return peer;
}

/* Not zeroed, for speed: UCX reads only what the mask names. */
static inline ucp_request_param_t *followed(ucp_request_param_t *how, struct ucx_peer *peer,
                                            uint32_t flags, ucp_mem_h registration)
{
    how->op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA |
                        UCP_OP_ATTR_FIELD_FLAGS | UCP_OP_ATTR_FIELD_MEMORY_TYPE |
                        (registration ? UCP_OP_ATTR_FIELD_MEMH : 0);
    how->flags = flags;
    how->cb.send = ami_ucx_request_ended;
    how->user_data = peer;
    how->memory_type = UCS_MEMORY_TYPE_HOST; /* or, on a host with GPUs, UCX looks it up */
    how->memh = registration;
    return how;
}

#endif
