/* The two graphs that placement matches: ranks with their traffic, and hosts with their links. */
#include "cli/job.h"
#include "tools/tune/place.h"
#include "tools/tune/suspects.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* For hosts of which nothing is known: an ordinary cluster's. */
static const struct link ASSUMED_LINK = {2e-6F, 1e10F};

static int by_peer(const void *a, const void *b)
{
    return ((const struct flow *)a)->peer - ((const struct flow *)b)->peer;
}

/* The trace lists each direction by itself. */
static void merge_directions(struct traffic *traffic)
{
    struct flow *flows = traffic->flows;
    size_t kept = 0;
    for (int rank = 0; rank < traffic->ranks; rank++) {
        size_t begin = traffic->first[rank], end = traffic->first[rank + 1];
        qsort(flows + begin, end - begin, sizeof *flows, by_peer);
        traffic->first[rank] = kept;
        for (size_t i = begin; i < end; i++) {
            if (kept > traffic->first[rank] && flows[kept - 1].peer == flows[i].peer) {
                flows[kept - 1].startups += flows[i].startups;
                flows[kept - 1].bytes += flows[i].bytes;
            } else {
                flows[kept++] = flows[i];
            }
        }
    }
    traffic->first[traffic->ranks] = kept;
}

static struct flow *flow_between(const struct traffic *traffic, int rank, int peer)
{
    size_t first = traffic->first[rank];
    return bsearch(&(struct flow){.peer = peer}, traffic->flows + first,
                   traffic->first[rank + 1] - first, sizeof(struct flow), by_peer);
}

/* Takes start-ups and the bytes off a pair. Bytes that remain keep a start-up. */
static void discount(struct traffic *traffic, int rank, int peer, double startups, double bytes)
{
    struct flow *out = flow_between(traffic, rank, peer), *back = flow_between(traffic, peer, rank);
    if (!out || !back)
        return;
    back->bytes = out->bytes -= bytes;
    traffic->total.bytes -= bytes;
    startups = fmin(startups, out->startups - (out->bytes != 0));
    back->startups = out->startups -= startups;
    traffic->total.startups -= startups;
}

/* The library shapes these to the hosts, so no placement would see the traced partners again. */
static bool follows_hosts(const struct trace *trace, const struct trace_event *collective)
{
    return collective->count == (uint32_t)trace->size &&
           !strstr(trace->names[collective->name], "alltoall");
}

static void discount_batches_and_trees(struct traffic *traffic, const struct trace *trace)
{
    for (int rank = 0; rank < trace->size; rank++) {
        const struct trace_event *events = trace->ranks[rank].events;
        bool in_tree = false;
        for (size_t i = 0; i < trace->ranks[rank].event_count; i++)
            if (events[i].kind == TRACE_COLLECTIVE)
                in_tree = follows_hosts(trace, &events[i]);
            else if (events[i].kind == TRACE_PART && in_tree)
                discount(traffic, rank, (int)events[i].peer, 1, (double)events[i].size);
            else if (events[i].kind == TRACE_MESSAGE && events[i].batched)
                discount(traffic, rank, (int)events[i].peer, events[i].count, 0);
    }
}

struct traffic traffic_of(const struct trace *trace)
{
    struct traffic traffic = {.ranks = trace->size,
                              .first = job_alloc((size_t)trace->size + 1, sizeof(size_t)),
                              .flows = job_alloc(2 * trace->traffic_count, sizeof(struct flow))};
    const struct trace_traffic *pair, *end = trace->traffic + trace->traffic_count;
    for (pair = trace->traffic; pair < end; pair++) {
        traffic.first[pair->from] += pair->from != pair->to;
        traffic.first[pair->to] += pair->from != pair->to;
    }
    for (int rank = 0; rank < trace->size; rank++)
        traffic.first[rank + 1] += traffic.first[rank];
    /* Each rank's entry is now its end, and filling backwards brings it to its start. */
    for (pair = trace->traffic; pair < end; pair++) {
        if (pair->from == pair->to)
            continue;
        double count = (double)pair->count, bytes = (double)pair->bytes;
        traffic.flows[--traffic.first[pair->from]] = (struct flow){pair->to, count, bytes};
        traffic.flows[--traffic.first[pair->to]] = (struct flow){pair->from, count, bytes};
        traffic.total.startups += count;
        traffic.total.bytes += bytes;
    }
    merge_directions(&traffic);
    discount_batches_and_trees(&traffic, trace);
    return traffic;
}

void traffic_destroy(struct traffic *traffic)
{
    free(traffic->first);
    free(traffic->flows);
}

static struct link link_with(struct speeds speeds, struct link otherwise)
{
    return speeds.bandwidth > 0
               ? (struct link){(float)(1 / speeds.ping_rate), (float)speeds.bandwidth}
               : otherwise;
}

struct cluster cluster_of(struct links links)
{
    struct judgement judgement = judge(&links, 0);
    struct cluster cluster = {.links = links,
                              .typical = link_with(judgement.typical, ASSUMED_LINK),
                              .first_slot = job_alloc((size_t)links.count, sizeof(int)),
                              .computes_slowly = job_alloc((size_t)links.count, sizeof(bool))};
    for (int a = 0; a < links.count; a++) {
        cluster.computes_slowly[a] = computes_slowly(&judgement, a);
        cluster.first_slot[a] = cluster.slots;
        cluster.slots += links.hosts[a].ranks;
        for (int b = a + 1; b < links.count; b++) {
            /* What slows a host's measured links slows its others too. */
            struct link guess = cluster.typical;
            if (communicates_slowly(&judgement, a))
                guess = link_with(judgement.of_host[a], guess);
            else if (communicates_slowly(&judgement, b))
                guess = link_with(judgement.of_host[b], guess);
            *link_at(&links, a, b) = *link_at(&links, b, a) =
                link_with(speeds_between(&links, a, b), guess);
        }
    }
    judgement_destroy(&judgement);
    cluster.host_of = job_alloc((size_t)cluster.slots, sizeof(int));
    for (int host = 0; host < links.count; host++)
        for (int i = 0; i < links.hosts[host].ranks; i++)
            cluster.host_of[cluster.first_slot[host] + i] = host;
    return cluster;
}

void cluster_destroy(struct cluster *cluster)
{
    links_destroy(&cluster->links);
    free(cluster->first_slot);
    free(cluster->host_of);
    free(cluster->computes_slowly);
}
