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

static struct outcome transpose(int ranks, const char *arguments, const char *const *env)
{
    return RUN(.argv =
                   LIST("sh", "-c", text("exec \"$0\" %s", arguments), built("examples/transpose")),
               .ranks = ranks, .env = env);
}

Test(examples, transpose_makes_only_the_transfers_that_its_grids_need)
{
    const char *program = build_installed("cc", "transpose");
    struct outcome slabs = passed(RUN(.argv = LIST(program), .ranks = 4), 4);
    cr_assert_eq(value_of(slabs, "transfers: "), 16);
    assert_contains(slabs.out, "schedule_of_rank_0: 1 2 3 0\n");
    const char *pencils = "--shape 9x10x11 --from 1x2x3 --to 2X1X3";
    cr_assert_eq(value_of(passed(transpose(6, pencils, NULL), 6), "transfers: "), 12);
    const char *gather = "--shape 5,7 --from 2,2 --to 1,1";
    cr_assert_eq(value_of(passed(transpose(5, gather, NULL), 5), "transfers: "), 4);
}

static unsigned draw_below(unsigned *state, unsigned limit)
{
    return (unsigned)rand_r(state) % limit;
}

static const char *draw_grid(unsigned *state, unsigned dims, unsigned ranks)
{
    unsigned parts[8] = {0}, first = draw_below(state, dims);
    for (unsigned i = 0; i < dims; i++)
        ranks /= parts[(first + i) % dims] = 1 + draw_below(state, ranks);
    const char *grid = text("%u", parts[0]);
    for (unsigned d = 1; d < dims; d++)
        grid = text("%sx%u", grid, parts[d]);
    return grid;
}

/* One to eight dimensions, some shorter than their number of blocks, in grids and in any boxes. */
static void transpose_at_random(unsigned seed, unsigned cases, const char *const *env)
{
    static const unsigned longest[] = {0, 100000, 400, 50, 18, 10, 7, 5, 4};
    for (unsigned i = 0; i < cases; i++) {
        unsigned dims = 1 + i % 8, ranks = 1 + draw_below(&seed, 7);
        long elements = 1;
        const char *shape = "";
        for (unsigned d = 0; d < dims; d++) {
            unsigned length = 1 + draw_below(&seed, longest[dims]);
            elements *= length;
            shape = text("%s%s%u", shape, d ? "x" : "", length);
        }
        const char *from = draw_grid(&seed, dims, ranks), *to = draw_grid(&seed, dims, ranks);
        const char *layouts =
            draw_below(&seed, 2) ? text("--from %s --to %s", from, to) : text("--random %u", i + 1);
        struct outcome outcome =
            transpose((int)ranks, text("--repeat 3 --shape %s %s", shape, layouts), env);
        cr_assert_eq(value_of(passed(outcome, (int)ranks), "elements: "), elements);
    }
}

Test(examples, transpose_is_right_for_any_shape_and_layouts)
{
    transpose_at_random(1, 64, NULL);
}

Test(examples, transpose_is_right_over_tcp)
{
    need_ucx_transport();
    transpose_at_random(2, 8, LOOPBACK_TCP);
}

Test(examples, transpose_refuses_bad_options_once)
{
    static const char *const mistakes[][2] = {
        {"--shape 4x0", "--shape takes whole numbers"},
        {"--shape -4", "--shape takes whole numbers"},
        {"--shape 4x", "--shape takes whole numbers"},
        {"--shape 4.5", "--shape takes whole numbers"},
        {"--shape 1x1x1x1x1x1x1x1x1", "--shape has too many numbers"},
        {"--shape 4294967296x4294967296", "--shape is too large"},
        {"--from 2x1", "--from needs a number for each dimension"},
        {"--to 2x2x1", "--to has more blocks than the job has ranks"},
        {"--random 1 --to 1x1x1", "--random takes the place of grids"},
        {"--repeat", "--repeat needs a value"},
    };
    for (size_t i = 0; i < sizeof mistakes / sizeof *mistakes; i++) {
        struct outcome outcome = transpose(2, mistakes[i][0], NULL);
        assert_status(outcome, 2);
        assert_contains(outcome.err, mistakes[i][1]);
        cr_assert_null(strstr(strstr(outcome.err, mistakes[i][1]) + 1, mistakes[i][1]));
    }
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
