/* The calls to Scotch: it maps the graph of ranks onto the graph of hosts. */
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

/* An empty slot is a vertex too, so that ranks can crowd. They follow the ranks' vertices. */
static void graph_of_ranks(struct graph *graph, const struct traffic *traffic,
                           const struct cluster *cluster)
{
    double all = seconds_on(&cluster->typical, &traffic->total);
    graph_begin(graph, (size_t)cluster->slots, traffic->first[traffic->ranks]);
    for (int rank = 0; rank < traffic->ranks; rank++) {
        for (size_t at = traffic->first[rank]; at < traffic->first[rank + 1]; at++)
            add_arc(graph, traffic->flows[at].peer,
                    ALL_WEIGHT * seconds_on(&cluster->typical, &traffic->flows[at]) / all);
        end_vertex(graph, 1);
    }
    while (graph->vertices < cluster->slots)
        end_vertex(graph, 1);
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

static struct placement map_onto_hosts(const struct contest *contest, struct graph *ranks,
                                       const SCOTCH_Arch *target)
{
    const struct traffic *traffic = contest->best.traffic;
    SCOTCH_Num *parts = job_alloc((size_t)ranks->vertices, sizeof *parts);
    SCOTCH_Strat strategy;
    SCOTCH_stratInit(&strategy);
    require(SCOTCH_stratGraphMapBuild(&strategy, SCOTCH_STRATQUALITY | SCOTCH_STRATBALANCE,
                                      SCOTCH_archSize(target), IMBALANCE),
            "build a strategy");
    require(SCOTCH_graphMap(&ranks->scotch, target, &strategy, parts), "map the ranks");
    SCOTCH_stratExit(&strategy);
    int *wished_host = job_alloc((size_t)traffic->ranks, sizeof *wished_host);
    for (int rank = 0; rank < traffic->ranks; rank++)
        wished_host[rank] = (int)parts[rank];
    struct placement placement = placement_from(traffic, contest->best.cluster, wished_host);
    free(wished_host);
    free(parts);
    return placement;
}

void contest_enter_scotch(struct contest *contest)
{
    const struct traffic *traffic = contest->best.traffic;
    const struct cluster *cluster = contest->best.cluster;
    struct graph ranks, hosts;
    graph_of_ranks(&ranks, traffic, cluster);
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
        contest_enter(contest, map_onto_hosts(contest, &ranks, &target));
    }
    SCOTCH_stratExit(&halving);
    SCOTCH_archExit(&target);
    graph_destroy(&hosts);
    graph_destroy(&ranks);
}
