/* Rank 0 plans each round and keeps the results. A host's first rank measures its links. */
#include "tools/tune/census.h"

#include "tools/tune/computing.h"
#include "tools/tune/probe.h"
#include "tools/tune/suspects.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define DEFAULT_ROUNDS 64
#define RETESTS 4
#define LINK_SECONDS 0.02
#define COMPUTING_SECONDS 0.2 /* two periods of a CPU quota, so that a throttled host shows */
#define NOBODY (-1)

struct taking {
    struct probe *probe;
    struct census census;
    int hosts, host; /* their number, and this rank's */
    int *leaders;
    int neighbour; /* another rank of this host */
    int *partners; /* of each host in this round */
    int turn, turns;
    double patience; /* scales the length of samples */
};

static void name_host(struct host *host, const char *name)
{
    snprintf(host->name, sizeof host->name, "%s", *name ? name : "unnamed");
    for (char *at = host->name; *at; at++)
        if (!isgraph((unsigned char)*at))
            *at = '_';
}

static void list_hosts(struct taking *taking)
{
    const job_t *job = &taking->probe->job;
    taking->host = job_rank_info(job, job->rank).host_index;
    taking->neighbour = NOBODY;
    if (job->rank == 0)
        taking->census.links = links_create(taking->hosts);
    for (int rank = 0, known = 0; rank < job->ranks; rank++) {
        am_rank_info_t info = job_rank_info(job, rank);
        if (info.host_index == known)
            taking->leaders[known++] = rank;
        else if (info.host_index == taking->host && taking->neighbour == NOBODY)
            taking->neighbour = rank;
        if (job->rank == 0 && taking->census.links.hosts[info.host_index].ranks++ == 0)
            name_host(&taking->census.links.hosts[info.host_index], info.host);
    }
}

/* Hosts that are containers on one machine compute in turn, lest they measure each other. */
static void find_turn(struct taking *taking)
{
    const job_t *job = &taking->probe->job;
    struct {
        char boot_id[40];
    } mine = {""}, *all = job_alloc((size_t)job->ranks, sizeof mine);
    FILE *file = fopen("/proc/sys/kernel/random/boot_id", "r");
    if (!file || !fgets(mine.boot_id, sizeof mine.boot_id, file))
        snprintf(mine.boot_id, sizeof mine.boot_id, "host %d", taking->host);
    if (file)
        fclose(file);
    must(am_allgather(job->am, NULL, &mine, all, sizeof mine, NULL));
    for (int host = 0; host < taking->host; host++)
        taking->turn += strcmp(all[taking->leaders[host]].boot_id, mine.boot_id) == 0;
    taking->turns = 1 + (int)job_reduce(job, (uint64_t)taking->turn, AM_MAX);
    free(all);
}

/* Those whose partner is not NOBODY compute, with all their ranks at once. */
static void measure_hosts(struct taking *taking)
{
    const job_t *job = &taking->probe->job;
    must(am_broadcast(job->am, NULL, taking->partners, (size_t)taking->hosts * sizeof(int), 0,
                      NULL));
    struct computing mine = {0}, *all = job_alloc((size_t)job->ranks, sizeof mine);
    for (int turn = 0; turn < taking->turns; turn++) {
        probe_rest(taking->probe);
        if (turn == taking->turn && taking->partners[taking->host] != NOBODY)
            mine = time_computing(COMPUTING_SECONDS * fmin(taking->patience, 1));
    }
    must(am_allgather(job->am, NULL, &mine, all, sizeof mine, NULL));
    for (int rank = job->ranks - 1; rank >= 0 && job->rank == 0; rank--) {
        int index = job_rank_info(job, rank).host_index;
        struct computing *slowest = &all[taking->leaders[index]];
        struct host *host = &taking->census.links.hosts[index];
        if (all[rank].flops < slowest->flops)
            *slowest = all[rank];
        if (slowest == &all[rank] && slowest->flops > host->flops) {
            host->flops = slowest->flops;
            host->cpu_share = slowest->cpu_share;
        }
    }
    free(all);
}

/* Disturbances only ever slow a measurement down, so the best one is the truest. */
static void keep_better(struct link *kept, struct link measured)
{
    kept->latency = kept->latency > 0 ? fminf(kept->latency, measured.latency) : measured.latency;
    kept->bandwidth = fmaxf(kept->bandwidth, measured.bandwidth);
}

