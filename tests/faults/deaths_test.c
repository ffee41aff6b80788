/* Who is declared dead on one host, and who is not. */
#include "tests/conformance/launch.h"
#include "tests/faults/side_by_side.h"
#include "tests/launch/launch.h"

#include <signal.h>

TestSuite(deaths, .timeout = 900);

#define RANKS built("tests/conformance/ranks")

static int ranks_for(int seed)
{
    return 2 + seed / 8 % 4; /* seed % 8 chooses the step */
}

static struct process start_doomed_job(int seed, void *unused)
{
    (void)unused;
    return START(.argv = LIST(RANKS, "--seed", text("%d", seed), "death_at_a_random_moment"),
                 .ranks = ranks_for(seed), .keep_going = true, .limit = 100);
}

static const char *check_survivors(int seed, struct outcome outcome, void *unused)
{
    (void)unused;
    bool survived = outcome.status == 128 + SIGKILL &&
                    occurrences(outcome.out, "survived ") == ranks_for(seed) - 1;
    return survived ? NULL : "not every other rank survived";
}

/* The minute passes while the other jobs run. */
Test(deaths, a_thousand_random_kills_are_reported_and_a_minutes_silence_is_not)
{
    struct process patient = {0};
    if (testing_all())
        patient = START(.argv = LIST(RANKS, "minute"), .ranks = 3, .limit = 800);
    run_side_by_side(testing_all() ? 1000 : 40, start_doomed_job, check_survivors, NULL);
    if (testing_all())
        assert_status(finish_command(&patient), 0);
}
