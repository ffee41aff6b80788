/* A wait polls, then polls and yields, then sleeps. */
#include "am/progress/threads.h"

#include "am/msg/post.h"
#include "am/peer/connection.h"
#include "am/trace/observe.h"

#define STEPS_PER_CLOCK 64
#define YIELD_AFTER_NS (20 * NS_PER_US)
#define MEMORY_SPINS 16 /* times AM_SPIN_US, so that a nap adds little to the wait */
#define CROWDED_SPIN_NS (200 * NS_PER_US)

static int sleep_limit_ms(const struct wait *wait)
{
    uint64_t now = now_ns();
    if (wait->for_room && wait->without_handlers)
        return 1; /* nothing announces that another thread has begun a handler */
    if (wait->on_memory)
        return 1; /* a store by a neighbour or a NIC wakes nobody */
    if (!wait->deadline_ns)
        return TICK_MS;
    uint64_t left = wait->deadline_ns > now ? wait->deadline_ns - now : 0;
    return (int)smaller((left + NS_PER_MS - 1) / NS_PER_MS, TICK_MS);
}

/* Returns whether to give the processor away. */
static bool note_idle_step(am_t *am, struct wait *wait)
{
    wait->idle_steps++;
    bool eager = am->addresses.crowded && backoff_is_over(am, &am->progress.yielding);
    if (!eager && wait->idle_steps % STEPS_PER_CLOCK && am->settings.spin_us)
        return false;
    uint64_t now = now_ns(), spin_ns = am->settings.spin_us * NS_PER_US;
    if (!wait->idle_since_ns)
        wait->idle_since_ns = now;
    uint64_t idle_ns = now - wait->idle_since_ns;
    if (wait->on_memory)
        spin_ns *= MEMORY_SPINS;
    else if (am->addresses.crowded)
        spin_ns = smaller(spin_ns, CROWDED_SPIN_NS);
    wait->drowsy = idle_ns >= spin_ns;
    return eager || idle_ns >= YIELD_AFTER_NS;
}

/* Without the lock: a user-level thread that yields there may come back on another thread. */
static bool run_hook(am_t *am)
{
    am_wait_hook_t *hook = am->progress.wait_hook;
    void *user = am->progress.wait_hook_user;
    if (am->lock.mutex_depth)
        ami_announce(am);
    unsigned depth = ami_step_out(am);
    bool busy = hook(am, user);
    ami_step_in(am, depth);
    return busy;
}

static void pause_between_polls(am_t *am, struct wait *wait)
{
    if (unlikely(am->observer))
        ami_observe_wait(am, wait->on_whom);
    bool hook_is_busy = am->progress.wait_hook && !wait->background && run_hook(am);
    if (unlikely(!am->lock.threaded && bias_is_revoked(am)))
        ami_step_in_unbiased(am, ami_step_out(am)); /* which makes it threaded */
    bool yield = false;
    if (activity(am) != wait->activity || hook_is_busy) {
        wait->activity = activity(am);
        wait->idle_steps = 0;
        wait->idle_since_ns = 0;
        wait->drowsy = false;
        am->progress.yielding.last = am->polls;
    } else if (!wait->drowsy) {
        yield = note_idle_step(am, wait);
    }
    if (wait->drowsy && am->attention & ATTEND_BATCHES)
        ami_batches_flush(am);
    else if (wait->drowsy && am->lock.threaded)
        ami_threads_sleep(am, wait, sleep_limit_ms(wait));
    else if (wait->drowsy)
        ami_sleep(am, sleep_limit_ms(wait));
    else if (am->lock.threaded)
        ami_threads_give_way(am, wait, yield);
    else if (yield)
        ami_yield(am);
}

void ami_wait_step(am_t *am, struct wait *wait)
{
    if (unlikely(am->settings.watchdog_s) && !wait->background)
        ami_watch(am, wait);
    if (wait->started)
        pause_between_polls(am, wait);
    wait->started = true;
    if (unlikely(am->lock.threaded) && !wait->for_room)
        ami_await_turn(am);
    /* The progress thread waits all the time, so it lets batches age instead. */
    if (unlikely(am->attention & ATTEND_BATCHES) && !wait->background)
        ami_batches_flush(am);
    am->progress.in_open_ended_wait = wait->open_ended && !wait->on_memory;
    if (unlikely(wait->without_handlers || handler_runs_elsewhere(am)))
        ami_progress_without_handlers(am);
    else
        ami_progress(am);
    am->progress.in_open_ended_wait = false;
}

void ami_wait_end(am_t *am, struct wait *wait)
{
    if (unlikely(am->attention & (ATTEND_BATCHES | ATTEND_BACKLOG))) {
        ami_batches_flush(am);
        ami_pump(am);
    }
    if (likely(!am->lock.threaded))
        am->reported = am->events;
    else if (wait->started)
        ami_threads_end_wait(am, wait);
}

void ami_wait_for_room(am_t *am, const struct peer *peer, bool without_handlers,
                       bool (*has_room)(const am_t *am, const void *goal), const void *goal)
{
    struct wait wait = {.without_handlers = without_handlers,
                        .for_room = true,
                        .for_what = "room to send to",
                        .on_whom = peer};
    do
        ami_wait_step(am, &wait);
    while (!has_room(am, goal));
    ami_wait_end(am, &wait);
}

void ami_interrupt_waits(am_t *am, int status)
{
    ami_keep_failure(&am->progress.interruption, status);
    am->progress.interruptions++;
    note_progress(am);
}

