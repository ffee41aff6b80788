/* What the parts of am-tune --place share. */
#ifndef TOOLS_TUNE_PLACE_H
#define TOOLS_TUNE_PLACE_H

#include "tools/trace/reader.h"
#include "tools/tune/links.h"

enum { PLACE_HOSTS_MAX = 1024, PLACE_SLOTS_MAX = 1 << 18, NO_RANK = -1 };

/* What two ranks exchanged, both ways. Batched messages add bytes but no start-ups. */
struct flow {
    int peer;
    double startups, bytes;
};

/* Each pair is listed under both of its ranks. */
struct traffic {
    int ranks;
    size_t *first; /* rank r has flows[first[r]] up to flows[first[r + 1]] */
    struct flow *flows;
    struct flow total;
};

struct traffic traffic_of(const struct trace *trace);
void traffic_destroy(struct traffic *traffic);

/* Every link has a speed. A host's slots are consecutive, and its ranks field counts them. */
struct cluster {
    struct links links;
    struct link typical;
    int slots;
    int *first_slot; /* by host */
    int *host_of;    /* by slot */
};

/* Takes over the links. Those that were not measured count as typical. */
struct cluster cluster_of(struct links links);
void cluster_destroy(struct cluster *cluster);

static inline double seconds_on(const struct link *link, const struct flow *flow)
{
    return flow->startups * link->latency + flow->bytes / link->bandwidth;
}

struct placement {
    const struct traffic *traffic;
    const struct cluster *cluster;
    int *slot_of; /* by rank */
    int *rank_in; /* by slot, or NO_RANK */
};

static inline int host_of_rank(const struct placement *placement, int rank)
{
    return placement->cluster->host_of[placement->slot_of[rank]];
}

/*
 * Gives each rank the next slot of the host that it wishes for, or if that is full of the next
 * host with room.
 */
struct placement placement_from(const struct traffic *traffic, const struct cluster *cluster,
                                const int *wished_host);
struct placement placement_in_blocks(const struct traffic *traffic, const struct cluster *cluster);
struct placement placement_round_robin(const struct traffic *traffic,
                                       const struct cluster *cluster);
void placement_destroy(struct placement *placement);

/* Of all the traffic between hosts, added up. */
struct burden {
    double seconds, bytes;
};
struct burden burden_of(const struct placement *placement);
/* Destroys the one that takes longer. */
void placement_keep_better(struct placement *best, struct placement *other);
/* Exchanges ranks, and whole hosts, while that lowers the seconds. */
void placement_improve(struct placement *placement);

/* Maps the ranks onto the hosts with Scotch, improves that, and keeps it if it is better. */
void placement_try_scotch(struct placement *best);
/* Within each host, moves ranks that talk most into neighbouring slots, from the first on. */
void placement_order_slots(struct placement *placement);

#endif
