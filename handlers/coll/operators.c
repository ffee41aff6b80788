/* The operations that reductions apply. */
#include "handlers/coll/collective.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define VECTOR_SIZE 16
/* Whole groups go through a local array, which compilers vectorise at -O2. */
#define LANES(type) (sizeof(type) > 1 ? 8 : 16)

// NOLINTBEGIN(bugprone-macro-parentheses)
#define DEFINE(name, type, expression)                                                             \
    static void name(void *out, const void *first, const void *second, size_t count, void *user)   \
    {                                                                                              \
        (void)user;                                                                                \
        const type *as = first, *bs = second;                                                      \
        size_t i = 0;                                                                              \
        for (; i + LANES(type) <= count; i += LANES(type)) {                                       \
            type group[LANES(type)];                                                               \
            for (size_t lane = 0; lane < LANES(type); lane++) {                                    \
                type a = as[i + lane], b = bs[i + lane];                                           \
                group[lane] = (type)(expression);                                                  \
            }                                                                                      \
            __builtin_memcpy((type *)out + i, group, sizeof group);                                \
        }                                                                                          \
        for (; i < count; i++) {                                                                   \
            type a = as[i], b = bs[i];                                                             \
            ((type *)out)[i] = (type)(expression);                                                 \
        }                                                                                          \
    }

/*
 * IEEE 754's minimum and maximum, whose bits do not depend on the order of operands. Compilers do
 * not vectorise them from comparisons that may trap, so the vectors are explicit.
 */
#define DEFINE_EXTREME(name, type, integer, expression)                                            \
    static inline void name##_vector(type *out, const type *as, const type *bs, size_t size)       \
    {                                                                                              \
        typedef type numbers __attribute__((vector_size(VECTOR_SIZE)));                            \
        typedef integer bits __attribute__((vector_size(VECTOR_SIZE)));                            \
        numbers x = {0}, y = {0};                                                                  \
        memcpy(&x, as, size);                                                                      \
        memcpy(&y, bs, size);                                                                      \
        bits a = (bits)x, b = (bits)y, at_most = x <= y, at_least = x >= y;                        \
        bits nan = (bits)((numbers){0} + NAN), result = (expression);                              \
        memcpy(out, &result, size);                                                                \
    }                                                                                              \
    static void name(void *out, const void *first, const void *second, size_t count, void *user)   \
    {                                                                                              \
        (void)user;                                                                                \
        const type *as = first, *bs = second;                                                      \
        size_t i = 0;                                                                              \
        for (; (count - i) * sizeof(type) >= VECTOR_SIZE; i += VECTOR_SIZE / sizeof(type))         \
            name##_vector((type *)out + i, as + i, bs + i, VECTOR_SIZE);                           \
        for (; i < count; i++)                                                                     \
            name##_vector((type *)out + i, as + i, bs + i, sizeof(type));                          \
    }
// NOLINTEND(bugprone-macro-parentheses)

