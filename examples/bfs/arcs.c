/* The weighted rows, once they are filled. */
#include "examples/bfs/graph.h"

#include <stdlib.h>
#include <string.h>

/* Weights are counted by their exponent and the next two bits. */
enum { UNCOUNTED_BITS = 50, WEIGHT_CLASSES = 1 << (63 - UNCOUNTED_BITS) };

static int by_weight(const void *one, const void *other)
{
    const arc_t *a = one, *b = other;
    return (a->weight > b->weight) - (a->weight < b->weight);
}

/* To within a quarter, among those above 0. Unlike the mean, it ignores a few huge ones. */
static double median_weight(const graph_t *graph)
{
    uint64_t *counts = job_alloc(WEIGHT_CLASSES, sizeof *counts), total = 0, bits;
    for (size_t at = 0; at < graph->arc_start[graph->owned]; at++) {
        memcpy(&bits, &(double){graph->arcs[at].weight}, sizeof bits);
        counts[bits >> UNCOUNTED_BITS] += bits != 0;
    }
    must(am_allreduce(graph->job->am, NULL, counts, counts, WEIGHT_CLASSES, AM_UINT64, AM_SUM,
                      NULL));
    for (size_t i = 0; i < WEIGHT_CLASSES; i++)
        total += counts[i];
    uint64_t middle = 0;
    for (uint64_t below = counts[0]; 2 * below < total; below += counts[middle])
        middle++;
    free(counts);
    double median;
    memcpy(&median, &(uint64_t){middle << UNCOUNTED_BITS}, sizeof median);
    return median;
}

void graph_tidy_arcs(graph_t *graph, const size_t *row_end)
{
    size_t end = 0;
    graph->arc_start = job_alloc((size_t)graph->owned + 1, sizeof *graph->arc_start);
    for (vertex_t i = 0; i < graph->owned; i++) {
        size_t count = row_end[i] - graph->row_start[i];
        memmove(graph->arcs + end, graph->arcs + graph->row_start[i], count * sizeof(arc_t));
        qsort(graph->arcs + end, count, sizeof(arc_t), by_weight);
        graph->arc_start[i + 1] = end += count;
    }
    graph->total_arcs = job_reduce(graph->job, end, AM_SUM);
    graph->median_weight = median_weight(graph);
}
