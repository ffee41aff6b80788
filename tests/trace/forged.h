/* Traces of jobs that cannot be run here: large ones, and ones on hosts whose clocks drift. */
#ifndef TESTS_TRACE_FORGED_H
#define TESTS_TRACE_FORGED_H

#include <stdint.h>

#define FORGED_LAP_NS 1000000
#define FORGED_LATENCY_NS 2000

struct forgery {
    int ranks, ranks_per_host, laps;
    uint64_t seed; /* unless 0, each host's clock is up to a day out and drifts by up to 200 ppm */
};

/*
 * Into the directory. At the start of every lap each rank sends to both its neighbours, and then
 * waits for their messages, which take from one to three times FORGED_LATENCY_NS.
 */
void forge_trace(const char *directory, struct forgery forgery);

#endif
