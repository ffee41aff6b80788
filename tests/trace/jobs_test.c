/* Several jobs that one launcher started, as their summaries and traces name them. */
#include "am/trace/launcher_ranks.h"
#include "tests/launch/launch.h"
#include "tests/trace/traced.h"

#include <string.h>

TestSuite(jobs, .timeout = 180);

#define LABEL(...) label((int[]){__VA_ARGS__}, sizeof(int[]){__VA_ARGS__} / sizeof(int))

static const char *label(int *ranks, size_t count)
{
    static char buffer[256];
    FILE *out = fmemopen(buffer, sizeof buffer, "w");
    print_launcher_ranks(out, ranks, (int)count);
    fclose(out);
    return buffer;
}

Test(jobs, a_list_of_ranks_is_short_and_keeps_their_order)
{
    cr_assert_str_eq(LABEL(5), "5");
    cr_assert_str_eq(LABEL(0, 1, 2, 3, 8, 10, 11), "0-3,8,10-11");
    cr_assert_str_eq(LABEL(9, 7, 5, 3, 1, 0), "9,7,...,1,0");
    cr_assert_str_eq(LABEL(4, 4, 5, 5, 5, 6), "4-6");
    cr_assert_str_eq(LABEL(-1, 0, 1, -1, -1, 4), "?,0-1,?,4");
    int squares[1000];
    for (int i = 0; i < 1000; i++)
        squares[i] = (i + 1) * (i + 1);
    assert_contains(label(squares, 1000), ",225,256 and 984 more");
}

/* The program has a job on all four ranks, and one on each half, in reverse order. */
static void halves_are_told_apart(const char *wrapper, const char *launcher)
{
    need_program(wrapper);
    const char *program = in_temp("with_mpi");
    assert_status(RUN(.argv = LIST(wrapper, "-I", SOURCE_DIR, in_source("tests/launch/with_mpi.c"),
                                   "-o", program, "-L", built(".libs"), "-lam")),
                  0);
    struct outcome run =
        RUN(.shell = text("%s -n 4 '%s' communicators", launcher, program),
            .env = LIST(TRACING, "AM_STATS=1", "SLURM_PROCID=77", "OMPI_MCA_pml=ob1",
                        "OMPI_MCA_btl=self,vader", "UCX_TLS=self,sm"));
    assert_status(run, 0);
    const char *table = AM_TRACE(TRACE_DIR, "--list").out, *all = "";
    json_t *listed = json_loads(AM_TRACE(TRACE_DIR, "--list", "--json").out, 0, NULL), *job;
    size_t i;
    json_array_foreach (json_object_get(listed, "jobs"), i, job) {
        const char *id = text_in(job, "job"), *ranks = text_in(job, "launcher_ranks");
        int size = i ? 2 : 4;
        all = text("%s %s", all, ranks);
        assert_contains(run.err,
                        text("job: %s\nranks: %d\nlauncher's ranks: %s\n", id, size, ranks));
        assert_contains(table, text("\n%s  %s  %7d  %7d  %s\n", id, text_in(job, "started"), size,
                                    size, ranks));
        struct outcome read =
            AM_TRACE(TRACE_DIR, "--job", id, "--output", in_temp("timeline.json"));
        assert_contains(read.out, text("launcher_ranks: %s\n", ranks));
        assert_contains(read_file(in_temp("timeline.json")),
                        i ? text("\"rank 0 (launcher's rank %c)\"", *ranks) : "\"rank 0\"");
        assert_contains(RUN(.argv = LIST(built("am-tune"), "--trace", TRACE_DIR, "--job", id,
                                         "--model", in_source("tests/tune/data/one-host/model")))
                            .out,
                        text("complete_ranks: %d\n", size));
    }
    cr_assert(strcmp(all, " 0-3 2,0 3,1") == 0 || strcmp(all, " 0-3 3,1 2,0") == 0, "%s", all);
}

Test(jobs, inside_open_mpi)
{
    halves_are_told_apart("mpicc.openmpi", MPIRUN);
}

Test(jobs, inside_mpich)
{
    halves_are_told_apart("mpicc.mpich", HYDRA);
}

Test(jobs, old_and_damaged_files_are_listed_too)
{
    assert_status(RUN(.argv = LIST("cp", "-r", "--no-preserve=mode",
                                   in_source("tests/trace/version-1"), TRACE_DIR)),
                  0);
    write_temp("traces/job-00000000000000ab-rank-0.amtrace", "text");
    struct outcome outcome = AM_TRACE(TRACE_DIR, "--list");
    assert_status(outcome, 0);
    assert_contains(outcome.out, "\nd255006f10c37b2e  20");
    assert_contains(outcome.out, "Z        2        2  ?\n00000000000000ab  ?  ");
}
