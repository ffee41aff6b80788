/* Stands in for pmix.c in a build without PMIx. */
#include "am/boot/launcher.h"

static int refuse(int *rank, int *size)
{
    (void)rank;
    (void)size;
    return ami_fail(
        AM_ERR_CONFIG,
        "started by a PMIx launcher (Open MPI's mpirun, or 'srun --mpi=pmix'), but this "
        "libam has no PMIx; configure it --with-pmix, or use 'srun --mpi=pmi2', "
        "mpiexec.hydra, amrun or am_init_mpi");
}

static bool never(void)
{
    return false;
}

const struct launcher ami_pmix = {.is_taken = never, .connect = refuse};
