/* A wait polls, then polls and yields, then sleeps. */
#include "am/progress/progress.h"

#include "am/msg/post.h"
#include "am/peer/connection.h"
#include "am/trace/observe.h"
#include "base/clock.h"

#define STEPS_PER_CLOCK 64
#define YIELD_AFTER_NS (20 * NS_PER_US)
#define CROWDED_SPIN_NS (200 * NS_PER_US)

static int sleep_limit_ms(const struct wait *wait)
{
    uint64_t now = now_ns();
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
    wait->drowsy = idle_ns >= (am->addresses.crowded ? smaller(spin_ns, CROWDED_SPIN_NS) : spin_ns);
    return eager || idle_ns >= YIELD_AFTER_NS;
}

static void pause_between_polls(am_t *am, struct wait *wait)
{
    if (unlikely(am->observer))
        ami_observe_wait(am);
    bool hook_is_busy = am->progress.wait_hook && !wait->background &&
                        am->progress.wait_hook(am, am->progress.wait_hook_user);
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
    else if (wait->drowsy && am->threads)
        ami_threads_sleep(am, wait, sleep_limit_ms(wait));
    else if (wait->drowsy)
        ami_sleep(am, sleep_limit_ms(wait), NULL, NULL);
    else if (am->threads)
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
    /* The progress thread waits all the time, so it lets batches age instead. */
    if (unlikely(am->attention & ATTEND_BATCHES) && !wait->background)
        ami_batches_flush(am);
    am->progress.in_open_ended_wait = wait->open_ended;
    if (unlikely(wait->without_handlers))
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
    if (likely(!am->threads))
        am->reported = am->events;
    else if (wait->started)
        ami_threads_end_wait(am, wait);
}

void ami_wait_for_room(am_t *am, const struct peer *peer,
                       bool (*has_room)(const am_t *am, const void *goal), const void *goal)
{
    struct wait wait = {.for_what = "room to send to", .on_whom = peer};
    do
        ami_wait_step(am, &wait);
    while (!has_room(am, goal));
    ami_wait_end(am, &wait);
}

int am_wait(am_t *am, int timeout_ms)
{
    ENTER_TO_WAIT(am);
    if (timeout_ms < -1)
        return ami_fail(AM_ERR_ARG, "am_wait: a time-out of %d; -1 means for ever", timeout_ms);
    struct wait wait = {.open_ended = timeout_ms < 0, .for_what = "a message", .for_events = true};
    if (timeout_ms >= 0)
        wait.deadline_ns = now_ns() + (uint64_t)timeout_ms * NS_PER_MS;
    uint64_t reported = am->reported;
    do
        ami_wait_step(am, &wait);
    while (am->events == reported && !(am->attention & ATTEND_DEATHS) &&
           (timeout_ms < 0 || now_ns() < wait.deadline_ns));
    am->reported = reported; /* whatever other threads or the hook have taken since */
    int result = ami_take_events(am);
    reported = am->reported;
    ami_wait_end(am, &wait);
    am->reported = reported;
    return result;
}

/* Nobody knows whom the caller's own work waits for, so each new death ends one such wait. */
static bool may_wait_on_the_dead(const am_t *am, const am_counter_t *counter)
{
    return am->liveness.death_count > am->liveness.deaths_awaited && ami_counts_own_work(counter);
}

int am_counter_wait(am_t *am, am_counter_t *counter)
{
    ENTER_TO_WAIT(am);
    if (!counter)
        return ami_fail(AM_ERR_ARG, "am_counter_wait: counter is NULL");
    struct wait wait = {.open_ended = true,
                        .for_what = ami_counts_own_work(counter)
                                        ? "work that it counted with am_counter_add"
                                        : "the counter's operations"};
    struct counter_waiter waiter;
    ami_counter_watch(am, counter, &waiter);
    while (!waiter.dropped && !may_wait_on_the_dead(am, counter))
        ami_wait_step(am, &wait);
    ami_wait_end(am, &wait);
    int status = ami_counter_unwatch(am, &waiter);
    return waiter.dropped ? status : ami_report_death_to_waiter(am, am->liveness.deaths_awaited);
}

int am_set_wait_hook(am_t *am, am_wait_hook_t *hook, void *user)
{
    ENTER(am);
    am->progress.wait_hook = hook;
    am->progress.wait_hook_user = user;
    return AM_OK;
}
