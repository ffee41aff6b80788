/* Graph500's first kernel: count degrees, number the vertices, fill the rows, tidy them. */
#include "examples/bfs/graph.h"

#include <inttypes.h>
#include <stdlib.h>

/* ---- Count ---- */

typedef struct counting {
    directory_t *directory;
    double most_vertices; /* that this rank has memory for, beside its edges */
} counting_t;

static bool is_overfull(const counting_t *counting)
{
    return (double)counting->directory->count > counting->most_vertices;
}

static void on_labels(am_t *am, const am_msg_t *msg, void *user)
{
    (void)am;
    const counting_t *counting = user;
    directory_t *directory = counting->directory;
    const label_t *labels = msg->data;
    if (is_overfull(counting))
        return;
    for (size_t i = 0; i < msg->count; i++) {
        if (i + PREFETCH_DISTANCE < msg->count)
            directory_prefetch(directory, labels[i + PREFETCH_DISTANCE]);
        directory_add(directory, labels[i])->value++;
    }
}

/* Leaves each label's degree, repeats and self-loops included, in its home's directory. */
static void count_degrees(graph_t *graph, const edge_list_t *list, plan_t plan)
{
    const job_t *job = graph->job;
    graph->directory = directory_create(1024);
    double spare = job_memory_per_rank(job) - (double)list->count * plan_edge_bytes(plan);
    counting_t counting = {&graph->directory, spare / plan_vertex_bytes(plan)};
    am_id_t id = job_serve(job, "bfs.count", on_labels, &counting);
    must(am_barrier(job->am));
    for (size_t i = 0; i < list->count; i++) {
        edge_t edge = edge_list_at(list, i);
        must(am_send(job->am, label_home(edge.from, job->ranks), id, &edge.from, sizeof edge.from,
                     AM_RELAY));
        must(am_send(job->am, label_home(edge.to, job->ranks), id, &edge.to, sizeof edge.to,
                     AM_RELAY));
    }
    must(am_quiesce(job->am));
    job_unserve(job, "bfs.count");
    uint64_t seen = job_reduce(job, graph->directory.count, AM_SUM);
    if (job_reduce(job, is_overfull(&counting), AM_MAX))
        job_fail(job, EXIT_BAD_INPUT,
                 "the graph cannot fit in memory: beside its edges, it has at least %" PRIu64
                 " vertices, of %.0f bytes each; use more hosts",
                 seen, plan_vertex_bytes(plan));
}

/* ---- Number ---- */

static int by_falling_degree(const void *one, const void *other)
{
    const directory_entry_t *a = one, *b = other;
    if (a->value != b->value)
        return a->value < b->value ? 1 : -1;
    return (a->label > b->label) - (a->label < b->label);
}

static void number_vertices(graph_t *graph)
{
    const job_t *job = graph->job;
    directory_t *directory = &graph->directory;
    uint64_t stride = (job_reduce(job, directory->count, AM_MAX) / WORD_BITS + 1) * WORD_BITS;
    if (stride * (uint64_t)job->ranks >= NO_VERTEX)
        job_fail(job, EXIT_BAD_INPUT, "the graph is past the limit of 2^32 vertices with edges");
    graph->stride = (vertex_t)stride;
    graph->first = graph->stride * (vertex_t)job->rank;
    graph->owned = (vertex_t)directory->count;
    graph->total_vertices = job_reduce(job, graph->owned, AM_SUM);

    directory_entry_t *sorted = job_alloc(graph->owned, sizeof *sorted);
    for (size_t i = 0, count = 0; i < directory->capacity; i++)
        if (directory->entries[i].label != NO_LABEL)
            sorted[count++] = directory->entries[i];
    qsort(sorted, graph->owned, sizeof *sorted, by_falling_degree);

    graph->labels = job_alloc(graph->owned, sizeof *graph->labels);
    graph->row_start = job_alloc((size_t)graph->owned + 1, sizeof *graph->row_start);
    for (vertex_t i = 0; i < graph->owned; i++) {
        graph->labels[i] = sorted[i].label;
        graph->row_start[i + 1] = graph->row_start[i] + sorted[i].value;
        directory_find(directory, sorted[i].label)->value = graph->first + i;
    }
    free(sorted);
}

