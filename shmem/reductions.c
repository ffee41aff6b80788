/* Reductions and scans. */
#include "shmem/collectives.h"

#include <stdlib.h>

/* clang-format off */
/* NOLINTBEGIN(bugprone-macro-parentheses): T is a type */
/* Integers are added and multiplied without a sign, so that an overflow wraps. */
#define IS_INTEGER(T) (__builtin_classify_type((T)0) == __builtin_classify_type(0))
#define WRAPPING(T, x) __builtin_choose_expr(IS_INTEGER(T), (uint64_t)(x), x)
#define COMBINED_sum(T, a, b) WRAPPING(T, a) + WRAPPING(T, b)
#define COMBINED_prod(T, a, b) WRAPPING(T, a) * WRAPPING(T, b)
#define COMBINED_min(T, a, b) b < a ? b : a
#define COMBINED_max(T, a, b) b > a ? b : a
#define COMBINED_and(T, a, b) a & b
#define COMBINED_or(T, a, b) a | b
#define COMBINED_xor(T, a, b) a ^ b
enum { CODE_sum = AM_SUM, CODE_prod = AM_PROD, CODE_min = AM_MIN, CODE_max = AM_MAX,
       CODE_and = AM_AND, CODE_or = AM_OR, CODE_xor = AM_XOR };

/* The compiler drops those that libam's own operations make needless. */
#define COMBINER(T, N, op) \
    __attribute__((unused)) static void combine##N##op(void *out, const void *a, const void *b, \
                                                       size_t count, void *unused) \
    { \
        (void)unused; \
        for (size_t i = 0; i < count; i++) \
            ((T *)out)[i] = (T)(COMBINED##op(T, ((const T *)a)[i], ((const T *)b)[i])); \
    } \
    __attribute__((unused)) static am_op_t defined##N##op;

#define FOR_EACH_OPERATION(X, BITWISE, ORDERED, ARITHMETIC) \
    BITWISE(X, _and) BITWISE(X, _or) BITWISE(X, _xor) ORDERED(X, _min) ORDERED(X, _max) \
    ARITHMETIC(X, _sum) ARITHMETIC(X, _prod)
#define ANY_BITWISE(X, op) AM_SHMEM_BITWISE(X, op) AM_SHMEM_OLD_BITWISE(X, op)
FOR_EACH_OPERATION(COMBINER, ANY_BITWISE, AM_SHMEM_RMA, AM_SHMEM_ARITHMETIC)

#define IS_DEFINED_HERE(T) \
    _Generic((T)0, long double: true, float _Complex: true, double _Complex: true, default: false)
#define TYPE_OF(T) \
    _Generic((T)0, float: AM_FLOAT, double: AM_DOUBLE, \
             default: integer_type(sizeof(T), (long double)(T)-1 < 0))
#define REDUCTION(T, N, op, combine) \
    (struct reduction){combine, sizeof(T), TYPE_OF(T), \
                       IS_DEFINED_HERE(T) ? defined##N##op : CODE##op}
#define DEFINE(T, N, op) \
    require_ok(call, am_op_define(amsh_job.am, combine##N##op, sizeof(T), NULL, &defined##N##op));
#define NONE(X, op)
#define UNKNOWN_TO_LIBAM(X, op) AM_SHMEM_LONG_DOUBLE(X, op) AM_SHMEM_COMPLEX(X, op)
/* NOLINTEND(bugprone-macro-parentheses) */

void amsh_reductions_open(const char *call)
{
    FOR_EACH_OPERATION(DEFINE, NONE, AM_SHMEM_LONG_DOUBLE, UNKNOWN_TO_LIBAM)
}
/* clang-format on */

static inline am_type_t integer_type(size_t size, bool is_signed)
{
    if (size <= 2)
        return size == 1 ? (is_signed ? AM_INT8 : AM_UINT8) : (is_signed ? AM_INT16 : AM_UINT16);
    return size == 4 ? (is_signed ? AM_INT32 : AM_UINT32) : (is_signed ? AM_INT64 : AM_UINT64);
}

__attribute__((noinline)) static int reduce(const char *call, shmem_team_t handle, void *dest,
                                            const void *source, size_t count,
                                            struct reduction reduction)
{
    const struct am_shmem_team *team = team_of(call, handle);
    if (!team)
        return -1;
    require_symmetric(call, dest, bytes_of(count, reduction.size));
    AWAIT(call, am_allreduce(amsh_job.am, team->team, source, dest, count, reduction.type,
                             reduction.op, NULL));
    return 0;
}

/* The scan is inclusive if the reduction has a function that adds the caller's own part. */
__attribute__((noinline)) static int scan(const char *call, shmem_team_t handle, void *dest,
                                          const void *source, size_t count,
                                          struct reduction reduction)
{
    const struct am_shmem_team *team = team_of(call, handle);
    if (!team)
        return -1;
    size_t size = bytes_of(count, reduction.size);
    require_symmetric(call, dest, size);
    void *before =
        reduction.combine && dest == source ? amsh_allocate(call, count, reduction.size) : dest;
    AWAIT(call, am_exscan(amsh_job.am, team->team, source, before, count, reduction.type,
                          reduction.op, NULL));
    if (reduction.combine && team->me > 0)
        reduction.combine(dest, before, source, count, NULL);
    else if (reduction.combine)
        copy(dest, source, size);
    else if (team->me == 0 && size)
        memset(dest, 0, size);
    if (before != dest)
        free(before);
    return 0;
}

/* clang-format off */
/* NOLINTBEGIN(bugprone-macro-parentheses): T is a type */
#define ON_TEAM(T, name, how, reduction) \
    ROUTINE(int, name, shmem_team_t team, T *dest, const T *source, size_t count) \
    { \
        return how(CALL, team, dest, source, count, reduction); \
    }
#define REDUCE(T, N, op) ON_TEAM(T, shmem##N##op##_reduce, reduce, REDUCTION(T, N, op, NULL))
#define SCANS(T, N, op) \
    ON_TEAM(T, shmem##N##op##_inscan, scan, REDUCTION(T, N, op, combine##N##op)) \
    ON_TEAM(T, shmem##N##op##_exscan, scan, REDUCTION(T, N, op, NULL))
#define TO_ALL(T, N, op) \
    ROUTINE(void, shmem##N##op##_to_all, T *dest, const T *source, int nreduce, \
            AM_SHMEM_ACTIVE_SET, T *pWrk, long *pSync) \
    { \
        (void)pWrk; \
        amsh_reduce_on_set(ACTIVE_SET, dest, source, nreduce, REDUCTION(T, N, op, combine##N##op)); \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

FOR_EACH_OPERATION(REDUCE, AM_SHMEM_BITWISE, AM_SHMEM_RMA, AM_SHMEM_ARITHMETIC)
FOR_EACH_OPERATION(TO_ALL, AM_SHMEM_OLD_BITWISE, AM_SHMEM_OLD_ORDERED, AM_SHMEM_OLD_ARITHMETIC)
AM_SHMEM_ARITHMETIC(SCANS, _sum)
/* clang-format on */
