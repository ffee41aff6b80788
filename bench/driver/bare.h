/* What the hardware gives with no library: a ring of cache lines between the pair, and memcpy. */
#ifndef BENCH_DRIVER_BARE_H
#define BENCH_DRIVER_BARE_H

#include "bench/driver/bench.h"

extern const struct method bare_methods[];

/* Collective. Sets job->bare on the pair, if they share memory, and tells every rank whether. */
bool bare_connect(struct job *job);
void bare_disconnect(struct job *job);

/* Both ranks of the pair call this. Rank 0 gets a cache line's one-way time in nanoseconds. */
double bare_ping(struct bare *bare, bool leads);

void bare_send(struct bare *bare, uint64_t word);
uint64_t bare_receive(struct bare *bare);

#endif
