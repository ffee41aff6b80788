/*
 * Delta-stepping. Within a bucket of distances, ranks scan vertices and send offers of shorter
 * paths with no step in common, until am_quiesce_start finds them all idle.
 *
 * In a graph with hubs, nearly all arcs lead to vertices that are settled long before. So an arc
 * waits for the bucket in which it ends. Once few arcs are left unsettled, their vertices pull:
 * they ask their neighbours for offers, and the arcs that wait are never looked at. Chakaravarthy,
 * Checconi, Petrini and Sabharwal also choose between pushing and pulling.
 */
#include "examples/bfs/sssp.h"

#include <math.h>
#include <stdlib.h>

enum {
    ARCS_PER_POLL = 2048,
    GROUP_SIZE = 64,
    SCANS_PER_ARC = 8, /* more shows that the buckets are too wide for these weights */
    NARROWING = 16,
    PULL_RATIO = 5,    /* pull once the waiting arcs are so many times the unsettled ones */
    EARLY_RATIO = 256, /* the floor for pulling lies above vertices with this share of the arcs */
};

/* A path to vertex by way of parent. In a request, distance is only the arc's weight. */
typedef struct offer {
    double distance;
    vertex_t vertex, parent;
} offer_t;

static inline void enqueue(sssp_t *sssp, vertex_t index)
{
    path_end_t *path = &sssp->paths[index];
    if (!path->is_in_bucket)
        sssp->bucket[sssp->bucket_count++] = index;
    if (!path->is_queued)
        sssp->queue[sssp->queue_end++ & sssp->queue_mask] = index;
    path->is_in_bucket = path->is_queued = true;
}

static inline void take_offer(sssp_t *sssp, offer_t offer)
{
    vertex_t index = offer.vertex - sssp->graph->first;
    path_end_t *path = &sssp->paths[index];
    if (offer.distance >= path->distance)
        return;
    path->distance = offer.distance;
    path->parent = offer.parent;
    if (sssp->has_pulled && !path->is_wanted)
        return;
    if (offer.distance >= sssp->bucket_end) {
        if (sssp->has_pulled)
            heap_add(&sssp->heap, (heap_entry_t){offer.distance, index});
        return;
    }
    sssp->scans[index].done = 0;
    enqueue(sssp, index);
}

/* To this rank too: its handler fetches memory for many at once, which a call here could not. */
static inline void send(sssp_t *sssp, vertex_t to, am_id_t id, offer_t offer)
{
    const job_t *job = sssp->graph->job;
    int owner = graph_owner(sssp->graph, to);
    sssp->messages_sent += owner != job->rank;
    must(am_send(job->am, owner, id, &offer, sizeof offer, AM_RELAY));
}

static inline void make_offer(sssp_t *sssp, offer_t offer)
{
    send(sssp, offer.vertex, sssp->offer_id, offer);
}

static void on_offers(am_t *am, const am_msg_t *msg, void *user)
{
    sssp_t *sssp = user;
    const offer_t *offers = msg->data;
    for (size_t i = 0; i < msg->count; i++) {
        if (i + PREFETCH_DISTANCE < msg->count)
            __builtin_prefetch(
                &sssp->paths[offers[i + PREFETCH_DISTANCE].vertex - sssp->graph->first]);
        take_offer(sssp, offers[i]);
    }
    if (sssp->queue_start != sssp->queue_end && !sssp->work.pending)
        must(am_counter_add(am, &sssp->work, 1));
}

/* ---- Pushing ---- */

static inline void relax(sssp_t *sssp, vertex_t index, size_t from, size_t to)
{
    const graph_t *graph = sssp->graph;
    const arc_t *row = graph->arcs + graph->arc_start[index];
    double distance = sssp->paths[index].distance;
    for (size_t at = from; at < to; at++)
        make_offer(sssp, (offer_t){distance + row[at].weight, row[at].to, graph->first + index});
}

