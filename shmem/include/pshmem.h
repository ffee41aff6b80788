/* The profiling interface: every routine again, with a "p" before its name. */
#ifndef AM_PSHMEM_H
#define AM_PSHMEM_H

#include "shmem.h"

#ifdef __cplusplus
extern "C" {
#endif

#define AM_SHMEM_NAME(name) p##name
#include "shmem_routines.h"
#undef AM_SHMEM_NAME

#ifdef __cplusplus
}
#endif

#endif
