/* Each rank sorts its lines in registered memory, and rank 0 merges them a piece at a time. */
#include "examples/bfs/tree_file.h"

#include <inttypes.h>
#include <stdlib.h>

#include "cli/output.h"
#include "cli/shared.h"

enum { LINES_PER_GET = 1024 };

typedef struct line {
    label_t vertex; /* NO_LABEL ends a rank's lines */
    label_t parent;
    double distance;
} line_t;

/* ---- Only a parent's owner knows its label, so a line goes there and back. ---- */

typedef struct naming {
    const graph_t *graph;
    am_id_t named;
    line_t *lines;
    size_t count;
} naming_t;

static void on_unnamed(am_t *am, const am_msg_t *msg, void *user)
{
    const naming_t *naming = user;
    for (size_t i = 0; i < msg->count; i++) {
        line_t line = ((const line_t *)msg->data)[i];
        line.parent = naming->graph->labels[line.parent - naming->graph->first];
        must(am_send(am, msg->source, naming->named, &line, sizeof line, AM_RELAY));
    }
}

static void on_named(am_t *am, const am_msg_t *msg, void *user)
{
    (void)am;
    naming_t *naming = user;
    for (size_t i = 0; i < msg->count; i++)
        naming->lines[naming->count++] = ((const line_t *)msg->data)[i];
}

static int by_vertex(const void *one, const void *other)
{
    const line_t *a = one, *b = other;
    return (a->vertex > b->vertex) - (a->vertex < b->vertex);
}

static void make_lines(const graph_t *graph, branch_finder_t *find, const void *tree, line_t *lines)
{
    const job_t *job = graph->job;
    naming_t naming = {.graph = graph, .lines = lines};
    naming.named = job_serve(job, "bfs.named", on_named, &naming);
    am_id_t unnamed = job_serve(job, "bfs.unnamed", on_unnamed, &naming);
    must(am_barrier(job->am));
    for (vertex_t index = 0; index < graph->owned; index++) {
        branch_t node = find(tree, index);
        line_t line = {graph->labels[index], node.parent, node.distance};
        if (node.parent != NO_VERTEX)
            must(am_send(job->am, graph_owner(graph, node.parent), unnamed, &line, sizeof line,
                         AM_RELAY));
    }
    must(am_quiesce(job->am));
    job_unserve(job, "bfs.named");
    job_unserve(job, "bfs.unnamed");
    qsort(lines, naming.count, sizeof *lines, by_vertex);
    lines[naming.count].vertex = NO_LABEL;
}

/* ---- Merging ---- */

typedef struct source {
    am_remote_t *remote;
    size_t position;
    line_t *piece;
} source_t;

static const line_t *head(const source_t *source)
{
    return &source->piece[source->position % LINES_PER_GET];
}

static void fetch_piece(am_t *am, source_t *source)
{
    am_counter_t done = AM_COUNTER_INIT;
    must(am_get(am, source->piece, source->remote, source->position * sizeof(line_t),
                LINES_PER_GET * sizeof(line_t), 0, &done));
    must(am_counter_wait(am, &done));
}

static void sift_down(source_t *heap, int count, int at)
{
    for (int child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && head(&heap[child + 1])->vertex < head(&heap[child])->vertex;
        if (head(&heap[at])->vertex <= head(&heap[child])->vertex)
            return;
        source_t parent = heap[at];
        heap[at] = heap[child];
        heap[child] = parent;
    }
}

static void merge(const job_t *job, am_remote_t **remotes, FILE *file)
{
    source_t *heap = job_alloc((size_t)job->ranks, sizeof *heap);
    line_t *pieces = job_alloc((size_t)job->ranks * LINES_PER_GET, sizeof *pieces);
    for (int rank = job->ranks - 1; rank >= 0; rank--) {
        heap[rank] = (source_t){remotes[rank], 0, pieces + (size_t)rank * LINES_PER_GET};
        fetch_piece(job->am, &heap[rank]);
        sift_down(heap, job->ranks, rank);
    }
    for (const line_t *line; (line = head(heap))->vertex != NO_LABEL && !ferror(file);) {
        fprintf(file, "%" PRIu64 " %" PRIu64 " %.15g\n", line->vertex, line->parent,
                line->distance);
        if (++heap->position % LINES_PER_GET == 0)
            fetch_piece(job->am, heap);
        sift_down(heap, job->ranks, 0);
    }
    free(pieces);
    free(heap);
}

void tree_file_write(const graph_t *graph, branch_finder_t *find, const void *tree,
                     const char *path)
{
    const job_t *job = graph->job;
    /* With room for the end mark, and for a last get of full length. */
    shared_t lines = shared_create(job, ((size_t)graph->owned + LINES_PER_GET) * sizeof(line_t));
    make_lines(graph, find, tree, lines.base);
    must(am_barrier(job->am));
    replacement_t output;
    output_open(job, &output, path);
    if (job->rank == 0)
        merge(job, lines.remotes, output.file);
    output_commit(job, &output);
    shared_free(job, &lines);
}
