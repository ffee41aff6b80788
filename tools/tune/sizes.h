#ifndef TOOLS_TUNE_SIZES_H
#define TOOLS_TUNE_SIZES_H

#include <stdio.h>

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)

struct short_text {
    char text[64];
};

/* As a setting is written, such as 16K. */
static inline struct short_text size_text(size_t size)
{
    struct short_text written;
    size_t unit = size == 0 || size % KIB ? 1 : size % MIB ? KIB : MIB;
    snprintf(written.text, sizeof written.text, "%zu%s", size / unit,
             unit == MIB   ? "M"
             : unit == KIB ? "K"
                           : "");
    return written;
}

static inline size_t clamp(size_t value, size_t least, size_t most)
{
    return value < least ? least : value > most ? most : value;
}

/* The first power of two that is not below the value. */
static inline size_t power_above(double value)
{
    size_t power = 1;
    while ((double)power < value && power < MIB * MIB)
        power *= 2;
    return power;
}

#endif
