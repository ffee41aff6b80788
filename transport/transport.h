/*
 * A transport moves packets and bytes between ranks. It knows nothing of names, batches or
 * collectives. Packets on a link arrive once, whole and in order. No operation waits for a peer.
 * Operations that return a status set the error text with ami_fail. CONTRIBUTING.md says how to
 * write one.
 */
#ifndef TRANSPORT_TRANSPORT_H
#define TRANSPORT_TRANSPORT_H

#include "base/error.h"
#include "transport/ring.h"
#include "transport/settings.h"

#include <am/am.h>

#define TRANSPORT_KEY_MAX 1024
#define RANK_BITS 24 /* a rank's number fits these, which leaves a byte beside it in 32 bits */
#define RANK_MASK ((1U << RANK_BITS) - 1)

/* Which ranks a transport can reach. A rank uses the nearest of its transports that will do. */
enum reach { REACH_SELF, REACH_HOST, REACH_ANY, REACHES };

enum capability {
    /* A published packet has arrived, and the peer's death is noticed even if the link is idle. */
    LINK_SHARED_MEMORY = 1 << 0,
    LINK_MAPS_ALLOCATIONS = 1 << 9, /* the peer can map what allocate returns */
    LINK_PASSIVE_RMA = 1 << 1,      /* puts and gets finish without the target's calls */
    LINK_SYNCHRONOUS_RMA = 1 << 2,  /* they finish inside start */
    LINK_STRIDED_RMA = 1 << 8,      /* such a start also takes a transfer that repeats */
    LINK_ANY_ADDRESS = 1 << 3,      /* a get may reach memory that the peer never registered */

    /*
     * start takes 8-byte atomics. They are not atomic against a CPU's, so it takes them on any
     * transport's link, and to its own rank. Memory for which it makes no key has none.
     */
    LINK_DEVICE_ATOMICS = 1 << 4,
};

/* What a link can do. The core chooses by these, and never by the transport's name. */
struct link_caps {
    size_t packet_max;   /* a multiple of 8, from 4 KiB and under 1 MiB */
    size_t fragment_max; /* the best size for the parts of a longer message; 0: whole packets */
    unsigned flags;      /* enum capability */
    size_t gather_max;   /* the longest packet that gather takes, under 1 MiB; 0: it takes none */
};

/* The core moves a link down this list, on the events in transport_env. */
enum link_state {
    LINK_IDLE,
    LINK_CONNECTING,
    LINK_CONNECTED,
    LINK_DRAINING, /* it is lost, but packets that have arrived still run */
    LINK_LEFT,     /* the peer has finalized */
    LINK_DEAD,
};

/* The way to one rank. The core owns it; the transport fills in ring and context. */
struct link {
    struct ring_writer ring; /* a non-NULL cursor lets the core write packets itself */
    struct transport *via;
    const struct link_caps *caps; /* the transport's, unless it points this at others */
    void *context;
    int rank;
    _Atomic unsigned char state;
};

static inline enum link_state link_state(const struct link *link)
{
    /* Relaxed: am_rank_status may run on any thread, and nothing is published through this. */
    return (enum link_state)atomic_load_explicit(&link->state, memory_order_relaxed);
}

/* What a transport knows of a link that has ended. */
enum loss {
    LOSS_CLOSED,      /* the peer closed it in good order */
    LOSS_UNREACHABLE, /* it no longer works; the peer may be alive */
    LOSS_REFUSED,     /* the peer's host says that nobody is there, so the network is whole */
    LOSS_ENDED,       /* the peer's process is known to have ended */
};

enum transfer_kind { TRANSFER_PUT, TRANSFER_GET, TRANSFER_ATOMIC };
enum { TRANSFER_DONE = AM_OK, TRANSFER_STARTED = 1, TRANSFER_DECLINED = 2 };

/* A one-sided operation of at least one byte. The core has checked its range. */
struct transfer {
    enum transfer_kind kind;
    int rank;
    void *local;             /* atomics: size bytes for the old value, never NULL */
    void *registration;      /* from register_memory, if it covers local; else NULL */
    void *key;               /* from import_key */
    uint64_t address;        /* in the owner's address space */
    uint64_t region, offset; /* the same place, as the owner's resolve takes it */
    size_t size;             /* any size; atomics: 8 */
    am_atomic_op_t op;
    uint64_t operand, expected;
    size_t repeats, local_stride, remote_stride; /* so many more blocks of size, so far apart */