/* Relaxes the vertex's further arcs that end below the limit, and returns their number. */
static size_t scan(sssp_t *sssp, vertex_t index, double limit)
{
    const graph_t *graph = sssp->graph;
    const arc_t *row = graph->arcs + graph->arc_start[index];
    size_t count = graph_arcs(graph, index), from = sssp->scans[index].done, to = from;
    double distance = sssp->paths[index].distance;
    while (to < count && distance + row[to].weight < limit)
        to++;
    /* First, since a send may run a handler that shortens this very path. */
    sssp->scans[index] = (scan_t){to, .next = to < count ? distance + row[to].weight : INFINITY};
    if (sssp->paths[index].is_settled)
        sssp->outlook.waiting_arcs -= (double)(to - from);
    relax(sssp, index, from, to);
    return to - from;
}

static size_t scan_wanted(sssp_t *sssp, vertex_t index)
{
    const arc_t *row = sssp->graph->arcs + sssp->graph->arc_start[index];
    size_t count = graph_arcs(sssp->graph, index), to = 0;
    while (to < count && row[to].weight <= sssp->scans[index].heaviest)
        to++;
    relax(sssp, index, 0, to);
    return to;
}

/* Takes a group from the queue, and asks for all its memory before any is needed. */
static size_t take_group(sssp_t *sssp, vertex_t *group)
{
    const graph_t *graph = sssp->graph;
    size_t count = 0;
    for (; count < GROUP_SIZE && sssp->queue_start != sssp->queue_end; count++) {
        vertex_t index = group[count] = sssp->queue[sssp->queue_start++ & sssp->queue_mask];
        __builtin_prefetch(&graph->arc_start[index]);
        __builtin_prefetch(&sssp->scans[index]);
        __builtin_prefetch(&sssp->paths[index]);
    }
    for (size_t i = 0; i < count; i++) {
        const arc_t *next = &graph->arcs[graph->arc_start[group[i]] + sssp->scans[group[i]].done];
        __builtin_prefetch(next);
        __builtin_prefetch((const char *)next + 48);
    }
    return count;
}

static void scan_a_while(sssp_t *sssp)
{
    vertex_t group[GROUP_SIZE];
    for (size_t arcs = 0, count; arcs < ARCS_PER_POLL && (count = take_group(sssp, group));) {
        for (size_t i = 0; i < count; i++) {
            sssp->paths[group[i]].is_queued = false;
            if (sssp->budget < 0)
                continue;
            size_t work = 1 + (sssp->has_pulled ? scan_wanted(sssp, group[i])
                                                : scan(sssp, group[i], sssp->bucket_end));
            sssp->budget -= (double)work;
            arcs += work;
        }
    }
}

static void enqueue_due(void *user, const heap_entry_t *entries, size_t count)
{
    sssp_t *sssp = user;
    for (size_t i = 0; i < count; i++) {
        if (i + PREFETCH_DISTANCE < count)
            __builtin_prefetch(&sssp->paths[entries[i + PREFETCH_DISTANCE].index]);
        if (!sssp->has_pulled || entries[i].distance == sssp->paths[entries[i].index].distance)
            enqueue(sssp, entries[i].index);
    }
}

static inline void count_unsettled(sssp_t *sssp, vertex_t index, double sign)
{
    double arcs = (double)graph_arcs(sssp->graph, index);
    sssp->outlook.unsettled_arcs += sign * arcs;
    sssp->outlook.branching += sign * arcs * arcs;
}

static void settle_bucket(sssp_t *sssp, double start)
{
    sssp->outlook.span = 0;
    sssp->outlook.gave_up = sssp->budget < 0;
    for (vertex_t i = 0; i < sssp->bucket_count; i++) {
        if (i + PREFETCH_DISTANCE < sssp->bucket_count) {
            vertex_t ahead = sssp->bucket[i + PREFETCH_DISTANCE];
            __builtin_prefetch(&sssp->paths[ahead]);
            __builtin_prefetch(&sssp->scans[ahead]);
            __builtin_prefetch(&sssp->graph->arc_start[ahead]);
        }
        vertex_t index = sssp->bucket[i];
        path_end_t *path = &sssp->paths[index];
        scan_t scan = sssp->scans[index];
        if (!path->is_settled)
            count_unsettled(sssp, index, -1);
        if (!path->is_settled && !sssp->has_pulled)
            sssp->outlook.waiting_arcs += (double)(graph_arcs(sssp->graph, index) - scan.done);
        if (path->distance - start > sssp->outlook.span)
            sssp->outlook.span = path->distance - start;
        path->is_settled = true;
        path->is_in_bucket = false;
        if (!sssp->has_pulled && scan.next < INFINITY && sssp->budget >= 0)
            heap_add(&sssp->heap, (heap_entry_t){scan.next, index});
    }
    sssp->bucket_count = 0;
}

