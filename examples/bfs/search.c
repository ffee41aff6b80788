/*
 * A top-down step scans the frontier and sends a visit to the owner of each new neighbour, whose
 * handler runs while both still scan. When the frontier has most of the edges, a bottom-up step is
 * cheaper: ranks share their bitmaps, and each unreached vertex looks for one reached neighbour.
 * The rule for switching is Beamer, Asanovic and Patterson's. grid_steps.c has the 2-D steps.
 */
#include "examples/bfs/search.h"

#include <stdlib.h>
#include <string.h>

#include "examples/bfs/grid_steps.h"

enum {
    EDGES_PER_POLL = 16384,
    GO_UP_EDGE_RATIO = 30,     /* bottom-up, once the frontier has 1/30 of the unexplored edges */
    GO_DOWN_VERTEX_RATIO = 24, /* and back, once it has shrunk to 1/24 of the vertices */
    SORT_VERTEX_RATIO = 256,   /* a frontier with 1/256 of the vertices is worth sorting */
};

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

static inline void take_visit(search_t *search, visit_t visit)
{
    if (search_visit(search, visit))
        bit_set(search->seen, visit.vertex);
}

static void on_visits(am_t *am, const am_msg_t *msg, void *user)
{
    (void)am;
    search_t *search = user;
    const visit_t *visits = msg->data;
    const uint64_t *reached = search->reached;
    vertex_t first = search->graph->first;
    for (size_t i = 0, count = msg->count; i < count; i++) {
        if (i + PREFETCH_DISTANCE < count)
            __builtin_prefetch(
                &reached[(visits[i + PREFETCH_DISTANCE].vertex - first) / WORD_BITS]);
        take_visit(search, visits[i]);
    }
}

/* Sends the first due visits of the outbox. With AM_TRY it returns false rather than wait. */
static bool send_visits(search_t *search, size_t due, unsigned flags)
{
    const graph_t *graph = search->graph;
    am_t *am = graph->job->am;
    visit_t *outbox = search->outbox;
    for (size_t i = search->outbox_sent; i < due; i++) {
        int status = am_send(am, graph_owner(graph, outbox[i].vertex), search->visit_id, &outbox[i],
                             sizeof *outbox, AM_BATCH | flags);
        if (status == AM_AGAIN) {
            search->outbox_sent = i;
            return false;
        }
        must(status);
    }
    search->visits_sent += due;
    search->outbox_sent = 0;
    search->outbox_count -= due;
    memmove(outbox, outbox + due, search->outbox_count * sizeof *outbox);
    return true;
}

/* A row of the next level must adopt nothing yet: this level may still reach the same vertices. */
static inline void scan_row(search_t *search, vertex_t index, bool of_next_level)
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
        if (graph_owns(graph, *at) && !of_next_level)
            take_visit(search, (visit_t){*at, parent});
        else
            *out++ = (visit_t){*at, parent};
    }
    search->outbox_count = (size_t)(out - search->outbox);
}

/* Whether a row before end is left, and the outbox has room for it. */
static inline bool can_scan(const search_t *search, vertex_t end)
{
    return search->scanned < end &&
           search->outbox_count + graph_degree(search->graph, search->queue[search->scanned]) <=
               search->outbox_capacity;
}

static void scan_a_while(search_t *search, vertex_t end)
{
    const graph_t *graph = search->graph;
    for (size_t edges = 0; edges < EDGES_PER_POLL && can_scan(search, end); search->scanned++) {
        const vertex_t *next = &search->queue[search->scanned];
        if (end - search->scanned > PREFETCH_DISTANCE)
            __builtin_prefetch(&graph->neighbours[graph->row_start[next[PREFETCH_DISTANCE]]]);
        scan_row(search, *next, search->scanned >= search->frontier_end);
        edges += graph_degree(graph, *next);
    }
}

/* Puts many unscanned vertices in the order of their rows, so that the scan streams from memory. */
static void sort_unscanned(search_t *search, vertex_t end)
{
    if (end - search->scanned <= search->graph->owned / SORT_VERTEX_RATIO)
        return;
    vertex_t *out = search->queue + search->scanned;
    for (vertex_t i = search->scanned; i < end; i++)
        bit_set(search->marks, search->queue[i]);
    for (vertex_t word = 0; word < graph_words(search->graph); word++) {
        for (uint64_t left = search->marks[word]; left; left &= left - 1)
            *out++ = word * WORD_BITS + (vertex_t)__builtin_ctzll(left);
        search->marks[word] = 0;
    }
}

/*
 * Ends the level, and meanwhile scans the vertices that are already known to be in the next. Their
 * visits stay in the outbox, behind those that are due, until that level starts.
 */
static void end_level_while_scanning_next(search_t *search)
{
    am_t *am = search->graph->job->am;
    size_t due = search->outbox_count;
    am_counter_t level = AM_COUNTER_INIT;
    bool all_sent = false;
    sort_unscanned(search, search->queue_end);
    for (;;) {
        bool has_work = can_scan(search, search->queue_end);
        if (!all_sent && send_visits(search, due, has_work ? AM_TRY : 0)) {
            all_sent = true;
            must(am_quiesce_start(am, NULL, &level));
        }
        if (all_sent && !level.pending)
            break;
        scan_a_while(search, search->queue_end);
        must(has_work ? am_poll(am) : am_wait(am, -1));
    }
    must(am_counter_wait(am, &level)); /* for its status */
}

