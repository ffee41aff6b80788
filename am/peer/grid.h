/*
 * The job as a grid of hosts by places, where a place is a rank's index among those of its host.
 * If ranks use the network only within their place, each needs one link for each host.
 */
#ifndef AM_PEER_GRID_H
#define AM_PEER_GRID_H

#include "am/peer/peers.h"

/* Makes the tables, unless they are there. Only is_worth_relaying and the ring do without. */
int ami_grid_create(am_t *am);
int ami_place_of(const am_t *am, int rank);
/* The rank in that place, or the next one on the host that is still there. */
int ami_relay_on(const am_t *am, int host, int place);
/* A rank on this host that passes a control packet on, if that saves a link. Otherwise rank. */
int ami_first_hop_to(am_t *am, int rank);

/* The rank after this one, or with a step of -1 before it, in a ring through the whole job. */
int ami_ring_neighbour(const am_t *am, int step);

/* A small job has all its links anyway. */
static inline bool is_worth_relaying(const am_t *am)
{
    return (size_t)am->size > am->settings.connect_limit && am->addresses.host_count > 1 &&
           am->addresses.host_count < am->size;
}

static inline int places_on(const am_t *am, int host)
{
    return am->addresses.grid.starts[host + 1] - am->addresses.grid.starts[host];
}

static inline int rank_on(const am_t *am, int host, int place)
{
    return am->addresses.grid.ranks[am->addresses.grid.starts[host] + place];
}

static inline bool is_ring_neighbour(const am_t *am, int rank)
{
    return rank == am->addresses.ring_next || rank == am->addresses.ring_previous;
}

#endif