    /* These start as zero, and are the transport's until it finishes. */
    bool precedes; /* start says so if packets published from then on arrive after these bytes */
    struct transfer *next;
    size_t progress;
    void *context;
};

/* What a transport may use, and the events that it reports. It outlives the transport. */
struct transport_env {
    int rank, size;
    const int *hosts;       /* the host of each rank */
    uint64_t job;           /* the same on all ranks, and different for every am_init */
    uint64_t network_stack; /* equal for ranks that share network interfaces */
    const struct transport_settings *settings;
    struct ring_set *rings; /* the rings that the core scans */
    void *core;

    /* From join on: the link to a rank. It takes memory, so ask only for those that are needed. */
    struct link *(*link)(void *core, int rank);
    /*
     * From join on: a rank's address, which is 8-byte aligned and lasts until close. The first call
     * for a rank may ask the launcher.
     */
    int (*locate)(void *core, int rank, struct span *address);
    /* The address of a range that a peer's transfer names, or NULL if it is not registered now. */
    void *(*resolve)(void *core, uint64_t region, uint64_t offset, uint64_t size);
    /* Keeps a region from being released while that address is in use after the call, or stops. */
    void (*hold)(void *core, uint64_t region, bool held);
    /* Start-up is over and nobody has missed the rank, so its silence may be computation. */
    bool (*presumed_alive)(void *core, int rank);

    /* The rank asks for a link. If that is idle, the core calls connect before it returns. */
    void (*requested)(void *core, int rank);
    /* Packets may be acquired on the link from now on. */
    void (*connected)(void *core, int rank);
    /*
     * From any operation. why says what happened and what to change. The core then acquires and
     * starts nothing more on the link, and disconnects it at the end of a poll. Until disconnect
     * returns, a second call may replace LOSS_UNREACHABLE with what has been found since.
     */
    void (*lost)(void *core, int rank, enum loss loss, const char *why);
    /*
     * From poll or disconnect only. The packet is 8-byte aligned and is the transport's again on
     * return. Handlers run inside, so the operations on packets and memory may be re-entered.
     */
    void (*deliver)(void *core, int rank, const void *packet, size_t size);
    /*
     * deliver for a gathered packet whose data lies apart from its front, at any alignment. Returns
     * false, having done nothing, if the packet has to be delivered in one piece.
     */
    bool (*deliver_apart)(void *core, int rank, const void *front, size_t size, struct span data);
    /* From poll, tick or disconnect only. A finished put is visible to the target's CPU. */
    void (*finished)(void *core, struct transfer *transfer, int status);
};

/* Pages from allocate. */
struct allocation {
    void *base;
    size_t size;
    void *context; /* the transport's */
};

/* Memory of this rank that is being registered. */
struct region {
    void *base;
    size_t size;                         /* above 0 */
    const struct allocation *allocation; /* NULL unless it is the library's */
    bool writable;   /* false: all of it is read-only, and the core starts only gets on it */
    uint64_t number; /* never 0. Its low half is small, and unique among live regions. */
};

/* Another rank's region. The core sets the first three fields, and import_key the others. */
struct imported {
    uint64_t address; /* in the owner's address space */
    size_t size;
    uint64_t number; /* the region's, or 0 for memory that is not registered */
    /* Where the link can tell: a word that equals number until the owner releases the region. */
    const _Atomic uint64_t *guard;
    void *key;    /* passed back in transfers */
    void *mapped; /* the region in this address space, or NULL */
    bool usable;  /* false: start would decline */
};

/* Only open and acquire are required. transport.c has stubs for those that no capability asks for.
 */
struct transport_ops {
    const char *name;
    enum reach reach;
    size_t size; /* of its own structure, which the core allocates, zeroes and frees */

    /*
     * Whether this host has a fast network that the other transports would miss. If all hosts say
     * so, it is tried before them. It is asked in every job, so it loads nothing.
     */
    bool (*claims_host)(void);
    /* With REACH_HOST, this comes before the ranks are known, and may read only the settings. */
    int (*open)(struct transport *transport);
    /* Addresses are known now. So many of this rank's links will use the transport. */
    int (*join)(struct transport *transport, int link_count);
    /* After open, even one that failed. Memory and keys are gone; transfers are abandoned. */
    void (*close)(struct transport *transport);

