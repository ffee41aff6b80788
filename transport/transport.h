/*
 * A transport moves packets and bytes between ranks. It knows nothing of names, batches or
 * collectives. Packets on a link arrive once, whole and in order. No operation waits for a peer.
 * Operations that return a status set the error text with ami_fail. docs/transports.md says how to
 * write one.
 */
#ifndef TRANSPORT_TRANSPORT_H
#define TRANSPORT_TRANSPORT_H

#include "transport/base/error.h"
#include "transport/ring.h"

#include <am/am.h>

#define SETTING_TEXT_MAX 128
#define NETWORK_KEY_MAX 1024
#define RANK_BITS 24 /* a rank's number fits these, which leaves a byte beside it in 32 bits */
#define RANK_MASK ((1U << RANK_BITS) - 1)

struct transport_settings {
    size_t ring_size; /* 0: by the number of ranks on the host */
    size_t timeout_s; /* until a silent network peer is dead */
    size_t cma;
    char ucx_devices[SETTING_TEXT_MAX];  /* empty: choose */
    char verbs_device[SETTING_TEXT_MAX]; /* NAME or NAME:PORT; empty: the nearest active port */
    char verbs_gid[SETTING_TEXT_MAX];    /* an index; empty: choose */
};

/* The way to one rank. The core owns it; the transport fills in ring or state. */
struct link {
    struct ring_writer ring; /* a non-NULL cursor lets the core write packets itself */
    struct transport *via;
    void *state;
    int rank;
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

    /* These start as zero, and are the transport's until it finishes. */
    bool precedes; /* start says so if packets published from then on arrive after these bytes */
    struct transfer *next;
    size_t progress;
    void *state;
};

/* What a transport may use. It outlives the transport. */
struct transport_env {
    int rank, size;
    uint64_t job;           /* the same on all ranks, and different for every am_init */
    uint64_t network_stack; /* equal for ranks that share network interfaces */
    const struct transport_settings *settings;
    struct ring_set *rings; /* the rings that the core scans */
    void *core;
    /*
     * From poll or disconnect only. The packet is 8-byte aligned and is the transport's again on
     * return. Handlers run inside, so the operations on packets and memory may be re-entered.
     */
    void (*deliver)(void *core, int rank, const void *packet, size_t size);
    /* From poll, tick or disconnect only. A finished put is visible to the target's CPU. */
    void (*finished)(void *core, struct transfer *transfer, int status);
    /*
     * From any operation but close. why says what happened and what to change; NULL means that the
     * rank closed in good order. The core then acquires and starts nothing more on the link, and
     * disconnects it at the end of a poll.
     */
    void (*lost)(void *core, int rank, const char *why);
    /* Start-up is over and no death of the rank is known, so its silence may be computation. */
    bool (*vouches)(void *core, int rank);
    /*
     * From join on: a rank's address, which is 8-byte aligned and lasts until close. The first call
     * for a rank may ask the launcher, so make it only for ranks that are used.
     */
    int (*locate)(void *core, int rank, struct span *address);
    /* The address of a range that a peer's transfer names, or NULL if it is not registered now. */
    void *(*resolve)(void *core, uint64_t region, uint64_t offset, uint64_t size);
};

/* The start of each transport's own structure. The core sets ops, and fd to -1. */
struct transport {
    const struct transport_ops *ops;
    struct span address; /* what peers need to reach this rank */
    size_t packet_max;   /* a multiple of 8, from 4 KiB and under 1 MiB; join may change it */
    int fd;              /* readable, after arm, when poll or tick has work; -1 if none */
    bool atomics;        /* start takes 8-byte atomics, also on the link to one's own rank */
    bool passive;        /* transfers finish without the target's help */
    char detail[256];    /* the device or mechanism in use */
};

/* A region as the transport that allocated it knows it. */
struct allocation {
    void *base;
    size_t size;
    uint64_t offset;
};

/* Another rank's region. The core sets the first two fields, and import_key the others. */
struct imported {
    uint64_t address; /* in the owner's address space */
    size_t size;
    void *key;    /* passed back in transfers */
    void *mapped; /* the region in this address space, or NULL */
    bool usable;  /* false: start would decline */
};

