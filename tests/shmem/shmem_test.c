/* OpenSHMEM: every family of calls on each transport, its errors, and its installation. */
#include "tests/conformance/launch.h"
#include "tests/package/stage.h"

#include <string.h>

TestSuite(shmem, .timeout = 300);

#define PES built("tests/shmem/pes")

static void passes(struct outcome outcome)
{
    assert_status(outcome, 0);
    assert_contains(outcome.out, "cases passed");
}

Test(shmem, alone_without_a_launcher)
{
    passes(RUN(.argv = LIST(PES)));
}

Test(shmem, on_shm)
{
    passes(RUN(.argv = LIST(PES, "--threads"), .ranks = 2, .env = SHM));
    passes(RUN(.argv = LIST(PES), .ranks = 5, .env = SHM));
}

Test(shmem, on_tcp)
{
    need_ucx_transport();
    passes(RUN(.argv = LIST(PES, "--threads"), .ranks = 2, .env = LOOPBACK_TCP));
    passes(RUN(.argv = LIST(PES), .ranks = 3, .env = LOOPBACK_TCP));
}

Test(shmem, misuse_ends_the_job_with_the_call_and_the_cause)
{
    static const char *const misuses[][3] = {
        {"put_to_the_stack", "shmem_long_p: ", "is not symmetric"},
        {"get_past_the_end", "shmem_long_get: ", "past the end of symmetric memory"},
        {"stride_past_the_end", "shmem_long_iput: ", "past the end of symmetric memory"},
        {"add_on_a_missing_pe", "shmem_long_atomic_add: ", "no PE 2; the PEs are 0 to 1"},
        {"put_outside_the_team", "shmem_ctx_long_put: ", "no PE 1; the PEs are 0 to 0"},
        {"add_misaligned", "shmem_long_atomic_fetch_add: ", "not aligned to 8 bytes"},
        {"wait_on_the_stack", "shmem_long_wait_until: ", "is not symmetric"},
        {"reduce_into_the_stack", "shmem_long_sum_reduce: ", "is not symmetric"},
        {"free_twice", "shmem_free: ", "has been freed"},
        {"allocate_different_sizes", "shmem_malloc: ", "different arguments"},
        {"clear_a_free_lock", "shmem_clear_lock: ", "does not hold the lock"},
        {"name_too_large_a_set", "shmem_barrier: ", "is not within 0 to 1"},
        {"put_after_finalize", "shmem_long_p: ", "not initialised"},
    };
    for (size_t i = 0; i < sizeof misuses / sizeof *misuses; i++) {
        struct outcome outcome = RUN(.argv = LIST(PES, misuses[i][0]), .ranks = 2, .limit = 20);
        assert_status(outcome, 1);
        assert_contains(outcome.err, misuses[i][1]);
        assert_contains(outcome.err, misuses[i][2]);
    }
}

static void check_deaths(const char *const *env)
{
    static const char *const cases[][2] = {
        {"wait_for_a_dead_pe", "PE 0: shmem_long_wait_until: "},
        {"compute_while_a_pe_dies", "PE 0: between calls: "},
    };
    for (int i = 0; i < 2; i++) {
        struct outcome outcome =
            RUN(.argv = LIST(PES, cases[i][0]), .ranks = 2, .keep_going = true, .env = env);
        cr_assert(outcome.status > 0, "%s", outcome.err);
        assert_contains(strstr(outcome.err, cases[i][1]) ? strstr(outcome.err, cases[i][1]) : "",
                        "rank 1");
    }
}

Test(shmem, a_dead_pe_ends_the_job)
{
    check_deaths(SHM);
    need_ucx_transport();
    check_deaths(LOOPBACK_TCP);
}

Test(shmem, exits)
{
    struct outcome outcome = RUN(.argv = LIST(PES, "exit_globally"), .ranks = 3);
    assert_status(outcome, 42);
    cr_assert_eq(occurrences(outcome.out, "buffered by PE"), 3, "%s", outcome.out);
    cr_assert_eq(occurrences(outcome.out, "exit handler"), 1, "%s", outcome.out);
    assert_status(RUN(.argv = LIST(PES, "exit_without_finalize"), .ranks = 3), 0);
}

Test(shmem, the_variables_are_read)
{
    struct outcome outcome = RUN(.argv = LIST(PES, "fill_the_heap"), .ranks = 2,
                                 .env = LIST("SHMEM_SYMMETRIC_SIZE=20.5M", "SMA_SYMMETRIC_SIZE=1",
                                             "SMA_INFO=", "SHMEM_DEBUG=1"));
    passes(outcome);
    cr_assert_eq(occurrences(outcome.out, "OpenSHMEM 1.6 on libam"), 1, "%s", outcome.out);
    assert_contains(outcome.out, "SHMEM_SYMMETRIC_SIZE=20.5M");
    assert_contains(outcome.err, "exceed SHMEM_SYMMETRIC_SIZE");
    outcome = RUN(.argv = LIST(PES), .env = LIST("SHMEM_SYMMETRIC_SIZE=lots"));
    assert_status(outcome, 1);
    assert_contains(outcome.err, "SHMEM_SYMMETRIC_SIZE is 'lots'");
}

/* The program is the manual's own. */
Test(shmem, installed_programs_build_and_run)
{
    need_program("c++");
    stage_install();
    const char *out =
        as_user(
            "sed -n '/^```c$/,/^```$/{/^```$/q;/^```/!p}' \"$SOURCE/docs/openshmem.md\" >ring.c\n"
            "strict='-pedantic -Wall -Wextra -Werror'\n"
            "am-oshcc -std=c99 $strict -fPIE -c ring.c; am-oshcc -pie ring.o -o pie\n"
            "am-oshc++ $strict -x c++ -fno-PIE -no-pie ring.c -o cxx\n"
            "cc -std=c11 $strict ring.c -o plain $(pkg-config --cflags --libs libam-shmem)\n"
            "amrun -np 2 ./plain; unset LD_LIBRARY_PATH; amrun -np 2 ./pie; amrun -np 2 ./cxx\n"
            "find \"$ROOT\" -name 'osh*' -o -path '*/include/*shmem*.h' -not -path "
            "'*/libam-shmem/*'")
            .out;
    cr_assert_eq(occurrences(out, "PE 0 got 1\n"), 3, "%s", out);
    cr_assert_eq(occurrences(out, "\n"), 6, "a name may collide with another OpenSHMEM's: %s", out);
}
