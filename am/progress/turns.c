/*
 * How threads that wait take turns at polling. At most one sleeps on the descriptor, and only when
 * none polls. The others sleep on a condition.
 */
#include "am/progress/threads.h"

#define STAND_ASIDE_NS (200 * NS_PER_US)

static bool holds_mutex(const am_t *am)
{
    return am->lock.mutex_depth;
}

/* For what a bias does not allow. Other threads may come in meanwhile. */
static void trade_bias_for_mutex(am_t *am)
{
    ami_step_in_unbiased(am, ami_step_out(am));
    am->threads->streak = 0;
}

bool ami_is_others_turn(const am_t *am)
{
    return handler_runs_elsewhere(am) || am->threads->overdue;
}

static void stand_back_unlocked(am_t *am, uint64_t tries)
{
    unsigned depth = ami_step_out(am);
    stand_back(tries);
    ami_step_in_unbiased(am, depth);
}

void ami_threads_yield(am_t *am)
{
    stand_back_unlocked(am, 0);
}

void ami_await_turn(am_t *am)
{
    bool overdue = false;
    for (uint64_t tries = 0; overdue ? handler_runs_elsewhere(am) : ami_is_others_turn(am);
         tries++) {
        if (tries == YIELDS_BEFORE_NAPS) {
            overdue = true;
            am->threads->overdue++;
        }
        stand_back_unlocked(am, tries);
    }
    am->threads->overdue -= overdue;
}

void ami_threads_begin_arming(am_t *am)
{
    if (holds_mutex(am))
        return;
    trade_bias_for_mutex(am);
    ami_await_turn(am);
}

void ami_threads_delegate_sleep(am_t *am)
{
    am->sleep.delegated = true;
    ami_announce(am);
}

static void set_spinning(struct threads *threads, struct wait *wait, bool spinning)
{
    if (!wait->background)
        threads->spinners += (unsigned)spinning - (unsigned)wait->spinning;
    wait->spinning = spinning;
}

void ami_threads_end_wait(am_t *am, struct wait *wait)
{
    set_spinning(am->threads, wait, false);
    if (am->threads->followers)
        pthread_cond_broadcast(&am->threads->changed);
}

void ami_threads_give_way(am_t *am, struct wait *wait, bool yield)
{
    struct threads *threads = am->threads;
    if (!holds_mutex(am) && !yield && !bias_is_revoked(am))
        return;
    set_spinning(threads, wait, true);
    bool stand_aside = wait->background && threads->spinners;
    yield |= wait->background || handler_runs_elsewhere(am);
    ami_announce(am);
    unsigned depth = ami_step_out(am);
    if (stand_aside)
        sleep_ns(STAND_ASIDE_NS);
    else if (yield ||
             atomic_load_explicit(&threads->callers, memory_order_relaxed)) /* see lock_fairly */
        sched_yield();
    ami_step_in_unbiased(am, depth);
}

void ami_threads_sleep(am_t *am, struct wait *wait, int timeout_ms)
{
    if (!holds_mutex(am)) {
        trade_bias_for_mutex(am);
        return;
    }
    set_spinning(am->threads, wait, false);
    ami_announce(am);
    if (am->sleep.asleep || am->threads->spinners || handler_runs_elsewhere(am)) {
        ami_follow(am, timeout_ms);
    } else if ((timeout_ms = ami_sleep_begin(am, timeout_ms))) {
        unsigned depth = ami_step_out(am);
        ami_sleep_on_descriptor(am, timeout_ms);
        ami_step_in_unbiased(am, depth);
        ami_sleep_end(am);
    } else { /* a transport may refuse to be armed for as long as a peer stays away */
        ami_threads_give_way(am, wait, false);
    }
}
