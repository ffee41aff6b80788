/* Sharing a host: with other users, other jobs, too few cores and a sandbox. */
#include "tests/conformance/launch.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

TestSuite(host, .timeout = 300);

#define TENANT built("tests/faults/tenant")
enum { OWNER = 65533, STRANGER = 65534, DESCRIPTORS = 64, NO_USER = 255 };

/* How many of the rank's memory files that user can open, by the way that its peers use. */
static int memory_files_open_to(uid_t user, pid_t rank)
{
    pid_t child = fork();
    cr_assert(child >= 0);
    if (child == 0) {
        if (setgid(user) != 0 || setuid(user) != 0)
            _exit(NO_USER);
        int count = 0;
        for (int fd = STDERR_FILENO + 1; fd < DESCRIPTORS; fd++) {
            char path[64];
            snprintf(path, sizeof path, "/proc/%d/fd/%d", rank, fd);
            count += fcntl(open(path, O_RDONLY | O_NONBLOCK), F_GET_SEALS) >= 0;
        }
        _exit(count);
    }
    int status;
    cr_assert(waitpid(child, &status, 0) == child && WIFEXITED(status));
    return WEXITSTATUS(status);
}

Test(host, another_user_cannot_open_a_jobs_memory)
{
    need(geteuid() == 0, "root, to become other users");
    cr_assert(chmod(in_temp(""), 0711) == 0);
    struct process job = START(.argv = LIST(TENANT, "serve_as", text("%d", OWNER)), .ranks = 2,
                               .directory = in_temp(""));
    cr_assert(await_output(&job, "serving "));
    pid_t rank = (pid_t)strtol(output_so_far(&job) + strlen("serving "), NULL, 10);
    cr_assert_eq(memory_files_open_to(OWNER, rank), 3); /* rings, guards and allocations */
    cr_assert_eq(memory_files_open_to(STRANGER, rank), 0);
    write_temp("done", "");
    assert_status(finish_command(&job), 0);
}

Test(host, two_jobs_never_mix)
{
    struct process jobs[] = {
        START(.argv = LIST(TENANT, "run_beside", "a", "b"), .ranks = 3, .directory = in_temp("")),
        START(.argv = LIST(TENANT, "run_beside", "b", "a"), .ranks = 3, .directory = in_temp(""))};
    assert_status(finish_command(&jobs[0]), 0);
    assert_status(finish_command(&jobs[1]), 0);
}

Test(host, ranks_on_one_core_give_way_in_a_barrier)
{
    assert_status(
        RUN(.argv = LIST(built("amrun"), "-n", "4", "--bind", "none", TENANT, "share_one_core"),
            .limit = 240),
        0);
}

Test(host, membarrier_may_be_forbidden_after_start_up)
{
    assert_status(RUN(.argv = LIST(TENANT, "forbid_membarrier_late"), .ranks = 2), 0);
}
