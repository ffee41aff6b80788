/* The way into the lock of an am_t that every call inlines. am/progress/lock.c has the rest. */
#ifndef AM_LOCK_H
#define AM_LOCK_H

#include "am/context.h"

#include <pthread.h>

/* A call would make am_send spill its arguments, and those stores cost more than the rest of it. */
static inline uintptr_t this_thread(void)
{
#ifdef __x86_64__
    uintptr_t self;
    __asm__("mov %%fs:0, %0" : "=r"(self));
    return self;
#else
    return (uintptr_t)pthread_self();
#endif
}

static inline struct bias *current_bias(const am_t *am)
{
    /* Acquire: pairs with the release in grant_bias. */
    return atomic_load_explicit(&am->lock.bias, memory_order_acquire);
}

static inline struct bias *granted_bias(const am_t *am)
{
    /* Acquire: as in current_bias. */
    return atomic_load_explicit(&am->lock.granted, memory_order_acquire);
}

/* After the caller has said that it is inside. revoke_bias turns the fence into a full one. */
static inline bool bias_stands(const am_t *am, const struct bias *bias)
{
    atomic_signal_fence(memory_order_seq_cst);
    return likely(atomic_load_explicit(&am->lock.bias, memory_order_relaxed) == bias);
}

static inline unsigned bias_depth(const struct bias *bias)
{
    return atomic_load_explicit(&bias->depth, memory_order_relaxed); /* the caller's own store */
}

static inline void set_bias_depth(struct bias *bias, unsigned depth)
{
    /* Release: pairs with the acquire in is_inside. */
    atomic_store_explicit(&bias->depth, depth, memory_order_release);
}

static inline void set_sending(struct bias *bias, bool sending)
{
    /* Release: pairs with the acquire in is_inside. */
    atomic_store_explicit(&bias->sending, sending, memory_order_release);
}

static inline bool lock_by_bias(am_t *am, unsigned depth)
{
    struct bias *bias = current_bias(am);
    if (unlikely(bias->thread != this_thread()))
        return false;
    unsigned outer = bias_depth(bias);
    set_bias_depth(bias, outer + depth);
    if (bias_stands(am, bias))
        return true;
    set_bias_depth(bias, outer);
    return false;
}

/* Fails only under AM_THREADS=single, if another thread stays inside. */
static inline bool lock(am_t *am)
{
    return likely(lock_by_bias(am, 1)) || am->upcalls->lock(am);
}

static inline void unlock(am_t *am)
{
    struct bias *bias = granted_bias(am);
    if (likely(!am->lock.mutex_depth))
        set_bias_depth(bias, bias_depth(bias) - 1);
    else
        am->upcalls->unlock(am);
}

/* A cheaper way in for the inlined sends, which call nothing that locks: it has no count. */
static inline bool begin_inlined_send(am_t *am)
{
    struct bias *bias = current_bias(am);
    if (unlikely(bias->thread != this_thread()))
        return false;
    set_sending(bias, true);
    if (bias_stands(am, bias))
        return true;
    set_sending(bias, false);
    return false;
}

static inline void end_inlined_send(am_t *am)
{
    set_sending(granted_bias(am), false);
}

#endif
