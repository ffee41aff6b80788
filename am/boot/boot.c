/* Chooses the launcher, and keeps its connection for the life of the process. */
#include "am/boot/boot.h"

#include "am/boot/launcher.h"
#include "am/boot/pmi_wire.h"
#include "transport/base/error.h"

#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

static struct {
    pthread_mutex_t lock;
    /* Read before the lock, which a forked child may find held for ever. It orders nothing. */
    _Atomic pid_t owner;
    atomic_int users; /* a bare count; it orders nothing */
    const struct launcher *launcher;
    int rank, size;
    unsigned rounds;
} connection = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* What launchers leave in the environment even when they offer no protocol that we speak. */
static const struct {
    const char *size_variable, *launcher, *advice;
} launch_marks[] = {
    {"OMPI_COMM_WORLD_SIZE", "Open MPI's mpirun",
     "pass its PMIX_* variables on to the program, or use am_init_mpi"},
    {"PMI_SIZE", "a PMI launcher", "pass PMI_FD on to the program, or use am_init_mpi"},
    {"MV2_COMM_WORLD_SIZE", "mpirun_rsh", "use mpiexec.hydra, or am_init_mpi"},
    {"PALS_LOCAL_SIZE", "PALS", "use 'mpiexec --pmi=pmix', or am_init_mpi"},
    {"JSM_NAMESPACE_SIZE", "jsrun", "pass its PMIX_* variables on, or use am_init_mpi"},
    /* Set in a step only: a batch script has SLURM_NTASKS, but runs once. */
    {"SLURM_STEP_NUM_TASKS", "srun", "use 'srun --mpi=pmix' or 'srun --mpi=pmi2'"},
};

static int check_really_alone(void)
{
    if (getenv("PMI_PORT"))
        return ami_fail(AM_ERR_CONFIG, "the launcher offers PMI_PORT, but libam needs PMI_FD; "
                                       "run mpiexec without -pmi-port, or use am_init_mpi");
    for (size_t i = 0; i < sizeof launch_marks / sizeof *launch_marks; i++) {
        int size = pmi_parse_int(getenv(launch_marks[i].size_variable), 1);
        if (size > 1)
            return ami_fail(AM_ERR_CONFIG,
                            "%s started %d processes (%s) but gave them no way to meet; %s",
                            launch_marks[i].launcher, size, launch_marks[i].size_variable,
                            launch_marks[i].advice);
    }
    return AM_OK;
}

/*
 * Nested launchers leave both sets of variables. PMIx launchers close inherited descriptors, so
 * a PMI_FD that is still open belongs to the inner one.
 */
static const struct launcher *detect_launcher(void)
{
    if (getenv("PMIX_RANK") && !ami_pmi1_is_offered())
        return &ami_pmix;
    return getenv("PMI_FD") ? &ami_pmi1 : NULL;
}

static int lock_connection(void)
{
    pid_t owner = 0;
    pid_t self = getpid();
    if (!atomic_compare_exchange_strong_explicit(&connection.owner, &owner, self,
                                                 memory_order_relaxed, memory_order_relaxed) &&
        owner != self)
        return ami_fail(AM_ERR_STATE,
                        "the launcher's connection belongs to process %d, which forked this one; "
                        "a child can start a job of its own with am_config_set_allgather",
                        (int)owner);
    pthread_mutex_lock(&connection.lock);
    return AM_OK;
}

static int allgather_by_launcher(struct boot *boot, const void *mine, void *all, size_t size)
{
    (void)boot;
    int status = lock_connection();
    if (status < 0)
        return status;
    status = connection.launcher->allgather(connection.rounds++, mine, all, size);
    pthread_mutex_unlock(&connection.lock);
    return status;
}

static int allgather_by_caller(struct boot *boot, const void *mine, void *all, size_t size)
{
    int result = boot->caller->allgather(mine, all, size, boot->caller->user);
    if (result != 0)
        return ami_fail(AM_ERR_PEER,
                        "another rank could not start, or the caller's allgather failed (it "
                        "returned %d)",
                        result);
    return AM_OK;
}

static int allgather_alone(struct boot *boot, const void *mine, void *all, size_t size)
{
    (void)boot;
    memmove(all, mine, size);
    return AM_OK;
}

static int join_launcher(const struct launcher *launcher, struct boot *boot)
{
    int status = lock_connection();
    if (status < 0)
        return status;
    if (!connection.launcher) {
        status = launcher->connect(&connection.rank, &connection.size);
        if (status == AM_OK)
            connection.launcher = launcher;
    }
    *boot = (struct boot){connection.rank, connection.size, allgather_by_launcher, NULL};
    pthread_mutex_unlock(&connection.lock);
    return status;
}

int ami_boot_open(const struct caller_boot *caller, struct boot *boot)
{
    if (caller && caller->allgather) {
        *boot = (struct boot){caller->rank, caller->size, allgather_by_caller, caller};
        return AM_OK;
    }
    const struct launcher *launcher = detect_launcher();
    if (launcher)
        return join_launcher(launcher, boot);
    *boot = (struct boot){0, 1, allgather_alone, NULL};
    return check_really_alone();
}

void ami_boot_count_users(int change)
{
    atomic_fetch_add_explicit(&connection.users, change, memory_order_relaxed);
}

/* A process that exits with a live am_t stays silent, so that its launcher ends the job. */
__attribute__((destructor)) static void leave_launcher(void)
{
    if (atomic_load_explicit(&connection.owner, memory_order_relaxed) != getpid() ||
        atomic_load_explicit(&connection.users, memory_order_relaxed) != 0 ||
        pthread_mutex_trylock(&connection.lock) != 0)
        return;
    if (connection.launcher)
        connection.launcher->finalize();
    connection.launcher = NULL;
    pthread_mutex_unlock(&connection.lock);
}
