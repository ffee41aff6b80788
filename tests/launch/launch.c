#include "tests/launch/launch.h"

const char *joiner(void)
{
    return built("tests/launch/joiner");
}

void assert_joined(struct outcome outcome, int size, int times)
{
    assert_status(outcome, 0);
    for (int rank = 0; rank < size; rank++)
        cr_assert(occurrences(outcome.out, text("joined as %d of %d\n", rank, size)) == times,
                  "rank %d of %d did not join %d times:\n%s", rank, size, times, outcome.out);
    cr_assert_eq(occurrences(outcome.out, "joined as"), size * times);
}

void assert_not_joined(struct outcome outcome, int am_status, const char *explanation)
{
    assert_status(outcome, 1);
    assert_contains(outcome.out, text("status %d: ", am_status));
    assert_contains(outcome.out, explanation);
    cr_assert_eq(occurrences(outcome.out, "joined as"), 0);
}

void need_pmix(void)
{
    need(BUILT_WITH_PMIX, "a build with PMIx (libpmix-dev)");
}
