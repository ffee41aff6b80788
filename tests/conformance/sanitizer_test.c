/* The suite and the commands again, in builds of their own. They run outside Criterion. */
#include "tests/hosts/hosts.h"

#include <string.h>

TestSuite(sanitizers, .timeout = 1500);

#define OPTIONS                                                                                    \
    "LIBAM_TEST_SANITIZED=1", "TSAN_OPTIONS=halt_on_error=1", "ASAN_OPTIONS=detect_leaks=1",       \
        "UBSAN_OPTIONS=print_stacktrace=1"
#define ON_SHM LIST(OPTIONS, SHM_SETTINGS)
#define ON_UCX LIST(OPTIONS, LOOPBACK_TCP_SETTINGS)

/* Returns the rank program. */
static const char *build_with(const char *sanitizers, const char *targets)
{
    heavy();
    need_ucx_transport();
    const char *script = "\"$1/configure\" --quiet --disable-shared --disable-dependency-tracking "
                         "CFLAGS=\"-O1 -g1 -fsanitize=$2 -fno-sanitize-recover=all\" && make -s -j "
                         "\"$(nproc)\" tests/conformance/ranks tests/conformance/faulty $3";
    assert_status(RUN(.argv = LIST("sh", "-c", script, "sh", SOURCE_DIR, sanitizers, targets),
                      .directory = in_temp(""), .env = LIST("MAKEFLAGS"), .limit = 700),
                  0);
    return in_temp("tests/conformance/ranks");
}

static void assert_found(const char *fault, const char *const *env, const char *report)
{
    struct outcome outcome =
        RUN(.argv = LIST(in_temp("tests/conformance/faulty"), fault), .ranks = 2, .env = env);
    cr_assert(outcome.status > 0, "the job with a %s ended with %d", fault, outcome.status);
    assert_contains(outcome.err, report);
}

Test(sanitizers, thread_modes_have_no_data_race)
{
    const char *program = build_with("thread", "");
    assert_found("race", ON_SHM, "ThreadSanitizer: data race");
    CONFORMS(.ranks = 1, .program = program, .env = ON_SHM, .arguments = LIST("threads"));
    CONFORMS(.ranks = 2, .program = program, .env = ON_SHM,
             .arguments = LIST("threads", "waking", "workers"));
    CONFORMS(.ranks = 1, .program = program, .env = ON_SHM,
             .arguments = LIST("--scale", "4", "--endpoints", "2", "core"));
    CONFORMS(.ranks = 2, .program = program, .env = ON_UCX,
             .arguments = LIST("--scale", "20", "threads"));
}

/* A sanitizer's status is 1 too, so where a command may end with that, its report tells. */
static void run_command_line(const char *line, int status)
{
    struct outcome outcome = RUN(.shell = line, .directory = in_temp(""), .limit = 300,
                                 .env = LIST(OPTIONS, "OPENBLAS_NUM_THREADS=1"));
    cr_assert(!strstr(outcome.err, "Sanitizer") && !strstr(outcome.err, "runtime error"), "%s\n%s",
              line, outcome.err);
    if (status != 1 || outcome.status != 0)
        assert_status(outcome, status);
}

static void run_commands(void)
{
    write_temp("graph", "from,to\n1,2\n2,3\n3,900\n");
    write_temp("a.mtx", "%%MatrixMarket matrix coordinate real symmetric\n3 3 2\n2 1 4\n3 3 1\n");
    run_command_line("./amrun -n 2 ./am-info --json", 0);
    run_command_line("./amrun -n 2 sh -c 'exit 3'", 3);
    run_command_line("./amrun -n 3 ./am-bfs --input graph --output tree", 0);
    run_command_line("./amrun -n 4 ./am-bfs --scale 9 --roots 2 --sssp --layout 2d", 0);
    run_command_line("./amrun -n 2 ./am-bfs --input tree --root 7", 2);
    run_command_line("./amrun -n 3 ./am-fft --log2-size 13", 0);
    run_command_line("./amrun -n 3 ./am-matmul --size 101 --panel 16", 0);
    run_command_line("./amrun -n 2 ./am-matmul --a a.mtx --b a.mtx --output c.mtx", 0);
    run_command_line("./amrun -n 2 ./am-matmul --a a.mtx --b graph", 2);
    run_command_line("AM_TRACE=trace AM_STATS=1 ./amrun -n 2 ./am-bfs --scale 8 --roots 4", 0);
    run_command_line("./am-trace trace --report page --output timeline", 0);
    run_command_line("./amrun -n 2 ./am-tune --quick --output tuning", 0);
    run_command_line("./am-tune --trace trace --model tuning", 0);
    run_command_line("./amrun -n 2 ./am-tune --screen --quick --output links", 1);
    run_command_line("./am-tune --screen --links links", 1);
}

Test(sanitizers, no_bad_address_leak_or_undefined_behaviour)
{
    const char *program =
        build_with("address,undefined", "amrun am-info am-bfs am-fft am-matmul am-trace am-tune");
    assert_found("overrun", ON_SHM, "heap-buffer-overflow");
    assert_found("undefined", ON_SHM, "misaligned address");
    assert_found("leak", ON_SHM, "detected memory leaks");
    assert_found("leak", ON_UCX, "detected memory leaks");
    /* AddressSanitizer warns of any swapcontext. */
    const char *no_swapcontext = "-user_level_threads_yield_in_the_hook";
    CONFORMS(.ranks = 3, .program = program, .env = ON_SHM,
             .arguments = LIST("--scale", "2", "portable", no_swapcontext));
    conformance_survives(&(struct launch){.ranks = 3, .program = program, .env = ON_SHM});
    conformance_recovers(&(struct launch){.ranks = 3, .program = program, .env = ON_SHM});
    /* A child of fork lacks UCX's thread, so what only that thread points to counts as a leak. */
    CONFORMS(.ranks = 2, .program = program, .env = ON_UCX,
             .arguments =
                 LIST("--scale", "20", "portable", no_swapcontext, "-the_job_survives_a_fork"));
    conformance_survives(&(struct launch){.ranks = 3, .program = program, .env = ON_UCX});
    need_hosts();
    CONFORMS(.launcher = LIST(TWO_BY_TWO), .program = program,
             .env = LIST(OPTIONS, "AM_CONNECT_LIMIT=0"),
             .arguments = LIST("--scale", "10", "relay"));
#ifdef HAVE_OFI
    CONFORMS(.ranks = 2, .program = program, .arguments = LIST("--scale", "20", "core"),
             .env = LIST(OPTIONS, "AM_TRANSPORT=ofi", "FI_PROVIDER=tcp", "AM_OFI_DEVICE=lo",
                         "AM_OFI_ATOMICS=yes"));
#endif
    run_commands();
}
