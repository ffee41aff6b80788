/*
 * amrun is two processes, so that either can clean up if the other is killed. This one, which the
 * user sees, relays signals and the exit status. Its child, the keeper, is the ranks' parent.
 * All stay in one process group, so a terminal's input and job control work as for any command.
 */
#include "tools/amrun/binding.h"
#include "tools/amrun/children.h"
#include "tools/amrun/keeper.h"
#include "tools/amrun/must.h"

#include <fcntl.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static int print_plan(const struct options *options)
{
    binding_plan(options->bind, options->ranks);
    json_t *processors = json_array();
    for (int rank = 0; rank < options->ranks; rank++)
        json_array_append_new(processors, binding_describe(rank));
    return report_print(json_pack("{si so}", "ranks", options->ranks, "processors", processors),
                        options->json);
}

/* Otherwise a socket or pipe could take a standard stream's number. */
static void fill_closed_streams(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0)
            must(open("/dev/null", O_RDWR), "open /dev/null");
}

static bool is_ignored(int number)
{
    struct sigaction action;
    return sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN;
}

/* Returns the keeper's wait status. */
static int relay_signals(pid_t keeper, const sigset_t *signals, int control_pipe, bool *had_ctrl_c)
{
    int wait_status = 0;
    while (waitpid(keeper, &wait_status, WNOHANG) == 0) {
        siginfo_t info;
        int number = sigwaitinfo(signals, &info);
        if (number < 0 || number == SIGCHLD || number == SIGPIPE)
            continue;
        bool typed = info.si_code == SI_KERNEL && (number == SIGINT || number == SIGQUIT);
        if ((typed || number == SIGHUP) && is_ignored(number))
            continue; /* a background job, or nohup */
        *had_ctrl_c |= typed && number == SIGINT;
        struct signal_note note = {number, typed};
        if (write(control_pipe, &note, sizeof note) < 0)
            continue; /* the keeper has just ended */
    }
    return wait_status;
}

static void die_of_interrupt(void)
{
    sigset_t none;
    sigemptyset(&none);
    raise(SIGINT);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

int main(int argc, char **argv)
{
    static const int handled[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM,
                                  SIGUSR1, SIGUSR2, SIGCHLD, SIGPIPE};
    static struct options options;
    options = options_parse(argc, argv);
    if (options.dry_run)
        return print_plan(&options);
    fill_closed_streams();

    sigset_t signals;
    sigset_t inherited_mask;
    sigemptyset(&signals);
    for (size_t i = 0; i < sizeof handled / sizeof *handled; i++)
        sigaddset(&signals, handled[i]);
    sigprocmask(SIG_BLOCK, &signals, &inherited_mask);
    signal(SIGCHLD, SIG_DFL);

    /* After 'server & exec amrun', not every child of ours would be the job's. */
    bool owns_children = !children_exist() && prctl(PR_SET_CHILD_SUBREAPER, 1) == 0;
    int control_pipe[2];
    must(pipe2(control_pipe, O_CLOEXEC), "open a pipe");
    pid_t keeper = must(fork(), "start a process");
    if (keeper == 0) {
        close(control_pipe[1]);
        return keeper_run(&options, &inherited_mask, control_pipe[0]);
    }
    close(control_pipe[0]);

    bool had_ctrl_c = false;
    int wait_status = relay_signals(keeper, &signals, control_pipe[1], &had_ctrl_c);
    if (owns_children)
        children_kill_all();
    if (WIFSIGNALED(wait_status))
        errx(EXIT_RUN_FAILED, "the ranks' parent was killed by signal %d (%s)",
             WTERMSIG(wait_status), strsignal(WTERMSIG(wait_status)));
    if (had_ctrl_c && WEXITSTATUS(wait_status) != 0)
        die_of_interrupt(); /* a shell leaves its loop only for that */
    return WEXITSTATUS(wait_status);
}
