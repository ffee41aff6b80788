/* Two ranks on the wire, with handlers that read all that they are given. No call here waits. */
#ifndef TESTS_FUZZ_PAIR_H
#define TESTS_FUZZ_PAIR_H

#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/wire.h"

#include <am/am.h>

enum { REGION_SIZE = 12000 };
enum name { PLAIN, RUNS, PLACED, KEPT, ECHO, LATE /* registered only by pair_serve_late */, NAMES };

struct side {
    am_t *am;
    char *region;
    am_mem_t *mem;
    am_remote_t *remote; /* the other side's region */
    am_counter_t done;
};

extern struct pair {
    struct side sides[WIRE_RANKS];
    am_id_t ids[NAMES];
    size_t sent, handled; /* messages; the caller counts those that it sends */
} pair;

void pair_open(void);
void pair_serve_late(struct side *side);
/* Zeroed, of just this size, and freed by pair_close. */
void *pair_buffer(size_t size);
/* Passes packets on and polls, until nothing moves. Returns the first failure of a poll, or 0. */
int pair_settle(enum wire_way way);
/* Cuts the wire, and finalizes both. */
void pair_close(void);

/* Passes on any status that libam defines. */
static inline int known(int status)
{
    REQUIRE(status >= AM_ERR_SYSTEM);
    return status;
}

#endif
