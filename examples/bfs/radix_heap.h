/*
 * Vertices by distance, for a caller that takes all below a bound, and then adds none below that.
 * A bin holds those whose bits first differ from the bound's in one place, so an entry moves at
 * most 64 times, whatever the distances are.
 */
#ifndef EXAMPLES_BFS_RADIX_HEAP_H
#define EXAMPLES_BFS_RADIX_HEAP_H

#include "examples/bfs/graph.h"

enum { HEAP_BINS = 64 };

typedef struct heap_entry {
    double distance; /* not negative */
    vertex_t index;
} heap_entry_t;

typedef struct heap_bin {
    heap_entry_t *entries;
    size_t count, capacity;
    double least;
} heap_bin_t;

typedef struct radix_heap {
    double bound;
    heap_bin_t bins[HEAP_BINS];
} radix_heap_t;

typedef void heap_sink_t(void *user, const heap_entry_t *entries, size_t count);

void heap_add(radix_heap_t *heap, heap_entry_t entry);
/* INFINITY if it is empty. */
double heap_least(const radix_heap_t *heap);
/* The sink must not add. */
void heap_take_below(radix_heap_t *heap, double bound, heap_sink_t *sink, void *user);
/* Empties it, and sets the bound. */
void heap_reset(radix_heap_t *heap, double bound);
void heap_free(radix_heap_t *heap);

#endif
