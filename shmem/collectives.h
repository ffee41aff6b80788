/* Collectives on teams, which the deprecated ones use too where their active set is the world. */
#ifndef SHMEM_COLLECTIVES_H
#define SHMEM_COLLECTIVES_H

#include "shmem/network.h"

/* How to combine elements. */
struct reduction {
    am_combine_t *combine;
    size_t size;
    am_type_t type;
    am_op_t op;
};

struct active_set {
    const char *call;
    int start, log_stride, size;
    long *sync;
};
#define ACTIVE_SET (&(struct active_set){CALL, PE_start, logPE_stride, PE_size, pSync})

#pragma GCC visibility push(hidden)

/* collectives.c. Sizes are in bytes. They return what the routines do. */
int amsh_collect(const char *call, shmem_team_t team, void *dest, const void *source, size_t size);
int amsh_fcollect(const char *call, shmem_team_t team, void *dest, const void *source, size_t size);
int amsh_alltoalls(const char *call, shmem_team_t team, void *dest, const void *source,
                   ptrdiff_t dst, ptrdiff_t sst, size_t count, size_t element);
/* The blocks of a strided exchange, with the strides checked. */
struct blocks amsh_exchanged_blocks(const char *call, ptrdiff_t dst, ptrdiff_t sst, size_t count,
                                    size_t element);

/* active_sets.c */
void amsh_reduce_on_set(const struct active_set *set, void *dest, const void *source, int count,
                        struct reduction reduction);

#pragma GCC visibility pop

#endif
