/* Runs commands with a time limit. Output goes to memory files, so no pipe can fill and block. */
#include "tests/support/support.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { MAX_WORDS = 512, DEFAULT_LIMIT = 60, PAUSE_US = 1000, GRACE_SECONDS = 3 };

double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static void list_words(const struct command *command, const char **words)
{
    int count = 0;
    if (command->ranks > 0) {
        words[count++] = built("amrun");
        words[count++] = "-n";
        words[count++] = text("%d", command->ranks);
        if (command->keep_going)
            words[count++] = "--keep-going";
    }
    const char *const *argv = command->shell ? LIST("sh", "-c", command->shell) : command->argv;
    for (; *argv; argv++) {
        cr_assert(count < MAX_WORDS - 1, "a command may have %d words", MAX_WORDS - 1);
        words[count++] = *argv;
    }
    words[count] = NULL;
}

static const char *join(const char *line, const char *const *words)
{
    for (; words && *words; words++)
        line = text("%s%s ", line, *words);
    return line;
}

static void unset_with_prefix(const char *prefix)
{
    for (char **entry = environ; *entry;) {
        if (strncmp(*entry, prefix, strlen(prefix)) == 0 && strchr(*entry, '=')) {
            unsetenv(text("%.*s", (int)strcspn(*entry, "="), *entry));
            entry = environ;
        } else {
            entry++;
        }
    }
}

static void set_environment(const char *const *env)
{
    const char *const *outer = LIST("AM_", "PMI_", "PMIX_", "SLURM_", "BXFI_");
    for (; *outer; outer++)
        unset_with_prefix(*outer);
    const char *path = getenv("LD_LIBRARY_PATH");
    setenv("LD_LIBRARY_PATH", text("%s/.libs%s%s", BUILD_DIR, path ? ":" : "", path ? path : ""),
           1);
    for (; env && *env; env++) {
        if (strchr(*env, '='))
            putenv((char *)*env);
        else
            unsetenv(*env);
    }
}

static int memory_file(const char *content)
{
    int fd = memfd_create("test", MFD_CLOEXEC);
    cr_assert(fd >= 0, "memfd_create: %s", strerror(errno));
    size_t size = strlen(content);
    cr_assert(pwrite(fd, content, size, 0) == (ssize_t)size);
    return fd;
}

/* Appending keeps the writes of several processes from overwriting each other. */
static int output_file(void)
{
    int fd = memory_file("");
    cr_assert(fcntl(fd, F_SETFL, O_APPEND) == 0);
    return fd;
}

struct process start_command(const struct command *command)
{
    const char *words[MAX_WORDS];
    list_words(command, words);
    struct process process = {.out_fd = output_file(),
                              .err_fd = output_file(),
                              .started = seconds_now(),
                              .limit = command->limit > 0 ? command->limit : DEFAULT_LIMIT,
                              .line = join(join("", command->env), words)};
    int in_fd = memory_file(command->input ? command->input : "");
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    process.pid = fork();
    cr_assert(process.pid >= 0, "fork: %s", strerror(errno));
    if (process.pid == 0) {
        setpgid(0, 0);
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        signal(SIGPIPE, SIG_DFL);
        dup2(in_fd, STDIN_FILENO);
        dup2(process.out_fd, STDOUT_FILENO);
        dup2(process.err_fd, STDERR_FILENO);
        set_environment(command->env);
        if (words[0] && (!command->directory || chdir(command->directory) == 0))
            execvp(words[0], (char *const *)words);
        perror(process.line);
        _exit(127);
    }
    setpgid(process.pid, process.pid);
    close(in_fd);
    return process;
}

/* Leaves it a zombie, so that its id cannot be reused before its group is killed. */
static bool has_ended(pid_t pid)
{
    siginfo_t info = {0};
    if (waitid(P_PID, (id_t)pid, &info, WEXITED | WNOHANG | WNOWAIT) == 0)
        return info.si_pid == pid;
    return kill(pid, 0) < 0 && errno == ESRCH;
}

bool process_ends(pid_t pid, double seconds)
{
    double deadline = seconds_now() + seconds;
    while (!has_ended(pid)) {
        if (seconds_now() > deadline)
            return false;
        usleep(PAUSE_US);
    }
    return true;
}

static double time_left(const struct process *process)
{
    return process->started + process->limit - seconds_now();
}

const char *output_so_far(const struct process *process)
{
    return read_descriptor(process->out_fd);
}

bool await_output(const struct process *process, const char *wanted)
{
    for (;;) {
        bool last_look = process_ends(process->pid, 0.01) || time_left(process) < 0;
        if (strstr(output_so_far(process), wanted))
            return true;
        if (last_look)
            return false;
    }
}

struct outcome finish_command(const struct process *process)
{
    struct outcome outcome = {.line = process->line};
    outcome.timed_out = !process_ends(process->pid, time_left(process));
    outcome.seconds = seconds_now() - process->started;
    if (outcome.timed_out) { /* a script may have things of its own to undo */
        kill(-process->pid, SIGTERM);
        process_ends(process->pid, GRACE_SECONDS);
    }
    kill(-process->pid, SIGKILL);
    int status = 0;
    waitpid(process->pid, &status, 0);
    while (waitpid(-process->pid, NULL, 0) > 0)
        continue;
    if (outcome.timed_out)
        outcome.status = -1;
    else
        outcome.status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    outcome.out = read_descriptor(process->out_fd);
    outcome.err = read_descriptor(process->err_fd);
    close(process->out_fd);
    close(process->err_fd);
    return outcome;
}

struct outcome run_command(const struct command *command)
{
    struct process process = start_command(command);
    return finish_command(&process);
}
