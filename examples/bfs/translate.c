/* An edge travels to the home of one end and then of the other, and each renumbers its own. */
#include "examples/bfs/graph.h"

enum { LINKS_PER_CALL = 256 };

typedef struct half_translated {
    label_t label;
    uint64_t vertex;
} half_translated_t;

typedef struct translation {
    const graph_t *graph;
    am_id_t second_end;
    link_sink_t *sink;
    void *user;
} translation_t;

static void on_first_end(am_t *am, const am_msg_t *msg, void *user)
{
    const translation_t *translation = user;
    const graph_t *graph = translation->graph;
    const edge_t *edges = msg->data;
    for (size_t i = 0; i < msg->count; i++) {
        if (i + PREFETCH_DISTANCE < msg->count)
            directory_prefetch(&graph->directory, edges[i + PREFETCH_DISTANCE].from);
        half_translated_t half = {edges[i].to, graph_vertex(graph, edges[i].from)};
        must(am_send(am, label_home(half.label, graph->job->ranks), translation->second_end, &half,
                     sizeof half, AM_BATCH));
    }
}

static void on_second_end(am_t *am, const am_msg_t *msg, void *user)
{
    (void)am;
    const translation_t *translation = user;
    const graph_t *graph = translation->graph;
    const half_translated_t *halves = msg->data;
    link_t links[LINKS_PER_CALL];
    size_t count = 0;
    for (size_t i = 0; i < msg->count; i++) {
        if (i + PREFETCH_DISTANCE < msg->count)
            directory_prefetch(&graph->directory, halves[i + PREFETCH_DISTANCE].label);
        links[count++] = (link_t){graph_vertex(graph, halves[i].label), (vertex_t)halves[i].vertex};
        if (count == LINKS_PER_CALL || i + 1 == msg->count) {
            translation->sink(translation->user, links, count);
            count = 0;
        }
    }
}

void graph_translate(const graph_t *graph, const edge_list_t *list, link_sink_t *sink, void *user)
{
    const job_t *job = graph->job;
    translation_t translation = {graph, 0, sink, user};
    translation.second_end = job_serve(job, "bfs.second_end", on_second_end, &translation);
    am_id_t first_end = job_serve(job, "bfs.first_end", on_first_end, &translation);
    must(am_barrier(job->am)); /* or a fast rank's edges would pile up, waiting for their handler */
    for (size_t i = 0; i < list->count; i++) {
        edge_t edge = edge_list_at(list, i);
        if (edge.from != edge.to)
            must(am_send(job->am, label_home(edge.from, job->ranks), first_end, &edge, sizeof edge,
                         AM_BATCH));
    }
    must(am_quiesce(job->am));
    job_unserve(job, "bfs.first_end");
    job_unserve(job, "bfs.second_end");
}
