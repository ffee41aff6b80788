/* Placement of memory and threads. All of it is advice, so failures are ignored. */
#ifndef BASE_TOPOLOGY_H
#define BASE_TOPOLOGY_H

#include <sched.h>
#include <stddef.h>

/* Asks that the pages come from the caller's NUMA node, whoever touches them first. */
void ami_prefer_local_memory(void *base, size_t size);

/*
 * Binds the calling thread to the processors nearest to its binding that are not in taken.
 * If there are none, it keeps the binding.
 */
void ami_bind_to_spare_cpus(const cpu_set_t *taken);

#endif
