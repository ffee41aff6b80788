/*
 * If every vertex is as far as its parent and an edge from it together, and parents lead to the
 * root, each distance is that of a path. If also no edge offers a shorter one, they are the
 * shortest. The sums are those that the search made, so the comparisons are exact.
 */
#include "examples/bfs/validate_paths.h"

#include <math.h>
#include <stdlib.h>

enum { BAD_ROOT, HALF_REACHED, NO_SUCH_EDGE, CYCLE, EDGE_LEAVES, EDGE_IS_SHORTER };

static const char *const FAULTS[] = {
    [BAD_ROOT] = "the root is not its own parent at distance 0",
    [HALF_REACHED] = "a vertex has only one of a parent and a distance",
    [NO_SUCH_EDGE] = "no input edge from a vertex's parent gives its distance",
    [CYCLE] = "the parents form a cycle",
    [EDGE_LEAVES] = "the tree does not cover the root's component",
    [EDGE_IS_SHORTER] = "an input edge makes a path shorter",
};

#define GROUNDED NO_VERTEX

typedef struct audit {
    const graph_t *graph;
    const path_end_t *paths;
    uint64_t *is_explained; /* a bit for each vertex: an edge from its parent gives its distance */
    /* Parents form no cycle while distances fall. So only an ancestor as far away is in doubt. */
    vertex_t *ancestors;
    am_id_t claim, reply, question, answer;
    unsigned faults;
    uint64_t edges_reached;
} audit_t;

/* An edge, with the distance of its far end. */
typedef struct claim {
    link_t link;
    double weight, far;
    bool is_parent_of_far;
} claim_t;

static inline void judge(audit_t *audit, claim_t claim)
{
    vertex_t index = claim.link.here - audit->graph->first;
    path_end_t near = audit->paths[index];
    if (claim.far + claim.weight < near.distance)
        audit->faults |= 1U << (near.distance == INFINITY ? EDGE_LEAVES : EDGE_IS_SHORTER);
    if (near.parent == claim.link.there && claim.far + claim.weight == near.distance) {
        bit_set(audit->is_explained, index);
        audit->ancestors[index] = claim.far == near.distance ? near.parent : GROUNDED;
    }
}

/* Turns an edge round, for the owner of its other end. */
static inline claim_t make_claim(const audit_t *audit, link_t link, double weight)
{
    const path_end_t *path = &audit->paths[link.here - audit->graph->first];
    return (claim_t){{link.there, link.here}, weight, path->distance, path->parent == link.there};
}

static void send_to(const audit_t *audit, vertex_t vertex, am_id_t id, const void *data,
                    size_t size)
{
    const graph_t *graph = audit->graph;
    must(am_send(graph->job->am, graph_owner(graph, vertex), id, data, size, AM_RELAY));
}

static void on_replies(am_t *am, const am_msg_t *msg, void *audit)
{
    (void)am;
    for (size_t i = 0; i < msg->count; i++)
        judge(audit, ((const claim_t *)msg->data)[i]);
}

/* The far end gets the edge back only if it has something to judge. */
static void on_claims(am_t *am, const am_msg_t *msg, void *user)
{
    (void)am;
    audit_t *audit = user;
    const claim_t *claims = msg->data;
    for (size_t i = 0; i < msg->count; i++) {
        if (i + PREFETCH_DISTANCE < msg->count)
            __builtin_prefetch(
                &audit->paths[claims[i + PREFETCH_DISTANCE].link.here - audit->graph->first]);
        judge(audit, claims[i]);
        claim_t reply = make_claim(audit, claims[i].link, claims[i].weight);
        if (claims[i].is_parent_of_far || reply.far + reply.weight < claims[i].far)
            send_to(audit, reply.link.here, audit->reply, &reply, sizeof reply);
    }
}

