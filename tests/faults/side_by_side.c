#include "tests/faults/side_by_side.h"

#include <stdio.h>
#include <unistd.h>

enum { AT_ONCE = 6, ENOUGH_FAULTS = 20 };

static bool is_over(const struct process *process)
{
    return process_ends(process->pid, 0) || seconds_now() > process->started + process->limit;
}

void run_side_by_side(int count, job_start_t *start, job_check_t *check, void *user)
{
    struct {
        struct process process;
        int index;
    } jobs[AT_ONCE];
    int started = 0, running = 0, faults = 0;
    while (running > 0 || (started < count && faults < ENOUGH_FAULTS)) {
        for (; running < AT_ONCE && started < count && faults < ENOUGH_FAULTS; running++) {
            jobs[running].index = started;
            jobs[running].process = start(started++, user);
        }
        usleep(1000);
        for (int i = running - 1; i >= 0; i--) {
            if (!is_over(&jobs[i].process))
                continue;
            struct outcome outcome = finish_command(&jobs[i].process);
            const char *fault = check(jobs[i].index, outcome, user);
            if (fault)
                fprintf(stderr, "%s\n$ %s\n%s%s\n", fault, outcome.line, outcome.out, outcome.err);
            faults += fault != NULL;
            jobs[i] = jobs[--running];
        }
    }
    cr_assert_eq(faults, 0, "%d of the first %d jobs went wrong", faults, started);
}
