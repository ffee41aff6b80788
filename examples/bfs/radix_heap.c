#include "examples/bfs/radix_heap.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Numbers that are not negative have the order of their bits, and the same sign bit. */
static int bin_of(double distance, double bound)
{
    uint64_t a, b;
    memcpy(&a, &distance, sizeof a);
    memcpy(&b, &bound, sizeof b);
    return a == b ? 0 : HEAP_BINS - __builtin_clzll(a ^ b);
}

void heap_add(radix_heap_t *heap, heap_entry_t entry)
{
    heap_bin_t *bin = &heap->bins[bin_of(entry.distance, heap->bound)];
    if (bin->count == bin->capacity) {
        bin->capacity += bin->capacity / 2 + 256;
        bin->entries = job_resize(bin->entries, bin->capacity, sizeof *bin->entries);
    }
    if (!bin->count || entry.distance < bin->least)
        bin->least = entry.distance;
    bin->entries[bin->count++] = entry;
}

double heap_least(const radix_heap_t *heap)
{
    for (const heap_bin_t *bin = heap->bins; bin < heap->bins + HEAP_BINS; bin++)
        if (bin->count)
            return bin->least;
    return INFINITY;
}

void heap_take_below(radix_heap_t *heap, double bound, heap_sink_t *sink, void *user)
{
    heap_bin_t *split = &heap->bins[bin_of(bound, heap->bound)];
    if (bound == heap->bound)
        return;
    heap->bound = bound;
    for (heap_bin_t *bin = heap->bins; bin < split; bin++) {
        sink(user, bin->entries, bin->count);
        bin->count = 0;
    }
    size_t below = 0;
    for (size_t i = 0; i < split->count; i++) {
        if (split->entries[i].distance < bound)
            split->entries[below++] = split->entries[i];
        else
            heap_add(heap, split->entries[i]); /* to a lower bin */
    }
    sink(user, split->entries, below);
    split->count = 0;
}

void heap_reset(radix_heap_t *heap, double bound)
{
    heap->bound = bound;
    for (int bin = 0; bin < HEAP_BINS; bin++)
        heap->bins[bin].count = 0;
}

void heap_free(radix_heap_t *heap)
{
    for (int bin = 0; bin < HEAP_BINS; bin++)
        free(heap->bins[bin].entries);
}
