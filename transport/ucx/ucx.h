/* What the files of the ucx transport share. */
#ifndef TRANSPORT_UCX_UCX_H
#define TRANSPORT_UCX_UCX_H

#include "transport/base/transfer_list.h"
#include "transport/transport.h"
#include "transport/ucx/library.h"
#include "transport/ucx/lifeline.h"

#define UCX_PACKET_MAX (63 * 1024) /* with UCX's headers, one TCP segment buffer */
#define UCX_RANK_BITS 24

enum message_id { MESSAGE_PACKET, MESSAGE_FENCE, MESSAGE_BULK };

/* The front of a rank's address. Its UCX worker's address follows. */
struct card {
    uint64_t network_stack; /* equal for ranks that share interfaces */
    union ip_address anchor;
    uint32_t rdma;
};

/* A rank that this one has sent to or heard from. */
struct peer {
    struct ucx *ucx;
    ucp_ep_h ep; /* NULL once lost */
    int rank;
    enum { PEER_LIVE, PEER_FAILING, PEER_LOST } health;

    uint16_t next_out, next_in; /* sequence numbers */
    unsigned unfinished;        /* sends and receives that UCX has not completed */
    unsigned buffers;           /* that those hold */
    bool unfenced;              /* UCX may hold the end of a send that it called complete */
    struct buffer *current;
    struct early_packet *early; /* in sequence order */

    unsigned transfers;                       /* that UCX is working on */
    struct transfer_list unflushed, flushing; /* puts */
    struct transfer_list unanswered;          /* in bulk.c */
    bool rdma;                                /* both ends have it */

    int lifeline; /* -1 if none */
    bool lifeline_held;
    uint64_t failed_ns;
    char *why;
    void *closing; /* a request */

    struct peer *next, *next_unfenced, *next_to_flush, *next_failing;
};

struct ucx {
    struct transport base;
    const struct transport_env *env;
    struct engine engine;
    struct anchor anchor;
    struct card card;
    bool closing; /* tell the core nothing more */

    char *addresses;     /* of every rank, back to back */
    size_t *address_at;  /* by rank: an offset into those */
    struct peer **peers; /* by rank; NULL until first use */
    struct peer *all, *unfenced, *to_flush, *failing;

    unsigned unfinished; /* of live peers, together */
    struct buffer *spare;
    unsigned spare_count;
    struct transfer_list finished;

    /* For a packet that UCX hands over unaligned. */
    _Alignas(8) char aligned[];
};

static inline struct ucx *ucx_of(struct transport *transport)
{
    return (struct ucx *)transport;
}

/* peers.c */
/* Connects on first use. NULL if memory ran out; any other failure shows in the peer's health. */
struct peer *ami_ucx_connect(struct ucx *ucx, int rank);
/* Safe inside UCX's callbacks: the core hears of it later, from ami_ucx_report_failures. */
void ami_ucx_condemn(struct peer *peer, const char *cause) __attribute__((cold));
void ami_ucx_check_lifelines(struct ucx *ucx);
void ami_ucx_report_failures(struct ucx *ucx, bool drained);
void ami_ucx_disconnect_all(struct ucx *ucx);
void ami_ucx_end_work(struct peer *peer, ucs_status_t status);
/* The sender of a message that has just arrived; NULL if it is to be ignored. */
struct peer *ami_ucx_heard_from(struct ucx *ucx, int rank);

static inline struct peer *peer_of(struct ucx *ucx, int rank)
{
    return likely(ucx->peers[rank]) ? ucx->peers[rank] : ami_ucx_connect(ucx, rank);
}

static inline void begin_work(struct peer *peer)
{
    peer->unfinished++;
    peer->ucx->unfinished++;
}

static inline void want_fence(struct peer *peer)
{
    if (likely(peer->unfenced))
        return;
    peer->unfenced = true;
    peer->next_unfenced = peer->ucx->unfenced;
    peer->ucx->unfenced = peer;
}

typedef ucs_status_t arrival_t(void *ucx, const void *header, size_t header_size, void *data,
                               size_t size, const ucp_am_recv_param_t *how);

/* packets.c */
arrival_t ami_ucx_packet_arrived, ami_ucx_fence_arrived;
void ami_ucx_close_packets(struct ucx *ucx);
void ami_ucx_drop_early_packets(struct peer *peer);
int ami_ucx_acquire(struct link *link, size_t least, void **buffer, size_t *room);
void ami_ucx_publish(struct link *link, uint64_t header, size_t size);
bool ami_ucx_sending(struct transport *transport);

/* transfers.c */
int ami_ucx_register(struct transport *transport, void *base, size_t size,
                     const struct allocation *own, void **registration, void *key,
                     size_t *key_size);
void ami_ucx_deregister(struct transport *transport, void *registration);
int ami_ucx_import_key(struct transport *transport, struct link *link, struct span key,
                       uint64_t address, size_t size, struct imported *imported);
void ami_ucx_drop_key(struct transport *transport, const struct imported *imported, size_t size);
int ami_ucx_start_transfer(struct transport *transport, struct link *link,
                           struct transfer *transfer);
void ami_ucx_flush_puts(struct ucx *ucx);
void ami_ucx_end_wait(struct peer *peer, struct transfer *transfer, ucs_status_t status);
void ami_ucx_report_transfers(struct ucx *ucx);

/* bulk.c */
arrival_t ami_ucx_note_arrived;
/* Ends two waits: one when its note has left, and one with the answer. */
void ami_ucx_start_bulk(struct peer *peer, struct transfer *transfer);
void ami_ucx_give_up_bulk(struct peer *peer);

#endif
