/*
 * One lock around every call, in every thread mode.
 *
 * An atomic instruction would wait for the last message's cache miss. So a thread that has the lock
 * to itself gets a bias, and then enters by plain stores. The next thread pays to revoke it, and
 * takes the mutex. Under AM_THREADS=single the first caller has a bias from the start, and a second
 * thread turns the mode into shared.
 */
#include "am/progress/threads.h"

#include "am/msg/receive.h"
#include "base/clock.h"

#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

#define TURNS_FOR_BIAS 1024
#define STARVING_NS (250 * NS_PER_US)
#define STORES_DRAINED_NS (20 * NS_PER_MS)
#define UNINVITED_WAIT_NS NS_PER_S

static struct bias nobody;

static bool membarrier(int command)
{
    return syscall(SYS_membarrier, command, 0, 0) == 0;
}

static void set_bias(am_t *am, struct bias *bias)
{
    /* Release: pairs with granted_bias and current_bias. */
    atomic_store_explicit(&am->lock.granted, bias, memory_order_release);
    atomic_store_explicit(&am->lock.bias, bias, memory_order_release);
}

static void set_threaded(am_t *am, bool threaded)
{
    am->lock.threaded = threaded;
    am->lock.wraps_callbacks = threaded || am->settings.watchdog_s || am->checked;
    am->threads->may_bias = threaded && am->settings.threads != THREADS_PROGRESS &&
                            membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);
}

void ami_lock_reset(am_t *am, bool threaded)
{
    set_bias(am, &nobody);
    set_threaded(am, threaded);
    am->lock.several = threaded && am->settings.threads == THREADS_PROGRESS;
    am->threads->last_holder = 0;
}

static void grant_bias(am_t *am)
{
    struct threads *threads = am->threads;
    struct bias *bias = threads->biases;
    while (bias && bias->thread != this_thread())
        bias = bias->next;
    if (!bias && (bias = malloc(sizeof *bias))) {
        *bias = (struct bias){.thread = this_thread(), .next = threads->biases};
        threads->biases = bias;
    }
    set_bias(am, bias ? bias : &nobody);
}

static bool is_inside(const struct bias *bias)
{
    /* Acquire: pairs with set_bias_depth and set_sending. */
    return atomic_load_explicit(&bias->depth, memory_order_acquire) ||
           atomic_load_explicit(&bias->sending, memory_order_acquire);
}

/*
 * With the mutex. After the membarrier, the owner has either seen this or is seen to be inside.
 * An owner that expects no other thread keeps the lock in its handlers, and may be waiting there
 * for this one, so then the wait has an end.
 */
static bool revoke_bias(am_t *am)
{
    struct bias *bias = granted_bias(am);
    bool uninvited = !am->lock.threaded;
    atomic_store(&am->lock.bias, &nobody);
    if (uninvited) {
        ami_wake(am);
        membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);
    }
    if (bias->thread != this_thread() && !membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED)) {
        am->threads->may_bias = false; /* a filter forbids it */
        sleep_ns(STORES_DRAINED_NS);
    }
    for (uint64_t tries = 0, start = now_ns(); is_inside(bias); tries++) {
        if (uninvited && now_ns() - start > UNINVITED_WAIT_NS)
            return false;
        stand_back(tries);
    }
    set_bias(am, &nobody);
    if (uninvited) {
        set_threaded(am, true);
        ami_names_evict(am); /* so that their handlers are wrapped */
        am->sleep.delegated = am->sleep.roused = am->attention & ATTEND_ARMED;
        ami_wake(am);
    }
    return true;
}

/* A mutex alone lets the thread that has just unlocked it go first, for ever. */
static void lock_fairly(struct threads *threads)
{
    /* Relaxed, all three: hints. The mutex orders all that matters. */
    if (atomic_load_explicit(&threads->starving, memory_order_relaxed)) {
        pthread_mutex_lock(&threads->turnstile);
        pthread_mutex_unlock(&threads->turnstile);
    }
    if (pthread_mutex_trylock(&threads->mutex) == 0)
        return;
    atomic_fetch_add_explicit(&threads->callers, 1, memory_order_relaxed);
    struct timespec deadline = timespec_of(clock_ns(CLOCK_REALTIME) + STARVING_NS);
    if (pthread_mutex_timedlock(&threads->mutex, &deadline) != 0) {
        pthread_mutex_lock(&threads->turnstile);
        threads->starving = true;
        pthread_mutex_lock(&threads->mutex);
        threads->starving = false;
        pthread_mutex_unlock(&threads->turnstile);
    }
    atomic_fetch_sub_explicit(&threads->callers, 1, memory_order_relaxed);
}

