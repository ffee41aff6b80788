/* What the threads on one am_t share. */
#ifndef AM_PROGRESS_THREADS_H
#define AM_PROGRESS_THREADS_H

#include "am/progress/progress.h"
#include "base/clock.h"

#include <pthread.h>
#include <semaphore.h>

#define YIELDS_BEFORE_NAPS 16
#define NAP_NS (50 * NS_PER_US)

/* The handler, placer or done that is running, if callbacks are wrapped. */
struct callback {
    uintptr_t thread; /* 0 unless it has let go of the lock */
    uint64_t origin;  /* its own, while another thread has the lock */
    /* The watchdog's thread reads these without the lock. */
    _Atomic uint64_t serial;    /* odd while it runs */
    _Atomic(const char *) name; /* NULL for a done */
    _Atomic int source;
};

struct own_thread {
    pthread_t id;
    bool running;
};

struct threads {
    pthread_mutex_t mutex;
    pthread_mutex_t turnstile; /* a starving thread holds it, and others wait there */
    _Atomic bool starving;
    _Atomic unsigned callers; /* at the mutex; waiting threads let them go first */
    _Atomic uintptr_t holder;
    struct bias *biases; /* one for each thread that ever had it */
    uintptr_t last_holder;
    unsigned streak; /* its turns in a row */
    bool may_bias;

    struct callback callback;
    unsigned overdue; /* waits that other threads' handlers have kept out for long */
    pthread_cond_t changed;
    unsigned spinners, followers;
    uint64_t announced; /* the activity that sleepers know of */

    struct own_thread progress, watchdog;
    bool stopping;
    sem_t watchdog_stop;
};

/* lock.c */
/* Nobody holds the lock, and the next thread to call is the first. */
void ami_lock_reset(am_t *am, bool threaded);
/* Lets go of the lock, however deep the caller is, and returns that depth. */
unsigned ami_step_out(am_t *am);
void ami_step_in(am_t *am, unsigned depth);
/* The same, but by the mutex, as a thread must that others are to know of. */
void ami_step_in_unbiased(am_t *am, unsigned depth);
/* With the mutex: sleeps until another thread announces something. */
void ami_follow(am_t *am, int timeout_ms);
/* With the mutex: wakes the threads that sleep, if anything has happened. */
void ami_announce(am_t *am);

/* watchdog.c. The body of a thread that reports callbacks which do not return. */
void *ami_watch_callbacks(void *am);

/* Between two looks at what another thread is doing, which may take long. */
static inline void stand_back(uint64_t tries)
{
    if (tries < YIELDS_BEFORE_NAPS)
        sched_yield();
    else
        sleep_ns(NAP_NS << smaller((tries - YIELDS_BEFORE_NAPS) / 64, 4));
}

static inline unsigned step_out_of_bias(am_t *am)
{
    struct bias *bias = granted_bias(am);
    unsigned depth = bias_depth(bias);
    set_bias_depth(bias, 0);
    return depth;
}

#endif
