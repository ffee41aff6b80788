/* What the libFuzzer harnesses share. */
#ifndef TESTS_FUZZ_FUZZ_H
#define TESTS_FUZZ_FUZZ_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* libFuzzer takes the abort for a finding, and saves the input. */
#define REQUIRE(condition) ((condition) ? (void)0 : broken(__FILE__, __LINE__, #condition))

static inline _Noreturn void broken(const char *file, int line, const char *condition)
{
    printf("%s:%d: %s is false\n", file, line, condition); /* standard error may be closed */
    fflush(stdout);
    abort();
}

/* An input that is read as a series of choices. Past its end, every choice is 0. */
struct input {
    const uint8_t *next;
    size_t left;
};

static inline uint64_t take(struct input *input, size_t bytes)
{
    uint64_t value = 0;
    for (size_t i = 0; i < bytes && input->left; i++, input->left--)
        value |= (uint64_t)*input->next++ << 8 * i;
    return value;
}

/* On the heap and of just this size, so that AddressSanitizer sees any access beyond it. */
static inline void *exact_copy(const void *data, size_t size)
{
    void *copy = malloc(size ? size : 1);
    REQUIRE(copy);
    return memcpy(copy, data, size);
}

/* The path of a file that holds the data until the next call. */
static inline const char *as_file(const void *data, size_t size)
{
    static char path[32];
    static int fd;
    if (!*path) {
        fd = memfd_create("input", MFD_CLOEXEC);
        snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    }
    REQUIRE(pwrite(fd, data, size, 0) == (ssize_t)size && ftruncate(fd, (off_t)size) == 0);
    return path;
}

#endif
