/* Waits and tests on this PE's own variables. */
#include "shmem/memory.h"

enum quantifier { ALL, ANY, SOME };

struct watch {
    const char *ivars;
    size_t count;
    size_t *indices;
    const int *excluded;
    int cmp;
    const char *values;
    size_t value_stride; /* 0 if one value serves for all */
    unsigned width;
    bool is_signed;
    enum quantifier quantifier;
    size_t result; /* ALL: how many are past; ANY: an index; SOME: how many indices */
    uint64_t seen; /* the last variable that was compared */
};

/* Acquire: pairs with the release of the fence, the signal or the atomic that set the variable. */
static uint64_t load(const void *word, unsigned width)
{
    if (width == 8)
        return atomic_load_explicit((const _Atomic uint64_t *)word, memory_order_acquire);
    if (width == 4)
        return atomic_load_explicit((const _Atomic uint32_t *)word, memory_order_acquire);
    return atomic_load_explicit((const _Atomic uint16_t *)word, memory_order_acquire);
}

static bool is_included(const struct watch *watch, size_t i)
{
    return !watch->excluded || !watch->excluded[i];
}

static bool satisfies(struct watch *watch, size_t i)
{
    /* With the sign bit flipped, signed numbers compare as unsigned ones. */
    uint64_t sign = (uint64_t)watch->is_signed << (8 * watch->width - 1);
    watch->seen = load(watch->ivars + i * watch->width, watch->width);
    uint64_t own = watch->seen ^ sign;
    uint64_t value = load(watch->values + i * watch->value_stride, watch->width) ^ sign;
    switch (watch->cmp) {
    case SHMEM_CMP_EQ:
        return own == value;
    case SHMEM_CMP_NE:
        return own != value;
    case SHMEM_CMP_GT:
        return own > value;
    case SHMEM_CMP_GE:
        return own >= value;
    case SHMEM_CMP_LT:
        return own < value;
    default:
        return own <= value;
    }
}

static int holds_for_all(void *argument)
{
    struct watch *watch = argument;
    while (watch->result < watch->count &&
           (!is_included(watch, watch->result) || satisfies(watch, watch->result)))
        watch->result++;
    return watch->result == watch->count;
}

/* The search starts at a random place, so that no variable is passed over for ever. */
static int holds_for_any(void *argument)
{
    static _Thread_local uint64_t seed;
    struct watch *watch = argument;
    bool is_empty = true;
    seed = seed * UINT64_C(6364136223846793005) + 1;
    size_t i = watch->count ? (seed >> 24) % watch->count : 0;
    for (size_t left = watch->count; left; left--, i = i + 1 < watch->count ? i + 1 : 0) {
        is_empty &= !is_included(watch, i);
        if (is_included(watch, i) && satisfies(watch, i)) {
            watch->result = i;
            return true;
        }
    }
    watch->result = SIZE_MAX;
    return is_empty;
}

static int holds_for_some(void *argument)
{
    struct watch *watch = argument;
    bool is_empty = true;
    for (size_t i = 0; i < watch->count; i++) {
        is_empty &= !is_included(watch, i);
        if (is_included(watch, i) && satisfies(watch, i))
            watch->indices[watch->result++] = i;
    }
    return watch->result || is_empty;
}

static am_condition_t *condition_of(const char *call, const struct watch *watch)
{
    static am_condition_t *const conditions[] = {holds_for_all, holds_for_any, holds_for_some};
    require_initialised(call);
    require_symmetric(call, watch->ivars, bytes_of(watch->count, watch->width));
    if (watch->cmp < SHMEM_CMP_EQ || watch->cmp > SHMEM_CMP_LE)
        amsh_fail(call, "%d is not one of the SHMEM_CMP_ comparisons", watch->cmp);
    return conditions[watch->quantifier];
}

__attribute__((noinline)) static size_t wait_for(const char *call, struct watch *watch)
{
    amsh_wait(call, condition_of(call, watch), watch);
    return watch->result;
}

