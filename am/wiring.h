/* Start-up: the processes introduce themselves, and each pair of ranks gets a transport. */
#ifndef AM_WIRING_H
#define AM_WIRING_H

#include "am/context.h"

/* The endpoints of this process. Every step fails on all processes or on none. */
struct group {
    struct boot boot;
    const struct settings *settings;
    am_t **ams;
    int count;
    int first_rank, size;
    int *first_ranks; /* of each process, and then size */
    int *host_of;     /* each process */
    int host_count;
    char (*hosts)[HOST_NAME_SIZE];
    cpu_set_t taken_cpus;
    bool crowded;
    uint64_t job;
};

struct exchanged {
    struct span *spans; /* one per process, 8-byte aligned */
    void *storage;
};

/* Gathers mine from every process, or if any brings a failure, gives the first one to all. */
int ami_exchange(struct boot *boot, int status, struct span mine, struct exchanged *all);
int ami_agree(struct boot *boot, int status);
void ami_exchanged_free(struct exchanged *all);

/* Fills in the group from first_rank on. */
int ami_introduce(struct group *group, int status);
/* kinds has TRANSPORT_KINDS entries, NULL for those that were not built. */
int ami_choose_routes(struct group *group, const struct transport_ops *const *kinds);
int ami_open_transport(const struct transport_ops *const *kinds, int kind,
                       const struct transport_env *env, struct transport **transport);

#endif