    /*
     * On a link's first use by either end. The event connected or lost follows, perhaps inside the
     * call. After a failure the link is idle again.
     */
    int (*connect)(struct link *link);
    /*
     * Ends a link that is lost, whoever noticed, even if it never connected. It may first deliver
     * what has arrived. It forgets the link's transfers, which the core then fails.
     */
    void (*disconnect)(struct link *link);
    /* Some time after that, outside any poll: delivers no more from it, and frees its buffers. */
    void (*forget)(struct link *link);
    /*
     * With LINK_DEVICE_ATOMICS, these two do the same for the atomics on another transport's link,
     * and raise no events. attach may be repeated, and returns AM_AGAIN until it has connected.
     */
    int (*attach)(struct transport *transport, struct link *link);
    void (*detach)(struct transport *transport, struct link *link);

    /*
     * On a connected link: an 8-byte aligned buffer of at least least <= packet_max bytes, with its
     * size in *room. AM_AGAIN if the link is full: poll, or fd, tells when to try again. The buffer
     * stays the link's current one, across polls, until publish or the next acquire.
     */
    int (*acquire)(struct link *link, size_t least, void **buffer, size_t *room);
    /*
     * Sends the first size >= 16 bytes of the buffer, with header as their first word. The header's
     * lowest byte is the transport's. A failure is reported later, through lost. The core itself
     * publishes on a ring.
     */
    void (*publish)(struct link *link, uint64_t header, size_t size);
    /*
     * publish for a packet whose last bytes are sent straight from data, which is borrowed for the
     * call. Otherwise the buffer stays current, and this returns AM_AGAIN if it may work after a
     * poll, or TRANSFER_DECLINED if the core should copy.
     */
    int (*gather)(struct link *link, uint64_t header, size_t size, struct span data);
    /* Whether something that was sent still needs this rank's calls to reach a live peer. */
    bool (*sending)(struct transport *transport);

    /* Does a bounded amount of work. Returns whether anything moved. */
    bool (*poll)(struct transport *transport);
    /* About ten times a second while the rank calls the library: looks for dead peers. */
    void (*tick)(struct transport *transport, uint64_t now_ns);
    /* Before a sleep on fd. Returns the longest safe sleep in ms: -1 for any, 0 for none. */
    int (*arm)(struct transport *transport);

    /* Zeroed pages. Those of a transport with shared memory can be mapped by its peers. */
    int (*allocate)(struct transport *transport, size_t size, struct allocation *allocation);
    void (*deallocate)(struct transport *transport, const struct allocation *allocation);
    /* Returns the size of the key, at most TRANSPORT_KEY_MAX. The registration may stay NULL. */
    int (*register_memory)(struct transport *transport, const struct region *region,
                           void **registration, void *key);
    void (*deregister_memory)(struct transport *transport, void *registration);
    /* The key is unaligned, and empty if the link's rank made none. */
    int (*import_key)(struct transport *transport, struct link *link, struct span key,
                      struct imported *imported);
    void (*drop_key)(const struct imported *imported);
    /*
     * Returns TRANSFER_DONE, TRANSFER_STARTED (finished follows; it queues what cannot go at once),
     * TRANSFER_DECLINED (handlers/rma emulates it with packets; never for an atomic), or a failure.
     */
    int (*start)(struct transport *transport, struct link *link, struct transfer *transfer);
};

/* The start of each transport's own structure. The core sets env and ops, and fd to -1. */
struct transport {
    const struct transport_env *env;
    struct transport_ops ops; /* with stubs filled in */
    struct link_caps caps;    /* join may still change them */
    struct span address;      /* what peers need to reach this rank */
    int fd;                   /* readable, after arm, when poll or tick has work; -1 if none */
    char detail[256];         /* the device or mechanism in use */
};

/* A transport that was not built has only a name. */
int ami_transport_open(const struct transport_ops *ops, const struct transport_env *env,
                       struct transport **transport);
/* Leaves NULL, and accepts it. */
void ami_transport_close(struct transport **transport);

static inline bool link_can(const struct link *link, enum capability capability)
{
    return link->caps->flags & capability;
}

/* acquire for a link with a ring. */
static inline int ring_acquire(struct link *link, size_t least, void **buffer, size_t *room)
{
    if (!ami_ring_make_room(&link->ring, ring_span(least)))
        return AM_AGAIN;
    *buffer = link->ring.cursor;
    *room = (size_t)(link->ring.limit - link->ring.cursor);
    return AM_OK;
}

/* A ring's fragments are small enough for both ends to copy at once. */
static inline struct link_caps ring_caps(size_t ring_size, unsigned flags)
{
    return (struct link_caps){ami_ring_packet_max(ring_size), (size_t)16 << 10,
                              LINK_SHARED_MEMORY | LINK_MAPS_ALLOCATIONS | flags, 0};
}

#endif
