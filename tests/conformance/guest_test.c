/* The parts of promise 10 that must be watched from outside the job. */
#include "tests/conformance/launch.h"
#include "tests/support/namespaces.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

TestSuite(guest, .timeout = 600);

Test(guest, signals_binding_and_threads_stay_as_they_were)
{
    CONFORMS(.ranks = 2,
             .arguments = LIST("the_first_init_leaves_signals_binding_and_threads_alone"));
}

Test(guest, runs_with_a_tiny_read_only_dev_shm_and_little_locked_memory)
{
    need_containers();
    const char *prepare = "mount -t tmpfs -o ro,size=4k none /dev/shm && exec \"$@\"";
    CONFORMS(.launcher = LIST(CONTAINER, "sh", "-c", prepare, "sh", "prlimit", "--memlock=65536",
                              built("amrun"), "-n", "3"),
             .arguments = LIST("core"), .env = LIST("TMPDIR=/dev/shm"));
}

Test(guest, sigkill_leaves_no_file_segment_or_process)
{
    need_containers();
    /* The shell keeps the namespaces alive, and lists what is in them once told to. */
    const char *script = "mount -t tmpfs none /dev/shm && cd /dev/shm || exit\n"
                         "\"$@\" & echo launcher $!\n"
                         "until [ -e \"$0\" ]; do sleep 0.05; done\n"
                         "echo left: $(ls -A; tail -q -n +2 /proc/sysvipc/*) end";
    struct process job =
        START(.argv = LIST(CONTAINER, "sh", "-c", script, in_temp("killed"), built("amrun"), "-n",
                           "2", CONFORMANCE_RANKS, "work_until_killed"),
              .env = LIST("TMPDIR=/dev/shm", "HOME=/dev/shm"));
    cr_assert(await_output(&job, "working ") && await_output(&job, "launcher "));
    const char *output = output_so_far(&job);
    char *rest = strstr(output, "working ") + strlen("working ");
    pid_t ranks[2];
    for (int i = 0; i < 2; i++)
        ranks[i] = (pid_t)strtol(rest, &rest, 10);
    pid_t launcher = (pid_t)strtol(strstr(output, "launcher ") + strlen("launcher "), NULL, 10);
    cr_assert(launcher > 1 && ranks[0] > 1 && ranks[1] > 1, "%s", output);

    kill(launcher, SIGKILL);
    cr_assert(process_ends(ranks[0], 20) && process_ends(ranks[1], 20));
    write_temp("killed", "");
    assert_contains(finish_command(&job).out, "left: end");
}

Test(guest, another_user_cannot_share_a_jobs_memory)
{
    need(geteuid() == 0, "root, to become another user");
    struct outcome outcome =
        RUN(.argv = LIST(CONFORMANCE_RANKS, "another_user_cannot_join"), .ranks = 2, .env = SHM);
    assert_status(outcome, 0);
    assert_contains(outcome.err, "refused: ");
    assert_contains(outcome.err, "ranks must run as one user");
}