static void check_edges(audit_t *audit, const link_list_t *list)
{
    for (size_t i = 0; i < list->count; i++) {
        if (i + PREFETCH_DISTANCE < list->count)
            __builtin_prefetch(
                &audit->paths[list->links[i + PREFETCH_DISTANCE].here - audit->graph->first]);
        claim_t claim = make_claim(audit, list->links[i], list->weights[i]);
        audit->edges_reached += claim.far < INFINITY;
        send_to(audit, claim.link.here, audit->claim, &claim, sizeof claim);
    }
}

static void check_vertices(audit_t *audit, vertex_t root)
{
    for (vertex_t index = 0; index < audit->graph->owned; index++) {
        path_end_t path = audit->paths[index];
        if (audit->graph->first + index == root)
            audit->faults |= (unsigned)(path.parent != root || path.distance != 0) << BAD_ROOT;
        else if ((path.parent == NO_VERTEX) != (path.distance == INFINITY))
            audit->faults |= 1U << HALF_REACHED;
        else if (path.parent != NO_VERTEX && !bit_test(audit->is_explained, index))
            audit->faults |= 1U << NO_SUCH_EDGE;
    }
}

/* ---- Cycles of edges that weigh nothing. In a question, there asks for here's ancestor. ---- */

static void on_questions(am_t *am, const am_msg_t *msg, void *user)
{
    (void)am;
    const audit_t *audit = user;
    for (const link_t *link = msg->data, *end = link + msg->count; link < end; link++) {
        link_t answer = {link->there, audit->ancestors[link->here - audit->graph->first]};
        send_to(audit, answer.here, audit->answer, &answer, sizeof answer);
    }
}

static void on_answers(am_t *am, const am_msg_t *msg, void *user)
{
    (void)am;
    audit_t *audit = user;
    for (const link_t *link = msg->data, *end = link + msg->count; link < end; link++)
        audit->ancestors[link->here - audit->graph->first] = link->there;
}

/* Each round at least doubles how far a vertex has climbed. */
static bool has_cycle(audit_t *audit)
{
    const graph_t *graph = audit->graph;
    for (uint64_t climbed = 1; climbed <= 4 * graph->total_vertices; climbed *= 2) {
        bool asked = false;
        for (vertex_t index = 0; index < graph->owned; index++) {
            link_t question = {audit->ancestors[index], graph->first + index};
            asked |= question.here != GROUNDED;
            if (question.here != GROUNDED)
                send_to(audit, question.here, audit->question, &question, sizeof question);
        }
        must(am_quiesce(graph->job->am));
        if (!job_reduce(graph->job, asked, AM_OR))
            return false;
    }
    return true;
}

verdict_t validator_check_paths(const validator_t *validator, const path_end_t *paths,
                                vertex_t root)
{
    const graph_t *graph = validator->graph;
    const job_t *job = graph->job;
    audit_t audit = {graph,
                     paths,
                     job_alloc(graph_words(graph), sizeof *audit.is_explained),
                     job_alloc(graph->owned, sizeof *audit.ancestors),
                     .claim = job_serve(job, "sssp.claim", on_claims, &audit),
                     .reply = job_serve(job, "sssp.reply", on_replies, &audit),
                     .question = job_serve(job, "sssp.question", on_questions, &audit),
                     .answer = job_serve(job, "sssp.answer", on_answers, &audit)};
    for (vertex_t index = 0; index < graph->owned; index++)
        audit.ancestors[index] = GROUNDED;
    must(am_barrier(job->am));
    check_edges(&audit, &validator->inner);
    check_edges(&audit, &validator->crossing);
    must(am_quiesce(job->am));
    check_vertices(&audit, root);
    audit.faults |= (unsigned)has_cycle(&audit) << CYCLE;
    job_unserve(job, "sssp.claim");
    job_unserve(job, "sssp.reply");
    job_unserve(job, "sssp.question");
    job_unserve(job, "sssp.answer");
    free(audit.is_explained);
    free(audit.ancestors);
    uint64_t faults = job_reduce(job, audit.faults, AM_OR);
    return (verdict_t){faults ? FAULTS[__builtin_ctzll(faults)] : NULL,
                       job_reduce(job, audit.edges_reached, AM_SUM)};
}