static void step_top_down(search_t *search)
{
    am_t *am = search->graph->job->am;
    bool overlap = !search->options.no_overlap;
    while (search->scanned < search->frontier_end) {
        scan_a_while(search, search->frontier_end);
        if (overlap) {
            bool full =
                search->scanned < search->frontier_end && !can_scan(search, search->frontier_end);
            send_visits(search, search->outbox_count, full ? 0 : AM_TRY);
            must(am_poll(am));
        }
    }
    if (overlap && search->options.top_down) { /* otherwise the next step may not be a scan */
        end_level_while_scanning_next(search);
        return;
    }
    double start = start_exchange(search);
    send_visits(search, search->outbox_count, 0);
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
        search_adopt(search, index, graph->hubs[index]);
    }
    for (uint64_t left = unreached & ~found; left; left &= left - 1) {
        vertex_t index = base + (vertex_t)__builtin_ctzll(left);
        vertex_t parent = find_seen_neighbour(graph, seen, index);
        if (parent != NO_VERTEX) {
            search_adopt(search, index, parent);
            found |= left & -left;
        }
    }
    return found;
}

/* A reached neighbour of an unreached vertex can only be in the frontier, so seen serves as it. */
static void step_bottom_up(search_t *search)
{
    const graph_t *graph = search->graph;
    double start = start_exchange(search);
    must(am_allgather(graph->job->am, NULL, search->reached, search->seen,
                      graph_words(graph) * sizeof *search->seen, NULL));
    end_exchange(search, start);

    for (vertex_t base = 0; base < graph->owned; base += WORD_BITS) {
        uint64_t unreached = ~search->reached[base / WORD_BITS];
        if (graph->owned - base < WORD_BITS)
            unreached &= (UINT64_C(1) << (graph->owned - base)) - 1;
        search->reached[base / WORD_BITS] |= search_word(search, base, unreached);
    }
    search->scanned = search->frontier_end;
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
    vertex_t start = search->frontier_end;
    search->frontier_end = search->queue_end;
    level_t level = {search->frontier_end - start, 0};
    if (!search->options.top_down)
        for (vertex_t i = start; i < search->frontier_end; i++)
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

static size_t seen_words(const search_t *search)
{
    int ranks = search->grid ? search->grid->columns : search->graph->job->ranks;
    return graph_words(search->graph) * (size_t)ranks;
}

size_t search_frontier_bytes(const search_t *search)
{
    size_t bitmaps = 2 + (search->grid ? (size_t)search->grid->rows : 0); /* all tokens at once */
    size_t words = seen_words(search) + bitmaps * graph_words(search->graph);
    return words * sizeof(uint64_t) + search->graph->owned * sizeof *search->queue +
           search->outbox_allocated * sizeof *search->outbox;
}

static void reset(search_t *search)
{
    const graph_t *graph = search->graph;
    memset(search->tree, 0xff, graph->owned * sizeof *search->tree);
    memset(search->seen, 0, seen_words(search) * sizeof(uint64_t));
    memset(search->reached, 0, graph_words(graph) * sizeof(uint64_t));
    search->scanned = search->frontier_end = search->queue_end = 0;
    search->levels = search->seen_level = 0;
    search->visits_sent = 0;
    search->exchange_time = 0;
}

static void step(search_t *search, bool bottom_up)
{
    if (!bottom_up)
        sort_unscanned(search, search->frontier_end);
    if (search->grid)
        (bottom_up ? grid_step_bottom_up : grid_step_top_down)(search);
    else
        (bottom_up ? step_bottom_up : step_top_down)(search);
}

void search_run(search_t *search, vertex_t root)
{
    const graph_t *graph = search->graph;
    reset(search);
    if (!search->grid)
        bit_set(search->seen, root);
    if (graph_owns(graph, root))
        search_visit(search, (visit_t){root, root});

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
        step(search, bottom_up);
    }
}

void search_create(search_t *search, const graph_t *graph, const grid_t *grid,
                   search_options_t options)
{
    size_t words = graph_words(graph);
    *search = (search_t){
        .graph = graph,
        .grid = grid,
        .options = options,
        .tree = job_alloc(graph->owned, sizeof *search->tree),
        .reached = job_alloc(words, sizeof *search->reached),
        .marks = job_alloc(words, sizeof *search->marks),
        .queue = job_alloc(graph->owned, sizeof *search->queue),
    };
    search->seen = job_alloc(seen_words(search), sizeof *search->seen);
    if (grid) {
        grid_steps_start(search);
        return;
    }
    search->visit_id = job_serve(graph->job, "bfs.visit", on_visits, search);
    search_set_overlap(search, !options.no_overlap);
}

void search_set_overlap(search_t *search, bool overlap)
{
    const graph_t *graph = search->graph;
    search->options.no_overlap = !overlap;
    search->outbox_capacity = 0;
    /* Room for the longest row and a burst of others, or with no_overlap for all of them. */
    for (vertex_t index = 0; index < graph->owned; index++)
        if (!overlap)
            search->outbox_capacity += graph_degree(graph, index);
        else if (search->outbox_capacity < graph_degree(graph, index) + graph->owned)
            search->outbox_capacity = graph_degree(graph, index) + graph->owned;
    if (search->outbox_capacity >= search->outbox_allocated) {
        search->outbox_allocated = search->outbox_capacity + 1;
        search->outbox = job_resize(search->outbox, search->outbox_allocated, sizeof(visit_t));
    }
}

void search_free(search_t *search)
{
    job_unserve(search->graph->job, "bfs.visit");
    if (search->grid)
        grid_steps_end(search);
    free(search->tree);
    free(search->level_sizes);
    free(search->seen);
    free(search->reached);
    free(search->marks);
    free(search->queue);
    free(search->outbox);
}
