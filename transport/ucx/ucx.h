/*
 * What the parts of the ucx transport share.
 *
 *   ucx.c        the operations table, start-up, polling and sleeping
 *   library.c    loading UCX as a good guest
 *   errors.c     its statuses and its log, in words
 *   devices.c    the choice of network devices
 *   peers.c      a peer's life: connection, requests, failure and parting
 *   keepalive.c  the sockets that tell a dead peer from a busy one
 *   packets.c    packets, and their order
 *   transfers.c  registered memory, and puts and gets with RDMA
 *   bulk.c       large puts and gets without it
 */
#ifndef TRANSPORT_UCX_UCX_H
#define TRANSPORT_UCX_UCX_H

#include "transport/transfer_list.h"
#include "transport/ucx/keepalive.h"
#include "transport/ucx/library.h"

#define UCX_PACKET_MAX (63 * 1024) /* with UCX's headers, one TCP segment buffer */

enum message_id { MESSAGE_PACKET, MESSAGE_NOTE, MESSAGE_HELLO, MESSAGE_READY };

/* A rank's address. */
struct ucx_address {
    uint64_t network_stack; /* equal for ranks that share interfaces */
    union ip_address listener;
    uint32_t rdma;
    char worker[];
};

/* A rank that this one has sent to or heard from. */
struct ucx_peer {
    struct ucx *ucx;
    const struct ucx_address *identity;
    struct link *link;
    ucp_ep_h ep;
    int rank;
    bool closed;
    uint64_t failed_ns;
    bool rdma;  /* both ends have it */
    bool heard; /* its hello has come, so it may be sent more */
    bool spoke; /* it has sent more, so UCX's own handshake is over */

    uint16_t next_out, next_in; /* sequence numbers */
    unsigned requests;          /* that UCX has not completed */
    unsigned buffers;           /* that those hold */
    bool unfenced;              /* UCX may hold the end of a send that it called complete */
    struct buffer *current;

    struct early_packet *early; /* in sequence order */

    struct transfer_list waiting; /* with RDMA for a flush, and without it for an answer */
    bool flushing;

    int keepalive; /* -1 if none */
    bool keepalive_connected;
    struct ucx_peer *next, *next_unfenced, *next_to_flush;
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
    bool closing; /* tell the core nothing more */

    struct ucx_peer **peers; /* by rank */
    struct ucx_peer *all, *unfenced, *to_flush;

    unsigned requests; /* of all peers that are not closed */
    struct buffer *spare;
    unsigned spare_count;
    _Alignas(8) char aligned[UCX_PACKET_MAX]; /* for a packet that UCX hands over unaligned */
};

/* What to do when UCX has completed a request, well or badly. It lies in the request. */
struct completion {
    void (*run)(struct ucx_peer *peer, void *subject); /* may be NULL */
    void *subject;
};

typedef ucs_status_t arrival_t(void *ucx, const void *header, size_t header_size, void *data,
                               size_t size, const ucp_am_recv_param_t *how);

/* peers.c */
arrival_t ami_ucx_hello_arrived, ami_ucx_ready_arrived;
int ami_ucx_connect(struct link *link);
void ami_ucx_mark_failed(struct ucx_peer *peer, const char *cause) __attribute__((cold));
void ami_ucx_check_keepalives(struct ucx *ucx);
/* Takes the result of a call made with followed(). A failure marks the peer as failed first. */
void ami_ucx_follow(struct ucx_peer *peer, ucs_status_ptr_t request, struct completion completion);
void ami_ucx_request_ended(void *request, ucs_status_t status, void *peer);
/* These two do nothing for a peer that has failed. The data must outlast the request. */
void ami_ucx_send_bare(struct ucx_peer *peer, enum message_id id, const void *data, size_t size);
void ami_ucx_flush(struct ucx_peer *peer, struct completion completion);
void ami_ucx_disconnect(struct link *link);
void ami_ucx_disconnect_all(struct ucx *ucx);

/* packets.c */
arrival_t ami_ucx_packet_arrived;
int ami_ucx_acquire(struct link *link, size_t least, void **buffer, size_t *room);
void ami_ucx_publish(struct link *link, uint64_t header, size_t size);

bool ami_ucx_sending(struct transport *transport);
void ami_ucx_free_packets(struct ucx *ucx);

/* transfers.c */
int ami_ucx_register_memory(struct transport *transport, const struct region *region,
                            void **registration, void *key);
void ami_ucx_deregister_memory(struct transport *transport, void *registration);
int ami_ucx_import_key(struct transport *transport, struct link *link, struct span key,
                       struct imported *imported);
void ami_ucx_drop_key(const struct imported *imported);
int ami_ucx_start_transfer(struct transport *transport, struct link *link,
                           struct transfer *transfer);
void ami_ucx_flush_puts(struct ucx *ucx);
/* A completion for a chain of transfers. */
void ami_ucx_finish(struct ucx_peer *peer, void *first);

/* bulk.c */
arrival_t ami_ucx_note_arrived;
void ami_ucx_start_bulk(struct ucx_peer *peer, struct transfer *transfer);

static inline struct ucx *ucx_of(struct transport *transport)
{
    return (struct ucx *)transport;
}

static inline bool is_live(const struct ucx_peer *peer)
{
    return !peer->closed && link_state(peer->link) < LINK_DRAINING;
}

/* Its hello and what follows may come in either order. */
static inline void report_if_connected(const struct ucx_peer *peer)
{
    if (peer->heard && peer->spoke)
        peer->ucx->base.env->connected(peer->ucx->base.env->core, peer->rank);
}

/* The sender of a packet or note; NULL if it is to be ignored. */
static inline struct ucx_peer *sender_of(struct ucx *ucx, uint32_t rank)
{
    struct ucx_peer *peer = likely(rank < (uint32_t)ucx->base.env->size) ? ucx->peers[rank] : NULL;
    if (unlikely(!peer || peer->closed || ucx->closing))
        return NULL;
    if (unlikely(!peer->spoke)) {
        peer->spoke = true;
        report_if_connected(peer);
    }
    return peer;
}

/* Not zeroed, for speed: UCX reads only what the mask names. */
static inline ucp_request_param_t *followed(ucp_request_param_t *how, struct ucx_peer *peer,
                                            uint32_t flags)
{
    how->op_attr_mask =
        UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA | UCP_OP_ATTR_FIELD_FLAGS;
    how->flags = flags;
    how->cb.send = ami_ucx_request_ended;
    how->user_data = peer;
    return how;
}

static inline void want_fence(struct ucx_peer *peer)
{
    if (likely(peer->unfenced))
        return;
    peer->unfenced = true;
    peer->next_unfenced = peer->ucx->unfenced;
    peer->ucx->unfenced = peer;
}

#endif
