/* How the processes of a job find each other, and exchange values while am_init runs. */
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
    int rank, size;   /* of processes */
    size_t timeout_s; /* for the others to come to an exchange; 0 is for ever */
    bool broken;      /* an exchange itself failed, so the processes may be out of step */

    /* A launcher stores the values for good, and each process fetches only those that it needs. */
    bool by_launcher;
    unsigned round;

    /* An allgather brings all of them, and they last until the next exchange. */
    struct caller_boot caller;
    struct entry *entries;
    char *long_values;
    size_t stride;
};

/* The caller's allgather, else the launcher, else a job of one. May be called again later. */
int ami_boot_open(const struct caller_boot *caller, size_t timeout_s, struct boot *boot);
/* Whether the values of an exchange can still be read once am_init has returned. */
bool ami_boot_values_last(const struct boot *boot);
void ami_boot_close(struct boot *boot);
/* Counts this process's live am_t. The launcher hears "finalize" only if none is left. */
void ami_boot_count_users(int change);
/* Tells the launcher that this rank has recovered from the loss of the process. */
void ami_boot_report_outlived(const struct boot *boot, int process);

/*
 * Collective: posts a value, or if status is negative that failure. All processes get the same
 * result: one of the failures, with its text, or else the bitwise or of all statuses. Exchanges
 * all look alike, so a process that has failed need not know which one the others are in.
 */
int ami_exchange(struct boot *boot, int status, const void *value, size_t size);
/* A process's value in the last exchange, which succeeded. The caller frees it. */
int ami_read_value(const struct boot *boot, int process, void **value, size_t *size);

/* What is made of all the values of an exchange. */
struct boot_summary {
    int (*make)(struct boot_summary *summary); /* reads them, and sets data and size */
    void *user;
    void *data; /* the caller frees it */
    size_t size;
    int status; /* whether this process has got it */
};

/*
 * An ami_exchange that also gives each process the summary. Under a launcher the first process
 * makes it for all, which takes a second fence.
 */
int ami_exchange_summary(struct boot *boot, int status, const void *value, size_t size,
                         struct boot_summary *summary);

static inline int ami_agree(struct boot *boot, int status)
{
    return ami_exchange(boot, status, "", 0);
}

#endif
