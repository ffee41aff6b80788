/* Mappings of whole pages. */
#ifndef BASE_PAGES_H
#define BASE_PAGES_H

#include <stddef.h>
#include <stdint.h>

#define HUGE_PAGE_SIZE ((size_t)2 << 20)

/*
 * Maps part of a file to be shared, or with an fd of -1 private memory. A mapping that could hold a
 * huge page is aligned for one.
 */
int ami_map_pages(int fd, uint64_t offset, size_t size, void **memory);

static inline size_t round_up(size_t size, size_t unit)
{
    return (size + unit - 1) / unit * unit;
}

#endif
