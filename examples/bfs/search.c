/*
 * A top-down step scans the frontier and sends a visit to the owner of each new neighbour, whose
 * handler runs while both still scan. When the frontier has most of the edges, a bottom-up step is
 * cheaper: ranks share their bitmaps, and each unreached vertex looks for one reached neighbour.
 * The rule for switching is Beamer, Asanovic and Patterson's.
 */
#include "examples/bfs/search.h"

#include <stdlib.h>
#include <string.h>

#include "examples/bfs/bitmap.h"

enum {
    EDGES_PER_POLL = 16384,
    GO_UP_EDGE_RATIO = 30,     /* bottom-up, once the frontier has 1/30 of the unexplored edges */
    GO_DOWN_VERTEX_RATIO = 24, /* and back, once it has shrunk to 1/24 of the vertices */
    SORT_VERTEX_RATIO = 64,    /* a frontier with 1/64 of the vertices is worth sorting */
};

static size_t words_per_rank(const graph_t *graph)
{
    return graph->stride / WORD_BITS;
}

/* Adds one of this rank's vertices to the next level. */
static inline void adopt(search_t *search, vertex_t index, vertex_t parent)
{
    search->tree[index] = (tree_node_t){parent, search->levels};
    search->queue[search->queue_end++] = index;
}

/* With no_overlap, an exchange starts once all ranks have computed, and is timed. */
static double start_exchange(const search_t *search)
{
    return search->options.no_overlap ? job_start_clock(search->graph->job) : 0;
}

static void end_exchange(search_t *search, double start)
{
    if (search->options.no_overlap)
        search->exchange_time += job_seconds() - start;
}

/* ---- Top-down ---- */

static void on_visits(am_t *am, const am_msg_t *msg, void *user)
{
    (void)am;
    search_t *search = user;
    const visit_t *visits = msg->data;
    uint64_t *seen = search->seen;
    vertex_t first = search->graph->first;
    for (size_t i = 0, count = msg->count; i < count; i++) {
        if (i + PREFETCH_DISTANCE < count)
            __builtin_prefetch(&seen[visits[i + PREFETCH_DISTANCE].vertex / WORD_BITS]);
        if (!bit_test(seen, visits[i].vertex)) {
            bit_set(seen, visits[i].vertex);
            adopt(search, visits[i].vertex - first, visits[i].parent);
        }
    }
}

/* With AM_TRY, what finds no room stays in the outbox, and the scan goes on rather than wait. */
static void send_visits(search_t *search, unsigned flags)
{
    const graph_t *graph = search->graph;
    am_t *am = graph->job->am;
    const visit_t *visit = search->outbox + search->outbox_sent;
    for (const visit_t *end = search->outbox + search->outbox_count; visit < end; visit++) {
        int status = am_send(am, graph_owner(graph, visit->vertex), search->visit_id, visit,
                             sizeof *visit, AM_BATCH | flags);
        if (status == AM_AGAIN) {
            search->outbox_sent = (size_t)(visit - search->outbox);
            return;
        }
        must(status);
    }
    search->visits_sent += search->outbox_count;
    search->outbox_sent = search->outbox_count = 0;
}

static inline void scan_row(search_t *search, vertex_t index)
{
    const graph_t *graph = search->graph;
    const vertex_t *at = graph->neighbours + graph->row_start[index];
    const vertex_t *end = graph->neighbours + graph->row_start[index + 1];
    uint64_t *seen = search->seen;
    visit_t *out = search->outbox + search->outbox_count;
    vertex_t parent = graph->first + index;
    if (search->options.every_edge)
        for (; end > at && !graph_owns(graph, end[-1]); end--)
            *out++ = (visit_t){end[-1], parent};
    for (; at < end; at++) {
        if (bit_test(seen, *at))
            continue;
        bit_set(seen, *at);
        if (graph_owns(graph, *at))
            adopt(search, *at - graph->first, parent);
        else
            *out++ = (visit_t){*at, parent};
    }
    search->outbox_count = (size_t)(out - search->outbox);
}

