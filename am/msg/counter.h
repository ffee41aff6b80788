/* Counters, which tell of the end of operations. */
#ifndef AM_MSG_COUNTER_H
#define AM_MSG_COUNTER_H

#include "am/context.h"

/* done may free the counter, so a waiter hears of the drop here and not by looking. */
struct counter_waiter {
    struct counter_waiter *next;
    const am_counter_t *counter;
    bool dropped;
    int status;
};

/* Both accept NULL. Lowering is put off to a poll if done must then run. */
void ami_counter_raise(am_t *am, am_counter_t *counter);
void ami_counter_lower(am_t *am, am_counter_t *counter, int status);
void ami_counters_run(am_t *am);

/* For an operation that finished inside the call that started it. */
static inline int finished_at_once(am_t *am, am_counter_t *counter)
{
    count_events(am, 1);
    if (counter && unlikely(counter->done)) {
        ami_counter_raise(am, counter);
        ami_counter_lower(am, counter, AM_OK);
    }
    return AM_OK;
}

/* Whether some of its count is from am_counter_add. */
bool ami_counts_own_work(const am_counter_t *counter);
/* The deaths that were reported before that work was added, or since to a wait on it. */
size_t ami_counter_deaths(const am_counter_t *counter);
void ami_counter_set_deaths(am_counter_t *counter, size_t deaths);
void ami_counter_watch(am_t *am, const am_counter_t *counter, struct counter_waiter *waiter);
/* Returns the status with which the counter dropped, if it did. */
int ami_counter_unwatch(am_t *am, struct counter_waiter *waiter);

#endif
