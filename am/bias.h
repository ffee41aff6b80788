/* The biased way into the lock of an am_t, which am_send inlines. am/progress/lock.c has the rest.
 */
#ifndef AM_BIAS_H
#define AM_BIAS_H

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

static inline void bias_leave(struct bias *bias)
{
    /* Release: pairs with the acquire in revoke_bias. */
    atomic_store_explicit(&bias->depth,
                          atomic_load_explicit(&bias->depth, memory_order_relaxed) - 1,
                          memory_order_release);
}

/* NULL unless the lock is biased to the caller, who then holds it until bias_leave. */
static inline struct bias *bias_enter(am_t *am)
{
    /* Acquire: pairs with the release in grant_bias. */
    struct bias *bias = atomic_load_explicit(&am->bias, memory_order_acquire);
    if (!bias || bias->thread != this_thread())
        return NULL;
    /* Relaxed: the membarrier in revoke_bias turns the signal fence into a full one. */
    atomic_store_explicit(&bias->depth,
                          atomic_load_explicit(&bias->depth, memory_order_relaxed) + 1,
                          memory_order_relaxed);
    atomic_signal_fence(memory_order_seq_cst);
    if (likely(atomic_load_explicit(&am->bias, memory_order_relaxed) == bias))
        return bias;
    bias_leave(bias);
    return NULL;
}

#endif
