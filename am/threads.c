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

void ami_threads_sleep(am_t *am, struct wait *wait, int timeout_ms)
{
    struct threads *threads = am->threads;
    set_spinning(threads, wait, false);
    announce(am);
    if (!am->asleep && !threads->spinners) {
        ami_sleep(am, timeout_ms, &threads->lock);
        return;
    }
    uint64_t until = now_ns() + (uint64_t)timeout_ms * NS_PER_MS;
    struct timespec deadline = {(time_t)(until / NS_PER_S), (long)(until % NS_PER_S)};
    threads->followers++;
    pthread_cond_clockwait(&threads->changed, &threads->lock, CLOCK_MONOTONIC, &deadline);
    threads->followers--;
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

static int start_progress_thread(am_t *am)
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

int ami_threads_create(am_t *am)
{
    if (am->settings.threads == THREADS_SINGLE)
        return AM_OK;
    am->threads = malloc(sizeof *am->threads);
    if (!am->threads)
        return ami_fail_errno("allocating the lock");
    *am->threads = (struct threads){.lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP,
                                    .changed = PTHREAD_COND_INITIALIZER};
    am->guarded = true;
    am->fast_ranks = 0;
    return am->settings.threads == THREADS_PROGRESS ? start_progress_thread(am) : AM_OK;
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
