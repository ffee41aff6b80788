/* The pieces of work on which two sets of settings are compared. */
#ifndef TOOLS_TUNE_LOADS_H
#define TOOLS_TUNE_LOADS_H

#include "tools/tune/model.h"
#include "tools/tune/probe.h"
#include "tools/tune/verdict.h"

enum work { BURST, ALLREDUCE, REDUCE, BROADCAST, ALLGATHER, ALLTOALL };
enum { LOADS_MAX = 128 };

struct load {
    enum work work;
    struct burst burst; /* of a collective, only the size counts: the total, or alltoall's block */
    enum reach reach;
    struct comparison outcome;
};

struct loads {
    const struct model *model;
    int ranks;
    struct load items[LOADS_MAX];
    size_t count;
};

/* The largest message that every route moves in a sample's time. */
size_t largest_size(const struct model *model);
/* On every route, shortened to what that moves in a sample's time. */
void add_bursts(struct loads *loads, struct burst burst);
/* Unless it is too large for that. */
void add_collective(struct loads *loads, enum work work, size_t size);

/* Collective. Times the load on both in turn, and stores the outcome, which all ranks share. */
void compare_on(struct loads *loads, struct load *load, struct probe *holder,
                struct probe *challenger, bool quick);

/* Collective. Times a faster or slower load again; that verdict stands only if it repeats. */
void compare_again(struct loads *loads, struct load *load, struct probe *holder,
                   struct probe *challenger, bool quick);

/* With the holder as the defaults, and the challenger as the tuned settings. */
void loads_print(const struct loads *loads);
json_t *loads_describe(const struct loads *loads);

#endif