/* While a callback has let go of the lock, other threads' calls must not pass for its own. */
static void become_holder(am_t *am, unsigned depth)
{
    struct threads *threads = am->threads;
    /* Relaxed: a thread only ever looks for its own name here. */
    atomic_store_explicit(&threads->holder, this_thread(), memory_order_relaxed);
    am->lock.mutex_depth = depth;
    if (threads->callback.thread && threads->callback.thread != this_thread()) {
        am->attention ^= ATTEND_POLLING | ATTEND_ELSEWHERE;
        threads->callback.origin = exchange_origin(am, am->own_origin);
    }
}

static unsigned stop_holding(am_t *am)
{
    unsigned depth = am->lock.mutex_depth;
    if (handler_runs_elsewhere(am)) {
        am->attention ^= ATTEND_POLLING | ATTEND_ELSEWHERE;
        exchange_origin(am, am->threads->callback.origin);
    }
    am->lock.mutex_depth = 0;
    atomic_store_explicit(&am->threads->holder, 0, memory_order_relaxed); /* see become_holder */
    return depth;
}

static bool take_mutex(am_t *am, unsigned depth)
{
    struct threads *threads = am->threads;
    lock_fairly(threads);
    if (granted_bias(am) != &nobody && !revoke_bias(am)) {
        pthread_mutex_unlock(&threads->mutex);
        return false;
    }
    bool again = threads->last_holder == this_thread();
    am->lock.several |= !again && threads->last_holder;
    threads->streak = again ? threads->streak + 1 : 0;
    threads->last_holder = this_thread();
    if (!am->lock.threaded) {
        grant_bias(am);
        if (lock_by_bias(am, depth))
            return pthread_mutex_unlock(&threads->mutex) == 0;
    }
    become_holder(am, depth);
    return true;
}

static bool lock_without_bias(am_t *am, unsigned depth)
{
    struct bias *bias = granted_bias(am);
    if (atomic_load_explicit(&am->threads->holder, memory_order_relaxed) == this_thread())
        am->lock.mutex_depth += depth;
    else if (bias->thread == this_thread() && bias_depth(bias)) /* it is being revoked */
        set_bias_depth(bias, bias_depth(bias) + depth);
    else
        return take_mutex(am, depth);
    return true;
}

bool ami_lock(am_t *am)
{
    return lock_without_bias(am, 1);
}

unsigned ami_step_out(am_t *am)
{
    if (!am->lock.mutex_depth)
        return step_out_of_bias(am);
    unsigned depth = stop_holding(am);
    pthread_mutex_unlock(&am->threads->mutex);
    return depth;
}

void ami_step_in_unbiased(am_t *am, unsigned depth)
{
    while (!lock_without_bias(am, depth))
        continue;
}

void ami_step_in(am_t *am, unsigned depth)
{
    if (!lock_by_bias(am, depth))
        ami_step_in_unbiased(am, depth);
}

void ami_announce(am_t *am)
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
    return (threads->streak >= TURNS_FOR_BIAS || !am->lock.several) && threads->may_bias &&
           !threads->spinners && !threads->followers && !am->sleep.asleep &&
           (!am->sleep.delegated || am->sleep.roused);
}

void ami_unlock(am_t *am)
{
    if (am->lock.mutex_depth > 1) {
        am->lock.mutex_depth--;
        return;
    }
    /* What a handler does is announced once, when its poll ends. */
    if (!in_handler(am))
        ami_announce(am);
    bool biased = !am->threads->callback.thread && deserves_bias(am);
    stop_holding(am);
    if (biased)
        grant_bias(am);
    pthread_mutex_unlock(&am->threads->mutex);
}

void ami_follow(am_t *am, int timeout_ms)
{
    struct threads *threads = am->threads;
    struct timespec deadline = timespec_of(now_ns() + (uint64_t)timeout_ms * NS_PER_MS);
    unsigned depth = stop_holding(am);
    threads->followers++;
    pthread_cond_clockwait(&threads->changed, &threads->mutex, CLOCK_MONOTONIC, &deadline);
    threads->followers--;
    become_holder(am, depth);
}
