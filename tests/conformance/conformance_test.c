/* The suite on one host: every rank count, transport and mode. */
#include "tests/conformance/launch.h"

TestSuite(conformance, .timeout = 600);

Test(conformance, alone_without_a_launcher)
{
    CONFORMS(.arguments = LIST("portable"));
}

Test(conformance, registering_costs_no_more_with_many_held_names)
{
    CONFORMS(.arguments = LIST("many_names"));
}

Test(conformance, a_second_thread_is_told_of_the_setting)
{
    CONFORMS(.arguments = LIST("refused_workers"));
}

Test(conformance, shm_on_1_rank)
{
    CONFORMS(.ranks = 1, .arguments = LIST("core"), .env = SHM);
}

Test(conformance, shm_on_2_ranks)
{
    CONFORMS(.ranks = 2, .arguments = LIST("--seed", "2", "portable", "patience"), .env = SHM);
}

Test(conformance, shm_on_3_ranks)
{
    CONFORMS(.ranks = 3, .arguments = LIST("--seed", "3", "portable"), .env = SHM);
}

Test(conformance, shm_on_8_ranks)
{
    CONFORMS(.ranks = 8, .arguments = LIST("--seed", "8", "portable"), .env = SHM);
}

Test(conformance, shm_on_40_ranks)
{
    heavy();
    CONFORMS(.ranks = 40, .arguments = LIST("--scale", "4", "core"), .env = SHM);
}

Test(conformance, shm_without_process_vm_readv_or_membarrier)
{
    CONFORMS(.ranks = 3, .env = SHM,
             .arguments = LIST("--forbid", "process_vm", "--forbid", "membarrier", "core",
                               "buffers", "progress", "events"));
}

Test(conformance, shm_on_endpoints)
{
    CONFORMS(.ranks = 2, .arguments = LIST("--endpoints", "2", "portable"), .env = SHM);
}

Test(conformance, shm_in_shared_mode)
{
    /* Here a poll also reports what ran in earlier calls, since those may be another thread's. */
    CONFORMS(.ranks = 2, .arguments = LIST("portable", "-wait_returns_zero_after_its_time"),
             .env = LIST(SHM_SETTINGS, "AM_THREADS=shared"));
}

Test(conformance, random_traffic_with_more_seeds)
{
    for (int seed = 10; seed < repeats(16, 22, 40); seed++)
        CONFORMS(.ranks = 2 + seed % 5, .env = SHM,
                 .arguments = LIST("--seed", text("%d", seed), "random_traffic",
                                   "random_traffic_in_tight_buffers", "strided"));
}

Test(conformance, a_flood_from_7_ranks_fits_in_64_mib)
{
    CONFORMS(.ranks = 8, .arguments = LIST("budget"), .env = SHM);
}

Test(conformance, one_message_beyond_4_gib)
{
    heavy();
    CONFORMS(.ranks = 2, .arguments = LIST("huge"), .env = SHM);
}

Test(conformance, survivors_of_a_death_on_2_ranks)
{
    conformance_survives(&(struct launch){.ranks = 2, .env = SHM});
}

Test(conformance, survivors_of_a_death_on_5_ranks)
{
    conformance_survives(
        &(struct launch){.ranks = 5, .arguments = LIST("--seed", "5"), .env = SHM});
}

Test(conformance, survivors_wait_for_one_that_computes)
{
    const char *name = "finalize_waits_for_a_survivor_that_computes";
    conformance_survives_case(&(struct launch){.ranks = 3, .env = SHM}, name);
    need_ucx_transport();
    conformance_survives_case(&(struct launch){.ranks = 3, .env = LOOPBACK_TCP}, name);
}

Test(conformance, survivors_that_connect_on_first_use_lose_nothing)
{
    need_ucx_transport();
    conformance_survives_case(
        &(struct launch){.ranks = 7, .env = LIST(LOOPBACK_TCP_SETTINGS, "AM_CONNECT_LIMIT=0")},
        "all_that_survivors_send_runs_before_they_finalize");
}

Test(conformance, small_messages_cause_no_system_call_or_allocation)
{
    enum { CANNOT_COUNT = 77 };
    struct outcome outcome =
        RUN(.argv = LIST(built("tests/conformance/fast_path")), .ranks = 2, .env = SHM);
    need(outcome.status != CANNOT_COUNT, "seccomp's user notifications (Linux 5.5)");
    assert_status(outcome, 0);
}

Test(conformance, ucx_on_2_ranks)
{
    need_ucx_transport();
    CONFORMS(.ranks = 2, .env = LOOPBACK_TCP,
             .arguments = LIST("the_first_init_leaves_signals_binding_and_threads_alone"));
    CONFORMS(.ranks = 2, .arguments = LIST("--scale", "2", "portable"), .env = LOOPBACK_TCP);
}

Test(conformance, ucx_on_1_3_and_8_ranks)
{
    need_ucx_transport();
    CONFORMS(.ranks = 1, .arguments = LIST("--scale", "4", "core"), .env = LOOPBACK_TCP);
    CONFORMS(.ranks = 3, .arguments = LIST("--scale", "4", "core"), .env = LOOPBACK_TCP);
    CONFORMS(.ranks = 8, .arguments = LIST("--scale", "4", "core"), .env = LOOPBACK_TCP);
}
