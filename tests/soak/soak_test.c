/* "make soak", in miniature. */
#include "tests/support/support.h"

TestSuite(soak, .timeout = 300);

#define TINY_SOAK built("tests/soak/soak"), "--seconds=0", "--count=100000", "--huge=40000001"

Test(soak, a_tiny_run_checks_every_message)
{
    struct outcome outcome = RUN(.argv = LIST(TINY_SOAK), .ranks = 3, .limit = 250);
    assert_status(outcome, 0);
    assert_contains(outcome.out, "messages_on_one_pair: 100000\nhuge_message_bytes: 40000001\n");
}

Test(soak, fails_if_memory_grows)
{
    struct outcome outcome = RUN(.argv = LIST(TINY_SOAK, "--leak=1000000"), .ranks = 2);
    assert_status(outcome, 1);
    assert_contains(outcome.err, "memory grew");
}
