/* The Python binding. ranks.py runs the cases in cases/. */
#include "tests/conformance/launch.h"
#include "tests/launch/launch.h"
#include "tests/package/stage.h"

#include <unistd.h>

TestSuite(python, .timeout = 600);

#define IN_BUILD_TREE text("PYTHONPATH=%s/python", BUILD_DIR), "OPENBLAS_NUM_THREADS=1"
/* Development mode checks the GIL and the bounds of every allocation. */
#define RANKS(...)                                                                                 \
    LIST(PYTHON, "-B", "-X", "dev", in_source("tests/bindings/ranks.py"), __VA_ARGS__)
#define JOINER PYTHON " -B '" SOURCE_DIR "/tests/bindings/joiner.py'"
#define ON_SHM LIST(IN_BUILD_TREE, SHM_SETTINGS)
#define ON_UCX LIST(IN_BUILD_TREE, LOOPBACK_TCP_SETTINGS)

static void need_python(void)
{
    need(*PYTHON, "a build with python3-dev and python3-numpy");
}

static void assert_passed(struct outcome outcome)
{
    assert_status(outcome, 0);
    cr_assert_eq(occurrences(outcome.err, "Exception ignored"), 0, "%s", outcome.err);
}

static void check_cases(const char *const *env)
{
    need_python();
    assert_passed(RUN(.argv = RANKS("calls", "arrays", "waits"), .ranks = 3, .env = env));
    assert_passed(
        RUN(.argv = RANKS("interrupts"), .ranks = 2, .env = env, .directory = in_temp("")));
    struct outcome death = RUN(.argv = RANKS("death"), .ranks = 3, .keep_going = true, .env = env);
    cr_assert_eq(occurrences(death.out, "survived"), 2, "%s", death.err);
}

Test(python, cases_pass_on_shm)
{
    check_cases(ON_SHM);
}

Test(python, cases_pass_on_ucx)
{
    need_ucx_transport();
    check_cases(ON_UCX);
}

Test(python, misuse_never_crashes_a_rank_that_is_alone)
{
    need_python();
    assert_passed(RUN(.argv = RANKS("misuse", "arrays"), .env = ON_SHM));
}

Test(python, one_ranks_failure_ends_the_job)
{
    need_python();
    struct outcome raised = RUN(.argv = RANKS("one_rank_raises"), .ranks = 2, .env = ON_SHM);
    assert_status(raised, 1);
    assert_contains(raised.err, "LookupError: only this rank gives up");
    assert_status(RUN(.argv = RANKS("one_rank_exits"), .ranks = 2, .env = ON_SHM), 7);
    struct outcome aborted = RUN(.argv = RANKS("one_rank_aborts"), .ranks = 2, .env = ON_SHM);
    assert_status(aborted, 9);
    assert_contains(aborted.out, "last words");
}

Test(python, the_end_of_a_script_reports_what_went_wrong)
{
    need_python();
    const char *const *scripts =
        LIST("job.handler(lambda: 1 / 0).batch(0)", "1 / job.rank; job.wait()");
    for (; *scripts; scripts++) {
        const char *script = text("import libam; job = libam.Job(); %s", *scripts);
        struct outcome outcome =
            RUN(.argv = LIST(PYTHON, "-Bc", script), .ranks = 2, .env = ON_SHM);
        assert_status(outcome, 1);
        assert_contains(outcome.err, "ZeroDivisionError");
    }
}

Test(python, ctrl_c_ends_the_wait_for_other_ranks_to_start)
{
    need_python();
    const char *script = "import libam, os, signal, time\n"
                         "if os.environ['PMI_RANK'] == '1': time.sleep(100)\n"
                         "signal.signal(signal.SIGALRM, signal.default_int_handler)\n"
                         "signal.setitimer(signal.ITIMER_REAL, 0.1)\n"
                         "try: libam.Job()\n"
                         "except KeyboardInterrupt: exit(5)";
    assert_status(RUN(.argv = LIST(PYTHON, "-Bc", script), .ranks = 2, .env = ON_SHM), 5);
}

static struct outcome launch(const char *line)
{
    need_python();
    return RUN(.shell = line,
               .env = LIST(IN_BUILD_TREE, "OMPI_MCA_pml=ob1", "OMPI_MCA_btl=self,vader"));
}

