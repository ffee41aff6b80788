/* A launcher's store of values. A process has one connection, and boot.c serialises its use. */
#ifndef AM_BOOT_LAUNCHER_H
#define AM_BOOT_LAUNCHER_H

#include "base/error.h"

#include <am/am.h>
#include <stdbool.h>

struct launcher {
    /* Before connect: whether another process has surely joined as this rank. */
    bool (*is_taken)(void);
    int (*connect)(int *rank, int *size);
    /* A process puts each key once. All can get the value after the next fence. */
    int (*put)(unsigned key, const void *value, size_t size);
    /* Waits for every process, for at most timeout_s unless that is 0. */
    int (*fence)(size_t timeout_s);
    int (*get)(int rank, unsigned key, void *value, size_t size);
    /* Optional: a key of the whole job, which any number of processes may raise before a fence. */
    int (*raise_flag)(unsigned key);
    /* After that fence: 1, 0 or a failure. */
    int (*has_flag)(unsigned key);
    /* Optional: says whether the job would suffer if this process exited now. */
    void (*set_needed)(bool needed);
    /* Optional: says that the job goes on without that process, however it ends. */
    void (*set_outlived)(int rank);
    void (*finalize)(void);
    /* Asks it to end the job; also without connect, as beside MPI. False if it cannot be asked. */
    bool (*abort)(int status);
};

extern const struct launcher ami_pmi1;
extern const struct launcher ami_pmix;

/* Whether PMI_FD names an open socket. */
bool ami_pmi1_is_offered(void);

/* The launcher that has this process for a rank, whether it has connected or not; or NULL. */
const struct launcher *ami_own_launcher(void);
/* Those operations, on the process's connection. A value of size 0 is not put. */
int ami_launcher_put(unsigned key, const void *value, size_t size);
int ami_launcher_fence(size_t timeout_s);
int ami_launcher_get(int rank, unsigned key, void *value, size_t size);
bool ami_launcher_offers_flags(void);
int ami_launcher_raise_flag(unsigned key);
int ami_launcher_has_flag(unsigned key);
/* Counts up through the life of the process, since a launcher takes each key only once. */
unsigned ami_launcher_next_round(void);

static inline int fail_late(size_t timeout_s)
{
    return ami_fail(AM_ERR_PEER,
                    "not every rank reached am_init within %zu s: one has exited, is stuck or does "
                    "not call it; look at the ranks' output, or raise AM_INIT_TIMEOUT",
                    timeout_s);
}

static inline int fail_malformed(int rank)
{
    return ami_fail(AM_ERR_CONFIG,
                    "rank %d's start-up data is malformed; load the same libam on every host",
                    rank);
}

#endif
