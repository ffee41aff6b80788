/* am_abort under each launcher. mpi_test.c and slurm_test.c have the other ways to start. */
#include "tests/launch/launch.h"

TestSuite(abort, .timeout = 120);

static struct outcome abort_under(const char *launcher, const char *way, int status)
{
    struct outcome outcome = RUN(.shell = text("%s '%s' %s", launcher, joiner(), way),
                                 .env = LIST(text("STATUS=%d", status)), .limit = 30);
    assert_contains(outcome.out, "an unfinished line");
    return outcome;
}

static void check_launcher(const char *launcher)
{
    assert_status(abort_under(launcher, "abort", 7), 7);
    assert_status(abort_under(launcher, "abort", 0), 0);
    assert_status(abort_under(launcher, "abort-unjoined", 9), 9);
}

Test(abort, ends_a_job_of_one)
{
    check_launcher("");
    assert_status(abort_under("", "abort", -1), 255);
    assert_status(abort_under("", "abort", 256), 1);
}

Test(abort, ends_the_job_under_amrun)
{
    const char *amrun = text("'%s' -np 3", built("amrun"));
    check_launcher(amrun);
    check_launcher(text("%s --keep-going", amrun));
    cr_assert_str_eq(abort_under(amrun, "abort", 7).err,
                     "amrun: rank 2 aborted the job with status 7\n");
    cr_assert_str_eq(abort_under(amrun, "abort", 0).err, "");
}

Test(abort, ends_the_job_under_hydra)
{
    need_program(HYDRA);
    check_launcher(HYDRA " -n 3");
}

Test(abort, ends_the_job_under_open_mpi)
{
    need_program("mpirun.openmpi");
    need_pmix();
    check_launcher(MPIRUN " --mca odls_base_sigkill_timeout 0 -n 3");
}

Test(abort, in_a_program_that_a_rank_started_spares_the_job)
{
    need_program("mpirun.openmpi");
    need_pmix();
    struct outcome outcome =
        RUN(.shell = text(MPIRUN " -n 2 '%s' help-after-joining", joiner()),
            .env = LIST("STATUS=7", text("HELPER='%s' abort", joiner())), .limit = 30);
    assert_status(outcome, 0);
    assert_contains(outcome.out, "helper: 7\n");
}
