/* A short, seeded run of every harness. "make fuzz" gives each ten minutes. */
#include "tests/support/support.h"

TestSuite(fuzz, .timeout = 1200);

/* One test, because both parts need the same slow build. */
Test(fuzz, parsers_survive_a_seeded_run_and_refuse_malformed_records)
{
    heavy();
    need_program("clang");
    const char *directory = in_temp("fuzz");
    struct outcome outcome =
        RUN(.argv = LIST("make", "-s", "-C", BUILD_DIR, "fuzz", text("FUZZ_DIR=%s", directory),
                         "FUZZ_FLAGS=-seed=1 -runs=3000"),
            .env = LIST("MAKEFLAGS"), .limit = 1000);
    assert_status(outcome, 0);
    assert_contains(outcome.out, "records: 3000 runs");

    outcome = RUN(.shell = "make -s tests/fuzz/malformed && tests/fuzz/malformed",
                  .directory = directory, .env = LIST("MAKEFLAGS"), .limit = 150);
    assert_status(outcome, 0);
    assert_contains(outcome.out, "refused: a size past the ring's end, in a ring");
}
