/* Monotonic time, without a system call. */
#ifndef BASE_CLOCK_H
#define BASE_CLOCK_H

#include <stdint.h>
#include <time.h>

#define NS_PER_US UINT64_C(1000)
#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_S UINT64_C(1000000000)

static inline uint64_t clock_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec;
}

static inline uint64_t now_ns(void)
{
    return clock_ns(CLOCK_MONOTONIC);
}

/* From 1 to about 5 in a nanosecond, and cheaper than now_ns. */
static inline uint64_t ticks_now(void)
{
#ifdef __x86_64__
    return __builtin_ia32_rdtsc();
#else
    return now_ns();
#endif
}

/* Up to a scheduler tick behind, and several times cheaper. */
static inline uint64_t coarse_now_ns(void)
{
    return clock_ns(CLOCK_MONOTONIC_COARSE);
}

static inline struct timespec timespec_of(uint64_t ns)
{
    return (struct timespec){(time_t)(ns / NS_PER_S), (long)(ns % NS_PER_S)};
}

/* The clock ends it, so neither signals nor a filter that refuses the call can make it longer. */
static inline void sleep_ns(uint64_t ns)
{
    for (uint64_t now = now_ns(), end = now + ns; now < end; now = now_ns()) {
        struct timespec left = timespec_of(end - now);
        nanosleep(&left, NULL);
    }
}

#endif
