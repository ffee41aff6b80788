/* Contiguous puts and gets, and signals. */
#include "shmem/network.h"

/* The families share these four, which keeps the library small. */
#define DEFINE_SHARED(name, operation, completion)                                                 \
    __attribute__((noinline)) static void name(void *dest, const void *source, size_t size,        \
                                               int pe, const char *call, shmem_ctx_t ctx)          \
    {                                                                                              \
        operation(dest, source, size, pe, call, ctx, completion);                                  \
    }
DEFINE_SHARED(put_now, put, BLOCKING)
DEFINE_SHARED(put_later, put, NON_BLOCKING)
DEFINE_SHARED(get_now, get, BLOCKING)
DEFINE_SHARED(get_later, get, NON_BLOCKING)

ALWAYS_INLINE void signal_pe(uint64_t *word, enum operation operation, uint64_t value, int pe,
                             const char *call, shmem_ctx_t ctx)
{
    atomically(word, (struct update){operation, sizeof *word, value, 0}, NULL, pe, call, ctx,
               URGENT);
}

/* On mapped memory, the signal's release orders the put. */
__attribute__((noinline)) static void put_signal(void *dest, const void *source, size_t size,
                                                 uint64_t *word, uint64_t value, int sig_op, int pe,
                                                 const char *call, shmem_ctx_t ctx,
                                                 enum completion completion)
{
    if (sig_op != SHMEM_SIGNAL_SET && sig_op != SHMEM_SIGNAL_ADD)
        amsh_fail(call, "%d is neither SHMEM_SIGNAL_SET nor SHMEM_SIGNAL_ADD", sig_op);
    put(dest, source, size, pe, call, ctx, completion);
    if (uses_messages())
        amsh_network_follow_put(call, ctx, size);
    signal_pe(word, sig_op == SHMEM_SIGNAL_SET ? OP_SET : OP_ADD, value, pe, call, ctx);
}

/* clang-format off */
/* NOLINTBEGIN(bugprone-macro-parentheses): T is a type */
#define TRANSFER(T, size, tail, how) \
    WITH_CONTEXT(void, tail, (T *dest, const T *source, size_t nelems), \
                 how(dest, source, bytes_of(nelems, size), pe, CALL, ctx))
#define PUT_SIGNAL(T, size, tail, completion) \
    WITH_CONTEXT(void, tail, \
                 (T *dest, const T *source, size_t nelems, uint64_t *sig_addr, uint64_t signal, \
                  int sig_op), \
                 put_signal(dest, source, bytes_of(nelems, size), sig_addr, signal, sig_op, pe, \
                            CALL, ctx, completion))
#define CONTIGUOUS(T, size, put_name, get_name) \
    TRANSFER(T, size, put_name, put_now) \
    TRANSFER(T, size, put_name##_nbi, put_later) \
    TRANSFER(T, size, get_name, get_now) \
    TRANSFER(T, size, get_name##_nbi, get_later) \
    PUT_SIGNAL(T, size, put_name##_signal, BLOCKING) \
    PUT_SIGNAL(T, size, put_name##_signal_nbi, NON_BLOCKING)

/* The value has an address only on the slow path, so the fast one needs no stack frame. */
#define SCALARS(T, N) \
    __attribute__((noinline)) static void send##N(T *dest, T value, int pe, const char *call, \
                                                  shmem_ctx_t ctx) \
    { \
        amsh_network_put(dest, &value, sizeof value, pe, call, ctx, BLOCKING); \
    } \
    __attribute__((noinline)) static T fetch##N(const T *source, int pe, const char *call, \
                                                shmem_ctx_t ctx) \
    { \
        T value; \
        amsh_network_get(&value, source, sizeof value, pe, call, ctx, BLOCKING); \
        return value; \
    } \
    WITH_CONTEXT(void, N##_p, (T *dest, T value), \
                 void *mapped = find_mapped(dest, sizeof value, pe); \
                 if (likely(mapped)) \
                     memcpy(mapped, &value, sizeof value); \
                 else \
                     send##N(dest, value, pe, CALL, ctx)) \
    WITH_CONTEXT(T, N##_g, (const T *source), \
                 T value; \
                 const void *mapped = find_mapped(source, sizeof value, pe); \
                 if (unlikely(!mapped)) \
                     return fetch##N(source, pe, CALL, ctx); \
                 memcpy(&value, mapped, sizeof value); \
                 atomic_thread_fence(memory_order_acquire); /* as in get */ \
                 return value)

#define TYPED(T, N, unused) CONTIGUOUS(T, sizeof(T), N##_put, N##_get) SCALARS(T, N)
#define SIZED(bits) CONTIGUOUS(void, bits / 8, _put##bits, _get##bits)
/* NOLINTEND(bugprone-macro-parentheses) */

AM_SHMEM_RMA(TYPED, )
AM_SHMEM_BITS(SIZED)
CONTIGUOUS(void, 1, _putmem, _getmem)

WITH_CONTEXT(void, _signal_add, (uint64_t *sig_addr, uint64_t signal),
             signal_pe(sig_addr, OP_ADD, signal, pe, CALL, ctx))
WITH_CONTEXT(void, _signal_set, (uint64_t *sig_addr, uint64_t signal),
             signal_pe(sig_addr, OP_SET, signal, pe, CALL, ctx))
/* clang-format on */
