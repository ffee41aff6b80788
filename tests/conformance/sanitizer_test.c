/* The suite again, in builds of its own. The ranks are plain programs, outside Criterion. */
#include "tests/conformance/launch.h"

TestSuite(sanitizers, .timeout = 900);

static const char *build_with(const char *sanitizers)
{
    heavy();
    const char *script = "\"$1/configure\" --quiet --disable-shared --disable-dependency-tracking "
                         "CFLAGS=\"-O1 -g -fsanitize=$2 -fno-sanitize-recover=all\" &&"
                         "make -s -j \"$(nproc)\" tests/conformance/ranks";
    assert_status(RUN(.argv = LIST("sh", "-c", script, "sh", SOURCE_DIR, sanitizers),
                      .directory = in_temp(""), .env = LIST("MAKEFLAGS"), .limit = 400),
                  0);
    return in_temp("tests/conformance/ranks");
}

#define SANITIZED                                                                                  \
    LIST("AM_TRANSPORT=shm", "LIBAM_TEST_SANITIZED=1", "TSAN_OPTIONS=halt_on_error=1",             \
         "UBSAN_OPTIONS=print_stacktrace=1")

Test(sanitizers, thread_modes_have_no_data_race)
{
    const char *program = build_with("thread");
    CONFORMS(.ranks = 1, .program = program, .env = SANITIZED, .arguments = LIST("threads"));
    CONFORMS(.ranks = 2, .program = program, .env = SANITIZED, .arguments = LIST("threads"));
    CONFORMS(.ranks = 1, .program = program, .env = SANITIZED,
             .arguments = LIST("--scale", "4", "--endpoints", "2", "core"));
}

Test(sanitizers, no_bad_address_leak_or_undefined_behaviour)
{
    const char *program = build_with("address,undefined");
    /* AddressSanitizer warns of any swapcontext. */
    CONFORMS(.ranks = 3, .program = program, .env = SANITIZED,
             .arguments =
                 LIST("--scale", "2", "portable", "-user_level_threads_yield_in_the_hook"));
    conformance_survives(&(struct launch){.ranks = 3, .program = program, .env = SANITIZED});
}
