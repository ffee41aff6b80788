/* Placements of ranks in slots: the usual ones, what one costs, and how it can be improved. */
#include "cli/job.h"
#include "tools/tune/place.h"

#include <math.h>
#include <stdlib.h>

/* Flows that one improvement may look at: about a second, and the same on every machine. */
#define EFFORT 200000000
#define LEAST_GAIN 1e-9 /* so that rounding cannot pass for one */

struct placement placement_from(const struct traffic *traffic, const struct cluster *cluster,
                                const int *wished_host)
{
    const struct links *links = &cluster->links;
    struct placement placement = {traffic, cluster, job_alloc((size_t)traffic->ranks, sizeof(int)),
                                  job_alloc((size_t)cluster->slots, sizeof(int))};
    for (int slot = 0; slot < cluster->slots; slot++)
        placement.rank_in[slot] = NO_RANK;
    int *used = job_alloc((size_t)links->count, sizeof *used);
    bool *placed = job_alloc((size_t)traffic->ranks, sizeof *placed);
    /* Wishes first, so that a rank that must move displaces no other. */
    for (int may_move = 0; may_move <= 1; may_move++)
        for (int rank = 0; rank < traffic->ranks; rank++) {
            int host = wished_host[rank];
            if (placed[rank] || (!may_move && used[host] == links->hosts[host].ranks))
                continue;
            while (used[host] == links->hosts[host].ranks)
                host = (host + 1) % links->count;
            placement.slot_of[rank] = cluster->first_slot[host] + used[host]++;
            placement.rank_in[placement.slot_of[rank]] = rank;
            placed[rank] = true;
        }
    free(used);
    free(placed);
    return placement;
}

struct placement placement_in_blocks(const struct traffic *traffic, const struct cluster *cluster)
{
    return placement_from(traffic, cluster, cluster->host_of);
}

struct placement placement_round_robin(const struct traffic *traffic, const struct cluster *cluster)
{
    int *wished_host = job_alloc((size_t)traffic->ranks, sizeof *wished_host);
    for (int rank = 0; rank < traffic->ranks; rank++)
        wished_host[rank] = rank % cluster->links.count;
    struct placement placement = placement_from(traffic, cluster, wished_host);
    free(wished_host);
    return placement;
}

void placement_destroy(struct placement *placement)
{
    free(placement->slot_of);
    free(placement->rank_in);
}

static struct burden burden_of_rank(const struct placement *placement, int rank)
{
    const struct traffic *traffic = placement->traffic;
    struct burden burden = {0};
    int here = host_of_rank(placement, rank);
    for (size_t i = traffic->first[rank]; i < traffic->first[rank + 1]; i++) {
        const struct flow *flow = &traffic->flows[i];
        int there = host_of_rank(placement, flow->peer);
        if (there != here) {
            burden.seconds += seconds_on(link_at(&placement->cluster->links, here, there), flow);
            burden.bytes += flow->bytes;
        }
    }
    return burden;
}

struct burden burden_of(const struct placement *placement)
{
    const struct cluster *cluster = placement->cluster;
    double *of_host = job_alloc((size_t)cluster->links.count, sizeof *of_host);
    struct burden all = {0};
    for (int rank = 0; rank < placement->traffic->ranks; rank++) {
        struct burden one = burden_of_rank(placement, rank);
        int host = host_of_rank(placement, rank);
        all.seconds += one.seconds / 2;
        all.bytes += one.bytes / 2;
        of_host[host] += one.seconds;
        all.busiest = fmax(all.busiest, of_host[host]);
        all.on_slow_hosts += cluster->computes_slowly[host];
    }
    free(of_host);
    return all;
}

struct search {
    struct placement *placement;
    long effort_left;
    bool gained;
};

static double seconds_of_slots(struct search *search, int first, int count)
{
    const struct placement *placement = search->placement;
    const size_t *first_flow = placement->traffic->first;
    double seconds = 0;
    search->effort_left -= count;
    for (const int *rank = placement->rank_in + first; count > 0; count--, rank++)
        if (*rank != NO_RANK) {
            seconds += burden_of_rank(placement, *rank).seconds;
            search->effort_left -= (long)(first_flow[*rank + 1] - first_flow[*rank]);
        }
    return seconds;
}

