/* Joining a job under each launcher, and the launches that cannot be joined. */
#include "tests/launch/launch.h"

#include <am/am.h>

TestSuite(boot, .timeout = 120);

static struct outcome launch(const char *launcher, const char *program, const char *way)
{
    return RUN(.shell = text("%s -n 3 '%s' %s", launcher, program, way));
}

static void check_launcher(const char *launcher)
{
    assert_joined(launch(launcher, joiner(), "thrice"), 3, 3);
    assert_joined(launch(launcher, joiner(), "fork"), 3, 2);
    assert_joined(launch(launcher, built("tests/launch/gatherer"), ""), 3, 1);
}

Test(boot, joins_alone_again_and_again)
{
    assert_joined(RUN(.argv = LIST(joiner(), "thrice")), 1, 3);
}

Test(boot, joins_under_amrun)
{
    check_launcher(text("'%s'", built("amrun")));
}

Test(boot, joins_under_hydra)
{
    need_program(HYDRA);
    check_launcher(HYDRA);
}

Test(boot, joins_under_open_mpi)
{
    need_program("mpirun.openmpi");
    need_pmix();
    check_launcher(MPIRUN);
}

static void check_desertion_ends_job(const char *launcher)
{
    struct outcome outcome = launch(launcher, joiner(), "desert");
    cr_assert(!outcome.timed_out);
    assert_contains(outcome.out, "joined as 1 of 3");
}

Test(boot, amrun_ends_a_job_whose_rank_did_not_finalize)
{
    struct outcome outcome = RUN(.argv = LIST(joiner(), "desert"), .ranks = 3, .limit = 20);
    assert_status(outcome, 1);
    cr_assert_str_eq(outcome.err, "amrun: rank 1 exited with status 0 without calling am_finalize "
                                  "or MPI_Finalize\n");
    for (int ranks = 1; ranks <= 2; ranks++) {
        outcome = RUN(.argv = LIST(joiner(), "desert-second-time"), .ranks = ranks,
                      .keep_going = ranks == 2);
        assert_status(outcome, 1);
        assert_contains(outcome.err, "without calling am_finalize");
    }
}

Test(boot, amrun_blames_no_rank_that_finalized_or_failed_to_start)
{
    assert_joined(RUN(.argv = LIST(joiner(), "skip-destructors"), .ranks = 2), 2, 3);
    assert_status(RUN(.shell = text("AM_TRANSPORT=usx '%s' || true", joiner()), .ranks = 2), 0);
}

Test(boot, hydra_ends_a_job_whose_rank_did_not_finalize)
{
    need_program(HYDRA);
    check_desertion_ends_job(HYDRA);
}

Test(boot, open_mpi_ends_a_job_whose_rank_did_not_finalize)
{
    need_program("mpirun.openmpi");
    need_pmix();
    check_desertion_ends_job(MPIRUN);
}

static struct outcome with_helper(const char *launcher, const char *way, const char *helper)
{
    struct outcome outcome = RUN(.shell = text("%s -n 2 '%s' %s", launcher, joiner(), way),
                                 .env = LIST(text("HELPER=%s", helper)), .limit = 20);
    assert_status(outcome, 0);
    assert_contains(outcome.out, "joined as 1 of 2\n");
    return outcome;
}

static void check_helpers(const char *launcher)
{
    const char *helper = text("'%s' thrice", joiner());
    const char *out = with_helper(launcher, "help-after-joining", helper).out;
    cr_assert_eq(occurrences(out, "joined as 0 of 1\n"), 3, "%s", out);
    out = with_helper(launcher, "help-before-joining", helper).out;
    cr_assert_eq(occurrences(out, "start it with 'amrun -n 1'"), 2, "%s", out);
    /* This one has lost its ancestors by the time that it starts. */
    const char *orphan = text("sh -c '(while kill -0 $$; do sleep 0.01; done 2>&-; exec \"$0\") &' "
                              "'%s' | cat",
                              joiner());
    assert_contains(with_helper(launcher, "help-after-joining", orphan).out,
                    text("status %d: ", AM_ERR_CONFIG));
    const char *nested = text("'%s' -n 2 '%s'", built("amrun"), joiner());
    assert_joined(with_helper(launcher, "help-after-joining", nested), 2, 2);
    assert_joined(with_helper(launcher, "join-in-child", ""), 2, 1);
}

Test(boot, a_program_that_a_rank_starts_is_no_rank_under_amrun)
{
    check_helpers(text("'%s'", built("amrun")));
}

