/* Debian's slurmctld and slurmd, started afresh for each test. */
#include "tests/launch/launch.h"

#include <am/am.h>
#include <unistd.h>

TestSuite(slurm, .timeout = 180);

static struct outcome on_cluster(const char *script)
{
    heavy();
    need(access("/usr/sbin/slurmctld", X_OK) == 0 && access("/usr/sbin/slurmd", X_OK) == 0 &&
             have_program("srun"),
         "slurmctld, slurmd and slurm-client");
    need(geteuid() == 0, "root, to run Slurm");
    return RUN(.argv = LIST(ON_CLUSTER(1), in_source("tests/launch/slurm.sh"), "sh", "-ec", script),
               .env = LIST(text("JOINER=%s", joiner()), text("AMRUN=%s", built("amrun")),
                           text("GATHERER=%s", built("tests/launch/gatherer"))),
               .directory = in_temp(""), .limit = 150);
}

static void check_plugin(const char *plugin)
{
    const char *srun = text("srun --mpi=%s", plugin);
    assert_joined(on_cluster(text("%s -n 3 \"$JOINER\" thrice; %s -n 3 \"$GATHERER\";"
                                  "%s -n 1 \"$AMRUN\" -n 3 \"$JOINER\"",
                                  srun, srun, srun)),
                  3, 5);
}

Test(slurm, a_program_that_a_task_starts_runs_alone)
{
    need_pmix();
    struct outcome outcome = on_cluster("for plugin in pmi2 pmix; do HELPER=$JOINER srun "
                                        "--mpi=$plugin -n 2 \"$JOINER\" help-after-joining; done");
    assert_status(outcome, 0);
    cr_assert_eq(occurrences(outcome.out, "joined as 0 of 1\n"), 2, "%s", outcome.out);
}

Test(slurm, am_abort_ends_the_step)
{
    need_pmix();
    struct outcome outcome =
        on_cluster("for plugin in pmi2 pmix; do STATUS=7 srun --mpi=$plugin -n 3 \"$JOINER\" abort "
                   "|| echo \" $plugin failed with $?\"; done");
    cr_assert_eq(occurrences(outcome.out, "an unfinished line"), 2, "%s", outcome.out);
    assert_contains(outcome.out, "pmi2 failed with");
    assert_contains(outcome.out, "pmix failed with 7\n");
}

Test(slurm, joins_through_pmi2)
{
    check_plugin("pmi2");
}

Test(slurm, joins_through_pmix)
{
    need_pmix();
    check_plugin("pmix");
}

Test(slurm, gives_up_on_a_task_that_exited_before_am_init)
{
    const char *script = "AM_INIT_TIMEOUT=1 srun --mpi=pmi2 -n 3 sh -c "
                         "'test $SLURM_PROCID = 2 || exec \"$JOINER\"'";
    assert_not_joined(on_cluster(script), AM_ERR_PEER, "not every rank reached am_init within 1 s");
}

Test(slurm, refuses_several_tasks_without_pmi)
{
    assert_not_joined(on_cluster("srun --mpi=none -n 2 \"$JOINER\""), AM_ERR_CONFIG,
                      "use 'srun --mpi=pmix' or 'srun --mpi=pmi2'");
}

Test(slurm, a_batch_script_is_alone_until_it_calls_a_launcher)
{
    write_temp("job.sh", "#!/bin/sh -e\n"
                         "#SBATCH --nodes=1\n"
                         "#SBATCH --ntasks-per-node=2\n"
                         "\"$JOINER\"\n"
                         "srun --mpi=none -n 1 \"$JOINER\"\n"
                         "srun --mpi=pmi2 \"$JOINER\"\n"
                         "\"$AMRUN\" -n 3 \"$JOINER\"\n"
                         "srun --mpi=none \"$AMRUN\" -n 4 \"$JOINER\"\n"
                         "echo finished\n");
    /* sbatch --wait would look after two seconds, and then only after eight more. */
    struct outcome outcome = on_cluster("sbatch --output=out job.sh\n"
                                        "while squeue --noheader | grep -q .; do sleep 0.1; done\n"
                                        "cat out");
    assert_status(outcome, 0);
    assert_contains(outcome.out, "finished\n");
    cr_assert_eq(occurrences(outcome.out, " of 1\n"), 2, "%s", outcome.out);
    cr_assert_eq(occurrences(outcome.out, " of 2\n"), 2, "%s", outcome.out);
    cr_assert_eq(occurrences(outcome.out, " of 3\n"), 3, "%s", outcome.out);
    cr_assert_eq(occurrences(outcome.out, " of 4\n"), 8, "%s", outcome.out);
}

Test(slurm, survivors_finish_their_work)
{
    struct outcome outcome =
        on_cluster(text("srun --mpi=pmi2 --kill-on-bad-exit=0 --wait=0 --no-kill -n 4 %s 2 1 || :",
                        built("examples/checkpoint")));
    assert_contains(outcome.out, "survivors: 2\n");
}
