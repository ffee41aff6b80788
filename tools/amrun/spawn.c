#include "tools/amrun/spawn.h"

#include "tools/amrun/binding.h"
#include "tools/amrun/map.h"
#include "tools/amrun/must.h"
#include "tools/amrun/output.h"
#include "tools/amrun/server.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

enum { SPARE_DESCRIPTORS = 24 };

static struct {
    char **command;
    sigset_t signal_mask;
    struct rlimit descriptors;
    int pmi_fd; /* a low number, equal in every rank, that shells and select() can use */
    int no_input;
} launch;

static bool is_from_outer_launcher(const char *entry)
{
    static const char *const prefixes[] = {"PMI_", "PMIX_", "OMPI_COMM_WORLD_", "MPI_LOCAL"};
    for (size_t i = 0; i < sizeof prefixes / sizeof *prefixes; i++)
        if (strncmp(entry, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    return false;
}

static void forget_outer_launcher(void)
{
    char **kept = environ;
    for (char **entry = environ; *entry; entry++)
        if (!is_from_outer_launcher(*entry))
            *kept++ = *entry;
    *kept = NULL;
}

static void set_number(const char *variable, int number)
{
    char text[16];
    snprintf(text, sizeof text, "%d", number);
    must(setenv(variable, text, 1), "set a rank's environment");
}

static void make_room_for(int ranks, int descriptors_each)
{
    must(getrlimit(RLIMIT_NOFILE, &launch.descriptors), "read the descriptor limit");
    rlim_t most = launch.descriptors.rlim_max;
    int needed = ranks * descriptors_each + SPARE_DESCRIPTORS;
    if ((rlim_t)needed > most)
        errx(EXIT_RUN_FAILED,
             "%d ranks need %d descriptors, but the limit is %lu; raise it with 'ulimit -n'", ranks,
             needed, (unsigned long)most);
    must(setrlimit(RLIMIT_NOFILE, &(struct rlimit){most, most}), "raise the descriptor limit");
}

void spawn_prepare(const struct options *options, const sigset_t *signal_mask)
{
    launch.command = options->command;
    launch.signal_mask = *signal_mask;
    launch.no_input = must(open("/dev/null", O_RDONLY | O_CLOEXEC), "open /dev/null");
    launch.pmi_fd = launch.no_input; /* which a rank no longer needs by then */
    make_room_for(options->ranks, 1 + output_prepare(options->ranks, !options->no_terminal));
    forget_outer_launcher();
    set_number("PMI_FD", launch.pmi_fd);
    set_number("PMI_SIZE", options->ranks);
}

/* Returns only on failure, with errno set. */
static void become_rank(int rank, pid_t keeper, int connection, const int streams[2])
{
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != keeper ||
        (rank > 0 && dup2(launch.no_input, STDIN_FILENO) < 0) ||
        dup2(streams[0], STDOUT_FILENO) < 0 || dup2(streams[1], STDERR_FILENO) < 0 ||
        dup2(connection, launch.pmi_fd) < 0 || setrlimit(RLIMIT_NOFILE, &launch.descriptors) < 0)
        return;
    binding_apply(rank);
    set_number("PMI_RANK", rank);
    if (map_host(rank))
        must(setenv("AMRUN_HOST", map_host(rank), 1), "set a rank's environment");
    sigprocmask(SIG_SETMASK, &launch.signal_mask, NULL);
    execvp(launch.command[0], launch.command);
}

/* The pipe closes unwritten when the program starts. */
static void await_exec(int report)
{
    int failure;
    if (read(report, &failure, sizeof failure) != sizeof failure)
        return;
    const char *program = launch.command[0];
    if (failure == ENOENT && !strchr(program, '/') && access(program, X_OK) == 0)
        errx(EXIT_BAD_INPUT, "cannot run %s: it is not on PATH; write ./%s", program, program);
    errx(EXIT_BAD_INPUT, "cannot run %s: %s", program, strerror(failure));
}

pid_t spawn_rank(int rank)
{
    int streams[2];
    int report[2] = {-1, -1};
    bool on_pseudo_terminal = output_open(rank, streams);
    int connection = server_connect(rank);
    if (rank == 0)
        must(pipe2(report, O_CLOEXEC), "open a pipe");
    pid_t keeper = getpid();
    pid_t pid = fork();
    if (pid < 0)
        err(EXIT_RUN_FAILED, "cannot start rank %d (see 'ulimit -u')", rank);
    if (pid == 0) {
        if (on_pseudo_terminal) /* so that no colours or cursor movements reach the file */
            must(setenv("TERM", "dumb", 1), "set a rank's environment");
        become_rank(rank, keeper, connection, streams);
        int failure = errno;
        if (rank > 0 || write(report[1], &failure, sizeof failure) < 0)
            warn("cannot run %s", launch.command[0]);
        _exit(EXIT_BAD_INPUT);
    }
    output_set_writer(rank, pid);
    close(connection);
    close(streams[0]);
    close(streams[1]);
    if (rank == 0) {
        close(report[1]);
        await_exec(report[0]);
        close(report[0]);
    }
    return pid;
}
