#ifndef EXAMPLES_BFS_BITMAP_H
#define EXAMPLES_BFS_BITMAP_H

#include <stdbool.h>
#include <stdint.h>

enum { WORD_BITS = 64 };

static inline bool bit_test(const uint64_t *words, uint32_t bit)
{
    return words[bit / WORD_BITS] >> bit % WORD_BITS & 1;
}

static inline void bit_set(uint64_t *words, uint32_t bit)
{
    words[bit / WORD_BITS] |= UINT64_C(1) << bit % WORD_BITS;
}

#endif