Test(boot, a_program_that_a_rank_starts_is_no_rank_under_hydra)
{
    need_program(HYDRA);
    check_helpers(HYDRA);
}

Test(boot, a_program_that_a_rank_starts_is_no_rank_under_open_mpi)
{
    need_program("mpirun.openmpi");
    need_pmix();
    check_helpers(MPIRUN);
}

Test(boot, a_thread_may_unload_the_library_and_end)
{
    assert_joined(RUN(.argv = LIST(built("tests/launch/plugin_host"), built(".libs/libam.so"))), 1,
                  2);
}

Test(boot, joins_again_after_the_library_was_unloaded)
{
    need_program(HYDRA);
    assert_joined(launch(HYDRA, built("tests/launch/plugin_host"),
                         text("'%s' main-thread", built(".libs/libam.so"))),
                  3, 2);
}

Test(boot, the_inner_launcher_wins)
{
    need_program("mpirun.openmpi");
    need_program(HYDRA);
    need_pmix();
    const char *amrun = text("'%s'", built("amrun"));
    assert_joined(launch(text(MPIRUN " -n 1 %s", amrun), joiner(), ""), 3, 1);
    assert_joined(launch(text(HYDRA " -n 2 %s", amrun), joiner(), ""), 3, 2);
    assert_joined(launch(text("%s -n 1 " MPIRUN, amrun), joiner(), ""), 3, 1);
    assert_joined(launch(MPIRUN " -n 1 " HYDRA, joiner(), ""), 3, 1);
}

Test(boot, the_callers_allgather_wins_over_any_launcher)
{
    assert_joined(RUN(.argv = LIST(joiner(), "own-allgather"), .ranks = 2), 1, 2);
    assert_not_joined(RUN(.argv = LIST(joiner(), "failing-allgather")), AM_ERR_PEER, "returned 17");
}

Test(boot, loads_pmix_only_under_a_pmix_launcher)
{
    struct outcome outcome = RUN(.argv = LIST(joiner(), "list-libraries"), .ranks = 2);
    assert_joined(outcome, 2, 1);
    assert_contains(outcome.out, "[stack]");
    cr_assert_eq(occurrences(outcome.out, "libpmix"), 0);
}

Test(boot, refuses_a_dead_pmi_fd)
{
    for (const char *const *fd = LIST("PMI_FD=99", "PMI_FD=1", "PMI_FD=", "PMI_FD=x"); *fd; fd++) {
        struct outcome outcome =
            RUN(.argv = LIST(joiner()), .env = LIST(*fd, "PMI_RANK=0", "PMI_SIZE=2"));
        assert_not_joined(outcome, AM_ERR_CONFIG, "not an open socket");
        assert_contains(outcome.out, "--mpi=pmi2");
    }
}

Test(boot, survives_a_launcher_that_has_hung_up)
{
    assert_not_joined(RUN(.argv = LIST(joiner(), "lose-launcher"), .ranks = 1), AM_ERR_CONFIG,
                      "lost the connection");
}

Test(boot, refuses_a_rank_outside_the_job)
{
    assert_not_joined(RUN(.argv = LIST("env", "PMI_RANK=1", joiner()), .ranks = 1), AM_ERR_CONFIG,
                      "PMI_RANK");
}

Test(boot, never_writes_to_a_descriptor_that_was_reused)
{
    assert_joined(RUN(.argv = LIST(joiner(), "reuse-descriptor"), .ranks = 1), 1, 1);
}

Test(boot, refuses_hydra_without_a_descriptor)
{
    need_program(HYDRA);
    assert_not_joined(RUN(.argv = LIST(HYDRA, "-pmi-port", "-n", "1", joiner())), AM_ERR_CONFIG,
                      "-pmi-port");
}

Test(boot, refuses_a_pmix_launch_without_a_server)
{
    assert_not_joined(
        RUN(.argv = LIST(joiner()), .env = LIST("PMIX_RANK=1", "PMIX_NAMESPACE=gone")),
        AM_ERR_CONFIG, "--with-pmix");
}

Test(boot, a_build_without_pmix_refuses_mpirun)
{
    need_program("mpirun.openmpi");
    struct outcome outcome = launch(MPIRUN, built("tests/launch/gatherer_without_pmix"), "");
    assert_status(outcome, 1);
    assert_contains(outcome.err, "has no PMIx; configure it --with-pmix");
}

