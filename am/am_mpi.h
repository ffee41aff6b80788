/*
 * Starts libam inside an MPI program. All of it is in this header, so libam links no MPI and
 * works with whichever one the program uses.
 */
#ifndef AM_AM_MPI_H
#define AM_AM_MPI_H

#include <am/am.h>
#include <limits.h>
#include <mpi.h>

#ifdef __cplusplus
extern "C" {
#endif

/* An am_allgather_t whose user is the address of an MPI_Comm. */
static inline int am_mpi_allgather(const void *mine, void *all, size_t size, void *user)
{
    if (size > INT_MAX)
        return MPI_ERR_COUNT;
    return MPI_Allgather(mine, (int)size, MPI_BYTE, all, (int)size, MPI_BYTE, *(MPI_Comm *)user);
}

/* Replaces the allgather when another rank cannot start, so that am_init says so. */
static inline int am_mpi_give_up(const void *mine, void *all, size_t size, void *user)
{
    (void)mine;
    (void)all;
    (void)size;
    (void)user;
    return AM_ERR_PEER;
}

/*
 * Collective on comm, which may be any intracommunicator. Ranks are those of comm. MPI is used
 * only during this call, so comm may be freed, and MPI finalized, while am lives on.
 */
static inline int am_init_mpi(am_t **am, MPI_Comm comm, const am_config_t *config)
{
    int started = 0;
    int finalized = 0;
    int joins_two_groups = 0;
    int rank = -1; /* am_config_set_allgather refuses these unless MPI replaces them */
    int size = 0;
    am_config_t *own = NULL;
    int status;

    MPI_Initialized(&started);
    MPI_Finalized(&finalized);
    if (started && !finalized && comm != MPI_COMM_NULL &&
        MPI_Comm_test_inter(comm, &joins_two_groups) == MPI_SUCCESS && !joins_two_groups) {
        MPI_Comm_rank(comm, &rank);
        MPI_Comm_size(comm, &size);
    }

    status = am_config_create(&own, config);
    if (status == AM_OK)
        status = am_config_set_allgather(own, rank, size, am_mpi_allgather, &comm);
    if (size > 0) {
        /* A bad setting on one rank must not leave the others waiting in the allgather. */
        int worst = status;
        MPI_Allreduce(&status, &worst, 1, MPI_INT, MPI_MIN, comm);
        if (status == AM_OK && worst != AM_OK)
            status = am_config_set_allgather(own, rank, size, am_mpi_give_up, NULL);
    }
    if (status == AM_OK)
        status = am_init(am, own);
    if (own)
        am_config_destroy(own);
    return status;
}

#ifdef __cplusplus
}
#endif

#endif
