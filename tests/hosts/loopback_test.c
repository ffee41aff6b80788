/* The ucx transport on this host alone: over UCX's shared memory, and over TCP on loopback. */
#include "tests/conformance/launch.h"
#include "tests/support/namespaces.h"

TestSuite(ucx, .timeout = 600);

#define RANKS built("tests/hosts/ranks")
#define OVER_MEMORY "AM_TRANSPORT=ucx", "AM_UCX_DEVICES=lo"

Test(ucx, is_not_loaded_for_a_job_on_one_host)
{
    struct outcome outcome = RUN(.argv = LIST(RANKS, "guest"), .ranks = 2);
    assert_status(outcome, 0);
    cr_assert_str_eq(outcome.out, "without UCX\n");
}

Test(ucx, leaves_signals_environment_and_mmap_alone)
{
    struct outcome outcome =
        RUN(.argv = LIST(RANKS, "guest"), .ranks = 2, .env = LIST(OVER_MEMORY));
    assert_status(outcome, 0);
    cr_assert_str_eq(outcome.out, "with UCX\n");
    cr_assert_str_empty(outcome.err);
}

Test(ucx, the_users_own_variables_win)
{
    struct outcome outcome = RUN(.argv = LIST(RANKS, "guest"), .ranks = 2,
                                 .env = LIST(OVER_MEMORY, "UCX_DEBUG_SIGNO=HUP"));
    assert_status(outcome, 1);
    assert_contains(outcome.err, "took signal 1\n");
}

Test(ucx, devices_may_be_listed_loosely)
{
    assert_status(RUN(.argv = LIST(RANKS, "guest"), .ranks = 2,
                      .env = LIST("AM_TRANSPORT=ucx", "AM_UCX_DEVICES=elsewhere0, lo,")),
                  0);
}

Test(ucx, lists_of_devices_take_ranges_and_exclusions)
{
    need_containers();
    const char *script =
        "PATH=$PATH:/usr/sbin:/sbin; mount -t sysfs none /sys; ip link set lo up\n"
        "ip link add net1 up type veth peer name net12 && ip link set net12 up\n"
        "ip address add 10.9.1.1/24 dev net1; ip address add 10.9.2.1/24 dev net12\n"
        "until [ $(ip link | grep -c 'state UP') = 2 ]; do sleep 0.02; done\n"
        "for list in 'net[0-1]' 'net[2-12]' ^net1 '^net[1-12]' 'net[2-11]'; do\n"
        "    UCX_NET_DEVICES=$list \"$0\" 2>&1 | grep '^transport ucx'\n"
        "done";
    struct outcome outcome =
        RUN(.argv = LIST(CONTAINER, "unshare", "--net", "sh", "-c", script, built("am-info")));
    const char *rest = outcome.out;
    for (const char *const *line = LIST(" on net1)", " on net12)", " on net12)", " on lo)",
                                        "net[2-11] names no active device");
         *line; line++) {
        assert_contains(text("%.*s", (int)strcspn(rest, "\n"), rest), *line);
        rest += strcspn(rest, "\n") + 1;
    }
}

Test(ucx, an_unknown_device_is_refused_with_a_list_of_real_ones)
{
    struct outcome outcome = RUN(.argv = LIST(RANKS, "guest"), .ranks = 2,
                                 .env = LIST("AM_TRANSPORT=ucx", "AM_UCX_DEVICES=nowhere0"));
    assert_status(outcome, 1);
    assert_contains(outcome.err, "AM_UCX_DEVICES=nowhere0 names no active device; this host has: ");
}

Test(ucx, its_complaints_become_error_text)
{
    struct outcome outcome =
        RUN(.argv = LIST(RANKS, "guest"), .ranks = 2, .env = LIST(OVER_MEMORY, "UCX_TLS=nonsense"));
    assert_status(outcome, 1);
    assert_contains(outcome.err, "no usable transports");
    assert_contains(outcome.err, "UCX_* variables");
    cr_assert_str_empty(outcome.out);
}

Test(ucx, core_cases_pass_over_shared_memory)
{
    CONFORMS(.ranks = 2, .arguments = LIST("--scale", "20", "core"), .env = LIST(OVER_MEMORY));
}

Test(ucx, the_whole_suite_passes_over_shared_memory)
{
    heavy();
    CONFORMS(.ranks = 3, .arguments = LIST("--scale", "20", "portable"), .env = LIST(OVER_MEMORY));
}

