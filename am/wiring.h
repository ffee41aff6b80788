/* Start-up: the processes introduce themselves, and each pair of ranks gets a transport. */
#ifndef AM_WIRING_H
#define AM_WIRING_H

#include "am/context.h"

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

static inline struct transport **slot_of(am_t *am, int kind)
{
    return kind == TRANSPORT_SHM ? &am->local : &am->network;
}

/*
 * Collective, and passes on a failure in status. Fails on all processes, or else returns AM_OK and
 * stores in *own_status whether this one got the layout.
 */
int ami_introduce(struct group *group, int status, int *own_status);

/* Collective, with one result on all. */
int ami_choose_routes(struct group *group, const struct transport_ops *const *kinds);
/* A transport that was not built has only a name. */
int ami_open_transport(const struct transport_ops *ops, const struct transport_env *env,
                       struct transport **transport);
/* Leaves NULL, and accepts it. */
void ami_close_transport(struct transport **transport);

/* Finds the endpoint's rank, and every peer's host. */
int ami_directory_create(am_t *am, const struct group *group, int endpoint);
void ami_directory_destroy(am_t *am);
/* An ami_exchange of the addresses that this process's endpoints have on the transport. */
int ami_post_addresses(struct group *group, int status, int kind);
/* Makes the last exchange the one that ami_locate reads; for_good, also after the next. */
int ami_adopt_addresses(am_t *am, const struct boot *boot, bool for_good);
int ami_locate(void *core, int rank, struct span *address);

#endif