Test(boot, is_never_one_of_many_rank_zeros)
{
    assert_not_joined(RUN(.argv = LIST(joiner()), .env = LIST("SLURM_STEP_NUM_TASKS=2")),
                      AM_ERR_CONFIG, "srun --mpi=pmix");
    assert_not_joined(RUN(.argv = LIST(joiner()), .env = LIST("OMPI_COMM_WORLD_SIZE=2")),
                      AM_ERR_CONFIG, "mpirun");
    assert_not_joined(RUN(.argv = LIST("env", "-u", "PMI_FD", joiner()), .ranks = 2), AM_ERR_CONFIG,
                      "PMI_FD");
    for (const char *const *pals = LIST("PALS_LOCAL_SIZE=2", "PALS_RANKID=1"); *pals; pals++)
        assert_not_joined(RUN(.argv = LIST(joiner()), .env = LIST(*pals, "PMI_SIZE=2")),
                          AM_ERR_CONFIG, "--pmi=pmix");
    assert_joined(RUN(.argv = LIST(joiner()), .env = LIST("SLURM_NTASKS=8", "SLURM_PROCID=0")), 1,
                  1);
}

Test(boot, names_a_rank_that_exited_before_or_while_the_others_waited)
{
    const char *const *scripts = LIST("test $PMI_RANK = 2 && exit; sleep 0.2; exec \"$0\"",
                                      "test $PMI_RANK = 2 && exec sleep 0.2; exec \"$0\"");
    for (; *scripts; scripts++) {
        struct outcome outcome =
            RUN(.argv = LIST("sh", "-c", *scripts, joiner()), .ranks = 4, .keep_going = true);
        assert_not_joined(outcome, AM_ERR_PEER, "rank 2 exited");
        cr_assert_eq(occurrences(outcome.out, "rank 2 exited"), 3);
    }
}

/* Rank 2 never calls am_init. The script's status hides that from the launcher. */
static void check_time_limit(const char *launcher, const char *absentee)
{
    const char *script = text("test ${PMI_RANK-$PMIX_RANK} = 2 && %s; \"$0\"; sleep 0.5", absentee);
    struct outcome outcome =
        RUN(.shell = text("%s -n 3 sh -c '%s' '%s'", launcher, script, joiner()),
            .env = LIST("AM_INIT_TIMEOUT=1"));
    cr_assert(!outcome.timed_out);
    assert_contains(outcome.out,
                    text("status %d: not every rank reached am_init within 1 s", AM_ERR_PEER));
    assert_contains(outcome.out, "AM_INIT_TIMEOUT");
}

Test(boot, gives_up_on_a_rank_that_exited_under_hydra)
{
    need_program(HYDRA);
    check_time_limit(HYDRA, "exit");
}

Test(boot, gives_up_on_a_rank_that_is_stuck_under_pmix)
{
    need_program("mpirun.openmpi");
    need_pmix();
    check_time_limit(MPIRUN, "exec sleep 4");
}

Test(boot, a_script_may_run_programs_one_after_another_under_amrun)
{
    assert_joined(RUN(.argv = LIST("sh", "-c", "\"$0\" && \"$0\"", joiner()), .ranks = 3), 3, 2);
}

Test(boot, starts_256_ranks_with_1024_descriptors)
{
    assert_joined(
        RUN(.argv = LIST("prlimit", "--nofile=1024", built("amrun"), "-n", "256", joiner()),
            .limit = 100),
        256, 1);
}

Test(boot, refuses_a_rank_of_another_version)
{
    struct outcome outcome = RUN(.argv = LIST(joiner(), "other-version"));
    assert_not_joined(outcome, AM_ERR_CONFIG, "rank 1 runs libam");
    assert_contains(outcome.out, "load the same library on every host");
}

static void check_every_rank_hears(const char *setting, const char *explanation)
{
    const char *script = text("test $PMI_RANK = 1 && export %s; exec \"$0\"", setting);
    for (int ranks = 3; ranks <= 12; ranks += 9) {
        struct outcome outcome =
            RUN(.argv = LIST("sh", "-c", script, joiner()), .ranks = ranks, .keep_going = true);
        assert_not_joined(outcome, AM_ERR_CONFIG, explanation);
        cr_assert_eq(occurrences(outcome.out, explanation), ranks, "%s", outcome.out);
    }
}

Test(boot, every_rank_hears_of_one_ranks_settings)
{
    check_every_rank_hears("AM_RING_SIZE=64K", "AM_RING_SIZE=64K");
    check_every_rank_hears("AM_TRANSPORT=shm", "must be equal on all ranks");
    check_every_rank_hears("AM_TRANSPORT=usx", "did you mean 'ucx'?");
}
