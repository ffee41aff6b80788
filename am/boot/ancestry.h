/* A program that a rank starts inherits the launcher's variables, although it is not that rank. */
#ifndef AM_BOOT_ANCESTRY_H
#define AM_BOOT_ANCESTRY_H

#include <stdbool.h>
#include <sys/types.h>

/*
 * The nearest ancestor that has this process's variables and is itself a parallel program, having
 * loaded libam, MPI or PMIx; or 0. Shells, debuggers and other wrappers load none of those.
 */
pid_t ami_find_parallel_ancestor(void);
bool ami_has_loaded_mpi(void);

#endif
