#include "examples/bfs/traffic.h"

#include <stdlib.h>

traffic_t traffic_create(const job_t *job)
{
    am_peer_stats_t stats;
    bool counts = job_reduce(job, am_peer_stats(job->am, 0, &stats) > 0, AM_MIN);
    return (traffic_t){job, counts ? job_alloc((size_t)job->ranks, sizeof(am_amount_t)) : NULL};
}

static void add_counters(traffic_t *traffic, uint64_t sign)
{
    am_peer_stats_t stats;
    for (int rank = 0; traffic->sent && must(am_peer_stats(traffic->job->am, rank, &stats));
         rank++) {
        traffic->sent[rank].count += sign * (stats.sent.count + stats.collective.count);
        traffic->sent[rank].bytes += sign * (stats.sent.bytes + stats.collective.bytes);
    }
}

void traffic_begin(traffic_t *traffic)
{
    add_counters(traffic, UINT64_MAX);
}

void traffic_end(traffic_t *traffic)
{
    add_counters(traffic, 1);
}

void traffic_report(traffic_t *traffic, double searches, json_t *results)
{
    const job_t *job = traffic->job;
    if (!traffic->sent)
        return;
    uint64_t peers = 0, bytes = 0;
    for (int rank = 0; rank < job->ranks; rank++) {
        peers += rank != job->rank && traffic->sent[rank].count;
        bytes += rank != job->rank ? traffic->sent[rank].bytes : 0;
    }
    peers = job_reduce(job, peers, AM_MAX);
    bytes = job_reduce(job, bytes, AM_SUM);
    json_object_update_new(results,
                           json_pack("{sI sf}", "peers_per_rank", (json_int_t)peers,
                                     "bytes_per_rank", (double)bytes / job->ranks / searches));
    free(traffic->sent);
}
