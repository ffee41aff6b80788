/* Chooses the launcher, and keeps its connection for the life of the process. */
#include "am/boot/boot.h"

#include "am/boot/ancestry.h"
#include "am/boot/launcher.h"
#include "am/boot/pmi_wire.h"

#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

static struct {
    pthread_mutex_t lock;
    /* Read before the lock, which a forked child may find held for ever. It orders nothing. */
    _Atomic pid_t owner;
    atomic_int users;   /* a bare count; it orders nothing */
    atomic_uint rounds; /* likewise */
    const struct launcher *launcher;
    int rank, size;
} connection = {.lock = PTHREAD_MUTEX_INITIALIZER};

#define PALS_ADVICE "use 'mpiexec --pmi=pmix', or am_init_mpi"

/* What launchers leave in the environment even when they offer no protocol that we speak. */
static const struct {
    const char *size_variable, *launcher, *advice;
} launch_marks[] = {
    {"OMPI_COMM_WORLD_SIZE", "Open MPI's mpirun",
     "pass its PMIX_* variables on to the program, or use am_init_mpi"},
    {"PALS_LOCAL_SIZE", "PALS", PALS_ADVICE},
    {"PMI_SIZE", "a PMI launcher", "pass PMI_FD on to the program, or use am_init_mpi"},
    {"MV2_COMM_WORLD_SIZE", "mpirun_rsh", "use mpiexec.hydra, or am_init_mpi"},
    {"JSM_NAMESPACE_SIZE", "jsrun", "pass its PMIX_* variables on, or use am_init_mpi"},
    /* Set in a step only: a batch script has SLURM_NTASKS, but runs once. */
    {"SLURM_STEP_NUM_TASKS", "srun", "use 'srun --mpi=pmix' or 'srun --mpi=pmi2'"},
};

