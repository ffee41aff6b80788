/* What start-up costs the launcher, and how the ranks agree on their transports. */
#include "tests/conformance/launch.h"
#include "tests/launch/launch.h"
#include "tests/support/namespaces.h"

#include <am/am.h>
#include <unistd.h>

TestSuite(exchange, .timeout = 120);

/* Two ranks to a host. The script may change the settings of one. */
#define IN_PAIRS(script)                                                                           \
    "unshare", "--uts", "sh", "-ec", ("hostname h$((PMI_RANK / 2)); " script "exec \"$0\"")
#define ANY_TRANSPORT LIST("AM_UCX_DEVICES=lo", "UCX_TLS=tcp,self")

/* Hydra logs each request. */
static void assert_three_fences(struct outcome outcome, int ranks, const char *routes)
{
    assert_status(outcome, 0);
    assert_contains(outcome.out, routes);
    int arrivals = occurrences(outcome.out, "): barrier_in");
    cr_assert(arrivals >= ranks && arrivals <= 3 * ranks, "%d ranks came to %d fences in all",
              ranks, arrivals);
}

Test(exchange, takes_three_fences_on_shm)
{
    need_program(HYDRA);
    assert_three_fences(RUN(.argv = LIST(HYDRA, "-verbose", "-n", "2", built("am-info"))), 2,
                        "self=0 shm=1");
    assert_three_fences(RUN(.argv = LIST(HYDRA, "-verbose", "-n", "70", joiner())), 70, "69 of 70");
}

Test(exchange, takes_three_fences_on_ucx)
{
    need_program(HYDRA);
    need_ucx_transport();
    assert_three_fences(
        RUN(.argv = LIST(HYDRA, "-verbose", "-n", "3", built("am-info")), .env = LOOPBACK_TCP), 3,
        "self=0 ucx=1-2");
}

Test(exchange, takes_three_fences_on_mixed_routes)
{
    need_program(HYDRA);
    need_ucx_transport();
    need_containers();
    assert_three_fences(
        RUN(.argv = LIST(CONTAINER, HYDRA, "-verbose", "-n", "5", IN_PAIRS(""), built("am-info")),
            .env = ANY_TRANSPORT),
        5, "self=0 shm=1 ucx=2-4");
}

Test(exchange, all_ranks_try_the_next_network_when_one_lacks_the_first)
{
    need_ucx_transport();
    need_containers();
    struct outcome outcome =
        RUN(.argv =
                LIST(CONTAINER, built("amrun"), "--keep-going", "-n", "4",
                     IN_PAIRS("test $PMI_RANK != 3 || export AM_UCX_DEVICES=absent0; "), joiner()),
            .env = LIST("AM_UCX_DEVICES=lo", "UCX_TLS=tcp,self", "AM_VERBS_DEVICE=absent1",
                        "AM_OFI_DEVICE=absent2"));
    assert_not_joined(outcome, AM_ERR_CONFIG, "no transport connects the ranks");
    cr_assert_eq(occurrences(outcome.out, "rank 3 could not start: AM_UCX_DEVICES"), 3, "%s",
                 outcome.out);
    cr_assert_eq(occurrences(outcome.out, "; verbs: "), 4, "%s", outcome.out);
}

Test(exchange, a_large_job_starts_under_pmix)
{
    heavy();
    need_program("mpirun.openmpi");
    need_pmix();
    assert_joined(RUN(.shell = text(MPIRUN " -n 130 '%s'", joiner()), .limit = 100), 130, 1);
}

/* Each host has a server of the launcher's, and keys must get from one to the others. */
static void check_across_hosts(const char *wrapper, const char *launcher)
{
    heavy();
    need_ucx_transport();
    need(geteuid() == 0, "root, to make hosts that launchers can reach");
    const char *script =
        text("%s -n 4 \"$0\"; %s -n 4 \"$1\"; STATUS=7 %s -n 4 \"$1\" abort >&2 || "
             "echo aborted",
             launcher, launcher, launcher);
    struct outcome outcome = RUN(.argv = LIST(ON_CLUSTER(3), wrapper, "sh", "-ec", script,
                                              built("tests/launch/gatherer"), joiner()),
                                 .directory = in_temp(""), .limit = 100);
    assert_joined(outcome, 4, 2);
    assert_contains(outcome.out, "aborted\n");
}

Test(exchange, spans_hosts_under_hydra)
{
    need_program(HYDRA);
    check_across_hosts("env", HYDRA
                       " -launcher ssh -launcher-exec \"$REMOTE_SHELL\" -hosts host0,host1,host2");
}

Test(exchange, spans_hosts_under_open_mpi)
{
    need_program("mpirun.openmpi");
    need_pmix();
    check_across_hosts("env",
                       MPIRUN " --mca plm_rsh_agent \"$REMOTE_SHELL\" --host host0:2,host1,host2");
}

Test(exchange, spans_hosts_under_slurm_with_pmi2)
{
    need_program("srun");
    check_across_hosts(in_source("tests/launch/slurm.sh"), "srun --mpi=pmi2 -N 3");
}

Test(exchange, spans_hosts_under_slurm_with_pmix)
{
    need_program("srun");
    need_pmix();
    check_across_hosts(in_source("tests/launch/slurm.sh"), "srun --mpi=pmix -N 3");
}
