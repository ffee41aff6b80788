/*
 * Shared memory between the ranks of a host. One memfd, made by the first of them, holds a mailbox
 * per rank and a ring per pair. handover.c says how the others get it.
 */
#ifndef TRANSPORT_SHM_SHM_H
#define TRANSPORT_SHM_SHM_H

#include "base/pages.h"
#include "transport/transport.h"

#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define SOCKET_NAME_SIZE 6 /* what autobind gives: a zero and five hexadecimal digits */

/* A memfd as another process finds it. The inode tells it from a later use of the numbers. */
struct shared_file {
    int32_t pid, fd;
    uint64_t inode;
};

struct shm_address {
    struct shared_file segment; /* only the first rank's is used */
    uint64_t user_namespace;
    uint32_t user, dumpable;
    char socket_name[8]; /* abstract, as the kernel chose it */
};

struct mailbox {
    _Atomic uint32_t bell;     /* bits has news, or a full ring has room again */
    _Atomic uint32_t sleeping; /* whoever clears it sends a datagram */
    _Atomic uint32_t presence;
    /* The host's, in the first mailbox. */
    _Atomic uint64_t searched_ns; /* when a rank last looked for the dead in /proc */
    _Atomic uint32_t has_hidden_ranks;
    /* The owner writes these two in join, and others read them once all have joined. */
    struct shared_file heap;
    char socket_name[8];
    _Atomic uint32_t cma_refused; /* to a neighbour that tried it in join */
    /* The neighbour's region that the owner is having the kernel copy: see cma.c. */
    _Alignas(RING_LINE) _Atomic uint64_t copying;
    _Alignas(RING_LINE) struct {
        _Atomic uint64_t callers;  /* their rings are not watched, and have packets */
        _Atomic uint64_t quitters; /* they have given up their links to this rank */
    } bits[];                      /* one for each neighbour */
};

struct neighbour {
    struct ring_reader reader; /* first: wake_writer gets its address */
    struct shm *shm;
    struct link *link;
    struct mailbox *mailbox;
    const char *cursor_at_tick;
    uint64_t unwatched_ns;
    int pidfd;
    bool gone, forgotten;
    enum { CMA_UNTRIED, CMA_WORKS, CMA_FORBIDDEN } cma;
};

/* What allocate draws on: see heap.c. */
struct heap {
    struct heap_file *file; /* these two are NULL until they are needed */
    struct window *window;
    size_t live_bytes;
};

/* Part of a file, which is mapped as a whole. */
struct extent {
    uint64_t inode, offset, size;
    int64_t fd;
};

/* Where an allocation is. This is its key. */
struct place {
    struct extent window;
    uint64_t offset; /* in the window */
};

struct shm {
    struct transport transport;

    struct shm_address address;
    int segment_fd, guards_fd, socket_fd;
    struct heap heap;
    _Atomic uint64_t **guard_blocks;
    size_t guard_block_count;
    void *views;           /* a tree of what this rank has mapped of its neighbours' files */
    bool has_hidden_ranks; /* they cannot map or copy each other's memory */
    bool settled;

    struct neighbour *neighbours; /* this rank included, at index */
    size_t count, index;
    size_t ring_size, mailboxes_size;
    char *mailboxes, *inbound;
    struct mailbox *mailbox;
    bool armed;
    bool has_pidfds;
    uint64_t next_sweep_ns, unwatched_ns;
};

static inline void close_if_open(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

static inline socklen_t socket_address(const char *name, struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    memcpy(address->sun_path, name, SOCKET_NAME_SIZE);
    return sizeof address->sun_family + SOCKET_NAME_SIZE;
}

static inline int fail_released(const struct neighbour *owner)
{
    return ami_fail(AM_ERR_ARG, "the key is stale; rank %d has released its memory",
                    owner->link->rank);
}

/* file.c */
int ami_shm_file_create(const char *name, int *fd, struct shared_file *file);
int ami_shm_file_open(const struct shared_file *file, int rank, int *fd);
bool ami_shm_file_vanished(const struct shared_file *file);
/* Allocates the range, so that touching it cannot raise SIGBUS. */
int ami_shm_file_reserve(int fd, uint64_t offset, size_t size);
/* The same for a range that is mapped at base, in huge pages where they fit and can be had. */
int ami_shm_file_populate(int fd, uint64_t offset, size_t size, char *base);

/* handover.c */
void ami_shm_find_credentials(struct shm_address *address);
/* Whether the kernel lets each open the other's files. */
bool ami_shm_is_open_to(const struct shm_address *one, const struct shm_address *other);
int ami_shm_locate(const struct neighbour *neighbour, const struct shm_address **address);
/* In join: the first rank calls one, and the others call the other. */
int ami_shm_hand_out_segment(struct shm *shm);
int ami_shm_fetch_segment(struct shm *shm);

/* liveness.c */
void ami_shm_tick(struct transport *transport, uint64_t now);
void ami_shm_depart(struct shm *shm);

/* doorbell.c */
/* Makes the descriptor end a sleep. A tick then gets the neighbour, which may be NULL. */
bool ami_shm_watch(const struct shm *shm, int fd, struct neighbour *neighbour);
int ami_shm_doorbell_open(struct shm *shm);
void ami_shm_doorbell_drain(struct shm *shm);
void ami_shm_alert_reader(struct ring_writer *writer);
void ami_shm_wake_writer(struct ring_reader *reader);
void ami_shm_disconnect(struct link *link);
void ami_shm_park_idle_rings(struct shm *shm);
bool ami_shm_poll(struct transport *transport);
int ami_shm_arm(struct transport *transport);

/* heap.c */
int ami_shm_allocate(struct transport *transport, size_t size, struct allocation *allocation);
void ami_shm_deallocate(struct transport *transport, const struct allocation *allocation);
struct place ami_shm_place_of(const struct allocation *allocation);
void ami_shm_heap_close(struct shm *shm);

/* cma.c */
/* In join: finds out whether the next rank's process lets this one copy, and tells it. */
int ami_shm_cma_probe(struct shm *shm);
/* Before a neighbour can learn an address: acts on what the ranks have found out in join. */
void ami_shm_settle_access(struct shm *shm);
bool ami_shm_cma_works(struct neighbour *neighbour, uint64_t address);
/* Returns as start does. The guard is the region's, or NULL for memory that is not registered. */
int ami_shm_cma_copy(struct neighbour *neighbour, const _Atomic uint64_t *guard,
                     const struct transfer *transfer);
/* Once the guard of this rank's region is cleared: waits for the copies that saw it set. */
void ami_shm_cma_drain(const struct shm *shm, uint64_t number);

/* memory.c */
int ami_shm_register_memory(struct transport *transport, const struct region *region,
                            void **registration, void *key);
void ami_shm_deregister_memory(struct transport *transport, void *registration);
void ami_shm_guards_close(struct shm *shm);
int ami_shm_import_key(struct transport *transport, struct link *link, struct span key,
                       struct imported *imported);
void ami_shm_drop_key(const struct imported *imported);
int ami_shm_start(struct transport *transport, struct link *link, struct transfer *transfer);

#endif
