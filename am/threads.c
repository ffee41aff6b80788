/*
 * Several threads on one am_t: one lock around every call. Of the threads that wait, at most one
 * sleeps on the descriptor, and only when none polls. The others sleep on a condition.
 */
#include "am/progress.h"

#include "transport/base/clock.h"
#include "transport/base/topology.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>

#define STAND_ASIDE_NS (200 * NS_PER_US)
#define WORK_FOR_A_POLLER                                                                          \
    (ATTEND_BATCHES | ATTEND_OUTBOX | ATTEND_COUNTERS | ATTEND_QUIESCE | ATTEND_NETWORK)

struct threads {
    pthread_mutex_t lock; /* recursive, since handlers call in */
    pthread_cond_t changed;
    _Atomic unsigned callers; /* at the door; waiting threads let them go first */
    unsigned spinners, followers;
    bool nudged;
    uint64_t announced; /* the activity that sleepers know of */
    pthread_t progress;
    bool running, stopping;
};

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

static void nudge_sleeper(am_t *am)
{
    if (am->asleep && !am->threads->nudged) {
        am->threads->nudged = true;
        ami_wake(am);
    }
}

static void announce(am_t *am)
{
    struct threads *threads = am->threads;
    if (threads->announced == activity(am))
        return;
    threads->announced = activity(am);
    nudge_sleeper(am);
    if (threads->followers)
        pthread_cond_broadcast(&threads->changed);
}

void ami_unlock(am_t *am)
{
    announce(am);
    if (am->attention & WORK_FOR_A_POLLER)
        nudge_sleeper(am);
    pthread_mutex_unlock(&am->threads->lock);
}

/* A poll undoes the arming that the sleeper relies on. */
void ami_threads_before_poll(am_t *am)
{
    nudge_sleeper(am);
}

void ami_threads_set_spinning(am_t *am, struct wait *wait, bool spinning)
{
    struct threads *threads = am->threads;
    if (!wait->background)
        threads->spinners += (unsigned)spinning - (unsigned)wait->spinning;
    wait->spinning = spinning;
}

void ami_threads_hand_over(am_t *am)
{
    if (am->threads->followers)
        pthread_cond_broadcast(&am->threads->changed);
}

void ami_threads_give_way(am_t *am, struct wait *wait, bool yield)
{
    struct threads *threads = am->threads;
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

bool ami_threads_follow(am_t *am, int timeout_ms)
{
    struct threads *threads = am->threads;
    announce(am);
    if (!am->asleep && !threads->spinners)
        return false;
    uint64_t until = now_ns() + (uint64_t)timeout_ms * NS_PER_MS;
    struct timespec deadline = {(time_t)(until / NS_PER_S), (long)(until % NS_PER_S)};
    threads->followers++;
    pthread_cond_timedwait(&threads->changed, &threads->lock, &deadline);
    threads->followers--;
    return true;
}

void ami_threads_release_for_sleep(am_t *am)
{
    am->threads->nudged = false;
    pthread_mutex_unlock(&am->threads->lock);
}

void ami_threads_acquire_after_sleep(am_t *am)
{
    ami_lock(am);
}

int ami_threads_create(am_t *am)
{
    struct threads *threads = calloc(1, sizeof *threads);
    if (!threads)
        return ami_fail_errno("allocating the lock");
    pthread_mutexattr_t recursive;
    pthread_mutexattr_init(&recursive);
    pthread_mutexattr_settype(&recursive, PTHREAD_MUTEX_RECURSIVE);
    pthread_mutex_init(&threads->lock, &recursive);
    pthread_mutexattr_destroy(&recursive);
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&threads->changed, &monotonic);
    pthread_condattr_destroy(&monotonic);
    am->threads = threads;
    am->guarded = true;
    am->fast_ranks = 0;
    return AM_OK;
}

static void *make_progress(void *argument)
{
    am_t *am = argument;
    struct wait wait = {.background = true};
    ami_bind_to_spare_cpus(&am->taken_cpus);
    ami_lock(am);
    while (!am->threads->stopping)
        ami_wait_step(am, &wait);
    ami_unlock(am);
    return NULL;
}

int ami_threads_start(am_t *am)
{
    /* The thread inherits the mask, and so never takes one of the program's signals. */
    sigset_t all, old;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &old);
    int error = pthread_create(&am->threads->progress, NULL, make_progress, am);
    pthread_sigmask(SIG_SETMASK, &old, NULL);
    am->threads->running = error == 0;
    errno = error;
    return error ? ami_fail_errno("starting the progress thread") : AM_OK;
}

void ami_threads_destroy(am_t *am)
{
    struct threads *threads = am->threads;
    if (!threads)
        return;
    if (threads->running) {
        ami_lock(am);
        threads->stopping = true;
        am->moves++;
        ami_unlock(am);
        pthread_join(threads->progress, NULL);
    }
    pthread_cond_destroy(&threads->changed);
    pthread_mutex_destroy(&threads->lock);
    free(threads);
    am->threads = NULL;
}