static int check_really_alone(void)
{
    if (getenv("PMI_PORT"))
        return ami_fail(AM_ERR_CONFIG, "the launcher offers PMI_PORT, but libam needs PMI_FD; "
                                       "run mpiexec without -pmi-port, or use am_init_mpi");
    /* With one rank on each host, nothing that PALS is documented to set gives the job's size. */
    if (pmi_parse_int(getenv("PALS_RANKID"), 0) > 0)
        return ami_fail(AM_ERR_CONFIG, "PALS started several processes (PALS_RANKID) but gave them "
                                       "no way to meet; " PALS_ADVICE);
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

static bool is_only_rank(void)
{
    const char *rank = getenv(getenv("PMI_FD") ? "PMI_RANK" : "PMIX_RANK");
    return pmi_parse_int(rank, -1) == 0 && check_really_alone() == AM_OK;
}

enum { JOIN, RUN_ALONE };

/* A program that a rank started, as by system(), must not take that rank's place. */
static int decide_whether_to_join(const struct launcher *launcher)
{
    if (atomic_load_explicit(&connection.owner, memory_order_relaxed))
        return JOIN;
    pid_t ancestor = ami_find_parallel_ancestor();
    if (!ancestor)
        return JOIN;
    if (launcher->is_taken() || is_only_rank())
        return RUN_ALONE;
    if (getenv("LD_PRELOAD")) /* a profiler brings MPI into every shell */
        return JOIN;
    return ami_fail(AM_ERR_CONFIG,
                    "this program was started by process %d, which uses libam or MPI and so is the "
                    "launcher's rank; start it with 'amrun -n 1' to run it alone, or by exec to "
                    "make it the rank",
                    (int)ancestor);
}

const struct launcher *ami_own_launcher(void)
{
    const struct launcher *launcher = detect_launcher();
    pid_t owner = atomic_load_explicit(&connection.owner, memory_order_relaxed);
    if (owner)
        return owner == getpid() ? launcher : NULL;
    return launcher && decide_whether_to_join(launcher) == JOIN ? launcher : NULL;
}

static int join_launcher(const struct launcher *launcher, struct boot *boot)
{
    pid_t owner = 0, self = getpid();
    if (!atomic_compare_exchange_strong_explicit(&connection.owner, &owner, self,
                                                 memory_order_relaxed, memory_order_relaxed) &&
        owner != self)
        return ami_fail(AM_ERR_STATE,
                        "the launcher's connection belongs to process %d, which forked this one; "
                        "a child can start a job of its own with am_config_set_allgather",
                        (int)owner);
    pthread_mutex_lock(&connection.lock);
    int status =
        connection.launcher ? AM_OK : launcher->connect(&connection.rank, &connection.size);
    if (status == AM_OK && !connection.launcher)
        connection.launcher = launcher;
    boot->rank = connection.rank;
    boot->size = connection.size;
    pthread_mutex_unlock(&connection.lock);
    return status;
}

static int allgather_alone(const void *mine, void *all, size_t size, void *user)
{
    (void)user;
    memmove(all, mine, size);
    return 0;
}

int ami_boot_open(const struct caller_boot *caller, size_t timeout_s, struct boot *boot)
{
    static const struct caller_boot alone = {0, 1, allgather_alone, NULL};
    const struct launcher *launcher = caller->allgather ? NULL : detect_launcher();
    int decision = launcher ? decide_whether_to_join(launcher) : RUN_ALONE;
    if (decision != RUN_ALONE) {
        *boot = (struct boot){.timeout_s = timeout_s, .by_launcher = true};
        return decision == JOIN ? join_launcher(launcher, boot) : decision;
    }
    caller = caller->allgather ? caller : &alone;
    *boot = (struct boot){caller->rank, caller->size, .caller = *caller};
    return caller == &alone && !launcher ? check_really_alone() : AM_OK;
}

unsigned ami_launcher_next_round(void)
{
    return atomic_fetch_add_explicit(&connection.rounds, 1, memory_order_relaxed);
}

static const struct launcher *lock(void)
{
    pthread_mutex_lock(&connection.lock);
    return connection.launcher;
}

static int unlock(int status)
{
    pthread_mutex_unlock(&connection.lock);
    return status;
}

int ami_launcher_put(unsigned key, const void *value, size_t size)
{
    return size ? unlock(lock()->put(key, value, size)) : AM_OK;
}

int ami_launcher_fence(size_t timeout_s)
{
    return unlock(lock()->fence(timeout_s));
}

int ami_launcher_get(int rank, unsigned key, void *value, size_t size)
{
    return unlock(lock()->get(rank, key, value, size));
}

bool ami_launcher_offers_flags(void)
{
    return unlock(lock()->raise_flag != NULL);
}

int ami_launcher_raise_flag(unsigned key)
{
    return unlock(lock()->raise_flag(key));
}

int ami_launcher_has_flag(unsigned key)
{
    return unlock(lock()->has_flag(key));
}

/* MPI would share a PMI-1 socket: it may take our answers, and MPI_Finalize closes it. */
bool ami_boot_values_last(const struct boot *boot)
{
    return boot->by_launcher && !(unlock(lock() == &ami_pmi1) && ami_has_loaded_mpi());
}

static void report_users(void)
{
    if (atomic_load_explicit(&connection.owner, memory_order_relaxed) != getpid())
        return;
    pthread_mutex_lock(&connection.lock);
    if (connection.launcher && connection.launcher->set_needed)
        connection.launcher->set_needed(
            atomic_load_explicit(&connection.users, memory_order_relaxed) > 0);
    pthread_mutex_unlock(&connection.lock);
}

void ami_boot_count_users(int change)
{
    atomic_fetch_add_explicit(&connection.users, change, memory_order_relaxed);
    report_users();
}

void ami_boot_report_outlived(const struct boot *boot, int process)
{
    if (!boot->by_launcher)
        return;
    const struct launcher *launcher = lock();
    if (launcher && launcher->set_outlived)
        launcher->set_outlived(process);
    unlock(AM_OK);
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
