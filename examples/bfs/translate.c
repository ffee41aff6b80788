/* An edge travels to the home of one end and then of the other, and each renumbers its own. */
#include "examples/bfs/graph.h"

enum { LINKS_PER_CALL = 256 };

typedef struct translation {
    const graph_t *graph;
    am_id_t second_end;
    link_sink_t *sink;
    void *user;
} translation_t;

/* Turns each edge round, so that it leads from a label to a vertex. */
static void on_first_end(am_t *am, const am_msg_t *msg, void *user)
{
    const translation_t *translation = user;
    const graph_t *graph = translation->graph;
    for (size_t i = 0; i < msg->count; i++) {
        if (i + PREFETCH_DISTANCE < msg->count)
            directory_prefetch(&graph->directory, edge_in_run(msg, i + PREFETCH_DISTANCE)->from);
        edge_t edge = *edge_in_run(msg, i);
        weighted_edge_t half = {{edge.to, graph_vertex(graph, edge.from)}, weight_in_run(msg, i)};
        must(am_send(am, label_home(edge.to, graph->job->ranks), translation->second_end, &half,
                     msg->size, AM_RELAY));
    }
}

static void on_second_end(am_t *am, const am_msg_t *msg, void *user)
{
    (void)am;
    const translation_t *translation = user;
    const graph_t *graph = translation->graph;
    link_t links[LINKS_PER_CALL];
    double weights[LINKS_PER_CALL];
    bool weighted = msg->size == sizeof(weighted_edge_t);
    size_t count = 0;
    for (size_t i = 0; i < msg->count; i++) {
        if (i + PREFETCH_DISTANCE < msg->count)
            directory_prefetch(&graph->directory, edge_in_run(msg, i + PREFETCH_DISTANCE)->from);
        edge_t half = *edge_in_run(msg, i);
        weights[count] = weight_in_run(msg, i);
        links[count++] = (link_t){graph_vertex(graph, half.from), (vertex_t)half.to};
        if (count == LINKS_PER_CALL || i + 1 == msg->count) {
            translation->sink(translation->user, links, weighted ? weights : NULL, count);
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
        weighted_edge_t whole = {edge, list->is_weighted ? list->weights[i] : 0};
        if (edge.from != edge.to)
            must(am_send(job->am, label_home(edge.from, job->ranks), first_end, &whole,
                         list->is_weighted ? sizeof whole : sizeof edge, AM_RELAY));
    }
    must(am_quiesce(job->am));
    job_unserve(job, "bfs.first_end");
    job_unserve(job, "bfs.second_end");
}