/* Puts the frontier in the order of its rows, so that the scan streams through memory. */
static void sort_frontier(search_t *search)
{
    vertex_t at = search->frontier_start;
    for (vertex_t index = 0; at < search->frontier_end; index++) {
        search->queue[at] = index;
        at += search->tree[index].depth == search->levels - 1;
    }
}

static void step_top_down(search_t *search)
{
    const graph_t *graph = search->graph;
    am_t *am = graph->job->am;
    const vertex_t *queue = search->queue;
    if (search->frontier_end - search->frontier_start > graph->owned / SORT_VERTEX_RATIO)
        sort_frontier(search);

    size_t unpolled = 0;
    for (size_t i = search->frontier_start; i < search->frontier_end; i++) {
        if (i + PREFETCH_DISTANCE < search->frontier_end)
            __builtin_prefetch(&graph->neighbours[graph->row_start[queue[i + PREFETCH_DISTANCE]]]);
        size_t degree = graph_degree(graph, queue[i]);
        if (search->outbox_count + degree > search->outbox_capacity)
            send_visits(search, 0);
        scan_row(search, queue[i]);
        unpolled += degree;
        if (unpolled >= EDGES_PER_POLL && !search->options.no_overlap) {
            send_visits(search, AM_TRY);
            must(am_poll(am));
            unpolled = 0;
        }
    }
    double start = start_exchange(search);
    send_visits(search, 0);
    must(am_quiesce(am));
    end_exchange(search, start);
}

/* ---- Bottom-up ---- */

static inline vertex_t find_seen_neighbour(const graph_t *graph, const uint64_t *seen,
                                           vertex_t index)
{
    for (size_t at = graph->row_start[index]; at < graph->row_start[index + 1]; at++)
        if (bit_test(seen, graph->neighbours[at]))
            return graph->neighbours[at];
    return NO_VERTEX;
}

/* Finds parents for the unreached among 64 vertices, and returns the bits of those it found. */
static inline uint64_t search_word(search_t *search, vertex_t base, uint64_t unreached)
{
    const graph_t *graph = search->graph;
    const uint64_t *seen = search->seen;
    /* Most find their hub, without a look at their rows. The others' rows load meanwhile. */
    uint64_t found = 0;
    for (uint64_t left = unreached; left; left &= left - 1) {
        unsigned bit = (unsigned)__builtin_ctzll(left);
        found |= (uint64_t)bit_test(seen, graph->hubs[base + bit]) << bit;
    }
    for (uint64_t left = unreached & ~found; left; left &= left - 1)
        __builtin_prefetch(&graph->neighbours[graph->row_start[base + __builtin_ctzll(left)]]);
    for (uint64_t left = found; left; left &= left - 1) {
        vertex_t index = base + (vertex_t)__builtin_ctzll(left);
        adopt(search, index, graph->hubs[index]);
    }
    for (uint64_t left = unreached & ~found; left; left &= left - 1) {
        vertex_t index = base + (vertex_t)__builtin_ctzll(left);
        vertex_t parent = find_seen_neighbour(graph, seen, index);
        if (parent != NO_VERTEX) {
            adopt(search, index, parent);
            found |= left & -left;
        }
    }
    return found;
}

/* A reached neighbour of an unreached vertex can only be in the frontier, so seen serves as it. */
static void step_bottom_up(search_t *search)
{
    const graph_t *graph = search->graph;
    uint64_t *own = search->seen + graph->first / WORD_BITS;
    size_t bytes = words_per_rank(graph) * sizeof *own;
    double start = start_exchange(search);
    must(am_allgather(graph->job->am, NULL, own, search->seen, bytes, NULL));
    end_exchange(search, start);

    for (vertex_t base = 0; base < graph->owned; base += WORD_BITS) {
        uint64_t reached = own[base / WORD_BITS], unreached = ~reached;
        if (graph->owned - base < WORD_BITS)
            unreached &= (UINT64_C(1) << (graph->owned - base)) - 1;
        search->found[base / WORD_BITS] = reached | search_word(search, base, unreached);
    }
    memcpy(own, search->found, bytes);
}

