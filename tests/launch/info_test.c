#include "tests/launch/launch.h"

#include <jansson.h>
#include <unistd.h>

TestSuite(info, .timeout = 120);

Test(info, shows_transports_topology_and_settings)
{
    struct outcome outcome =
        RUN(.argv = LIST(built("am-info"), "--explain"),
            .env = LIST("AM_THREADS=shared", "HWLOC_SYNTHETIC=package:2 core:3 pu:2"));
    assert_status(outcome, 0);
    const char *const *facts =
        LIST(text("version: %s\n", PACKAGE_VERSION), "transport shm: available", "\npackages: 2\n",
             "\ncores: 6\n", "\nhardware_threads: 12\n", "\nAM_THREADS: shared\n    ",
             "\nAM_TRANSPORT: ", "\n    Default: ", "routes self=0\n");
    for (; *facts; facts++)
        assert_contains(outcome.out, *facts);
}

Test(info, shows_each_ranks_host_and_routes_once)
{
    struct outcome outcome = RUN(.argv = LIST(built("am-info"), "--json"), .ranks = 4);
    assert_status(outcome, 0);
    json_t *report = json_loads(outcome.out, 0, NULL);
    json_t *ranks = json_object_get(report, "ranks");
    cr_assert_eq(json_array_size(ranks), 4, "%s", outcome.out);
    const char *host;
    const char *self;
    const char *shm;
    cr_assert_eq(json_unpack(json_array_get(ranks, 1), "{ss s{ss ss !}}", "host", &host, "routes",
                             "self", &self, "shm", &shm),
                 0);
    char own_host[256];
    cr_assert_eq(gethostname(own_host, sizeof own_host), 0);
    cr_assert_str_eq(host, own_host);
    cr_assert_str_eq(self, "1");
    cr_assert_str_eq(shm, "0,2-3");
    json_decref(report);
}

Test(info, still_reports_when_the_job_cannot_start)
{
    struct outcome outcome = RUN(.argv = LIST(built("am-info")), .env = LIST("PMI_FD=99"));
    assert_status(outcome, 1);
    assert_contains(outcome.err, "PMI_FD=99");
    assert_contains(outcome.out, "transport shm: ");
}

Test(info, refuses_bad_usage_and_bad_settings)
{
    assert_status(RUN(.argv = LIST(built("am-info"), "--frobnicate")), 2);
    assert_status(RUN(.argv = LIST(built("am-info"), "extra")), 2);
    struct outcome outcome = RUN(.argv = LIST(built("am-info")), .env = LIST("AM_THREADS=plenty"));
    assert_status(outcome, 2);
    assert_contains(outcome.err, "AM_THREADS");
    assert_contains(RUN(.argv = LIST(built("am-info"), "--help")).out, "Usage");
    assert_contains(RUN(.argv = LIST(built("am-info"), "--version")).out, PACKAGE_VERSION);
}
