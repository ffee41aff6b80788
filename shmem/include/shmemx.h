/* libam's extension to OpenSHMEM. */
#ifndef AM_SHMEMX_H
#define AM_SHMEMX_H

#include "shmem.h"

#include <am/am.h>

#ifdef __cplusplus
extern "C" {
#endif

/*
 * This PE's am_t, whose ranks are the PE numbers, or NULL if the library is not initialised. It
 * lasts until the last shmem_finalize. Handlers may run on the library's own thread.
 */
am_t *shmemx_am(void);
am_t *pshmemx_am(void);

#ifdef __cplusplus
}
#endif

#endif