static int fail_interrupted(const am_t *am)
{
    return ami_fail(am->progress.interruption.status, "%s", am->progress.interruption.text);
}

static int refuse_timeout(const char *call, int timeout_ms)
{
    return ami_fail(AM_ERR_ARG, "%s: a time-out of %d; -1 means for ever", call, timeout_ms);
}

static struct wait timed_wait(int timeout_ms, const char *for_what)
{
    return (struct wait){
        .deadline_ns = timeout_ms < 0 ? 0 : now_ns() + (uint64_t)timeout_ms * NS_PER_MS,
        .open_ended = timeout_ms < 0,
        .for_what = for_what,
    };
}

/* Only a wait that has no end of its own is interrupted. */
static bool may_wait_on(const am_t *am, const struct wait *wait, unsigned interruptions)
{
    return wait->open_ended ? am->progress.interruptions == interruptions
                            : !wait->started || now_ns() < wait->deadline_ns;
}

int am_wait(am_t *am, int timeout_ms)
{
    ENTER_TO_WAIT(am);
    if (timeout_ms < -1)
        return refuse_timeout(__func__, timeout_ms);
    struct wait wait = timed_wait(timeout_ms, "a message");
    wait.for_events = true;
    uint64_t reported = am->reported;
    size_t deaths = am->liveness.deaths_polled;
    unsigned interruptions = am->progress.interruptions;
    do
        ami_wait_step(am, &wait);
    while (am->events == reported && am->liveness.death_count == deaths &&
           may_wait_on(am, &wait, interruptions));
    am->reported = reported; /* whatever other threads or the hook have taken since */
    /* Each thread that was waiting hears of a death, since any may be waiting for that rank. */
    bool told_another = am->liveness.deaths_polled > deaths;
    int result = told_another ? ami_report_death_to_waiter(am, deaths) : ami_take_events(am);
    if (result == 0 && timeout_ms < 0)
        result = fail_interrupted(am);
    reported = am->reported;
    ami_wait_end(am, &wait);
    am->reported = reported;
    return result;
}

int am_wait_until(am_t *am, am_condition_t *holds, void *user, int timeout_ms)
{
    ENTER_TO_WAIT(am);
    if (!holds)
        return ami_fail(AM_ERR_ARG, "am_wait_until: the condition is NULL");
    if (timeout_ms < -1)
        return refuse_timeout(__func__, timeout_ms);
    struct wait wait = timed_wait(timeout_ms, "its condition to hold");
    wait.on_memory = true;
    size_t deaths = am->liveness.deaths_awaited;
    unsigned interruptions = am->progress.interruptions;
    bool held;
    while (!(held = holds(user)) && am->liveness.death_count == deaths &&
           may_wait_on(am, &wait, interruptions))
        ami_wait_step(am, &wait);
    /* Acquire: what the writer ordered before the store that the condition saw is visible. */
    atomic_thread_fence(memory_order_acquire);
    ami_wait_end(am, &wait);
    if (held)
        return AM_OK;
    if (am->liveness.death_count > deaths)
        return ami_report_death_to_waiter(am, deaths);
    return wait.open_ended
               ? fail_interrupted(am)
               : ami_fail(AM_AGAIN, "am_wait_until: the condition is still 0 after %d ms",
                          timeout_ms);
}

static bool is_news_to(const am_t *am, const am_counter_t *counter, size_t deaths)
{
    return am->liveness.death_count > deaths && ami_counts_own_work(counter);
}

static int wait_for_counter(am_t *am, const char *call, am_counter_t *counter, int timeout_ms)
{
    ENTER_AS(am, call, FORBID_WAITS);
    if (!counter)
        return ami_fail(AM_ERR_ARG, "%s: counter is NULL", call);
    if (timeout_ms < -1)
        return refuse_timeout(call, timeout_ms);
    struct wait wait = timed_wait(timeout_ms, ami_counts_own_work(counter)
                                                  ? "work that it counted with am_counter_add"
                                                  : "the counter's operations");
    struct counter_waiter waiter;
    ami_counter_watch(am, counter, &waiter);
    /*
     * Nobody knows whom the caller's own work waits for, so each new death ends such a wait once.
     * What one thread has heard is still news to the others, so then each counter is told.
     */
    size_t deaths = am->lock.threaded ? ami_counter_deaths(counter) : am->liveness.deaths_awaited;
    unsigned interruptions = am->progress.interruptions;
    while (!waiter.dropped && !is_news_to(am, counter, deaths) &&
           may_wait_on(am, &wait, interruptions))
        ami_wait_step(am, &wait);
    ami_wait_end(am, &wait);
    int status = ami_counter_unwatch(am, &waiter);
    if (waiter.dropped)
        return status;
    if (is_news_to(am, counter, deaths)) {
        ami_counter_set_deaths(counter, deaths + 1);
        return ami_report_death_to_waiter(am, deaths);
    }
    return wait.open_ended ? fail_interrupted(am)
                           : ami_fail(AM_AGAIN, "%s: the counter is still at %zu after %d ms", call,
                                      counter->pending, timeout_ms);
}

int am_counter_wait(am_t *am, am_counter_t *counter)
{
    return wait_for_counter(am, __func__, counter, -1);
}

int am_counter_wait_for(am_t *am, am_counter_t *counter, int timeout_ms)
{
    return wait_for_counter(am, __func__, counter, timeout_ms);
}

int am_set_wait_hook(am_t *am, am_wait_hook_t *hook, void *user)
{
    ENTER(am);
    am->progress.wait_hook = hook;
    am->progress.wait_hook_user = user;
    return AM_OK;
}
