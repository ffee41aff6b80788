/*
 * Divides a rank's time among activities. Reading the clock takes longer than many a call, so the
 * readings get a fixed share of the time that passes. While they have used it up, short calls and
 * handlers go untimed, and each is charged what its kind has lately taken.
 */
#ifndef AM_TRACE_STOPWATCH_H
#define AM_TRACE_STOPWATCH_H

#include "base/clock.h"
#include "base/common.h"

#include <am/am.h>
#include <stdbool.h>

#define TICKS_PER_READING 4096 /* on average, where readings can be left out */
#define CREDIT_MAX (INT64_C(256) * TICKS_PER_READING)
#define TICK_PARTS 64 /* estimates are in these */
#define ESTIMATED_ACTIVITIES (AM_IN_SENDS + 1)

struct stopwatch {
    unsigned untimed;                         /* calls and handlers up to the next that is timed */
    uint64_t estimated[ESTIMATED_ACTIVITIES]; /* since the last reading */
    bool has_estimates;
    int64_t credit;
    uint64_t first_tick, since; /* the last reading, in ticks since the first */
    uint64_t reading_cost;      /* in parts of a tick */
    uint64_t ticks[AM_ACTIVITIES];
};

/* The recent mean time of something short. Single samples may be below 0. */
typedef int64_t typical_t;

void ami_stopwatch_start(struct stopwatch *watch);
/* Charges the estimates to their activities, as far as passed allows, and returns what is left. */
uint64_t ami_stopwatch_settle(struct stopwatch *watch, uint64_t passed);

/* Returns the ticks since the last reading that no estimate explains, for the caller to charge. */
static inline uint64_t stopwatch_read(struct stopwatch *watch)
{
    /* Another core's clock may be a little behind. */
    int64_t passed = (int64_t)(ticks_now() - watch->first_tick - watch->since);
    passed = passed > 0 ? passed : 0;
    watch->since += (uint64_t)passed;
    watch->credit += passed - TICKS_PER_READING;
    if (watch->credit >= 0) {
        watch->credit = watch->credit < CREDIT_MAX ? watch->credit : CREDIT_MAX;
        watch->untimed = 0;
    } else {
        watch->credit = 0;
        /* The clock's bits vary the length, lest it fall into step with a loop. */
        watch->untimed = watch->untimed ? watch->untimed : 256 + (unsigned)(watch->since % 127);
    }
    return watch->has_estimates ? ami_stopwatch_settle(watch, (uint64_t)passed) : (uint64_t)passed;
}

static inline bool stopwatch_skips(struct stopwatch *watch)
{
    return watch->untimed && --watch->untimed;
}

/* Returns the estimate. */
static inline uint64_t stopwatch_estimate(struct stopwatch *watch, am_activity_t activity,
                                          typical_t typical, uint64_t count)
{
    uint64_t parts = typical > 0 ? (uint64_t)typical * count : 0;
    watch->estimated[activity] += parts;
    watch->has_estimates = true;
    return parts;
}

/* A sample of count things, in the course of which the clock was read so many times. */
static inline void stopwatch_learn(const struct stopwatch *watch, typical_t *typical,
                                   uint64_t ticks, uint64_t readings, uint64_t count)
{
    int64_t parts = (int64_t)(smaller(ticks, TICKS_PER_READING) * TICK_PARTS) -
                    (int64_t)(readings * watch->reading_cost);
    *typical += ((count > 1 ? parts / (int64_t)count : parts) - *typical) / 16;
}

#endif
