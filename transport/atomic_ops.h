/* What the atomics do that no instruction makes: those are loops of compare-and-swap. */
#ifndef TRANSPORT_ATOMIC_OPS_H
#define TRANSPORT_ATOMIC_OPS_H

#include <am/am.h>

static inline uint64_t sum_of_reals(size_t width, uint64_t a, uint64_t b)
{
    union {
        uint64_t bits;
        double real;
    } wide[] = {{a}, {b}};
    union {
        uint32_t bits;
        float real;
    } narrow[] = {{(uint32_t)a}, {(uint32_t)b}};
    if (width == 8) {
        wide[0].real += wide[1].real;
        return wide[0].bits;
    }
    narrow[0].real += narrow[1].real;
    return narrow[0].bits;
}

/* The word after any operation but an add, a fetch or a compare-and-swap. Both fit the width. */
static inline uint64_t atomic_outcome(am_atomic_op_t op, size_t width, uint64_t word,
                                      uint64_t operand)
{
    uint64_t sign = UINT64_C(1) << (8 * width - 1); /* flipped, it makes the order unsigned */
    switch (op) {
    case AM_ATOMIC_AND:
        return word & operand;
    case AM_ATOMIC_OR:
        return word | operand;
    case AM_ATOMIC_XOR:
        return word ^ operand;
    case AM_ATOMIC_MIN:
        return (operand ^ sign) < (word ^ sign) ? operand : word;
    case AM_ATOMIC_MAX:
        return (operand ^ sign) > (word ^ sign) ? operand : word;
    case AM_ATOMIC_UMIN:
        return operand < word ? operand : word;
    case AM_ATOMIC_UMAX:
        return operand > word ? operand : word;
    case AM_ATOMIC_FADD:
        return sum_of_reals(width, word, operand);
    default:
        return operand;
    }
}

#endif
