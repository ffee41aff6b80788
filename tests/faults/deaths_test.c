/* Who is declared dead on one host, and who is not. */
#include "tests/conformance/launch.h"
#include "tests/faults/side_by_side.h"

#include <signal.h>

TestSuite(deaths, .timeout = 900);

static int ranks_for(int seed)
{
    return 2 + seed / 8 % 4; /* seed % 8 chooses the step */
}

static struct process start_doomed_job(int seed, void *unused)
{
    (void)unused;
    return START(.argv = LIST(CONFORMANCE_RANKS, "--seed", text("%d", seed),
                              "death_at_a_random_moment"),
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
    if (testing_long())
        patient = START(.argv = LIST(CONFORMANCE_RANKS, "minute"), .ranks = 3, .limit = 800);
    run_side_by_side(repeats(40, 200, 1000), start_doomed_job, check_survivors, NULL);
    if (testing_long())
        assert_status(finish_command(&patient), 0);
}

enum { LARGE_HOST = 33 }; /* from here on, ranks look for the dead in /proc */

Test(deaths, are_reported_on_a_large_host)
{
    conformance_survives_case(&(struct launch){.ranks = LARGE_HOST},
                              "death_is_reported_once_to_a_waiting_rank");
    for (int seed = 0; seed < repeats(1, 2, 6); seed++)
        conformance_survives_case(
            &(struct launch){.ranks = LARGE_HOST, .arguments = LIST("--seed", text("%d", seed))},
            "death_at_a_random_moment");
}

Test(deaths, a_rank_whose_main_thread_has_exited_is_alive)
{
    for (int ranks = 2; ranks <= LARGE_HOST; ranks += LARGE_HOST - 2)
        assert_status(
            RUN(.argv = LIST(built("tests/faults/tenant"), "outlive_main_thread"), .ranks = ranks),
            0);
}
