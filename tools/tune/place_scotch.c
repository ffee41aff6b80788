/* The calls to Scotch: ranks onto hosts, and each host's ranks onto its slots. */
#include "cli/job.h"
#include "tools/tune/place.h"

#include <err.h>
#include <math.h>
#include <scotch.h>
#include <stdlib.h>

/* Scotch's integers may have 32 bits, and must hold the sum of weight times distance. */
enum { ALL_WEIGHT = 5000000, NEAREST = 4, FARTHEST = 100 };
/* Scotch draws random numbers, and a small job is worth several draws. */
enum { MOST_TRIES = 16, SIZE_FOR_ONE_TRY = 20000 };
#define IMBALANCE 0.001

struct graph {
    SCOTCH_Graph scotch;
    SCOTCH_Num *first, *sizes, *peers, *weights;
    SCOTCH_Num vertices, arcs;
};

static void require(int status, const char *what)
{
    if (status != 0)
        errx(EXIT_RUN_FAILED, "Scotch could not %s", what);
}

static void graph_begin(struct graph *graph, size_t vertices, size_t most_arcs)
{
    *graph = (struct graph){.first = job_alloc(vertices + 1, sizeof(SCOTCH_Num)),
                            .sizes = job_alloc(vertices, sizeof(SCOTCH_Num)),
                            .peers = job_alloc(most_arcs, sizeof(SCOTCH_Num)),
                            .weights = job_alloc(most_arcs, sizeof(SCOTCH_Num))};
}

static void add_arc(struct graph *graph, int peer, double weight)
{
    graph->peers[graph->arcs] = peer;
    graph->weights[graph->arcs] = (SCOTCH_Num)lround(weight);
    graph->arcs += graph->weights[graph->arcs] > 0;
}

static void end_vertex(struct graph *graph, int size)
{
    graph->sizes[graph->vertices++] = size;
    graph->first[graph->vertices] = graph->arcs;
}

static void graph_end(struct graph *graph)
{
    require(SCOTCH_graphInit(&graph->scotch), "start; scotch.h may not be this libscotch's");
    require(SCOTCH_graphBuild(&graph->scotch, 0, graph->vertices, graph->first, NULL, graph->sizes,
                              NULL, graph->arcs, graph->peers, graph->weights),
            "build a graph");
}

static void graph_destroy(struct graph *graph)
{
    SCOTCH_graphExit(&graph->scotch);
    free(graph->first);
    free(graph->sizes);
    free(graph->peers);
    free(graph->weights);
}

/* A vertex for each of some slots. An empty slot is a vertex too, so that ranks can crowd. */
static void graph_of_slots(struct graph *graph, const struct placement *placement, int first,
                           int count)
{
    const struct traffic *traffic = placement->traffic;
    const struct link *typical = &placement->cluster->typical;
    const int *ranks = placement->rank_in + first;
    size_t arcs = 0;
    for (int i = 0; i < count; i++)
        if (ranks[i] != NO_RANK)
            arcs += traffic->first[ranks[i] + 1] - traffic->first[ranks[i]];
    graph_begin(graph, (size_t)count, arcs);
    for (int i = 0; i < count; i++) {
        size_t end = ranks[i] == NO_RANK ? 0 : traffic->first[ranks[i] + 1];
        for (size_t at = end ? traffic->first[ranks[i]] : 0; at < end; at++) {
            const struct flow *flow = &traffic->flows[at];
            int peer = placement->slot_of[flow->peer] - first;
            if (peer >= 0 && peer < count)
                add_arc(graph, peer,
                        ALL_WEIGHT * seconds_on(typical, flow) /
                            seconds_on(typical, &traffic->total));
        }
        end_vertex(graph, 1);
    }
    graph_end(graph);
}

/* Hosts are as far apart as this program's traffic would take between them. */
static void graph_of_hosts(struct graph *graph, const struct links *links, const struct flow *total)
{
    double least = INFINITY;
    for (int a = 0; a < links->count; a++)
        for (int b = 0; b < a; b++)
            least = fmin(least, seconds_on(link_at(links, a, b), total));
    graph_begin(graph, (size_t)links->count, (size_t)links->count * (size_t)links->count);
    for (int a = 0; a < links->count; a++) {
        for (int b = 0; b < links->count; b++)
            if (b != a)
                add_arc(graph, b,
                        fmin(FARTHEST, NEAREST * seconds_on(link_at(links, a, b), total) / least));
        end_vertex(graph, links->hosts[a].ranks);
    }
    graph_end(graph);
}