static void empty_bucket(sssp_t *sssp, double start, double end)
{
    am_t *am = sssp->graph->job->am;
    am_counter_t idle = AM_COUNTER_INIT;
    sssp->buckets++;
    sssp->bucket_end = end;
    heap_take_below(&sssp->heap, end, enqueue_due, sssp);
    must(am_counter_add(am, &sssp->work, 1));
    must(am_quiesce_start(am, &sssp->work, &idle));
    while (idle.pending) {
        scan_a_while(sssp);
        bool has_work = sssp->queue_start != sssp->queue_end;
        if (!has_work && sssp->work.pending)
            must(am_counter_add(am, &sssp->work, -1));
        if (idle.pending)
            must(has_work ? am_poll(am) : am_wait(am, -1));
    }
    must(am_counter_wait(am, &idle)); /* for its status */
    settle_bucket(sssp, start);
}

/* ---- Pulling ---- */

/* From a vertex that is not settled, to one of this rank's. */
static inline void take_request(sssp_t *sssp, offer_t request)
{
    vertex_t index = request.parent - sssp->graph->first;
    path_end_t *path = &sssp->paths[index];
    if (path->is_settled) {
        request.distance += path->distance;
        make_offer(sssp, request);
    } else if (!path->is_wanted || request.distance > sssp->scans[index].heaviest) {
        path->is_wanted = true;
        sssp->scans[index] = (scan_t){0, .heaviest = request.distance};
    }
}

static void on_requests(am_t *am, const am_msg_t *msg, void *user)
{
    (void)am;
    sssp_t *sssp = user;
    const offer_t *requests = msg->data;
    for (size_t i = 0; i < msg->count; i++) {
        if (i + PREFETCH_DISTANCE < msg->count)
            __builtin_prefetch(
                &sssp->paths[requests[i + PREFETCH_DISTANCE].parent - sssp->graph->first]);
        take_request(sssp, requests[i]);
    }
}

/* Unsettled vertices ask along these of their arcs, where one from the floor would be shorter. */
static void request_offers(sssp_t *sssp, size_t from, size_t to, double floor)
{
    const graph_t *graph = sssp->graph;
    for (vertex_t index = 0; index < graph->owned; index++) {
        if (index + PREFETCH_DISTANCE < graph->owned)
            __builtin_prefetch(&graph->arcs[graph->arc_start[index + PREFETCH_DISTANCE] + from]);
        const path_end_t *path = &sssp->paths[index];
        const arc_t *row = graph->arcs + graph->arc_start[index];
        size_t count = path->is_settled ? 0 : graph_arcs(graph, index);
        for (size_t at = from; at < to && at < count && floor + row[at].weight < path->distance;
             at++) {
            send(sssp, row[at].to, sssp->request_id,
                 (offer_t){row[at].weight, graph->first + index, row[at].to});
        }
    }
    must(am_quiesce(graph->job->am));
}

/* Vertices nearer than the floor push all that they have left, which spares most requests. */
static void pull(sssp_t *sssp, double floor)
{
    const graph_t *graph = sssp->graph;
    for (vertex_t index = 0; index < graph->owned; index++)
        if (sssp->paths[index].distance < floor)
            scan(sssp, index, INFINITY);
    request_offers(sssp, 0, 1, floor); /* the lightest arc mostly rules out the others */
    request_offers(sssp, 1, SIZE_MAX, floor);

    sssp->has_pulled = true;
    sssp->outlook = (outlook_t){0};
    heap_reset(&sssp->heap, sssp->bucket_end);
    for (vertex_t index = 0; index < graph->owned; index++) {
        const path_end_t *path = &sssp->paths[index];
        if (!path->is_wanted)
            continue;
        count_unsettled(sssp, index, 1);
        if (path->distance < INFINITY)
            heap_add(&sssp->heap, (heap_entry_t){path->distance, index});
    }
}

/* ---- Buckets ---- */

