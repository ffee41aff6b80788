/* A wait polls, then polls and yields, then sleeps. */
#include "am/progress.h"

#include "am/observe.h"
#include "am/outbox.h"
#include "am/peers.h"
#include "transport/base/clock.h"

#define STEPS_PER_CLOCK 64
#define YIELD_AFTER_NS (20 * NS_PER_US)
#define LONE_YIELD_NS 1500
#define YIELD_PATIENCE_MAX 255
#define CROWDED_SPIN_NS (200 * NS_PER_US)

/* A yield that comes straight back found nobody else to run, and only cost latency. */
void ami_yield(am_t *am)
{
    uint64_t start = now_ns();
    sched_yield();
    bool alone = now_ns() - start < LONE_YIELD_NS;
    am->yielding = (struct backoff){
        alone ? (2 * am->yielding.patience + 1) & YIELD_PATIENCE_MAX : 0, am->polls};
}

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
    bool eager = am->crowded && backoff_is_over(am, &am->yielding);
    if (!eager && wait->idle_steps % STEPS_PER_CLOCK && am->settings.spin_us)
        return false;
    uint64_t now = now_ns(), spin_ns = am->settings.spin_us * NS_PER_US;
    if (!wait->idle_since_ns)
        wait->idle_since_ns = now;
    uint64_t idle_ns = now - wait->idle_since_ns;
    wait->drowsy = idle_ns >= (am->crowded ? smaller(spin_ns, CROWDED_SPIN_NS) : spin_ns);
    return eager || idle_ns >= YIELD_AFTER_NS;
}

static void pause_between_polls(am_t *am, struct wait *wait)
{
    if (unlikely(am->observer))
        ami_observe_wait(am);
    bool hook_is_busy = am->wait_hook && !wait->background && am->wait_hook(am, am->wait_hook_user);
    bool yield = false;
    if (activity(am) != wait->activity || hook_is_busy) {
        wait->activity = activity(am);
        wait->idle_steps = 0;
        wait->idle_since_ns = 0;
        wait->drowsy = false;
        am->yielding.last = am->polls;
    } else if (!wait->drowsy) {
        yield = note_idle_step(am, wait);
    }
    if (wait->drowsy && am->attention & ATTEND_BATCHES)
        ami_batches_flush(am);
    else if (wait->drowsy && am->threads)
        ami_threads_sleep(am, wait, sleep_limit_ms(wait));
    else if (wait->drowsy)
        ami_sleep(am, sleep_limit_ms(wait), NULL);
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
    am->in_open_ended_wait = wait->open_ended;
    if (unlikely(wait->without_handlers))
        ami_progress_without_handlers(am);
    else
        ami_progress(am);
    am->in_open_ended_wait = false;
}

void ami_wait_end(am_t *am, struct wait *wait)
{
    if (unlikely(am->attention & (ATTEND_BATCHES | ATTEND_OUTBOX))) {
        ami_batches_flush(am);
        ami_outbox_pump(am);
    }
    if (likely(!am->threads))
        am->reported = am->events;
    else if (wait->started)
        ami_threads_end_wait(am, wait);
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

bool ami_is_flushed(am_t *am)
{
    if (am->attention & (ATTEND_BATCHES | ATTEND_OUTBOX) || am->operations_needing_calls)
        return false;
    return !am->network || !am->network->ops->sending || !am->network->ops->sending(am->network);
}

static bool older_parcels_wait(const am_t *am)
{
    for (const struct peer *peer = am->lists[WITH_OUTBOX]; peer; peer = peer->next[WITH_OUTBOX])
        if (peer->backlog.bytes && peer->backlog.left < peer->flush_goal)
            return true;
    return false;
}

void ami_flush(am_t *am)
{
    struct wait wait = {.for_what = "what it has sent to leave"};
    ami_batches_flush(am);
    for (struct peer *peer = am->lists[WITH_OUTBOX]; peer; peer = peer->next[WITH_OUTBOX])
        peer->flush_goal = peer->backlog.left + peer->backlog.bytes;
    while (!ami_is_flushed(am)) {
        /* Handlers can keep the backlog going for ever, so the last stretch runs none. */
        wait.without_handlers = !am->operations_needing_calls && !older_parcels_wait(am);
        ami_wait_step(am, &wait);
    }
    ami_wait_end(am, &wait);
}

int am_flush(am_t *am)
{
    ENTER_TO_WAIT(am);
    am->dropped_for = NULL;
    ami_flush(am);
    return am->dropped_for ? ami_fail_gone(am, am->dropped_for) : AM_OK;
}

int am_set_wait_hook(am_t *am, am_wait_hook_t *hook, void *user)
{
    ENTER(am);
    am->wait_hook = hook;
    am->wait_hook_user = user;
    return AM_OK;
}
