/* Every other test trusts the harness to notice a failure or a hang. */
#include "tests/support/support.h"

#include <signal.h>
#include <stdlib.h>

TestSuite(support, .timeout = 120);

Test(support, passes_input_and_environment_and_captures_all_results)
{
    setenv("AM_TRANSPORT", "inherited", 1);
    struct outcome outcome = RUN(.shell = "cat; echo \"$GIVEN$AM_TRANSPORT\" >&2; exit 3",
                                 .input = "typed", .env = LIST("GIVEN=yes"));
    assert_status(outcome, 3);
    cr_assert_str_eq(outcome.out, "typed");
    cr_assert_str_eq(outcome.err, "yes\n");
    assert_status(RUN(.shell = "kill -KILL $$"), 128 + SIGKILL);
}

Test(support, ends_a_command_at_its_limit)
{
    struct outcome outcome = RUN(.argv = LIST("sleep", "100"), .limit = 0.1);
    cr_assert(outcome.timed_out && outcome.status == -1);
}

Test(support, leaves_no_child_of_the_command)
{
    struct outcome outcome = RUN(.shell = "sleep 100 & echo $!");
    assert_status(outcome, 0);
    cr_assert(process_ends((pid_t)strtol(outcome.out, NULL, 10), 0));
}

Test(support, sees_output_while_the_command_runs)
{
    struct process process =
        START(.argv = LIST("tail", "-f", write_temp("greeting", "ready\n")), .limit = 30);
    cr_assert(await_output(&process, "ready"));
    kill(process.pid, SIGTERM);
    assert_status(finish_command(&process), 128 + SIGTERM);
}