static void seat(struct placement *placement, int rank, int slot)
{
    placement->rank_in[slot] = rank;
    if (rank != NO_RANK)
        placement->slot_of[rank] = slot;
}

static void exchange(struct placement *placement, int a, int b, int count)
{
    for (int i = 0; i < count; i++) {
        int displaced = placement->rank_in[a + i];
        seat(placement, placement->rank_in[b + i], a + i);
        seat(placement, displaced, b + i);
    }
}

/* Flows among the exchanged ranks count twice, which is harmless: the exchange keeps their cost. */
static void try_exchange(struct search *search, int a, int b, int count)
{
    if (search->effort_left <= 0)
        return;
    double before = seconds_of_slots(search, a, count) + seconds_of_slots(search, b, count);
    exchange(search->placement, a, b, count);
    double after = seconds_of_slots(search, a, count) + seconds_of_slots(search, b, count);
    if (after < before * (1 - LEAST_GAIN))
        search->gained = true;
    else
        exchange(search->placement, a, b, count);
}

/* Scotch takes a slow link to have a way round it, so only this moves traffic off one. */
static void exchange_hosts(struct search *search)
{
    const struct cluster *cluster = search->placement->cluster;
    const struct host *hosts = cluster->links.hosts;
    for (int a = 0; a < cluster->links.count; a++)
        for (int b = a + 1; b < cluster->links.count; b++)
            if (hosts[a].ranks == hosts[b].ranks)
                try_exchange(search, cluster->first_slot[a], cluster->first_slot[b],
                             hosts[a].ranks);
}

static void move_towards_peers(struct search *search, int rank)
{
    const struct placement *placement = search->placement;
    const struct traffic *traffic = placement->traffic;
    const struct cluster *cluster = placement->cluster;
    for (size_t i = traffic->first[rank]; i < traffic->first[rank + 1]; i++) {
        int host = host_of_rank(placement, traffic->flows[i].peer);
        int end = cluster->first_slot[host] + cluster->links.hosts[host].ranks;
        for (int slot = cluster->first_slot[host];
             slot < end && host != host_of_rank(placement, rank) && search->effort_left > 0; slot++)
            try_exchange(search, placement->slot_of[rank], slot, 1);
    }
}

/* Lowers the sum of the seconds, perhaps at the cost of the busiest host. */
static void improve(struct placement *placement)
{
    struct search search = {placement, EFFORT, true};
    while (search.gained && search.effort_left > 0) {
        search.gained = false;
        exchange_hosts(&search);
        for (int rank = 0; rank < placement->traffic->ranks; rank++)
            move_towards_peers(&search, rank);
    }
}

/* The busiest host sets the pace, and the mean host stands for the cables that hosts share. */
static double score(const struct placement *placement, struct burden burden)
{
    return burden.busiest + 2 * burden.seconds / placement->cluster->links.count;
}

static void keep_if_best(struct contest *contest, const struct placement *rival)
{
    struct burden burden = burden_of(rival), limit = contest->limit;
    if (burden.seconds > limit.seconds || burden.busiest > limit.busiest ||
        burden.on_slow_hosts > limit.on_slow_hosts ||
        (contest->won && score(rival, burden) >= score(rival, burden_of(&contest->best))))
        return;
    int *hosts = job_alloc((size_t)rival->traffic->ranks, sizeof *hosts);
    for (int rank = 0; rank < rival->traffic->ranks; rank++)
        hosts[rank] = host_of_rank(rival, rank);
    placement_destroy(&contest->best);
    contest->best = placement_from(rival->traffic, rival->cluster, hosts);
    contest->won = true;
    free(hosts);
}

void contest_enter(struct contest *contest, struct placement rival)
{
    keep_if_best(contest, &rival);
    improve(&rival);
    keep_if_best(contest, &rival);
    placement_destroy(&rival);
}