static void combine_outlooks(void *out, const void *a, const void *b, size_t count, void *user)
{
    (void)count, (void)user;
    const outlook_t *one = a, *other = b;
    *(outlook_t *)out =
        (outlook_t){fmin(one->next, other->next),      one->unsettled_arcs + other->unsettled_arcs,
                    one->branching + other->branching, one->waiting_arcs + other->waiting_arcs,
                    fmax(one->span, other->span),      one->gave_up + other->gave_up};
}

/* No offer of the next bucket runs until this rank has left the allreduce. */
static outlook_t look_ahead(sssp_t *sssp)
{
    outlook_t all;
    sssp->outlook.next = heap_least(&sssp->heap);
    must(am_allreduce(sssp->graph->job->am, NULL, &sssp->outlook, &all, 1, AM_DOUBLE, sssp->combine,
                      NULL));
    return all;
}

/*
 * An arc leads to branching / total_arcs unsettled ones, of which less than one should end within
 * the bucket. So buckets widen as the hubs settle.
 */
static double end_of_bucket(const graph_t *graph, outlook_t outlook, double widest)
{
    double width = graph->median_weight * (double)graph->total_arcs / fmax(1, outlook.branching);
    return fmax(outlook.next + fmin(width, widest), nextafter(outlook.next, INFINITY));
}

static void reset(sssp_t *sssp)
{
    sssp->outlook = (outlook_t){0};
    for (vertex_t index = 0; index < sssp->graph->owned; index++) {
        sssp->paths[index] = (path_end_t){INFINITY, .parent = NO_VERTEX};
        count_unsettled(sssp, index, 1);
    }
    heap_reset(&sssp->heap, 0);
    sssp->has_pulled = false;
    sssp->budget = SCANS_PER_ARC * (sssp->outlook.unsettled_arcs + sssp->graph->owned);
}

/* Returns false if the buckets were too wide, and then narrows them. */
static bool search(sssp_t *sssp, vertex_t root, double *widest)
{
    const graph_t *graph = sssp->graph;
    reset(sssp);
    if (graph_owns(graph, root)) {
        sssp->paths[root - graph->first] = (path_end_t){0, .parent = root};
        sssp->scans[root - graph->first].done = 0;
        heap_add(&sssp->heap, (heap_entry_t){0, root - graph->first});
    }
    double floor = 0, total = (double)graph->total_arcs;
    outlook_t outlook;
    while ((outlook = look_ahead(sssp)).next < INFINITY && outlook.gave_up == 0) {
        if (total - outlook.unsettled_arcs < total / EARLY_RATIO)
            floor = outlook.next;
        if (!sssp->has_pulled && outlook.waiting_arcs > PULL_RATIO * outlook.unsettled_arcs)
            pull(sssp, floor);
        else
            empty_bucket(sssp, outlook.next, end_of_bucket(graph, outlook, *widest));
    }
    *widest = fmin(*widest, outlook.span) / NARROWING;
    return outlook.gave_up == 0;
}

/* A bucket of no width scans no arc twice, so this ends. */
void sssp_run(sssp_t *sssp, vertex_t root)
{
    sssp->messages_sent = sssp->buckets = 0;
    for (double widest = INFINITY; !search(sssp, root, &widest);)
        continue;
}

void sssp_create(sssp_t *sssp, const graph_t *graph)
{
    size_t ring = 1;
    while (ring < graph->owned)
        ring *= 2;
    *sssp = (sssp_t){
        .graph = graph,
        .paths = job_alloc(graph->owned, sizeof *sssp->paths),
        .scans = job_alloc(graph->owned, sizeof *sssp->scans),
        .bucket = job_alloc(graph->owned, sizeof *sssp->bucket),
        .queue = job_alloc(ring, sizeof *sssp->queue),
        .queue_mask = ring - 1,
        .offer_id = job_serve(graph->job, "sssp.offer", on_offers, sssp),
        .request_id = job_serve(graph->job, "sssp.request", on_requests, sssp),
    };
    must(am_op_define(graph->job->am, combine_outlooks, sizeof(outlook_t), NULL, &sssp->combine));
}

void sssp_free(sssp_t *sssp)
{
    job_unserve(sssp->graph->job, "sssp.offer");
    job_unserve(sssp->graph->job, "sssp.request");
    heap_free(&sssp->heap);
    free(sssp->paths);
    free(sssp->scans);
    free(sssp->bucket);
    free(sssp->queue);
}
