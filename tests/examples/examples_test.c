/* The one-file examples, built as a user would: from an installation and nothing else. */
#include "tests/conformance/launch.h"

#include <stdlib.h>
#include <string.h>

TestSuite(examples, .timeout = 600);

/* Returns the program. Its run path keeps the build tree's library out of it. */
static const char *build_installed(const char *compiler, const char *name)
{
    const char *script =
        "make -s -C \"$1\" install DESTDIR=\"$PWD\" &&"
        "export PKG_CONFIG_SYSROOT_DIR=\"$PWD\" PKG_CONFIG_PATH=$(find \"$PWD\" -name pkgconfig) &&"
        "$2 -O3 -Wall -Wextra -Werror \"$(find . -name $3.c)\" $(pkg-config --cflags --libs libam) "
        "-Wl,--disable-new-dtags,-rpath,\"${PKG_CONFIG_PATH%/*}\" -lm -o $3";
    assert_status(RUN(.argv = LIST("sh", "-c", script, "sh", BUILD_DIR, compiler, name),
                      .directory = in_temp(""), .env = LIST("MAKEFLAGS"), .limit = 200),
                  0);
    return in_temp(name);
}

static long value_of(struct outcome outcome, const char *key)
{
    assert_contains(outcome.out, key);
    return strtol(strstr(outcome.out, key) + strlen(key), NULL, 10);
}

static struct outcome passed(struct outcome outcome, int ranks)
{
    assert_status(outcome, 0);
    assert_contains(outcome.out, "check: passed");
    cr_assert_eq(value_of(outcome, "ranks: "), ranks);
    return outcome;
}

static const int rank_counts[] = {1, 2, 3, 8};

Test(examples, hello_greets_every_rank)
{
    struct outcome outcome = RUN(.argv = LIST(built("examples/hello")), .ranks = 3);
    assert_status(outcome, 0);
    for (int rank = 0; rank < 3; rank++)
        assert_contains(outcome.out,
                        text("rank %d got \"hello\" from rank %d\n", (rank + 1) % 3, rank));
}

Test(examples, pgas_keeps_its_table_and_lock)
{
    const char *program = build_installed("cc", "pgas");
    for (size_t i = 0; i < sizeof rank_counts / sizeof *rank_counts; i++) {
        int ranks = rank_counts[i];
        struct outcome outcome = passed(RUN(.argv = LIST(program), .ranks = ranks), ranks);
        cr_assert_eq(value_of(outcome, "locked_increments: "), 200L * ranks);
    }
}

Test(examples, tasks_counts_every_node)
{
    const char *program = build_installed("cc", "tasks");
    for (size_t i = 0; i < sizeof rank_counts / sizeof *rank_counts; i++) {
        int ranks = rank_counts[i];
        struct outcome outcome = passed(RUN(.argv = LIST(program), .ranks = ranks), ranks);
        cr_assert_eq(value_of(outcome, "nodes: "), 20000000);
        cr_assert_eq(value_of(outcome, "steals: ") > 0, ranks > 1);
    }
}

Test(examples, pgas_and_tasks_run_over_tcp)
{
    need_ucx_transport();
    passed(RUN(.argv = LIST(built("examples/pgas")), .ranks = 3, .env = LOOPBACK_TCP), 3);
    passed(RUN(.argv = LIST(built("examples/tasks")), .ranks = 3, .env = LOOPBACK_TCP), 3);
}

static long solve(const char *launcher, int ranks, const char *arguments)
{
    /* Shared memory is all that MPI needs here. */
    struct outcome outcome =
        RUN(.shell = text("%s -n %d ./solver %s", launcher, ranks, arguments),
            .directory = in_temp(""), .limit = 200,
            .env = LIST("OMPI_MCA_pml=ob1", "OMPI_MCA_btl=self,vader", "UCX_TLS=self,sm"));
    assert_contains(passed(outcome, ranks).out, "microseconds_per_iteration: ");
    assert_contains(outcome.out, strstr(arguments, "--mpi") ? "mode: mpi" : "mode: libam");
    return value_of(outcome, "iterations: ");
}

static void solve_both_ways(const char *launcher, int ranks, const char *arguments)
{
    long with_libam = solve(launcher, ranks, arguments);
    cr_assert_gt(with_libam, 1);
    cr_assert_eq(solve(launcher, ranks, text("--mpi %s", arguments)), with_libam);
}

Test(examples, solver_agrees_with_itself_under_open_mpi)
{
    need_program("mpicc.openmpi");
    const char *program = build_installed("mpicc.openmpi", "solver");
    const char *launcher = "mpirun.openmpi --allow-run-as-root --oversubscribe";
    solve_both_ways(launcher, 2, "");
    solve_both_ways(launcher, 3, "--size 5");
    solve_both_ways(launcher, 8, "--size 8"); /* all three dimensions are cut */
    assert_status(RUN(.argv = LIST(program, "--size", "0")), 2);
}

Test(examples, solver_agrees_with_itself_under_mpich)
{
    need_program("mpicc.mpich");
    build_installed("mpicc.mpich", "solver");
    solve_both_ways("mpirun.mpich", 1, "");
    solve_both_ways("mpirun.mpich", 2, "");
}
