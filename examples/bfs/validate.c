/*
 * Each rank keeps a share of the input edges and sees only its own part of the tree. For an edge
 * that crosses ranks, it sends what it knows of its end to the owner of the other, who judges.
 *
 * If every parent is a neighbour one level up, parents lead to the root without a cycle. If also
 * no edge spans two levels or leaves the tree, the depths are the shortest and nothing is missed.
 */
#include "examples/bfs/validate.h"

#include <stdlib.h>
#include <string.h>

enum { BAD_ROOT, HALF_REACHED, NO_SUCH_EDGE, BAD_PARENT_DEPTH, EDGE_LEAVES, EDGE_SKIPS, BAD_COUNT };

static const char *const FAULTS[] = {
    [BAD_ROOT] = "the root is not its own parent at depth 0",
    [HALF_REACHED] = "a vertex has only one of a parent and a depth",
    [NO_SUCH_EDGE] = "a vertex and its parent are not joined by an input edge",
    [BAD_PARENT_DEPTH] = "a vertex is not one level below its parent",
    [EDGE_LEAVES] = "the tree does not cover the root's component",
    [EDGE_SKIPS] = "an input edge spans more than one level",
    [BAD_COUNT] = "the level sizes do not match the tree",
};

/* An edge, with the tree's node at its far end. */
typedef struct claim {
    link_t link;
    tree_node_t far;
} claim_t;

static inline void judge(validator_t *validator, link_t link, tree_node_t far)
{
    vertex_t index = link.here - validator->graph->first;
    tree_node_t near = validator->tree[index];
    /* In 64 bits, NO_DEPTH is far from every real depth. */
    int64_t rise = (int64_t)far.depth - (int64_t)near.depth;
    validator->edges_reached += near.depth != NO_DEPTH;
    if (rise < -1 || rise > 1)
        validator->faults |=
            1U << (near.depth == NO_DEPTH || far.depth == NO_DEPTH ? EDGE_LEAVES : EDGE_SKIPS);
    if (near.parent == link.there) {
        bit_set(validator->parent_is_neighbour, index);
        validator->faults |= (unsigned)(rise != -1) << BAD_PARENT_DEPTH;
    }
    validator->faults |= (unsigned)((far.parent == link.here) & (rise != 1)) << BAD_PARENT_DEPTH;
}

static void on_claims(am_t *am, const am_msg_t *msg, void *user)
{
    (void)am;
    validator_t *validator = user;
    const claim_t *claims = msg->data;
    vertex_t first = validator->graph->first;
    for (size_t i = 0; i < msg->count; i++) {
        if (i + PREFETCH_DISTANCE < msg->count)
            __builtin_prefetch(&validator->tree[claims[i + PREFETCH_DISTANCE].link.here - first]);
        judge(validator, claims[i].link, claims[i].far);
    }
}

/* Turns the list's i-th edge round, for the owner of its other end. */
static inline claim_t make_claim(validator_t *validator, const link_list_t *list, size_t i)
{
    vertex_t first = validator->graph->first;
    if (i + PREFETCH_DISTANCE < list->count)
        __builtin_prefetch(&validator->tree[list->links[i + PREFETCH_DISTANCE].here - first]);
    link_t link = list->links[i];
    tree_node_t node = validator->tree[link.here - first];
    if (node.parent == link.there)
        bit_set(validator->parent_is_neighbour, link.here - first);
    return (claim_t){{link.there, link.here}, node};
}

static void check_edges(validator_t *validator)
{
    const graph_t *graph = validator->graph;
    for (size_t i = 0; i < validator->inner.count; i++) {
        claim_t claim = make_claim(validator, &validator->inner, i);
        judge(validator, claim.link, claim.far);
    }
    for (size_t i = 0; i < validator->crossing.count; i++) {
        claim_t claim = make_claim(validator, &validator->crossing, i);
        must(am_send(graph->job->am, graph_owner(graph, claim.link.here), validator->id, &claim,
                     sizeof claim, AM_RELAY));
    }
    must(am_quiesce(graph->job->am));
}

static void check_vertices(validator_t *validator, const search_t *search, vertex_t root)
{
    const graph_t *graph = validator->graph;
    uint64_t *sizes = job_alloc(search->levels, sizeof *sizes);
    for (vertex_t index = 0; index < graph->owned; index++) {
        tree_node_t node = validator->tree[index];
        if (graph->first + index == root)
            validator->faults |= (unsigned)(node.parent != root || node.depth != 0) << BAD_ROOT;
        else if ((node.parent == NO_VERTEX) != (node.depth == NO_DEPTH))
            validator->faults |= 1U << HALF_REACHED;
        else if (node.parent != NO_VERTEX && !bit_test(validator->parent_is_neighbour, index))
            validator->faults |= 1U << NO_SUCH_EDGE;
        if (node.depth < search->levels)
            sizes[node.depth]++;
        else if (node.depth != NO_DEPTH)
            validator->faults |= 1U << BAD_COUNT;
    }
    must(am_allreduce(graph->job->am, NULL, sizes, sizes, search->levels, AM_UINT64, AM_SUM, NULL));
    if (memcmp(sizes, search->level_sizes, search->levels * sizeof *sizes) != 0)
        validator->faults |= 1U << BAD_COUNT;
    free(sizes);
}

verdict_t validator_check(validator_t *validator, const search_t *search, vertex_t root)
{
    const job_t *job = validator->graph->job;
    validator->tree = search->tree;
    validator->faults = 0;
    validator->edges_reached = 0;
    memset(validator->parent_is_neighbour, 0, validator->graph->stride / 8);
    must(am_barrier(job->am));
    check_edges(validator);
    check_vertices(validator, search, root);
    uint64_t faults = job_reduce(job, validator->faults, AM_OR);
    return (verdict_t){faults ? FAULTS[__builtin_ctzll(faults)] : NULL,
                       job_reduce(job, validator->edges_reached, AM_SUM)};
}

static void keep_links(void *user, const link_t *links, const double *weights, size_t count)
{
    validator_t *validator = user;
    link_list_t *lists[] = {&validator->crossing, &validator->inner};
    for (size_t i = 0; i < count; i++) {
        link_list_t *list = lists[graph_owns(validator->graph, links[i].there)];
        if (list->count == list->capacity) {
            list->capacity += list->capacity / 4 + 1024;
            list->links = job_resize(list->links, list->capacity, sizeof *list->links);
            if (weights)
                list->weights = job_resize(list->weights, list->capacity, sizeof *weights);
        }
        if (weights)
            list->weights[list->count] = weights[i];
        list->links[list->count++] = links[i];
    }
}

void validator_create(validator_t *validator, const graph_t *graph, const edge_list_t *list)
{
    *validator = (validator_t){
        .graph = graph,
        .parent_is_neighbour = job_alloc(graph_words(graph), sizeof(uint64_t)),
        .id = job_serve(graph->job, "bfs.claim", on_claims, validator),
    };
    graph_translate(graph, list, keep_links, validator);
}

void validator_free(validator_t *validator)
{
    job_unserve(validator->graph->job, "bfs.claim");
    free(validator->inner.links);
    free(validator->inner.weights);
    free(validator->crossing.links);
    free(validator->crossing.weights);
    free(validator->parent_is_neighbour);
}
