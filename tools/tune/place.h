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
    int *first_slot;       /* by host */
    int *host_of;          /* by slot */
    bool *computes_slowly; /* by host */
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

struct burden {
    double seconds, bytes; /* of all the traffic between hosts, added up */
    double busiest;        /* the seconds of the host with most; links work at the same time */
    int on_slow_hosts;     /* ranks */
};
struct burden burden_of(const struct placement *placement);

/* A placement can win only if its seconds, busiest and on_slow_hosts are all within the limit. */
struct contest {
    struct burden limit;
    struct placement best; /* the job's present one, until won */
    bool won;
};

/* Enters the rival as it is, and again after exchanging ranks and whole hosts. Destroys it. */
void contest_enter(struct contest *contest, struct placement rival);
/* For a job that has traffic between hosts. */
void contest_enter_scotch(struct contest *contest);

#endif
