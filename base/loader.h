/* Loads a dependency on first need, so that programs which do not use it never feel it. */
#ifndef BASE_LOADER_H
#define BASE_LOADER_H

#include <stddef.h>

struct symbol {
    const char *name;
    void *pointer; /* the address of a function pointer to fill in */
};

/*
 * Opens soname for good, from directory if that is not empty, and resolves the symbols. Callers
 * serialise. AM_ERR_CONFIG if the library or a symbol is missing.
 */
int ami_load_library(const char *directory, const char *soname, const struct symbol *symbols,
                     size_t count);

#endif
