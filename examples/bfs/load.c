/* One rank reads, so the file may be a pipe or lie on one host, and an error is told once. */
#include <inttypes.h>

#include "examples/bfs/edges.h"

enum { EDGES_PER_TURN = 256, EDGES_PER_PROGRESS = 1 << 20 };

typedef struct dealer {
    const job_t *job;
    am_id_t id;
    plan_t plan;
    double memory; /* of all ranks together */
} dealer_t;

static void on_edges(am_t *am, const am_msg_t *msg, void *list)
{
    (void)am;
    for (size_t i = 0; i < msg->count; i++)
        edge_list_append(list, *edge_in_run(msg, i), weight_in_run(msg, i));
}

static void deal(const dealer_t *dealer, uint64_t index, weighted_edge_t edge)
{
    int rank = (int)(index / EDGES_PER_TURN % (uint64_t)dealer->job->ranks);
    must(am_send(dealer->job->am, rank, dealer->id, &edge,
                 dealer->plan.weighted ? sizeof edge : sizeof edge.edge, AM_RELAY));
}

static bool fits(const dealer_t *dealer, text_t *text, uint64_t vertices, uint64_t edges)
{
    double needed = plan_bytes(dealer->plan, (double)vertices, (double)edges);
    if (needed <= dealer->memory)
        return true;
    char of_vertices[48] = "";
    if (vertices)
        snprintf(of_vertices, sizeof of_vertices, "%" PRIu64 " vertices and ", vertices);
    return text_fail(text,
                     "%s%" PRIu64 " edges cannot fit in memory: they need %.0f MiB%s, and the job "
                     "has %.0f; use more hosts",
                     of_vertices, edges, needed / 0x1p20, vertices ? "" : " without their vertices",
                     dealer->memory / 0x1p20);
}

/* A file that declares more vertices than its edges can touch is only numbered sparsely. */
static uint64_t known_vertices(const edge_reader_t *reader)
{
    return reader->declared_vertices / 2 <= reader->declared_edges ? reader->declared_vertices : 0;
}

static bool read_and_deal(const dealer_t *dealer, text_t *text, file_hints_t hints,
                          loaded_t *loaded)
{
    edge_reader_t reader;
    if (!edge_reader_begin(&reader, text, hints))
        return false;
    uint64_t vertices = known_vertices(&reader);
    if (!fits(dealer, text, vertices, reader.declared_edges))
        return false;
    label_t lowest = NO_LABEL, highest = 0;
    bool has_root = false;
    edge_t edge;
    while (edge_reader_next(&reader, &edge.from, &edge.to) &&
           fits(dealer, text, vertices, reader.edges_read)) {
        deal(dealer, reader.edges_read, (weighted_edge_t){edge, reader.weight});
        has_root |= edge.from == loaded->root || edge.to == loaded->root;
        label_t low = edge.from < edge.to ? edge.from : edge.to, high = edge.from + edge.to - low;
        lowest = low < lowest ? low : lowest;
        highest = high > highest ? high : highest;
        if (reader.edges_read % EDGES_PER_PROGRESS == 0)
            report_progress("reading: %" PRIu64 " edges", reader.edges_read);
    }
    if (text_failed(text))
        return false;
    loaded->format = reader.format;
    loaded->edges = reader.edges_read;
    loaded->title_lines = reader.title_lines;

    if (reader.numbers_all) {
        lowest = 1;
        highest = reader.declared_vertices;
        text->line_number = reader.declared_on_line;
    }
    if (loaded->root == NO_LABEL) {
        loaded->root = lowest;
        has_root = !reader.numbers_all;
    }
    if (reader.numbers_all && loaded->root >= lowest && loaded->root <= highest) {
        deal(dealer, 0, (weighted_edge_t){{loaded->root, loaded->root}, 0});
        has_root = true;
    }
    return has_root || text_fail(text,
                                 "the root %" PRIu64 " is not in the graph, whose lowest "
                                 "vertex is %" PRIu64 " and highest %" PRIu64,
                                 loaded->root, lowest, highest);
}

edge_list_t edges_load(const job_t *job, const char *path, file_hints_t hints, plan_t plan,
                       label_t root, loaded_t *loaded)
{
    edge_list_t list = {.is_weighted = plan.weighted};
    dealer_t dealer = {job, job_serve(job, "bfs.load", on_edges, &list), plan,
                       job_memory_per_rank(job) * job->ranks};
    *loaded = (loaded_t){.root = root};
    text_t text = {0};
    bool ok =
        job->rank == 0 && text_open(&text, path) && read_and_deal(&dealer, &text, hints, loaded);
    text_close(&text);
    must(am_quiesce(job->am));
    job_unserve(job, "bfs.load");
    job_require(job, ok, EXIT_BAD_INPUT, text.error);
    must(am_broadcast(job->am, NULL, loaded, sizeof *loaded, 0, NULL));
    return list;
}
