/* Counter-based random numbers: any rank can compute any of them, so input ignores the ranks. */
#ifndef CLI_RANDOM_H
#define CLI_RANDOM_H

#include <stdint.h>

/* The finaliser of SplitMix64, which also serves as a hash. */
static inline uint64_t random_mix(uint64_t x)
{
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9U;
    x = (x ^ x >> 27) * 0x94d049bb133111ebU;
    return x ^ x >> 31;
}

/* The index-th number of a stream. */
static inline uint64_t random_at(uint64_t stream, uint64_t index)
{
    return random_mix(stream + (index + 1) * 0x9e3779b97f4a7c15U);
}

/* The same, in [-1, 1). */
static inline double random_real_at(uint64_t stream, uint64_t index)
{
    return (double)(random_at(stream, index) >> 11) * 0x1p-52 - 1;
}

#endif