/* All pairs at once: first one direction, then the other. Returns false if there are none. */
static bool measure_links(struct taking *taking)
{
    const job_t *job = &taking->probe->job;
    size_t hosts = (size_t)taking->hosts;
    must(am_broadcast(job->am, NULL, taking->partners, hosts * sizeof(int), 0, NULL));
    int partner = taking->partners[taking->host];
    if (!job_reduce(job, partner != NOBODY, AM_MAX))
        return false;
    int to = NOBODY;
    if (partner != NOBODY && job->rank == taking->leaders[taking->host])
        to = partner == taking->host ? taking->neighbour : taking->leaders[partner];
    struct link *all = job_alloc(hosts, sizeof *all);
    double seconds = LINK_SECONDS * taking->patience;
    for (int upward = 0; upward < 2; upward++) {
        if (to != NOBODY && (to > job->rank) == upward)
            all[taking->host] = (struct link){(float)probe_latency(taking->probe, to, seconds / 4),
                                              (float)probe_bandwidth(taking->probe, to, seconds)};
        must(am_barrier(job->am));
    }
    must(am_reduce(job->am, NULL, all, all, 2 * hosts, AM_FLOAT, AM_MAX, 0, NULL));
    for (int host = 0; host < taking->hosts && job->rank == 0; host++)
        if (all[host].bandwidth > 0)
            keep_better(link_at(&taking->census.links, host, taking->partners[host]), all[host]);
    free(all);
    return true;
}

/* A round-robin tournament: the hosts on a circle of odd length, and perhaps one at its centre. */
static int circle_length(int hosts)
{
    return hosts % 2 ? hosts : hosts - 1;
}

static void pair_for_round(struct taking *taking, int round)
{
    int circle = circle_length(taking->hosts);
    for (int host = 0; host < circle; host++) {
        int partner = (round - host + circle) % circle;
        taking->partners[host] = partner != host          ? partner
                                 : circle < taking->hosts ? circle
                                                          : NOBODY;
        if (taking->partners[host] == circle)
            taking->partners[circle] = host;
    }
}

static bool *list_suspect_links(const struct judgement *judgement)
{
    int count = judgement->links->count;
    bool *suspects = job_alloc((size_t)count * (size_t)count, sizeof *suspects);
    for (int a = 0; a < count; a++)
        for (int b = a + 1; b < count; b++)
            if (speeds_between(judgement->links, a, b).bandwidth > 0)
                suspects[a * count + b] = is_slow_link(judgement, a, b) ||
                                          communicates_slowly(judgement, a) ||
                                          communicates_slowly(judgement, b);
    return suspects;
}

/* Takes pairs that share no host off the list. */
static void pair_suspects(struct taking *taking, bool *suspects)
{
    int count = taking->hosts, *partners = taking->partners;
    for (int host = 0; host < count; host++)
        partners[host] = NOBODY;
    for (int a = 0; a < count; a++)
        for (int b = a + 1; b < count && partners[a] == NOBODY; b++)
            if (suspects[a * count + b] && partners[b] == NOBODY) {
                suspects[a * count + b] = false;
                partners[a] = b;
                partners[b] = a;
            }
}

static void retest(struct taking *taking, unsigned threshold)
{
    bool *suspects = NULL;
    if (taking->probe->job.rank == 0) {
        struct judgement judgement = judge(&taking->census.links, threshold);
        for (int host = 0; host < taking->hosts; host++)
            taking->partners[host] = computes_slowly(&judgement, host) ? host : NOBODY;
        suspects = list_suspect_links(&judgement);
        judgement_destroy(&judgement);
    }
    measure_hosts(taking);
    for (int round = 0; round < taking->census.rounds; round++) {
        if (suspects)
            pair_suspects(taking, suspects);
        if (!measure_links(taking))
            break;
        taking->census.retest_rounds++;
    }
    free(suspects);
}

static int count_hosts(const job_t *job)
{
    int host = job_rank_info(job, job->rank).host_index;
    int hosts = 1 + (int)job_reduce(job, (uint64_t)host, AM_MAX);
    if (hosts > HOSTS_MAX)
        job_fail(job, EXIT_BAD_INPUT, "%d hosts; screen at most %d at a time", hosts, HOSTS_MAX);
    must(am_flush(job->am));
    return hosts;
}

struct census take_census(const job_t *job, const struct request *request)
{
    struct taking taking = {.hosts = count_hosts(job), .patience = request->quick ? 0.5 : 1};
    taking.probe = probe_open(NULL);
    taking.leaders = job_alloc((size_t)taking.hosts, sizeof(int));
    taking.partners = job_alloc((size_t)taking.hosts, sizeof(int));
    list_hosts(&taking);
    find_turn(&taking);

    job_progress(job, "measuring %d hosts", taking.hosts);
    for (int host = 0; host < taking.hosts; host++)
        taking.partners[host] = host;
    measure_hosts(&taking);
    measure_links(&taking);

    int needed = taking.hosts > 1 ? circle_length(taking.hosts) : 0;
    taking.census.rounds =
        (int)fmin(needed, request->rounds ? (double)request->rounds : DEFAULT_ROUNDS);
    for (int round = 0; round < taking.census.rounds; round++) {
        job_progress(job, "measuring links: round %d of %d", round + 1, taking.census.rounds);
        pair_for_round(&taking, round);
        measure_links(&taking);
    }
    for (int pass = 1; pass <= RETESTS; pass++) {
        job_progress(job, "retesting suspects: %d of %d", pass, RETESTS);
        taking.patience *= 1.5;
        retest(&taking, (unsigned)request->threshold);
    }
    probe_close(taking.probe);
    free(taking.partners);
    free(taking.leaders);
    return taking.census;
}