Test(python, starts_alone_and_under_amrun_hydra_and_mpirun)
{
    assert_joined(launch(JOINER), 1, 1);
    assert_joined(launch(text("'%s' -n 3 " JOINER, built("amrun"))), 3, 1);
    need_program(HYDRA);
    assert_joined(launch(HYDRA " -n 3 " JOINER), 3, 1);
    need_program("mpirun.openmpi");
    need_pmix();
    assert_joined(launch(MPIRUN " -n 3 " JOINER), 3, 1);
}

Test(python, starts_under_slurm)
{
    heavy();
    need_python();
    need_pmix();
    need(access("/usr/sbin/slurmctld", X_OK) == 0 && geteuid() == 0, "Slurm, and root to run it");
    assert_joined(
        RUN(.argv = LIST(ON_CLUSTER(1), in_source("tests/launch/slurm.sh"), "sh", "-ec",
                         "for plugin in pmi2 pmix; do srun --mpi=$plugin -n 3 " JOINER "; done"),
            .env = LIST(IN_BUILD_TREE), .directory = in_temp(""), .limit = 150),
        3, 2);
}

Test(python, starts_from_an_mpi4py_communicator)
{
    need(launch(PYTHON " -c 'import mpi4py'").status == 0, "python3-mpi4py");
    struct outcome outcome = launch(MPIRUN " -n 3 " JOINER " comm");
    assert_joined(outcome, 3, 1);
    assert_contains(outcome.out, "plenty");
    cr_assert_eq(occurrences(outcome.out, "rank 1 could not start"), 2, "%s", outcome.out);
}

Test(python, the_benchmark_runs)
{
    heavy();
    struct outcome outcome =
        launch(MPIRUN " -n 2 " PYTHON " -B '" SOURCE_DIR "/bench/bindings/beside_mpi4py.py' 0.002");
    assert_status(outcome, 0);
    assert_contains(outcome.out, "libam get");
}

Test(python, the_manuals_examples_of_both_bindings_run)
{
    heavy();
    need_python();
    stage_install();
    as_user(
        "ln -s " PYTHON " \"$BIN/python3\"; export PYTHONPATH='" BUILD_DIR "/python'\n"
        "PYTHONDONTWRITEBYTECODE=1 \"$SOURCE/tests/docs/follow.sh\" \"$SOURCE/docs/bindings.md\"");
}

/* The environment has nothing in it, and pip may fetch nothing. */
static void check_pip(const char *preparation, const char *source)
{
    need_python();
    need(RUN(.argv = LIST(PYTHON, "-c", "import ensurepip")).status == 0, "python3-venv");
    struct outcome outcome =
        as_user(text("export PYTHONDONTWRITEBYTECODE=1 PIP_NO_CACHE_DIR=1; %s\n" PYTHON
                     " -m venv --clear clean; . clean/bin/activate\n"
                     "pip install -q --no-index %s\n"
                     "ls clean/lib/*/site-packages/libam/{py.typed,_core.pyi}\n"
                     "amrun -n 2 python \"$SOURCE/tests/bindings/joiner.py\"",
                     preparation, source));
    assert_joined(outcome, 2, 1);
}

#define MAKE_SOURCE_PACKAGE                                                                        \
    "PYTHONPATH=$SOURCE/bindings/python/backend " PYTHON                                           \
    " -c 'import libam_backend; libam_backend.build_sdist(\".\")'"

Test(python, pip_installs_a_source_package_beside_libam)
{
    heavy();
    stage_install();
    check_pip("export CFLAGS=-O0; " MAKE_SOURCE_PACKAGE, "libam-*.tar.gz");
}

Test(python, pip_installs_a_checkout_and_a_git_url)
{
    lengthy();
    need(access(in_source(".git"), F_OK) == 0, "a git checkout");
    stage_install();
    check_pip("", "\"$SOURCE\"");
    check_pip("git clone -q --bare \"$SOURCE\" libam.git", "\"git+file://$PWD/libam.git\"");
}

Test(python, pip_brings_libam_and_amrun_where_they_are_not_installed)
{
    lengthy();
    need(RUN(.argv = LIST("pkg-config", "libam")).status != 0, "a system without libam");
    check_pip("unset PKG_CONFIG_SYSROOT_DIR; " MAKE_SOURCE_PACKAGE, "libam-*.tar.gz");
}
