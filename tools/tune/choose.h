/* Chooses settings: it steps away from each default for as long as that measures faster. */
#ifndef TOOLS_TUNE_CHOOSE_H
#define TOOLS_TUNE_CHOOSE_H

#include "tools/tune/knobs.h"

struct choice {
    const char *name;
    struct short_text initial, chosen;
    const char *remark;
};

struct tuning {
    struct machine machine;
    struct choice choices[KNOBS];
    struct short_text settings[KNOBS]; /* the value for each knob's setting; empty to leave it */
    struct loads evidence;             /* the last comparison of the defaults and the choices */
};

/* Collective. Fills in all but the machine, which is given. */
void choose(const job_t *job, struct tuning *tuning, bool quick);

#endif
