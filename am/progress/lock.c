/*
 * Several threads on one am_t: one lock around every call. Of the threads that wait, at most one
 * sleeps on the descriptor, and only when none polls. The others sleep on a condition.
 */
#include "am/progress/threads.h"

#include "am/trace/observe.h"
#include "base/clock.h"

#define STAND_ASIDE_NS (200 * NS_PER_US)
#define WORK_FOR_A_POLLER                                                                          \
    (ATTEND_BATCHES | ATTEND_BACKLOG | ATTEND_COUNTERS | ATTEND_QUIESCE | ATTEND_NETWORK)

void ami_lock(am_t *am)
{
    struct threads *threads = am->threads;
    if (pthread_mutex_trylock(&threads->lock) == 0)
        return;
    /* Relaxed: a hint. The lock orders all that matters. */
    atomic_fetch_add_explicit(&threads->callers, 1, memory_order_relaxed);
    pthread_mutex_lock(&threads->lock);
    atomic_fetch_sub_explicit(&threads->callers, 1, memory_order_relaxed);
}

static void announce(am_t *am)
{
    struct threads *threads = am->threads;
    if (threads->announced == activity(am))
        return;
    threads->announced = activity(am);
    ami_rouse(am);
    if (threads->followers)
        pthread_cond_broadcast(&threads->changed);
}

void ami_unlock(am_t *am)
{
    announce(am);
    if (am->attention & WORK_FOR_A_POLLER)
        ami_rouse(am);
    pthread_mutex_unlock(&am->threads->lock);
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
    set_spinning(threads, wait, true);
    bool stand_aside = wait->background && threads->spinners;
    announce(am);
    pthread_mutex_unlock(&threads->lock);
    if (stand_aside)
        nanosleep(&(struct timespec){.tv_nsec = STAND_ASIDE_NS}, NULL);
    else if (yield || wait->background ||
             atomic_load_explicit(&threads->callers, memory_order_relaxed)) /* see ami_lock */
        sched_yield();
    pthread_mutex_lock(&threads->lock);
}

static void release(am_t *am)
{
    pthread_mutex_unlock(&am->threads->lock);
}

void ami_threads_sleep(am_t *am, struct wait *wait, int timeout_ms)
{
    struct threads *threads = am->threads;
    set_spinning(threads, wait, false);
    announce(am);
    if (!am->sleep.asleep && !threads->spinners) {
        ami_sleep(am, timeout_ms, release, ami_lock);
        return;
    }
    uint64_t until = now_ns() + (uint64_t)timeout_ms * NS_PER_MS;
    struct timespec deadline = {(time_t)(until / NS_PER_S), (long)(until % NS_PER_S)};
    threads->followers++;
    pthread_cond_clockwait(&threads->changed, &threads->lock, CLOCK_MONOTONIC, &deadline);
    threads->followers--;
}

void ami_enter(am_t *am)
{
    if (am->threads)
        ami_lock(am);
    if (am->observer)
        ami_observe_call(am->observer);
}

void ami_leave(am_t *am)
{
    if (am->observer)
        ami_observe_return(am->observer);
    if (am->threads)
        ami_unlock(am);
}
