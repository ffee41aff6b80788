/* Atomics. Each typed routine calls one of a few functions, by operation and width. */
#include "shmem/network.h"

/* clang-format off */
/* NOLINTBEGIN(bugprone-macro-parentheses): T and W are types */
#define ON_WORDS(W, name, operation) \
    __attribute__((noinline, unused)) static void name##_only( \
        const void *word, W operand, int pe, const char *call, shmem_ctx_t ctx) \
    { \
        atomically(word, (struct update){operation, sizeof(W), operand, 0}, NULL, pe, call, ctx, \
                   BLOCKING); \
    } \
    __attribute__((noinline, unused)) static W name##_now( \
        const void *word, W operand, int pe, W expected, const char *call, shmem_ctx_t ctx) \
    { \
        W old; \
        atomically(word, (struct update){operation, sizeof(W), operand, expected}, &old, pe, call, \
                   ctx, BLOCKING); \
        return old; \
    } \
    __attribute__((noinline, unused)) static void name##_later( \
        void *old, const void *word, W operand, int pe, W expected, const char *call, \
        shmem_ctx_t ctx) \
    { \
        atomically(word, (struct update){operation, sizeof(W), operand, expected}, old, pe, call, \
                   ctx, NON_BLOCKING); \
    }
#define OPERATION(op, operation) \
    ON_WORDS(uint32_t, narrow##op, operation) ON_WORDS(uint64_t, wide##op, operation)
OPERATION(_fetch, OP_FETCH)
OPERATION(_set, OP_SET)
OPERATION(_swap, OP_SWAP)
OPERATION(_cswap, OP_CSWAP)
OPERATION(_add, OP_ADD)
OPERATION(_and, OP_AND)
OPERATION(_or, OP_OR)
OPERATION(_xor, OP_XOR)

/* Values cross as their bits, which floating-point ones need. */
#define BY_WIDTH(T, narrow, wide) __builtin_choose_expr(sizeof(T) == 4, narrow, wide)
#define WORD(T) __typeof__(BY_WIDTH(T, (uint32_t)0, (uint64_t)0))
#define BITS(T, value) (union { T typed; WORD(T) bits; }){.typed = (value)}.bits
#define VALUE(T, word) (union { T typed; WORD(T) bits; }){.bits = (word)}.typed

#define UPDATE(T, op, dest, value, ctx) \
    BY_WIDTH(T, narrow##op##_only, wide##op##_only)(dest, BITS(T, value), pe, CALL, ctx)
#define FETCH(T, op, dest, value, cond, ctx) \
    VALUE(T, BY_WIDTH(T, narrow##op##_now, wide##op##_now)(dest, BITS(T, value), pe, \
                                                           BITS(T, cond), CALL, ctx))
#define FETCH_LATER(T, op, dest, value, cond) \
    BY_WIDTH(T, narrow##op##_later, wide##op##_later)(fetch, dest, BITS(T, value), pe, \
                                                      BITS(T, cond), CALL, ctx)

#define UPDATES(T, N, op) \
    WITH_CONTEXT(void, N##_atomic##op, (T *dest, T value), UPDATE(T, op, dest, value, ctx)) \
    WITH_CONTEXT(T, N##_atomic_fetch##op, (T *dest, T value), \
                 return FETCH(T, op, dest, value, 0, ctx)) \
    WITH_CONTEXT(void, N##_atomic_fetch##op##_nbi, (T *fetch, T *dest, T value), \
                 FETCH_LATER(T, op, dest, value, 0))
#define COUNTS(T, N, unused) \
    WITH_CONTEXT(void, N##_atomic_inc, (T *dest), UPDATE(T, _add, dest, 1, ctx)) \
    WITH_CONTEXT(T, N##_atomic_fetch_inc, (T *dest), return FETCH(T, _add, dest, 1, 0, ctx)) \
    WITH_CONTEXT(void, N##_atomic_fetch_inc_nbi, (T *fetch, T *dest), \
                 FETCH_LATER(T, _add, dest, 1, 0)) \
    WITH_CONTEXT(T, N##_atomic_compare_swap, (T *dest, T cond, T value), \
                 return FETCH(T, _cswap, dest, value, cond, ctx)) \
    WITH_CONTEXT(void, N##_atomic_compare_swap_nbi, (T *fetch, T *dest, T cond, T value), \
                 FETCH_LATER(T, _cswap, dest, value, cond))
#define EXCHANGES(T, N, unused) \
    WITH_CONTEXT(T, N##_atomic_fetch, (const T *source), \
                 return FETCH(T, _fetch, source, 0, 0, ctx)) \
    WITH_CONTEXT(void, N##_atomic_fetch_nbi, (T *fetch, const T *source), \
                 FETCH_LATER(T, _fetch, source, 0, 0)) \
    WITH_CONTEXT(void, N##_atomic_set, (T *dest, T value), UPDATE(T, _set, dest, value, ctx)) \
    WITH_CONTEXT(T, N##_atomic_swap, (T *dest, T value), \
                 return FETCH(T, _swap, dest, value, 0, ctx)) \
    WITH_CONTEXT(void, N##_atomic_swap_nbi, (T *fetch, T *dest, T value), \
                 FETCH_LATER(T, _swap, dest, value, 0))

#define OLD(type, name, parameters, ...) \
    ROUTINE(type, name, UNPACK parameters, int pe) \
    { \
        shmem_ctx_t ctx = SHMEM_CTX_DEFAULT; \
        __VA_ARGS__; \
    }
#define OLD_COUNTS(T, N, unused) \
    OLD(void, shmem##N##_add, (T *dest, T value), UPDATE(T, _add, dest, value, ctx)) \
    OLD(T, shmem##N##_fadd, (T *dest, T value), return FETCH(T, _add, dest, value, 0, ctx)) \
    OLD(void, shmem##N##_inc, (T *dest), UPDATE(T, _add, dest, 1, ctx)) \
    OLD(T, shmem##N##_finc, (T *dest), return FETCH(T, _add, dest, 1, 0, ctx)) \
    OLD(T, shmem##N##_cswap, (T *dest, T cond, T value), \
        return FETCH(T, _cswap, dest, value, cond, ctx))
#define OLD_EXCHANGES(T, N, unused) \
    OLD(T, shmem##N##_fetch, (const T *source), return FETCH(T, _fetch, source, 0, 0, ctx)) \
    OLD(void, shmem##N##_set, (T *dest, T value), UPDATE(T, _set, dest, value, ctx)) \
    OLD(T, shmem##N##_swap, (T *dest, T value), return FETCH(T, _swap, dest, value, 0, ctx))
/* NOLINTEND(bugprone-macro-parentheses) */

AM_SHMEM_AMO(UPDATES, _add)
AM_SHMEM_BITWISE_AMO(UPDATES, _and)
AM_SHMEM_BITWISE_AMO(UPDATES, _or)
AM_SHMEM_BITWISE_AMO(UPDATES, _xor)
AM_SHMEM_AMO(COUNTS, )
AM_SHMEM_EXTENDED_AMO(EXCHANGES, )
AM_SHMEM_AMO(OLD_COUNTS, )
AM_SHMEM_EXTENDED_AMO(OLD_EXCHANGES, )
OLD(long, shmem_swap, (long *dest, long value), return FETCH(long, _swap, dest, value, 0, ctx))
/* clang-format on */