/* ---- Fill ---- */

typedef struct filling {
    graph_t *graph;
    size_t *row_end;
    am_id_t mirror;
} filling_t;

typedef struct weighted_link {
    link_t link;
    double weight;
} weighted_link_t;

static void append_weighted(filling_t *filling, link_t link, double weight)
{
    graph_t *graph = filling->graph;
    size_t at = filling->row_end[link.here - graph->first]++;
    graph->neighbours[at] = link.there;
    graph->arcs[at] = (arc_t){weight, link.there};
}

static void append_links(filling_t *filling, const link_t *links, size_t count)
{
    graph_t *graph = filling->graph;
    size_t *row_end = filling->row_end;
    for (size_t i = 0; i < count; i++) {
        if (i + PREFETCH_DISTANCE < count)
            __builtin_prefetch(
                &graph->neighbours[row_end[links[i + PREFETCH_DISTANCE].here - graph->first]], 1);
        graph->neighbours[row_end[links[i].here - graph->first]++] = links[i].there;
    }
}

static void on_mirrored_links(am_t *am, const am_msg_t *msg, void *filling)
{
    (void)am;
    if (msg->size == sizeof(link_t)) {
        append_links(filling, msg->data, msg->count);
        return;
    }
    const weighted_link_t *weighted = msg->data;
    for (size_t i = 0; i < msg->count; i++)
        append_weighted(filling, weighted[i].link, weighted[i].weight);
}

static void append_and_mirror(void *user, const link_t *links, const double *weights, size_t count)
{
    filling_t *filling = user;
    const graph_t *graph = filling->graph;
    for (size_t i = 0; i < count; i++) {
        __builtin_prefetch(&filling->row_end[links[i].here - graph->first]);
        weighted_link_t mirrored = {{links[i].there, links[i].here}, weights ? weights[i] : 0};
        must(am_send(graph->job->am, graph_owner(graph, links[i].there), filling->mirror, &mirrored,
                     weights ? sizeof mirrored : sizeof mirrored.link, AM_RELAY));
    }
    for (size_t i = 0; weights && i < count; i++)
        append_weighted(filling, links[i], weights[i]);
    if (!weights)
        append_links(filling, links, count);
}

/* Returns where each row ends, which is short of the next by what self-loops had counted. */
static size_t *fill_rows(graph_t *graph, const edge_list_t *list)
{
    filling_t filling = {graph, job_alloc(graph->owned, sizeof *filling.row_end), 0};
    for (vertex_t i = 0; i < graph->owned; i++)
        filling.row_end[i] = graph->row_start[i];
    graph->neighbours = job_alloc(graph->row_start[graph->owned], sizeof *graph->neighbours);
    if (list->is_weighted)
        graph->arcs = job_alloc(graph->row_start[graph->owned], sizeof *graph->arcs);
    filling.mirror = job_serve(graph->job, "bfs.mirror", on_mirrored_links, &filling);
    graph_translate(graph, list, append_and_mirror, &filling);
    job_unserve(graph->job, "bfs.mirror");
    return filling.row_end;
}

/* ---- Tidy ---- */

/* to may be from, or lie before it. marks is all clear, before and after. */
static size_t copy_without_repeats(vertex_t *to, const vertex_t *from, size_t count,
                                   uint64_t *marks)
{
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        vertex_t vertex = from[i];
        to[kept] = vertex;
        kept += !bit_test(marks, vertex);
        bit_set(marks, vertex);
    }
    for (size_t i = 0; i < kept; i++)
        marks[to[i] / WORD_BITS] = 0;
    return kept;
}

