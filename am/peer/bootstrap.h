/* Bootstrap: the processes learn the job's layout, and each pair of ranks gets a transport. */
#ifndef AM_PEER_BOOTSTRAP_H
#define AM_PEER_BOOTSTRAP_H

#include "am/peer/peers.h"

/* Consecutive processes that are alike, so that a regular job takes few bytes to describe. */
struct stretch {
    int processes, endpoints; /* endpoints in each */
    int first_host, host_step;
    int crowded;
};

struct host {
    char name[HOST_NAME_SIZE];
    cpu_set_t taken_cpus; /* by the ranks on its machine */
};

/* The job, as all its processes know it. The stretches follow the hosts. */
struct layout {
    uint64_t job;
    int size, host_count, stretch_count;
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
};

static inline struct stretch *stretches_of(struct layout *layout)
{
    return (struct stretch *)(layout->hosts + layout->host_count);
}

/*
 * layout.c. Collective, and passes on a failure in status. Fails on all processes, or else returns
 * AM_OK and stores in *own_status whether this one got the layout.
 */
int ami_exchange_layout(struct group *group, int status, int *own_status);

/* routes.c */
int ami_open_own_route(am_t *am);
/* Collective, with one result on all. */
int ami_choose_routes(struct group *group);
void ami_close_routes(am_t *am);

/* addresses.c */
/* The rank of this process's first endpoint. */
int ami_first_rank(const struct group *group);
int ami_addresses_create(am_t *am, const struct group *group);
void ami_addresses_destroy(am_t *am);
/* An ami_exchange of the addresses that this process's endpoints have on the transport. */
int ami_post_addresses(struct group *group, int status, enum reach reach);
/* Makes the last exchange the one that ami_locate reads; for_good, also after the next. */
int ami_adopt_addresses(am_t *am, const struct boot *boot, bool for_good);
int ami_locate(void *core, int rank, struct span *address);

#endif