struct memory_ops {
    /* Not for a network. Zeroed pages that peers can map; their key is the allocation's offset. */
    int (*allocate)(struct transport *transport, size_t size, struct allocation *allocation);
    void (*deallocate)(struct transport *transport, const struct allocation *allocation);
    /*
     * Only for a network. size > 0. Stores a registration that is not NULL, and returns the size of
     * the key, which is at most NETWORK_KEY_MAX.
     */
    int (*register_memory)(struct transport *transport, void *base, size_t size,
                           void **registration, void *key);
    void (*deregister_memory)(struct transport *transport, void *registration);

    /* The key is unaligned, and empty if link's rank made none. */
    int (*import_key)(struct transport *transport, struct link *link, struct span key,
                      struct imported *imported);
    /* If import_key allocates. */
    void (*drop_key)(const struct imported *imported);
    /*
     * Returns TRANSFER_DONE, TRANSFER_STARTED (finished follows; it queues what cannot go at once),
     * TRANSFER_DECLINED (the core moves the bytes in packets; never for an atomic), or a failure.
     */
    int (*start)(struct transport *transport, struct link *link, struct transfer *transfer);
};

struct transport_ops {
    const char *name;
    bool network; /* reaches other hosts; else only ranks on this one */
    size_t size;  /* of its own structure, which the core allocates, zeroes and frees */

    int (*open)(struct transport *transport, const struct transport_env *env);
    /*
     * The array has one entry per rank, and lasts only for the call. Links with via equal to
     * this transport are its own. A network transport may also get transfers and keys for the link
     * to one's own rank. Links connect on first use, so a silent peer costs next to nothing.
     */
    int (*join)(struct transport *transport, struct link **links);
    /* After open, even one that failed. Memory and keys are gone; transfers are abandoned. */
    void (*close)(struct transport *transport);
    /*
     * Ends the link to a rank that is lost, whoever noticed. It may first deliver what has arrived.
     * It forgets the link's transfers, which the core then fails. Optional if start never returns
     * TRANSFER_STARTED.
     */
    void (*disconnect)(struct link *link);

    /*
     * An 8-byte aligned buffer of at least least <= packet_max bytes, with its size in *room.
     * AM_AGAIN if the link is full or still connecting: poll, or fd, tells when to try again. The
     * buffer stays the link's current one, across polls, until publish or the next acquire.
     */
    int (*acquire)(struct link *link, size_t least, void **buffer, size_t *room);
    /*
     * Sends the first size >= 16 bytes of the buffer, with header as their first word. The header's
     * lowest byte is the transport's. A failure is reported later, through lost.
     */
    void (*publish)(struct link *link, uint64_t header, size_t size);
    /* Does a bounded amount of work. Returns whether anything moved. */
    bool (*poll)(struct transport *transport);
    /* About ten times a second while the rank calls the library: looks for dead peers. */
    void (*tick)(struct transport *transport, uint64_t now_ns);
    /* Before a sleep on fd. Returns the longest safe sleep in ms: -1 for any, 0 for none. */
    int (*arm)(struct transport *transport);
    /* Optional. Whether a published packet still needs this rank's calls to reach a live peer. */
    bool (*sending)(struct transport *transport);

    const struct memory_ops *memory; /* optional: without it, one-sided operations go in packets */
};

/* acquire for a link with a ring. Such a transport needs no publish: the core does it. */
static inline int ring_acquire(struct link *link, size_t least, void **buffer, size_t *room)
{
    if (!ami_ring_make_room(&link->ring, ring_span(least)))
        return AM_AGAIN;
    *buffer = link->ring.cursor;
    *room = (size_t)(link->ring.limit - link->ring.cursor);
    return AM_OK;
}

extern const struct transport_ops ami_self_transport; /* only open, close and acquire */
extern const struct transport_ops ami_shm_transport;
extern const struct transport_ops ami_ucx_transport;
extern const struct transport_ops ami_verbs_transport;

#endif
