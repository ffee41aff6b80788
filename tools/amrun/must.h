/* amrun ends when the system refuses it something; its ranks then end with it. */
#ifndef TOOLS_AMRUN_MUST_H
#define TOOLS_AMRUN_MUST_H

#include "cli/report.h"

#include <err.h>
#include <stdlib.h>

static inline int must(int result, const char *action)
{
    if (result < 0)
        err(EXIT_RUN_FAILED, "cannot %s", action);
    return result;
}

static inline void *must_allocate(size_t count, size_t size)
{
    void *memory = calloc(count, size);
    if (!memory)
        err(EXIT_RUN_FAILED, "cannot allocate %zu times %zu bytes", count, size);
    return memory;
}

#endif
