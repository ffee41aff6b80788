/*
 * Several threads on one am_t: one lock around every call. Of the threads that wait, at most one
 * sleeps on the descriptor, and only when none polls. The others sleep on a condition.
 *
 * An atomic instruction would wait for the last message's cache miss. So a thread that has long had
 * the lock to itself gets a bias, and then enters by plain stores. The next thread pays to revoke
 * it.
 */
#include "am/progress/threads.h"

#include "am/bias.h"
#include "am/trace/observe.h"
#include "base/clock.h"

#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

#define STAND_ASIDE_NS (200 * NS_PER_US)
#define TURNS_FOR_BIAS 1024
#define REVOKING_YIELDS 16
#define STORES_DRAINED_NS (20 * NS_PER_MS)

static void pause_for(uint64_t ns)
{
    for (struct timespec left = {.tv_nsec = (long)ns}; nanosleep(&left, &left) != 0;)
        continue;
}

static void grant_bias(am_t *am)
{
    struct threads *threads = am->threads;
    struct bias *bias = threads->biases;
    while (bias && bias->thread != this_thread())
        bias = bias->next;
    if (!bias && (bias = malloc(sizeof *bias))) {
        *bias = (struct bias){this_thread(), 0, threads->biases};
        threads->biases = bias;
    }
    atomic_store_explicit(&am->bias, bias, memory_order_release); /* pairs with bias_enter */
}

/* With the mutex. After the membarrier, the owner has either seen this or is seen to be inside. */
static void revoke_bias(am_t *am)
{
    struct bias *bias =
        atomic_load_explicit(&am->bias, memory_order_relaxed); /* the mutex orders it */
    if (!bias)
        return;
    atomic_store(&am->bias, NULL);
    if (bias->thread != this_thread() &&
        syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0) != 0) {
        am->threads->may_bias = false; /* a filter has come since am_init */
        pause_for(STORES_DRAINED_NS);
    }
    /* Acquire: pairs with bias_leave. */
    for (int turn = 0; atomic_load_explicit(&bias->depth, memory_order_acquire); turn++) {
        if (turn < REVOKING_YIELDS)
            sched_yield();
        else
            pause_for(STAND_ASIDE_NS); /* it is in a long handler */
    }
}

static void become_holder(struct threads *threads, struct bias *bias, unsigned depth)
{
    /* Relaxed: a thread only ever looks for its own name here. */
    atomic_store_explicit(&threads->holder, this_thread(), memory_order_relaxed);
    threads->held_by_bias = bias;
    threads->depth = depth;
}

static void take_mutex(am_t *am, unsigned depth)
{
    struct threads *threads = am->threads;
    if (pthread_mutex_trylock(&threads->lock) != 0) {
        /* Relaxed: a hint. The lock orders all that matters. */
        atomic_fetch_add_explicit(&threads->callers, 1, memory_order_relaxed);
        pthread_mutex_lock(&threads->lock);
        atomic_fetch_sub_explicit(&threads->callers, 1, memory_order_relaxed);
    }
    revoke_bias(am);
    threads->streak = threads->last_holder == this_thread() ? threads->streak + 1 : 0;
    threads->last_holder = this_thread();
    become_holder(threads, NULL, depth);
}

/* However deep the caller is. */
static void release(am_t *am)
{
    struct threads *threads = am->threads;
    atomic_store_explicit(&threads->holder, 0, memory_order_relaxed); /* see become_holder */
    if (threads->held_by_bias)
        bias_leave(threads->held_by_bias);
    else
        pthread_mutex_unlock(&threads->lock);
}

void ami_lock(am_t *am)
{
    struct threads *threads = am->threads;
    struct bias *bias;
    if (atomic_load_explicit(&threads->holder, memory_order_relaxed) == this_thread())
        threads->depth++;
    else if ((bias = bias_enter(am)))
        become_holder(threads, bias, 1);
    else
        take_mutex(am, 1);
}

/* For what a bias does not allow. Other threads may come in meanwhile. */
static void trade_bias_for_mutex(am_t *am)
{
    unsigned depth = am->threads->depth;
    release(am);
    take_mutex(am, depth);
    am->threads->streak = 0;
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

/* The inlined send announces nothing, so there is a bias only while nobody is to be woken. */
static bool deserves_bias(const am_t *am)
{
    const struct threads *threads = am->threads;
    return threads->streak >= TURNS_FOR_BIAS && threads->may_bias && !threads->spinners &&
           !threads->followers && !am->sleep.asleep && (!am->sleep.lent || am->sleep.roused);
}

void ami_unlock(am_t *am)
{
    struct threads *threads = am->threads;
    if (--threads->depth)
        return;
    if (!threads->held_by_bias) {
        announce(am);
        if (deserves_bias(am))
            grant_bias(am);
    }
    release(am);
}

void ami_threads_lend_sleep(am_t *am)
{
    am->sleep.lent = true;
    announce(am);
}

void ami_threads_begin_arming(am_t *am)
{
    if (am->threads->held_by_bias)
        trade_bias_for_mutex(am);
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
    /* Relaxed: bias_enter has the last word. */
    if (threads->held_by_bias && !yield && atomic_load_explicit(&am->bias, memory_order_relaxed))
        return;
    set_spinning(threads, wait, true);
    bool stand_aside = wait->background && threads->spinners;
    unsigned depth = threads->depth;
    announce(am);
    release(am);
    if (stand_aside)
        pause_for(STAND_ASIDE_NS);
    else if (yield || wait->background ||
             atomic_load_explicit(&threads->callers, memory_order_relaxed)) /* see take_mutex */
        sched_yield();
    take_mutex(am, depth);
}

static void retake(am_t *am)
{
    take_mutex(am, 1);
}

void ami_threads_sleep(am_t *am, struct wait *wait, int timeout_ms)
{
    struct threads *threads = am->threads;
    if (threads->held_by_bias) {
        trade_bias_for_mutex(am);
        return;
    }
    unsigned depth = threads->depth;
    set_spinning(threads, wait, false);
    announce(am);
    if (!am->sleep.asleep && !threads->spinners) {
        ami_sleep(am, timeout_ms, release, retake);
    } else {
        uint64_t until = now_ns() + (uint64_t)timeout_ms * NS_PER_MS;
        struct timespec deadline = {(time_t)(until / NS_PER_S), (long)(until % NS_PER_S)};
        atomic_store_explicit(&threads->holder, 0, memory_order_relaxed); /* see become_holder */
        threads->followers++;
        pthread_cond_clockwait(&threads->changed, &threads->lock, CLOCK_MONOTONIC, &deadline);
        threads->followers--;
    }
    become_holder(threads, NULL, depth);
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
