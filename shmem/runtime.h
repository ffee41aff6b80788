/* What every part of libam-shmem shares. It uses nothing of libam but am.h. */
#ifndef SHMEM_RUNTIME_H
#define SHMEM_RUNTIME_H

#include <am/am.h>
#include <pshmem.h>

#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>

#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
#define ALWAYS_INLINE __attribute__((always_inline)) static inline

/*
 * Starts the definition of a routine. Its public name is a weak alias, which a profiler may
 * replace. The library itself calls only the names that start with "p".
 */
#define ROUTINE(type, name, ...)                                                                   \
    extern __typeof__(p##name)(name) __attribute__((weak, alias("p" #name)));                      \
    type p##name(__VA_ARGS__)
/* The public name of the routine that is being defined. */
#define CALL (&__func__[1])

#pragma GCC visibility push(hidden)

/* setup.c writes this. */
extern struct job {
    am_t *am;
    int me, size;                /* size is 0 until the library is initialised */
    bool has_concurrent_callers; /* some PE asked for SHMEM_THREAD_MULTIPLE */
} amsh_job;

/* exit.c */
/* Ends the job with a message that names the call. */
__attribute__((cold, noreturn, format(printf, 2, 3))) void amsh_fail(const char *call,
                                                                     const char *format, ...);
__attribute__((cold, noreturn)) void amsh_fail_uninitialised(const char *call);
__attribute__((cold, noreturn)) void amsh_fail_pe(const char *call, int pe, int count);
/* Zeroed private memory. The job ends if there is none. */
__attribute__((returns_nonnull)) void *amsh_allocate(const char *call, size_t count, size_t size);
void amsh_exits_open(const char *call);

/* environment.c */
struct environment {
    size_t heap_limit; /* SIZE_MAX if it is not set */
    bool debug;
};
/* On PE 0, it also prints what SHMEM_VERSION and SHMEM_INFO ask for. */
struct environment amsh_read_environment(const char *call);

/* service.c */
/* Whether the program's threads are serving the network themselves. */
enum presence { ABSENT, VISITED, WAITING };
extern _Atomic enum presence amsh_presence;
void amsh_service_start(const char *call);
void amsh_service_stop(void);
/* Waits until the condition holds, and serves other PEs meanwhile. */
void amsh_wait(const char *call, am_condition_t *holds, void *user);
void amsh_poll(const char *call);

#pragma GCC visibility pop

static inline void require_initialised(const char *call)
{
    if (unlikely(!amsh_job.size))
        amsh_fail_uninitialised(call);
}

static inline bool is_index(int index, int count)
{
    return (unsigned)index < (unsigned)count;
}

static inline void require_pe(const char *call, int pe, int count)
{
    if (unlikely(!is_index(pe, count)))
        amsh_fail_pe(call, pe, count);
}

/* For the status of a libam call. */
static inline void require_ok(const char *call, int status)
{
    if (unlikely(status < 0))
        amsh_fail(call, "%s", am_last_error());
}

static inline void set_presence(enum presence presence)
{
    /* Relaxed: it is a hint, and libam's lock orders all that matters. */
    atomic_store_explicit(&amsh_presence, presence, memory_order_relaxed);
}

/* Makes a libam call that polls or waits. The service thread keeps out of its way. */
#define AWAIT(call, waiting_call)                                                                  \
    (set_presence(WAITING), require_ok(call, waiting_call), set_presence(VISITED))

/* An overflow gives SIZE_MAX, which no symmetric object has room for. */
static inline size_t bytes_of(size_t count, size_t size)
{
    size_t bytes;
    return __builtin_mul_overflow(count, size, &bytes) ? SIZE_MAX : bytes;
}

static inline size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

static inline size_t larger(size_t a, size_t b)
{
    return a > b ? a : b;
}

/* unit is a power of two. */
static inline size_t round_up(size_t size, size_t unit)
{
    return (size + unit - 1) & -unit;
}

#endif
