/* Registered memory, its keys, and remotes. */
#ifndef AM_MEM_MEMORY_H
#define AM_MEM_MEMORY_H

#include "am/peer/connection.h"

#define KEY_VERSION 4
#define READ_ONLY_RANGES_MAX 16
#define KEY_MAX                                                                                    \
    (sizeof(struct key_head) + READ_ONLY_RANGES_MAX * sizeof(struct range) +                       \
     (size_t)REACHES * TRANSPORT_KEY_MAX)

/* Offsets in a region. */
struct range {
    uint64_t start, end;
};

/* The region's read-only ranges follow it, and then the key of each of the owner's transports. */
struct key_head {
    uint64_t checksum; /* of all that follows */
    uint32_t version;
    uint32_t rank;
    uint64_t job;
    uint64_t number;
    uint64_t base, size;
    uint32_t pid;
    uint16_t read_only_count;
    uint16_t is_served;     /* the owner has a progress thread */
    uint16_t part_sizes[4]; /* by reach */
};

struct protection {
    size_t count;
    struct range read_only[READ_ONLY_RANGES_MAX];
};

struct am_mem {
    am_t *am;
    char *base;
    size_t size;
    uint64_t number;
    size_t operations;            /* unfinished ones that use it */
    struct allocation allocation; /* its size is 0 if the memory is the user's */
    void *registrations[REACHES];
    am_remote_t *own_remote; /* made at the first import, and shared by all */
    struct key_head *key;
    size_t key_size;
};

/* A remote is bound on its first use. Until then it has no peer, and no transport knows of it. */
struct am_remote {
    const _Atomic uint64_t *guard; /* equals number while the remote is bound and not stale */
    uint64_t number;
    char *mapped;
    size_t size;
    struct peer *peer;
    am_t *am;
    bool has_caveats; /* is_sibling or read_only_count, which the inlined checks leave out */
    bool is_sibling;  /* another endpoint's, so this process has it at imported.address too */
    bool is_served;
    bool device_atomics; /* the network makes its 8-byte atomics */
    bool made_atomic;    /* by the network, which is therefore attaching to the link */
    uint16_t read_only_count, part_size, atomics_part_size;
    int rank;
    _Atomic uint64_t own_guard; /* where the transport has none */
    uint64_t offer;             /* the sender's token, for a rendezvous from unregistered memory */
    struct transport *via;      /* that imported it, or NULL */
    struct imported imported;
    void *atomics_key; /* the network's, where that is not via */
    size_t references;
    LIST_ENTRY(am_remote) entry;
    struct range read_only[]; /* then via's part of the key, and that for atomics_key */
};

/* Whether it is bound, and its memory is not known to have been released. */
static inline bool is_current(const am_remote_t *remote)
{
    /* Relaxed: a release that happened before this is seen, and one that races may go either way.
     */
    return atomic_load_explicit(remote->guard, memory_order_relaxed) == remote->number;
}

/* Whether its link puts and gets without the owner's calls. */
static inline bool is_passive(const am_remote_t *remote)
{
    return remote->imported.usable && link_can(&remote->peer->link, LINK_PASSIVE_RMA);
}

static inline bool overlaps(struct span span, const void *start, size_t size)
{
    uintptr_t distance = (uintptr_t)start - (uintptr_t)span.data;
    return size && span.size && (distance < span.size || -distance < size);
}

/* Registered memory that covers the range, or NULL. An allocation, if there is such a one. */
am_mem_t *ami_mem_find(const am_t *am, const void *start, size_t size);
bool ami_mem_touches_allocation(const am_t *am, const void *start, size_t size);
/* The address of a range that a peer names, or NULL if it is not all registered. */
static inline char *mem_resolve(const am_t *am, uint64_t number, uint64_t offset, uint64_t size)
{
    const am_mem_t *mem = handle_find(&am->memory.handles, number);
    return mem && offset <= mem->size && size <= mem->size - offset ? mem->base + offset : NULL;
}
void *ami_mem_resolve(void *core, uint64_t number, uint64_t offset, uint64_t size);
void ami_mem_hold(void *core, uint64_t number, bool held);
/* Deregisters everything. The transports are still open. */
void ami_memory_destroy(am_t *am);

/* protection.c. Asks the kernel about the caller's memory, and fails unless it is all readable. */
int ami_find_protection(const void *base, size_t size, struct protection *protection);

/* remote.c */
/* Checks the key, and makes a remote that may not be bound yet. */
int ami_remote_create(am_t *am, const void *key, size_t key_size, am_remote_t **remote);
/* Has the transport import the key, unless that is done. */
int ami_remote_bind(am_remote_t *remote);
/* Both of the above. */
int ami_remote_import(am_t *am, const void *key, size_t key_size, am_remote_t **remote);
/* For this rank's own memory, when it is released. */
void ami_remote_revoke(am_remote_t *remote);
int ami_remote_of_offer(am_t *am, struct peer *peer, uint64_t token, uint64_t address, size_t size,
                        am_remote_t **remote);
void ami_remote_unreference(am_remote_t *remote);
void ami_remotes_destroy(am_t *am);

static inline uint64_t key_checksum(const void *key, size_t size)
{
    return ami_hash((const char *)key + sizeof(uint64_t), size - sizeof(uint64_t));
}

#endif
