/* A protocol that a launcher speaks. A process has one connection, and boot.c serialises its use.
 */
#ifndef AM_BOOT_LAUNCHER_H
#define AM_BOOT_LAUNCHER_H

#include <stdbool.h>
#include <stddef.h>

struct launcher {
    int (*connect)(int *rank, int *size);
    /* round differs from call to call, because a launcher takes each key only once. */
    int (*allgather)(unsigned round, const void *mine, void *all, size_t size);
    void (*finalize)(void);
};

extern const struct launcher ami_pmi1;
extern const struct launcher ami_pmix;

/* Whether PMI_FD names an open socket. */
bool ami_pmi1_is_offered(void);

#endif