/* A search's test of who owns a neighbour then changes its answer once in a row. */
static void move_own_to_front(const graph_t *graph, vertex_t *row, size_t count)
{
    size_t own = 0;
    for (size_t i = 0; i < count; i++) {
        vertex_t vertex = row[i];
        row[i] = row[own];
        row[own] = vertex;
        own += graph_owns(graph, vertex);
    }
}

/* Every rank numbers by falling degree, so a low place in any rank's run means a high degree. */
static vertex_t busiest(const graph_t *graph, const vertex_t *row, size_t count)
{
    uint64_t best = UINT64_MAX;
    for (size_t i = 0; i < count; i++) {
        uint64_t key = (uint64_t)(row[i] % graph->stride) << 32 | row[i];
        best = key < best ? key : best;
    }
    return (vertex_t)best;
}

static int by_number(const void *one, const void *other)
{
    vertex_t a = *(const vertex_t *)one, b = *(const vertex_t *)other;
    return (a > b) - (a < b);
}

/* As copy_without_repeats, but without a mark for every vertex. The busiest come first. */
static size_t sort_without_repeats(const graph_t *graph, vertex_t *to, vertex_t *from, size_t count)
{
    vertex_t ranks = (vertex_t)graph->job->ranks, stride = graph->stride, last = NO_VERTEX;
    for (size_t i = 0; i < count; i++)
        from[i] = from[i] % stride * ranks + from[i] / stride;
    qsort(from, count, sizeof *from, by_number);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        vertex_t key = from[i];
        if (key != last)
            to[kept++] = key % ranks * stride + key / ranks;
        last = key;
    }
    return kept;
}

static void tidy_rows(graph_t *graph, const size_t *row_end, bool for_grid)
{
    uint64_t *marks = NULL;
    if (!for_grid) {
        marks = job_alloc(graph_words(graph) * (size_t)graph->job->ranks, sizeof *marks);
        graph->hubs = job_alloc(graph->owned, sizeof *graph->hubs);
    }
    size_t end = 0;
    for (vertex_t i = 0; i < graph->owned; i++) {
        vertex_t *row = graph->neighbours + end, *filled = graph->neighbours + graph->row_start[i];
        size_t count = row_end[i] - graph->row_start[i];
        if (for_grid) {
            count = sort_without_repeats(graph, row, filled, count);
        } else {
            count = copy_without_repeats(row, filled, count, marks);
            move_own_to_front(graph, row, count);
            graph->hubs[i] = count ? busiest(graph, row, count) : graph->first + i;
        }
        graph->row_start[i] = end;
        end += count;
    }
    graph->row_start[graph->owned] = end;
    graph->total_neighbours = job_reduce(graph->job, end, AM_SUM);
    free(marks);
}

void graph_build(graph_t *graph, const job_t *job, const edge_list_t *list, plan_t plan)
{
    *graph = (graph_t){.job = job};
    count_degrees(graph, list, plan);
    number_vertices(graph);
    size_t *row_end = fill_rows(graph, list);
    if (list->is_weighted)
        graph_tidy_arcs(graph, row_end);
    tidy_rows(graph, row_end, plan.grid_rows);
    free(row_end);
}

void graph_drop_neighbours(graph_t *graph)
{
    free(graph->neighbours);
    graph->neighbours = NULL;
}

void graph_free(graph_t *graph)
{
    free(graph->directory.entries);
    free(graph->labels);
    free(graph->row_start);
    free(graph->neighbours);
    free(graph->hubs);
    free(graph->arc_start);
    free(graph->arcs);
}

vertex_t graph_find(const graph_t *graph, label_t label, size_t least_degree)
{
    const directory_entry_t *entry = directory_find(&graph->directory, label);
    bool found = entry->label == label &&
                 graph_degree(graph, (vertex_t)entry->value - graph->first) >= least_degree;
    return (vertex_t)job_reduce(graph->job, found ? entry->value : NO_VERTEX, AM_MIN);
}