/* ---- Levels ---- */

typedef struct level {
    uint64_t vertices, edges;
} level_t;

/*
 * Makes the newly adopted vertices the frontier. No visit of the next level runs until this rank
 * has left the allreduce, so a visit need not say which level it belongs to.
 */
static level_t advance(search_t *search)
{
    const graph_t *graph = search->graph;
    search->frontier_start = search->frontier_end;
    search->frontier_end = search->queue_end;
    level_t level = {search->frontier_end - search->frontier_start, 0};
    if (!search->options.top_down)
        for (vertex_t i = search->frontier_start; i < search->frontier_end; i++)
            level.edges += graph_degree(graph, search->queue[i]);
    must(am_allreduce(graph->job->am, NULL, &level, &level, 2, AM_UINT64, AM_SUM, NULL));

    if (search->levels == search->level_capacity) {
        search->level_capacity = 2 * search->level_capacity + 64;
        search->level_sizes =
            job_resize(search->level_sizes, search->level_capacity, sizeof *search->level_sizes);
    }
    if (level.vertices)
        search->level_sizes[search->levels++] = level.vertices;
    return level;
}

static void reset(search_t *search)
{
    const graph_t *graph = search->graph;
    memset(search->tree, 0xff, graph->owned * sizeof *search->tree);
    memset(search->seen, 0, words_per_rank(graph) * (size_t)graph->job->ranks * sizeof(uint64_t));
    search->frontier_end = search->queue_end = 0;
    search->levels = 0;
    search->visits_sent = 0;
    search->exchange_time = 0;
}

void search_run(search_t *search, vertex_t root)
{
    const graph_t *graph = search->graph;
    reset(search);
    bit_set(search->seen, root);
    if (graph_owns(graph, root))
        adopt(search, root - graph->first, root);

    uint64_t unexplored = graph->total_neighbours, previous_vertices = 0;
    bool bottom_up = false;
    for (level_t level = advance(search); level.vertices; level = advance(search)) {
        unexplored -= level.edges;
        bool growing = level.vertices > previous_vertices;
        previous_vertices = level.vertices;
        /* A bottom-up step reads whole bitmaps, which a long thin graph must not do each level. */
        if (bottom_up)
            bottom_up = growing || level.vertices > graph->total_vertices / GO_DOWN_VERTEX_RATIO;
        else
            bottom_up = growing && level.edges > unexplored / GO_UP_EDGE_RATIO &&
                        level.edges > graph->total_vertices / WORD_BITS;
        if (bottom_up)
            step_bottom_up(search);
        else
            step_top_down(search);
    }
}

void search_create(search_t *search, const graph_t *graph, search_options_t options)
{
    size_t words = words_per_rank(graph);
    *search = (search_t){
        .graph = graph,
        .options = options,
        .tree = job_alloc(graph->owned, sizeof *search->tree),
        .seen = job_alloc(words * (size_t)graph->job->ranks, sizeof *search->seen),
        .found = job_alloc(words, sizeof *search->found),
        .queue = job_alloc(graph->owned, sizeof *search->queue),
        .visit_id = job_serve(graph->job, "bfs.visit", on_visits, search),
    };
    /* Room for the longest row and a burst of others, or with no_overlap for all of them. */
    for (vertex_t index = 0; index < graph->owned; index++)
        if (options.no_overlap)
            search->outbox_capacity += graph_degree(graph, index);
        else if (search->outbox_capacity < graph_degree(graph, index) + graph->owned)
            search->outbox_capacity = graph_degree(graph, index) + graph->owned;
    search->outbox = job_alloc(search->outbox_capacity, sizeof *search->outbox);
}

void search_free(search_t *search)
{
    job_unserve(search->graph->job, "bfs.visit");
    free(search->tree);
    free(search->level_sizes);
    free(search->seen);
    free(search->found);
    free(search->queue);
    free(search->outbox);
}
