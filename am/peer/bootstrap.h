/* Bootstrap: the processes learn the job's layout, and each pair of ranks gets a transport. */
#ifndef AM_PEER_BOOTSTRAP_H
#define AM_PEER_BOOTSTRAP_H

#include "am/peer/peers.h"

/* Consecutive processes that are alike, so that a regular job takes few bytes to describe. */
struct block {
    int processes, endpoints; /* endpoints in each */
    int first_host, host_step;
    int crowded;
};

struct host {
    char name[HOST_NAME_SIZE];
    cpu_set_t taken_cpus; /* by the ranks on its machine */
};

/* The job, as all its processes know it. The blocks follow the hosts. */
struct layout {
    uint64_t wire_version;
    uint64_t job;
    bool near_is_open; /* on every process */
    uint16_t claims;   /* a bit for each transport that claims every host */
    int size, host_count, block_count;
    struct host hosts[];
};

/* The endpoints of this process. */
struct group {
    struct boot boot;
    const struct settings *settings;
    am_t **ams;
    int count;
    uint64_t network_stack;
    struct layout *layout;
    size_t header_size; /* in the first exchange */
    /* The transport within hosts, or NULL, and how it has fared in this process. */
    const struct transport_ops *near;
    struct failure near_failure;
};

static inline struct block *blocks_of(struct layout *layout)
{
    return (struct block *)(layout->hosts + layout->host_count);
}

/*
 * layout.c. Collective, and passes on a failure in status. Fails on all processes, or else returns
 * AM_OK and stores in *own_status whether this one got the layout.
 */
int ami_exchange_layout(struct group *group, int status, int *own_status);

/* routes.c */
uint16_t ami_claims_on_host(void);
int ami_open_own_route(am_t *am);
/* Before the layout is known, so that its addresses can go with the first exchange. */
void ami_open_near_route(struct group *group);
/* Collective. All get one result, unless a process then fails to join its network. */
int ami_choose_routes(struct group *group);
void ami_close_routes(am_t *am);

/* addresses.c */
/* The rank of this process's first endpoint. */
int ami_first_rank(const struct group *group);
int ami_addresses_create(am_t *am, const struct group *group);
void ami_addresses_destroy(am_t *am);
/*
 * The header, and then the addresses that this process's endpoints have on their transport of that
 * reach, if they have one. The caller frees the value.
 */
int ami_pack_addresses(const struct group *group, struct span header, enum reach reach,
                       void **value, size_t *size);
/* ami_locate reads the first exchange until this makes it read the last, which had no header. */
int ami_adopt_addresses(am_t *am, const struct boot *boot);
int ami_locate(void *core, int rank, struct span *address);
void ami_report_outlived(const am_t *am, int rank);

#endif
