#include "am/trace/stopwatch.h"

#define CALIBRATIONS 4

void ami_stopwatch_start(struct stopwatch *watch)
{
    *watch = (struct stopwatch){.first_tick = ticks_now(), .reading_cost = UINT64_MAX};
    for (int round = 0; round < CALIBRATIONS; round++) {
        uint64_t before = watch->since;
        for (int i = 0; i < TICK_PARTS; i++)
            stopwatch_read(watch);
        watch->reading_cost = smaller(watch->reading_cost, watch->since - before);
    }
}

uint64_t ami_stopwatch_settle(struct stopwatch *watch, uint64_t passed)
{
    uint64_t sum = 0, left = passed;
    for (int i = 0; i < ESTIMATED_ACTIVITIES; i++)
        sum += watch->estimated[i];
    double scale = sum / TICK_PARTS > passed ? (double)passed / (double)sum : 1.0 / TICK_PARTS;
    for (int i = 0; i < ESTIMATED_ACTIVITIES; i++) {
        uint64_t ticks = smaller((uint64_t)((double)watch->estimated[i] * scale), left);
        watch->ticks[i] += ticks;
        watch->estimated[i] = 0;
        left -= ticks;
    }
    watch->has_estimates = false;
    return left;
}