#define DEFINE_ORDER(suffix, type)                                                                 \
    DEFINE(min_##suffix, type, b < a ? b : a)                                                      \
    DEFINE(max_##suffix, type, b > a ? b : a)
/* 1U keeps the product of two 16-bit numbers from being a signed one, which could overflow. */
#define DEFINE_ARITHMETIC(suffix, type)                                                            \
    DEFINE(sum_##suffix, type, a + b)                                                              \
    DEFINE(prod_##suffix, type, 1U * (a) * (b))
#define DEFINE_BITS(suffix, type)                                                                  \
    DEFINE_ORDER(suffix, type)                                                                     \
    DEFINE_ARITHMETIC(suffix, type)                                                                \
    DEFINE(and_##suffix, type, (a) & (b))                                                          \
    DEFINE(or_##suffix, type, a | b)                                                               \
    DEFINE(xor_##suffix, type, a ^ b)
/* Equal operands differ at most in the sign of zero. With a NaN, neither comparison holds. */
#define DEFINE_FLOATING(type, integer)                                                             \
    DEFINE_ARITHMETIC(type, type)                                                                  \
    DEFINE_EXTREME(min_##type, type, integer,                                                      \
                   (a & at_most) | (b & at_least) | (nan & ~(at_most | at_least)))                 \
    DEFINE_EXTREME(max_##type, type, integer,                                                      \
                   (a | ~at_least) & (b | ~at_most) & (nan | at_most | at_least))

DEFINE_BITS(u8, uint8_t)
DEFINE_BITS(u16, uint16_t)
DEFINE_BITS(u32, uint32_t)
DEFINE_BITS(u64, uint64_t)
DEFINE_ORDER(i8, int8_t)
DEFINE_ORDER(i16, int16_t)
DEFINE_ORDER(i32, int32_t)
DEFINE_ORDER(i64, int64_t)
DEFINE_FLOATING(float, int32_t)
DEFINE_FLOATING(double, int64_t)

/* Signed integers use the unsigned arithmetic, so that they wrap. */
static am_combine_t *const built_in[TYPE_COUNT][OP_DEFINED] = {
    [AM_INT8] = {sum_u8, prod_u8, min_i8, max_i8, and_u8, or_u8, xor_u8},
    [AM_UINT8] = {sum_u8, prod_u8, min_u8, max_u8, and_u8, or_u8, xor_u8},
    [AM_INT16] = {sum_u16, prod_u16, min_i16, max_i16, and_u16, or_u16, xor_u16},
    [AM_UINT16] = {sum_u16, prod_u16, min_u16, max_u16, and_u16, or_u16, xor_u16},
    [AM_INT32] = {sum_u32, prod_u32, min_i32, max_i32, and_u32, or_u32, xor_u32},
    [AM_UINT32] = {sum_u32, prod_u32, min_u32, max_u32, and_u32, or_u32, xor_u32},
    [AM_INT64] = {sum_u64, prod_u64, min_i64, max_i64, and_u64, or_u64, xor_u64},
    [AM_UINT64] = {sum_u64, prod_u64, min_u64, max_u64, and_u64, or_u64, xor_u64},
    [AM_FLOAT] = {sum_float, prod_float, min_float, max_float},
    [AM_DOUBLE] = {sum_double, prod_double, min_double, max_double},
};

static const size_t type_sizes[TYPE_COUNT] = {4, 4, 8, 8, sizeof(float), sizeof(double),
                                              1, 1, 2, 2};

int ami_find_reduction(const am_t *am, const char *call, am_type_t type, am_op_t op,
                       struct reduction *reduction)
{
    if (op < 0 || (size_t)op >= OP_DEFINED + am->collectives->defined_count)
        return ami_fail(AM_ERR_ARG, "%s: operation %d is neither built in nor from am_op_define",
                        call, op);
    if (op >= OP_DEFINED) {
        *reduction = am->collectives->defined[op - OP_DEFINED];
        return AM_OK;
    }
    if ((unsigned)type >= TYPE_COUNT || !built_in[type][op])
        return ami_fail(AM_ERR_ARG,
                        "%s: type %d is unknown, or not an integer for a bitwise operation", call,
                        (int)type);
    *reduction = (struct reduction){built_in[type][op], type_sizes[type], NULL};
    return AM_OK;
}

int am_op_define(am_t *am, am_combine_t *combine, size_t element_size, void *user, am_op_t *op)
{
    ENTER(am);
    if (!combine || !op || !element_size)
        return ami_fail(AM_ERR_ARG, "am_op_define: combine or op is NULL, or element_size is 0");
    struct collectives *all = am->collectives;
    struct reduction *defined = realloc(all->defined, (all->defined_count + 1) * sizeof *defined);
    if (!defined)
        return ami_fail_errno(__func__);
    all->defined = defined;
    defined[all->defined_count] = (struct reduction){combine, element_size, user};
    *op = (am_op_t)(OP_DEFINED + all->defined_count++);
    return AM_OK;
}
