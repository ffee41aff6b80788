/* Small things that every layer uses. */
#ifndef BASE_COMMON_H
#define BASE_COMMON_H

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)

struct span {
    const void *data;
    size_t size;
};

/* Frees a list whose entries are linked by the field next. */
#define FREE_CHAIN(first, next)                                                                    \
    for (__typeof__(first) entry = (first), rest; entry; entry = rest)                             \
    rest = entry->next, free(entry)

static inline size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

#endif
