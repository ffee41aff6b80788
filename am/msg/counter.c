/* Counters. One that has a done drops only in a poll, so that done runs as a handler does. */
#include "am/msg/counter.h"

#include "am/call.h"

/* What a counter's reserved words hold. It is on the due list while DROPS or CALLS is not 0. */
enum { NEXT, DROPS, CALLS, OPERATIONS };

static uintptr_t word(const am_counter_t *counter, int which)
{
    return (uintptr_t)counter->reserved[which];
}

static void add_to_word(am_counter_t *counter, int which, intptr_t change)
{
    counter->reserved[which] = (void *)(word(counter, which) + (uintptr_t)change);
}

static bool is_due(const am_counter_t *counter)
{
    return word(counter, DROPS) || word(counter, CALLS);
}

static void make_due(am_t *am, am_counter_t *counter, int which)
{
    if (!is_due(counter)) {
        counter->reserved[NEXT] = NULL;
        if (am->counters.due_first)
            am->counters.due_last->reserved[NEXT] = counter;
        else
            am->counters.due_first = counter;
        am->counters.due_last = counter;
        attend(am, ATTEND_COUNTERS);
    }
    add_to_word(counter, which, 1);
}

static void tell_waiters(am_t *am, const am_counter_t *counter, bool dropped)
{
    for (struct counter_waiter *waiter = am->counters.waiters; waiter; waiter = waiter->next) {
        if (waiter->counter == counter) {
            waiter->dropped = dropped;
            waiter->status = counter->status;
        }
    }
}

void ami_counter_raise(am_t *am, am_counter_t *counter)
{
    if (!counter)
        return;
    if (in_handler(am)) /* a done that starts more work keeps its waiter waiting */
        tell_waiters(am, counter, false);
    counter->pending++;
    add_to_word(counter, OPERATIONS, 1);
}

void ami_counter_lower(am_t *am, am_counter_t *counter, int status)
{
    if (!counter) {
        if (status < 0)
            ami_defer_failure(am, status);
        return;
    }
    if (status < 0 && counter->status == AM_OK) {
        counter->status = status;
        ami_keep_failure(&am->counters.failure, status);
    }
    if (counter->done) {
        make_due(am, counter, DROPS);
        return;
    }
    add_to_word(counter, OPERATIONS, -1);
    if (--counter->pending == 0)
        tell_waiters(am, counter, true);
}

static void run_counter(am_t *am, am_counter_t *counter)
{
    uintptr_t drops = word(counter, DROPS);
    uintptr_t calls = word(counter, CALLS) + (drops && counter->pending == drops);
    counter->reserved[DROPS] = counter->reserved[CALLS] = NULL;
    add_to_word(counter, OPERATIONS, -(intptr_t)drops);
    counter->pending -= drops;
    note_progress(am);
    if (calls == 0)
        return;
    /* One call at a time, with the books closed before it: it may free the counter. */
    for (; calls > 1; calls--)
        make_due(am, counter, CALLS);
    tell_waiters(am, counter, !counter->pending && !is_due(counter));
    count_events(am, am->events == am->reported); /* so that am_wait returns */
    if (counter->done)
        counter->done(am, counter);
}

void ami_counters_run(am_t *am)
{
    /* Only those that are due now, so that a done which restarts itself lets the poll end. */
    am_counter_t *next = am->counters.due_first;
    am->counters.due_first = NULL;
    stop_attending(am, ATTEND_COUNTERS);
    am->origin = am->own_origin;
    while (next) {
        am_counter_t *counter = next;
        next = counter->reserved[NEXT];
        run_counter(am, counter);
    }
}

int am_counter_add(am_t *am, am_counter_t *counter, long delta)
{
    ENTER(am);
    if (!counter)
        return ami_fail(AM_ERR_ARG, "am_counter_add: counter is NULL");
    size_t own = counter->pending - word(counter, OPERATIONS);
    if (delta < 0 ? -(size_t)delta > own : counter->pending + (size_t)delta < counter->pending)
        return ami_fail(AM_ERR_ARG, "am_counter_add: cannot add %ld to the caller's count of %zu",
                        delta, own);
    if (delta == 0)
        return AM_OK;
    counter->pending += (size_t)delta;
    note_progress(am);
    if (counter->pending == 0 && counter->done)
        make_due(am, counter, CALLS);
    else if (counter->pending == 0 || in_handler(am))
        tell_waiters(am, counter, counter->pending == 0);
    return AM_OK;
}

bool ami_counts_own_work(const am_counter_t *counter)
{
    return counter->pending > word(counter, OPERATIONS);
}

void ami_counter_watch(am_t *am, const am_counter_t *counter, struct counter_waiter *waiter)
{
    *waiter = (struct counter_waiter){am->counters.waiters, counter,
                                      !counter->pending && !is_due(counter), counter->status};
    am->counters.waiters = waiter;
}

int ami_counter_unwatch(am_t *am, struct counter_waiter *waiter)
{
    struct counter_waiter **at = &am->counters.waiters;
    while (*at != waiter)
        at = &(*at)->next;
    *at = waiter->next;
    const struct failure *kept = &am->counters.failure;
    if (!waiter->dropped || waiter->status == AM_OK)
        return AM_OK;
    return ami_fail(waiter->status, "%s",
                    waiter->status == kept->status ? kept->text : am_strerror(waiter->status));
}