Test(ucx, survivors_carry_on_over_shared_memory)
{
    heavy();
    conformance_survives(&(struct launch){.ranks = 3, .env = LIST(OVER_MEMORY)});
}

Test(ucx, a_stale_key_is_refused_and_touches_nothing)
{
    assert_status(RUN(.argv = LIST(RANKS, "stale_keys"), .ranks = 2, .env = LOOPBACK_TCP), 0);
    assert_status(RUN(.argv = LIST(RANKS, "stale_keys"), .ranks = 2, .env = LIST(OVER_MEMORY)), 0);
}

Test(ucx, runs_without_process_vm_readv)
{
    CONFORMS(.ranks = 2, .env = LIST(OVER_MEMORY),
             .arguments = LIST("--forbid", "process_vm", "--scale", "50", "buffers"));
}

Test(ucx, runs_with_a_tiny_dev_shm_and_little_locked_memory)
{
    need_containers();
    for (const char *const *mode = LIST("ro", "rw"); *mode; mode++)
        CONFORMS(.launcher = LIST(CONTAINER, "sh", "-c",
                                  "mount -t tmpfs -o $0,size=4k none /dev/shm && exec \"$@\"",
                                  *mode, "prlimit", "--memlock=65536", built("amrun"), "-n", "2"),
                 .arguments = LIST("--scale", "50", "random_traffic"), .env = LIST(OVER_MEMORY));
}

Test(ucx, sigkill_leaves_no_file_or_segment)
{
    need_containers();
    const char *script = "mount -t tmpfs none /dev/shm && cd /dev/shm || exit\n"
                         "\"$@\" | { read -r _ ranks; kill -KILL $ranks && echo killed; cat; }\n"
                         "echo left: $(ls -A; tail -q -n +2 /proc/sysvipc/*) end";
    struct outcome outcome = RUN(.argv = LIST(CONTAINER, "sh", "-c", script, "sh", built("amrun"),
                                              "-n", "2", CONFORMANCE_RANKS, "work_until_killed"),
                                 .env = LIST(OVER_MEMORY, "TMPDIR=/dev/shm", "HOME=/dev/shm"));
    assert_contains(outcome.out, "killed\nleft: end");
}

Test(ucx, too_few_descriptors_are_named)
{
    for (int limit = 10; limit <= 18; limit += 2) {
        struct outcome outcome =
            RUN(.argv = LIST("prlimit", text("--nofile=%d", limit), RANKS, "guest"), .ranks = 2,
                .env = LOOPBACK_TCP);
        assert_status(outcome, 1);
        assert_contains(outcome.err, "ulimit -n");
    }
}

Test(ucx, a_death_at_each_step_of_connecting_aborts_nobody)
{
    for (int turns = 1; turns <= 10; turns++) {
        struct outcome outcome =
            RUN(.argv = LIST(RANKS, "killed_while_connecting", text("%d", turns)), .ranks = 4,
                .keep_going = true, .env = LOOPBACK_TCP, .directory = in_temp(""));
        cr_assert_str_eq(outcome.out, "survived\nsurvived\nsurvived\n", "%s\n%s", outcome.line,
                         outcome.err);
    }
}

Test(ucx, a_death_while_handlers_send_aborts_nobody)
{
    for (int seed = 1; seed <= repeats(5, 10, 50); seed++) {
        struct outcome outcome =
            RUN(.argv = LIST(RANKS, "killed_while_handlers_send", text("%d", seed)), .ranks = 6,
                .keep_going = true, .env = LOOPBACK_TCP);
        cr_assert_eq(occurrences(outcome.out, "survived\n"), 5, "%s\n%s", outcome.line,
                     outcome.err);
    }
}

Test(ucx, a_large_message_over_tcp_needs_no_handshake)
{
    assert_status(
        RUN(.argv = LIST(RANKS, "streams_without_a_handshake"), .ranks = 2, .env = LOOPBACK_TCP),
        0);
}

/* The kernel lets neither read the other's memory. */
Test(ucx, ranks_in_user_namespaces_of_their_own_move_large_data)
{
    need_containers();
    for (const char *const *setting = LIST("AM_TRANSPORT", "AM_TRANSPORT=ucx"); *setting; setting++)
        assert_status(RUN(.argv = LIST("unshare", "--map-root-user", RANKS, "guest"), .ranks = 2,
                          .env = LIST(*setting, "AM_UCX_DEVICES=lo")),
                      0);
}
