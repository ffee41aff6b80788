/*
 * Long copies into a ring. Its lines are still in the reader's cache from the last lap. If the two
 * cores share no cache, taking them back is slower than streaming past the caches to memory. Cores
 * can move, in a virtual machine above all, so each writer keeps timing both ways.
 */
#include "transport/ring.h"

#include <string.h>

#ifdef __SSE2__
#include "base/clock.h"

#include <emmintrin.h>

#define COPIES_PER_TRIAL 61 /* a prime, so that trials do not always meet the same kind of copy */

enum { CACHED, STREAMED };

static void copy(unsigned way, char *to, const char *from, size_t size)
{
    if (way == CACHED) {
        memcpy(to, from, size);
        return;
    }
    size_t lead = -(uintptr_t)to % RING_LINE, end = size - (size - lead) % RING_LINE;
    for (size_t at = lead; at < end; at += sizeof(__m128i))
        _mm_stream_si128((void *)(to + at), _mm_loadu_si128((const void *)(from + at)));
    memcpy(to, from, lead);
    memcpy(to + end, from + end, size - end);
    _mm_sfence(); /* the release in ring_publish does not order streaming stores */
}

void ami_ring_copy(struct ring_writer *writer, char *to, const char *from, size_t size)
{
    uint32_t *cost = writer->copy_cost;
    unsigned turn = writer->copies++ % COPIES_PER_TRIAL;
    if (turn > STREAMED) {
        /* Streaming must win clearly, since it costs the reader more. */
        copy(2 * cost[CACHED] > 3 * cost[STREAMED] ? STREAMED : CACHED, to, from, size);
        return;
    }
    uint64_t start = now_ns();
    copy(turn, to, from, size);
    _mm_mfence(); /* so that the time includes the stores */
    uint64_t ps_per_byte = (now_ns() - start) * 1000 / size;
    /* A page fault or an interrupt must not count for much. */
    uint64_t most = cost[turn] ? cost[turn] + cost[turn] / 2 + 1 : 100;
    cost[turn] = (uint32_t)(ps_per_byte < most ? (ps_per_byte + cost[turn]) / 2 + 1 : most);
}

#else

void ami_ring_copy(struct ring_writer *writer, char *to, const char *from, size_t size)
{
    (void)writer;
    memcpy(to, from, size);
}

#endif
