/* Seeded numbers, and bytes that a receiver can verify. */
#include "tests/conformance/check.h"

void *allocate(size_t size)
{
    void *memory = calloc(1, size ? size : 1);
    CHECK(memory);
    return memory;
}

/* The finaliser of SplitMix64. */
uint64_t mix(uint64_t value)
{
    value += 0x9e3779b97f4a7c15;
    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
    value = (value ^ value >> 27) * 0x94d049bb133111eb;
    return value ^ value >> 31;
}

uint64_t draw(uint64_t *state, uint64_t bound)
{
    *state = mix(*state);
    return *state % bound;
}

/* Every word differs, so a misplaced fragment cannot pass. */
static const uint64_t PATTERN_STEP = 0xd1342543de82ef95;

void fill(void *data, size_t size, uint64_t key)
{
    uint64_t word = mix(key);
    size_t at = 0;
    for (; at + sizeof word <= size; at += sizeof word, word += PATTERN_STEP)
        memcpy((char *)data + at, &word, sizeof word);
    if (at < size)
        memcpy((char *)data + at, &word, size - at);
}

bool is_filled(const void *data, size_t size, uint64_t key)
{
    uint64_t word = mix(key);
    size_t at = 0;
    for (; at + sizeof word <= size; at += sizeof word, word += PATTERN_STEP)
        if (memcmp((const char *)data + at, &word, sizeof word) != 0)
            return false;
    return at == size || memcmp((const char *)data + at, &word, size - at) == 0;
}

bool all_bytes_are(const void *data, size_t size, int byte)
{
    const unsigned char *bytes = data;
    return size == 0 || (bytes[0] == byte && memcmp(bytes, bytes + 1, size - 1) == 0);
}