__attribute__((noinline)) static size_t test(const char *call, struct watch *watch)
{
    bool holds = condition_of(call, watch)(watch);
    if (!holds)
        amsh_poll(call);
    return watch->quantifier == ALL ? holds : watch->result;
}

/* clang-format off */
/* NOLINTBEGIN(bugprone-macro-parentheses): T is a type */
#define WATCH(T, which, ivars, count, indices, status, cmp, values, stride) \
    &(struct watch){(const char *)(ivars), count, indices, status, cmp, (const char *)(values), \
                    stride, sizeof(T), (T)-1 < 1, which, 0, 0}
#define WATCH_ONE(T, ivar, cmp) WATCH(T, ALL, ivar, 1, NULL, NULL, cmp, &cmp_value, 0)

#define ON_ONE(T, N, unused) \
    ROUTINE(void, shmem##N##_wait_until, T *ivar, int cmp, T cmp_value) \
    { \
        wait_for(CALL, WATCH_ONE(T, ivar, cmp)); \
    } \
    ROUTINE(void, shmem##N##_wait, T *ivar, T cmp_value) \
    { \
        wait_for(CALL, WATCH_ONE(T, ivar, SHMEM_CMP_NE)); \
    }
#define TEST_ONE(T, N, unused) \
    ROUTINE(int, shmem##N##_test, T *ivar, int cmp, T cmp_value) \
    { \
        return (int)test(CALL, WATCH_ONE(T, ivar, cmp)); \
    }
/* how is the start of the routine's one statement. */
#define ON_ARRAY(T, type, name, how, which, found, ...) \
    ROUTINE(type, name, T *ivars, __VA_ARGS__, const int *status, int cmp, T cmp_value) \
    { \
        how(CALL, WATCH(T, which, ivars, nelems, found, status, cmp, &cmp_value, 0)); \
    } \
    ROUTINE(type, name##_vector, T *ivars, __VA_ARGS__, const int *status, int cmp, \
            const T *cmp_values) \
    { \
        how(CALL, WATCH(T, which, ivars, nelems, found, status, cmp, cmp_values, sizeof(T))); \
    }
#define ON_MANY(T, N, unused) \
    ON_ARRAY(T, void, shmem##N##_wait_until_all, wait_for, ALL, NULL, size_t nelems) \
    ON_ARRAY(T, size_t, shmem##N##_wait_until_any, return wait_for, ANY, NULL, size_t nelems) \
    ON_ARRAY(T, size_t, shmem##N##_wait_until_some, return wait_for, SOME, indices, \
             size_t nelems, size_t *indices) \
    ON_ARRAY(T, int, shmem##N##_test_all, return (int)test, ALL, NULL, size_t nelems) \
    ON_ARRAY(T, size_t, shmem##N##_test_any, return test, ANY, NULL, size_t nelems) \
    ON_ARRAY(T, size_t, shmem##N##_test_some, return test, SOME, indices, size_t nelems, \
             size_t *indices)
/* NOLINTEND(bugprone-macro-parentheses) */

AM_SHMEM_SYNC(ON_ONE, )
AM_SHMEM_SYNC(TEST_ONE, )
AM_SHMEM_SYNC(ON_MANY, )
ON_ONE(long, , )
/* clang-format on */

ROUTINE(uint64_t, shmem_signal_wait_until, uint64_t *sig_addr, int cmp, uint64_t cmp_value)
{
    struct watch *watch = WATCH_ONE(uint64_t, sig_addr, cmp);
    wait_for(CALL, watch);
    return watch->seen;
}

/* Programs call this in loops, so it serves the network too. */
ROUTINE(uint64_t, shmem_signal_fetch, const uint64_t *sig_addr)
{
    require_symmetric(CALL, sig_addr, sizeof *sig_addr);
    if (uses_messages())
        amsh_poll(CALL);
    return load(sig_addr, sizeof *sig_addr);
}
