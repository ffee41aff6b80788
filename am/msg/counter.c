/* Counters. One that has a done drops only in a poll, so that done runs as a handler does. */
#include "am/msg/counter.h"

#include "am/call.h"

/* What a counter's reserved words hold. It is on the due list while drops or calls is not 0. */
struct __attribute__((may_alias)) ledger {
    am_counter_t *next;
    size_t drops;
    size_t operations;
    uint32_t calls;  /* of done */
    uint32_t deaths; /* that its own work need not hear of */
};
_Static_assert(sizeof(struct ledger) == sizeof((am_counter_t){0}.reserved), "it fills them");

static struct ledger *ledger_of(const am_counter_t *counter)
{
    return (struct ledger *)counter->reserved;
}

static bool is_due(const am_counter_t *counter)
{
    return ledger_of(counter)->drops || ledger_of(counter)->calls;
}

static void make_due(am_t *am, am_counter_t *counter)
{
    if (!is_due(counter)) {
        ledger_of(counter)->next = NULL;
        if (am->counters.due_first)
            ledger_of(am->counters.due_last)->next = counter;
        else
            am->counters.due_first = counter;
        am->counters.due_last = counter;
        attend(am, ATTEND_COUNTERS);
    }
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
    ledger_of(counter)->operations++;
    note_progress(am);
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
        make_due(am, counter);
        ledger_of(counter)->drops++;
        return;
    }
    ledger_of(counter)->operations--;
    if (--counter->pending == 0)
        tell_waiters(am, counter, true);
}

static void run_counter(am_t *am, am_counter_t *counter)
{
    struct ledger *ledger = ledger_of(counter);
    size_t drops = ledger->drops;
    uint32_t calls = ledger->calls + (drops && counter->pending == drops);
    ledger->drops = ledger->calls = 0;
    ledger->operations -= drops;
    counter->pending -= drops;
    note_progress(am);
    if (calls == 0)
        return;
    /* One call at a time, with the books closed before it: it may free the counter. */
    if (calls > 1)
        make_due(am, counter);
    ledger->calls = calls - 1;
    tell_waiters(am, counter, !counter->pending && !is_due(counter));
    count_events(am, am->events == am->reported); /* so that am_wait returns */
    if (!counter->done)
        return;
    am->counters.in_done = counter;
    if (unlikely(am->lock.wraps_callbacks))
        am->upcalls->run_done(am, counter);
    else
        counter->done(am, counter);
    am->counters.in_done = NULL;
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
        next = ledger_of(counter)->next;
        run_counter(am, counter);
    }
}

int am_counter_add(am_t *am, am_counter_t *counter, long delta)
{
    ENTER(am);
    if (!counter)
        return ami_fail(AM_ERR_ARG, "am_counter_add: counter is NULL");
    size_t own = counter->pending - ledger_of(counter)->operations;
    if (delta < 0 ? -(size_t)delta > own : counter->pending + (size_t)delta < counter->pending)
        return ami_fail(AM_ERR_ARG, "am_counter_add: cannot add %ld to the caller's count of %zu",
                        delta, own);
    if (delta == 0)
        return AM_OK;
    if (own == 0)
        ami_counter_set_deaths(counter, am->liveness.deaths_awaited);
    counter->pending += (size_t)delta;
    note_progress(am);
    if (counter->pending == 0 && counter->done) {
        make_due(am, counter);
        ledger_of(counter)->calls++;
    } else if (counter->pending == 0 || in_handler(am)) {
        tell_waiters(am, counter, counter->pending == 0);
    }
    return AM_OK;
}

bool ami_counts_own_work(const am_counter_t *counter)
{
    return counter->pending > ledger_of(counter)->operations;
}

size_t ami_counter_deaths(const am_counter_t *counter)
{
    return ledger_of(counter)->deaths;
}

void ami_counter_set_deaths(am_counter_t *counter, size_t deaths)
{
    ledger_of(counter)->deaths = (uint32_t)deaths;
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

int am_counter_test(am_t *am, const am_counter_t *counter)
{
    ENTER(am);
    if (!counter)
        return ami_fail(AM_ERR_ARG, "am_counter_test: counter is NULL");
    struct counter_waiter waiter;
    ami_counter_watch(am, counter, &waiter);
    int status = ami_counter_unwatch(am, &waiter);
    bool in_use = handler_runs_elsewhere(am) && am->counters.in_done == counter;
    return waiter.dropped && !in_use
               ? status
               : ami_fail(AM_AGAIN, "the counter has not dropped to zero yet");
}
