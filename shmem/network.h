/*
 * Operations on a PE's memory: by the processor where it is mapped, and else over the network.
 * Here a PE is always a PE of the world.
 */
#ifndef SHMEM_NETWORK_H
#define SHMEM_NETWORK_H

#include "shmem/team.h"

enum operation { OP_GET, OP_FETCH, OP_SET, OP_SWAP, OP_CSWAP, OP_ADD, OP_AND, OP_OR, OP_XOR };

enum completion {
    BLOCKING,     /* on return the source is free again, or the result is there */
    NON_BLOCKING, /* after a quiet */
    URGENT,       /* for an atomic without a result, which some PE is likely to be waiting for */
};

/* An atomic on a word of 4 or 8 bytes, whose values are in the low bits. */
struct update {
    enum operation operation;
    unsigned width;
    uint64_t operand, expected;
};

#pragma GCC visibility push(hidden)

/* network.c. Its operations also get the calls whose arguments are bad, and say what is wrong. */
void amsh_network_open(const char *call);
void amsh_network_close(void);
void amsh_network_put(void *dest, const void *source, size_t size, int pe, const char *call,
                      shmem_ctx_t ctx, enum completion completion);
void amsh_network_get(void *dest, const void *source, size_t size, int pe, const char *call,
                      shmem_ctx_t ctx, enum completion completion);
/* old is NULL if nothing is fetched. */
void amsh_network_atomic(const void *word, const struct update *update, void *old, int pe,
                         const char *call, shmem_ctx_t ctx, enum completion completion);
/* Has the put that was just made arrive before whatever is sent to the PE next. */
void amsh_network_follow_put(const char *call, shmem_ctx_t ctx, size_t size);
void amsh_network_fence(const char *call, struct am_shmem_context *context);
void amsh_network_quiet(const char *call, struct am_shmem_context *context);
/* The PEs are numbered in the context's team. */
void amsh_network_quiet_some(const char *call, struct am_shmem_context *context, const int *pes,
                             size_t count);
/* Changes when the program sends. */
unsigned long amsh_requests_sent(void);

/* strided.c */
/* Blocks of bytes, and the distances in bytes from one to the next. */
struct blocks {
    size_t size, count;
    ptrdiff_t dest_stride, source_stride;
};
void amsh_copy_blocks(char *dest, const char *source, struct blocks blocks);
void amsh_get_blocks(char *dest, const char *source, struct blocks blocks, int pe, const char *call,
                     shmem_ctx_t ctx);

#pragma GCC visibility pop

ALWAYS_INLINE void put(void *dest, const void *source, size_t size, int pe, const char *call,
                       shmem_ctx_t ctx, enum completion completion)
{
    char *mapped = find_mapped(dest, size, pe);
    if (likely(mapped))
        copy(mapped, source, size);
    else
        amsh_network_put(dest, source, size, pe, call, ctx, completion);
}

ALWAYS_INLINE void get(void *dest, const void *source, size_t size, int pe, const char *call,
                       shmem_ctx_t ctx, enum completion completion)
{
    const char *mapped = find_mapped(source, size, pe);
    if (likely(mapped)) {
        copy(dest, mapped, size);
        /* Acquire: blocking gets happen in order. It pairs with the release in amsh_fence. */
        atomic_thread_fence(memory_order_acquire);
    } else {
        amsh_network_get(dest, source, size, pe, call, ctx, completion);
    }
}

/* A set and a fetch pair as release and acquire. The rest are sequentially consistent. */
#define DEFINE_APPLY(name, type)                                                                   \
    ALWAYS_INLINE type name(void *address, enum operation operation, type operand, type old)       \
    {                                                                                              \
        _Atomic(type) *word = address;                                                             \
        switch (operation) {                                                                       \
        case OP_SET:                                                                               \
            atomic_store_explicit(word, operand, memory_order_release);                            \
            return 0;                                                                              \
        case OP_SWAP:                                                                              \
            return atomic_exchange(word, operand);                                                 \
        case OP_CSWAP:                                                                             \
            atomic_compare_exchange_strong(word, &old, operand);                                   \
            return old;                                                                            \
        case OP_ADD:                                                                               \
            return atomic_fetch_add(word, operand);                                                \
        case OP_AND:                                                                               \
            return atomic_fetch_and(word, operand);                                                \
        case OP_OR:                                                                                \
            return atomic_fetch_or(word, operand);                                                 \
        case OP_XOR:                                                                               \
            return atomic_fetch_xor(word, operand);                                                \
        default:                                                                                   \
            return atomic_load_explicit(word, memory_order_acquire);                               \
        }                                                                                          \
    }
DEFINE_APPLY(apply32, uint32_t)
DEFINE_APPLY(apply64, uint64_t)

ALWAYS_INLINE void apply(void *word, struct update update, void *old)
{
    if (update.width == 8) {
        uint64_t before = apply64(word, update.operation, update.operand, update.expected);
        if (old)
            memcpy(old, &before, sizeof before);
    } else {
        uint32_t before =
            apply32(word, update.operation, (uint32_t)update.operand, (uint32_t)update.expected);
        if (old)
            memcpy(old, &before, sizeof before);
    }
}

/* Every atomic is a processor's, the caller's or the owner's, so all are atomic against each other.
 */
ALWAYS_INLINE void atomically(const void *word, struct update update, void *old, int pe,
                              const char *call, shmem_ctx_t ctx, enum completion completion)
{
    char *mapped = find_mapped(word, update.width, pe);
    if (likely(mapped && (uintptr_t)word % update.width == 0)) {
        apply(mapped, update, old);
        return;
    }
    /* Copies, so that the path above need not keep these in memory. */
    struct update spilled = {update.operation, update.width, update.operand, update.expected};
    uint64_t fetched;
    bool waits = old && completion == BLOCKING;
    amsh_network_atomic(word, &spilled, waits ? &fetched : old, pe, call, ctx, completion);
    if (waits)
        memcpy(old, &fetched, update.width);
}

#endif
