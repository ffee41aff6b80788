#ifndef BASE_HASH_H
#define BASE_HASH_H

#include <stddef.h>
#include <stdint.h>

/* Never 0. Its low bits can index a table. */
uint64_t ami_hash(const void *bytes, size_t size);

#endif
