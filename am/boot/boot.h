/* How the processes of a job find each other. Used only while am_init runs. */
#ifndef AM_BOOT_BOOT_H
#define AM_BOOT_BOOT_H

#include <am/am.h>
#include <stdbool.h>

/* From am_config_set_allgather; allgather is NULL if it was not called. */
struct caller_boot {
    int rank, size;
    am_allgather_t *allgather;
    void *user;
};

struct boot {
    int rank, size; /* of processes */
    /* Every process passes the same size, above 0. AM_ERR_PEER if one of them has gone. */
    int (*allgather)(struct boot *boot, const void *mine, void *all, size_t size);
    const struct caller_boot *caller;
};

/* The caller's allgather, else the launcher's, else a job of one. May be called again later. */
int ami_boot_open(const struct caller_boot *caller, struct boot *boot);

/* Counts this process's live am_t. The launcher hears "finalize" at exit only if none is left. */
void ami_boot_count_users(int change);

#endif
