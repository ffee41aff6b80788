/* What the OpenSHMEM test program's files share. A failed check ends the job. */
#ifndef TESTS_SHMEM_CASES_H
#define TESTS_SHMEM_CASES_H

#include "tests/shmem/types.h"

#include <pshmem.h>
#include <shmemx.h>

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct shmem_case {
    const char *name;
    void (*run)(void);
};
/* clang-format off */
#define CASE(function) {#function, function}
/* clang-format on */

/* Each table ends with a NULL name. A misuse must end the job. */
extern const struct shmem_case access_cases[], collective_cases[], runtime_cases[], misuses[];

extern int me, pes, next, previous;

_Noreturn void fail(const char *file, int line, const char *condition, const char *function);
#define CHECK(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, #condition, __func__))

/* A seeded number below the bound. */
uint64_t draw(uint64_t *state, uint64_t bound);

/* For the type tables: calls the function that was defined for each type. */
#define RUN_TYPED(T, N, name) name##N();

#endif
