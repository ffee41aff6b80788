/* The parts of struct am and struct peer that am/peer owns. */
#ifndef AM_PEER_STATE_H
#define AM_PEER_STATE_H

#include "am/boot/boot.h"
#include "transport/transport.h"

#include <sched.h>

#define HOST_NAME_SIZE 72

/* The open transports. */
struct routes {
    struct transport *by_reach[REACHES]; /* NULL where no link needs one */
    bool device_atomics; /* all ranks use the network's 8-byte atomics, also within a host */
};

/* The ranks by host, in rising order. See grid.h. */
struct host_grid {
    int *starts, *ranks;
};

/* Where each rank is. */
struct address_table {
    int *hosts; /* by rank */
    int host_count;
    struct host_grid grid;
    int ring_next, ring_previous; /* see ami_ring_neighbour */
    char (*host_names)[HOST_NAME_SIZE];
    struct block *blocks;
    struct boot boot;     /* as it was after the exchange of addresses */
    char **values;        /* by process, once fetched: its size, then its endpoints' addresses */
    size_t header_size;   /* of what comes before the addresses in a value */
    bool crowded;         /* more ranks than processors */
    cpu_set_t taken_cpus; /* by the ranks on this machine */
};

/* The peers that have been used, in that order. The pages behind them are untouched. */
struct peer_table {
    struct peer *first, *end;
};

/* Beside the link's state. */
struct connection {
    enum loss loss;
    bool was_connected;
    bool said_goodbye;     /* it is in am_finalize, so the end of its link will be no death */
    bool heard_goodbye;    /* it has confirmed this rank's */
    bool is_written_off;   /* it is dead, and a team has been shrunk to leave it out */
    int suspected_by;      /* the first rank that was heard to have lost its link to it */
    uint64_t suspected_ns; /* when, or 0 if none has */
    char *cause;           /* of the loss */
    uint64_t gone_at_ns;
    struct peer *next_lost;
};

struct liveness {
    struct peer *losses; /* links that are draining */
    int *dead;           /* in the order in which they were found */
    size_t death_count, deaths_polled, deaths_awaited;
    size_t gone_count;
    const struct peer *first_suspect; /* to which another rank has lost its link, or NULL */
    bool leaving;                     /* this rank is saying goodbye */
    bool left_job;                    /* it gave up all its links */
};

#endif
