/* Judges measured hosts and links: which are slow beside the others? */
#ifndef TOOLS_TUNE_SUSPECTS_H
#define TOOLS_TUNE_SUSPECTS_H

#include "tools/tune/links.h"

/* Speeds, so that more is better for both. */
struct speeds {
    double bandwidth, ping_rate;
};

struct judgement {
    const struct links *links;
    double host_threshold, link_threshold; /* slow is under this share of the typical */
    double typical_flops;
    struct speeds typical;
    struct speeds *of_host; /* the median of each host's links */
};

/* A threshold of 0 percent means the defaults. */
struct judgement judge(const struct links *links, unsigned threshold_percent);
void judgement_destroy(struct judgement *judgement);

/* Of the worse direction. Both are 0 if the pair was not measured. */
struct speeds speeds_between(const struct links *links, int a, int b);
bool computes_slowly(const struct judgement *judgement, int host);
/* Most of its links are slow, so the fault is the host's own. */
bool communicates_slowly(const struct judgement *judgement, int host);
/* Slow beyond what a slow host at either end explains. */
bool is_slow_link(const struct judgement *judgement, int a, int b);

#endif
