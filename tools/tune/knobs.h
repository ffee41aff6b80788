/* The settings that am-tune chooses: the range of each, and what work tests it. */
#ifndef TOOLS_TUNE_KNOBS_H
#define TOOLS_TUNE_KNOBS_H

#include "tools/tune/loads.h"

/* WHOLE is the total size above which collectives split their data, and SPLIT follows it. */
enum knob_index {
    ZCOPY,
    BATCH_SIZE,
    WINDOW,
    SPIN,
    WHOLE,
    SPLIT,
    COLL_EAGER,
    BRUCK,
    LEADERS,
    KNOBS
};

struct machine {
    struct model model;
    int ranks;
};

struct knob {
    const char *setting;
    enum { IN_BYTES, IN_UNITS, YES_OR_NO } form;
    size_t least, most, step; /* the next value is step times as large or as small */
    /* Why the setting has no effect on this job, or NULL. The function is optional. */
    const char *(*idle_because)(const struct machine *machine);
    /* The work that runs differently under the two values. */
    void (*add_loads)(struct loads *loads, size_t low, size_t high);
    /* A threshold goes only as high as work of that size can be timed. Optional. */
    size_t (*most_testable)(const struct machine *machine);
};

extern const struct knob knobs[KNOBS];

#endif
