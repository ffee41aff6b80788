/* What the driver and its back ends compute with: reductions, test data and busy work. */
#ifndef BENCH_DRIVER_SUPPORT_H
#define BENCH_DRIVER_SUPPORT_H

#include "bench/driver/bench.h"
#include "bench/driver/system.h"

#include <string.h>

/* Collectives over the job. */
double job_max(struct job *job, double value);
uint64_t job_xor(struct job *job, uint64_t value);

static inline uint64_t least(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t scramble(uint64_t value)
{
    value = (value ^ value >> 31) * 0x9e3779b97f4a7c15U;
    value = (value ^ value >> 29) * 0xd6e8feb86659fd93U;
    return value ^ value >> 32;
}

/* Names the bytes that a rank puts in one block of its buffer, in this sample. */
uint64_t pattern_key(const struct trial *trial, int rank, int block);
void pattern_fill(char *data, size_t size, uint64_t key);
bool pattern_matches(const char *data, size_t size, uint64_t key);
/* What read_every_byte returns for a pattern. */
uint64_t pattern_sum(size_t size, uint64_t key);

static inline uint64_t pattern_word(uint64_t key, size_t index)
{
    return (key + index) * 0x9e3779b97f4a7c15U;
}

/* A small whole number, so that sums are exact in any order. */
static inline double pattern_number(uint64_t key, size_t index)
{
    return (double)(int)(1 + (pattern_word(key, index) >> 54));
}

static inline uint64_t load_word(const char *data)
{
    uint64_t word;
    memcpy(&word, data, sizeof word);
    return word;
}

uint64_t read_long_buffer(const char *data, size_t size);

static inline uint64_t read_every_byte(const char *data, size_t size)
{
    return size == sizeof(uint64_t) ? load_word(data) : read_long_buffer(data, size);
}

/* About a microsecond of arithmetic that touches no memory. */
void compute_slice(void);

#endif
