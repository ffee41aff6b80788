/* Registered memory, its keys, and remotes. */
#ifndef AM_MEM_MEMORY_H
#define AM_MEM_MEMORY_H

#include "am/peer/connection.h"

#define KEY_VERSION 3
#define KEY_MAX (sizeof(struct key_head) + REACHES * TRANSPORT_KEY_MAX)

/* The key of each of the owner's transports follows it. */
struct key_head {
    uint64_t checksum; /* of all that follows */
    uint32_t version;
    uint32_t rank;
    uint64_t job;
    uint64_t number;
    uint64_t base, size;
    uint16_t part_sizes[4]; /* by reach */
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

struct am_remote {
    char *mapped;
    size_t size;
    struct peer *peer;
    am_t *am;
    bool stale; /* this rank's own memory, since released */
    uint64_t number;
    uint64_t offer;        /* the sender's token, for a rendezvous from unregistered memory */
    struct transport *via; /* that imported it, or NULL */
    struct imported imported;
    size_t references;
    LIST_ENTRY(am_remote) siblings;
};

static inline bool overlaps(struct span span, const void *start, size_t size)
{
    uintptr_t distance = (uintptr_t)start - (uintptr_t)span.data;
    return size && span.size && (distance < span.size || -distance < size);
}

/* Registered memory that covers the range, or NULL. */
am_mem_t *ami_mem_find(const am_t *am, const void *start, size_t size);
/* The address of a range that a peer names, or NULL if it is not all registered. */
static inline char *mem_resolve(const am_t *am, uint64_t number, uint64_t offset, uint64_t size)
{
    const am_mem_t *mem = handle_find(&am->memory.handles, number);
    return mem && offset <= mem->size && size <= mem->size - offset ? mem->base + offset : NULL;
}
void *ami_mem_resolve(void *core, uint64_t number, uint64_t offset, uint64_t size);
/* Deregisters everything. The transports are still open. */
void ami_memory_destroy(am_t *am);

/* remote.c */
int ami_remote_import(am_t *am, const void *key, size_t key_size, am_remote_t **remote);
int ami_remote_of_offer(am_t *am, struct peer *peer, uint64_t token, uint64_t address, size_t size,
                        am_remote_t **remote);
void ami_remote_unreference(am_remote_t *remote);
void ami_remotes_destroy(am_t *am);

static inline uint64_t key_checksum(const void *key, size_t size)
{
    return ami_hash((const char *)key + sizeof(uint64_t), size - sizeof(uint64_t));
}

#endif
