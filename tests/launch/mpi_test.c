/* libam inside programs of Open MPI and of MPICH. */
#include "tests/conformance/launch.h"
#include "tests/launch/launch.h"

TestSuite(mpi, .timeout = 180);

static const char *compile(const char *wrapper, const char *language)
{
    need_program(wrapper);
    const char *program = in_temp("with_mpi");
    assert_status(RUN(.argv = LIST(wrapper, "-Wall", "-Wextra", "-Werror", "-DOMPI_SKIP_MPICXX",
                                   "-DMPICH_SKIP_MPICXX", "-I", SOURCE_DIR, "-x", language,
                                   in_source("tests/launch/with_mpi.c"), "-o", program, "-L",
                                   built(".libs"), "-lam")),
                  0);
    return program;
}

static struct outcome launch(const char *launcher, int ranks, const char *program, const char *way)
{
    /* Shared memory is all that MPI needs here, and it starts faster without a search for more. */
    return RUN(.shell = text("%s -n %d '%s' %s", launcher, ranks, program, way),
               .env = LIST("OMPI_MCA_pml=ob1", "OMPI_MCA_btl=self,vader", "UCX_TLS=self,sm",
                           text("HELPER=%s", joiner())));
}

static void check_inside(const char *launcher, const char *program)
{
    assert_joined(launch(launcher, 3, program, "communicators"), 3, 1);
    assert_joined(launch(launcher, 2, program, "progress-thread"), 2, 1);
    struct outcome refusal = launch(launcher, 2, program, "bad-setting");
    assert_status(refusal, 0);
    assert_contains(refusal.out, "plenty");
    assert_contains(refusal.out, "another rank could not start");
    assert_status(launch(launcher, 2, program, "abort"), 7);
    struct outcome helped = launch(launcher, 2, program, "helper");
    assert_status(helped, 0);
    assert_contains(helped.out, "start it with 'amrun -n 1'");
}

Test(mpi, alternates_with_open_mpi)
{
    const char *program = compile("mpicc.openmpi", "c");
    check_inside(MPIRUN, program);
    need_pmix();
    assert_joined(launch(MPIRUN, 2, program, "share-launcher"), 2, 1);
}

Test(mpi, alternates_with_mpich_from_cxx)
{
    const char *program = compile("mpicxx.mpich", "c++");
    check_inside(HYDRA, program);
    assert_joined(launch(HYDRA, 2, program, "share-launcher"), 2, 1);
}

Test(mpi, amrun_serves_an_mpich_program)
{
    const char *program = compile("mpicc.mpich", "c");
    assert_joined(launch(text("'%s'", built("amrun")), 3, program, "communicators"), 3, 1);
    assert_joined(launch(text("'%s'", built("amrun")), 2, program, "mpi-first"), 2, 1);
}

Test(mpi, links_connect_on_first_use_after_mpi_has_closed_the_launchers_socket)
{
    need_program(HYDRA);
    need_ucx_transport();
    assert_joined(RUN(.argv = LIST(HYDRA, "-n", "4", compile("mpicc.mpich", "c"), "mpi-first"),
                      .env = LIST(LOOPBACK_TCP_SETTINGS, "AM_CONNECT_LIMIT=0"), .limit = 60),
                  4, 1);
}