/* Returns each slot's part. */
static SCOTCH_Num *map_slots(const struct placement *placement, int first, int count,
                             const SCOTCH_Arch *target, SCOTCH_Num flags)
{
    struct graph graph;
    graph_of_slots(&graph, placement, first, count);
    SCOTCH_Num *parts = job_alloc((size_t)count, sizeof *parts);
    SCOTCH_Strat strategy;
    SCOTCH_stratInit(&strategy);
    require(SCOTCH_stratGraphMapBuild(&strategy, flags | SCOTCH_STRATBALANCE,
                                      SCOTCH_archSize(target), IMBALANCE),
            "build a strategy");
    require(SCOTCH_graphMap(&graph.scotch, target, &strategy, parts), "map the ranks");
    SCOTCH_stratExit(&strategy);
    graph_destroy(&graph);
    return parts;
}

static struct placement map_onto_hosts(const struct placement *start, const SCOTCH_Arch *target)
{
    const struct traffic *traffic = start->traffic;
    SCOTCH_Num *parts = map_slots(start, 0, start->cluster->slots, target, SCOTCH_STRATQUALITY);
    int *wished_host = job_alloc((size_t)traffic->ranks, sizeof *wished_host);
    for (int rank = 0; rank < traffic->ranks; rank++)
        wished_host[rank] = (int)parts[start->slot_of[rank]];
    struct placement placement = placement_from(traffic, start->cluster, wished_host);
    free(wished_host);
    free(parts);
    return placement;
}

void placement_try_scotch(struct placement *best)
{
    const struct traffic *traffic = best->traffic;
    const struct cluster *cluster = best->cluster;
    if (cluster->links.count == 1)
        return;
    struct graph hosts;
    graph_of_hosts(&hosts, &cluster->links, &traffic->total);
    SCOTCH_Arch target;
    SCOTCH_Strat halving;
    SCOTCH_archInit(&target);
    SCOTCH_stratInit(&halving);
    SCOTCH_randomReset();
    require(SCOTCH_archBuild0(&target, &hosts.scotch, 0, NULL, &halving), "describe the hosts");
    size_t size = (size_t)cluster->slots + traffic->first[traffic->ranks];
    for (size_t tries = 0; tries < MOST_TRIES && tries * size < SIZE_FOR_ONE_TRY; tries++) {
        SCOTCH_randomSeed((SCOTCH_Num)tries + 1);
        SCOTCH_randomReset();
        struct placement rival = map_onto_hosts(best, &target);
        placement_improve(&rival);
        placement_keep_better(best, &rival);
    }
    SCOTCH_stratExit(&halving);
    SCOTCH_archExit(&target);
    graph_destroy(&hosts);
}

struct seat {
    int part, rank;
};

static int by_part(const void *a, const void *b)
{
    const struct seat *one = a, *other = b;
    return one->part != other->part ? one->part - other->part : one->rank - other->rank;
}

/* Returns how many ranks the host has. */
static int close_up(struct placement *placement, int first, int slots)
{
    int count = 0;
    for (int slot = first; slot < first + slots; slot++) {
        int rank = placement->rank_in[slot];
        placement->rank_in[slot] = NO_RANK;
        if (rank != NO_RANK) {
            placement->slot_of[rank] = first + count++;
            placement->rank_in[placement->slot_of[rank]] = rank;
        }
    }
    return count;
}

/* Halving again and again keeps partners within one half, one quarter and so on, as caches are. */
static void order_host(struct placement *placement, int first, int count)
{
    SCOTCH_Arch target;
    SCOTCH_archInit(&target);
    require(SCOTCH_archCmplt(&target, count), "describe a host");
    SCOTCH_Num *parts = map_slots(placement, first, count, &target, SCOTCH_STRATRECURSIVE);
    struct seat *seats = job_alloc((size_t)count, sizeof *seats);
    for (int i = 0; i < count; i++)
        seats[i] = (struct seat){(int)parts[i], placement->rank_in[first + i]};
    qsort(seats, (size_t)count, sizeof *seats, by_part);
    for (int i = 0; i < count; i++) {
        placement->rank_in[first + i] = seats[i].rank;
        placement->slot_of[seats[i].rank] = first + i;
    }
    free(seats);
    free(parts);
    SCOTCH_archExit(&target);
}

void placement_order_slots(struct placement *placement)
{
    const struct cluster *cluster = placement->cluster;
    SCOTCH_randomReset();
    for (int host = 0; host < cluster->links.count; host++) {
        int first = cluster->first_slot[host];
        int count = close_up(placement, first, cluster->links.hosts[host].ranks);
        if (count > 2)
            order_host(placement, first, count);
    }
}
