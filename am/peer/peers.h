/* The table of peers. A rank that this one never talks to costs a pointer and a host's number. */
#ifndef AM_PEER_PEERS_H
#define AM_PEER_PEERS_H

#include "am/context.h"

/* Stands in am->peers for every rank that has not been used. It is idle, and cannot be written. */
extern const struct peer ami_silent_peer;

int ami_peers_create(am_t *am);
void ami_peers_destroy(am_t *am);
/* During start-up: forgets the newest peers, whose transport is being closed. */
void ami_peers_forget(am_t *am, const struct transport *transport);
struct peer *ami_peer_create(am_t *am, int rank) __attribute__((returns_nonnull));
struct link *ami_link_to(void *core, int rank);

/* Makes the peer on first use, which cannot fail and does not connect it. */
static inline struct peer *peer_of(am_t *am, int rank)
{
    struct peer *peer = am->peers[rank];
    return likely(peer != &ami_silent_peer) ? peer : ami_peer_create(am, rank);
}

/* For reading only: it may be ami_silent_peer, which has no rank and no transport. */
static inline const struct peer *peer_at(const am_t *am, int rank)
{
    /* Acquire: pairs with ami_peer_create, as am_rank_status may run on any thread. */
    return __atomic_load_n(&am->peers[rank], __ATOMIC_ACQUIRE);
}

/* Those that have been used, including any that the body makes. */
#define FOR_EACH_PEER(am, each)                                                                    \
    for (struct peer * (each) = (am)->peer_table.first; (each) < (am)->peer_table.end; (each)++)

static inline int host_of(const am_t *am, int rank)
{
    return am->addresses.hosts[rank];
}

static inline const char *host_name_of(const am_t *am, int rank)
{
    return am->addresses.host_names[host_of(am, rank)];
}

static inline struct transport *route_to(const am_t *am, int rank)
{
    struct transport *const *by_reach = am->routes.by_reach;
    if (rank == am->rank)
        return by_reach[REACH_SELF];
    bool near = by_reach[REACH_HOST] && host_of(am, rank) == host_of(am, am->rank);
    return by_reach[near ? REACH_HOST : REACH_ANY];
}

/* The transport that reaches other hosts, or NULL. */
static inline struct transport *network_of(const am_t *am)
{
    return am->routes.by_reach[REACH_ANY];
}

/* The network, if it makes the rank's atomics although another transport carries its link. */
static inline struct transport *atomics_route_to(const am_t *am, int rank)
{
    return am->routes.device_atomics && route_to(am, rank) != network_of(am) ? network_of(am)
                                                                             : NULL;
}

/* The first open transport that reaches at least so far, or NULL. */
static inline struct transport *transport_from(const am_t *am, int reach)
{
    while (reach < REACHES && !am->routes.by_reach[reach])
        reach++;
    return reach < REACHES ? am->routes.by_reach[reach] : NULL;
}

/* Those that lead to other ranks. */
#define FOR_EACH_TRANSPORT(am, each)                                                               \
    for (struct transport * (each) = transport_from(am, REACH_HOST); (each);                       \
         (each) = transport_from(am, (int)(each)->ops.reach + 1))

#endif
