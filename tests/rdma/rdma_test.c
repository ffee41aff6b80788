/* What runs on this machine: the errors that need no device, and the guest for all the rest. */
#include "tests/conformance/launch.h"

#include <unistd.h>

TestSuite(rdma, .timeout = 2600);

static struct outcome start_verbs(const char *setting)
{
    return RUN(.argv = LIST(CONFORMANCE_RANKS, "every_pair_and_self"), .ranks = 2,
               .env = LIST("AM_TRANSPORT=verbs", setting));
}

Test(rdma, a_missing_device_is_an_error_that_says_what_to_change)
{
    struct outcome outcome = start_verbs("AM_VERBS_DEVICE=absent0");
    assert_status(outcome, 1);
    if (access("/sys/class/infiniband_verbs/uverbs0", F_OK) == 0) {
        assert_contains(outcome.err, "ibv_dev");
    } else {
        assert_contains(outcome.err, "no RDMA device");
        assert_contains(outcome.err, "AM_TRANSPORT");
    }
}

Test(rdma, malformed_settings_are_named)
{
    const char *const *settings =
        LIST("AM_VERBS_DEVICE=mlx5_0:one", "AM_VERBS_DEVICE=mlx5_0:0", "AM_VERBS_GID=-1",
             "AM_VERBS_GID=256", "AM_VERBS_GID=3x", "AM_VERBS_DEVICE=mlx5_0,",
             "AM_VERBS_PKEY=0x8000", "AM_VERBS_PKEY=0x10000", "AM_VERBS_PKEY=default");
    for (; *settings; settings++) {
        struct outcome outcome = start_verbs(*settings);
        assert_status(outcome, 1);
        assert_contains(outcome.err, text("%s: expected", *settings));
    }
}

Test(rdma, the_guest_suite_passes_on_soft_roce)
{
    heavy();
    need_program("qemu-system-x86_64");
    struct outcome outcome =
        RUN(.argv = LIST(in_source("tests/rdma/guest.sh"), built("tests/rdma/guest_suite"),
                         "--jobs=1", "--verbose"),
            .directory = built("."), .env = LIST("LIBAM_TEST_GUEST_SECONDS=2400"), .limit = 2460);
    assert_status(outcome, 0);
    assert_contains(outcome.out, "Failing: 0");
}
