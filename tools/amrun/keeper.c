#include "tools/amrun/keeper.h"

#include "base/clock.h"
#include "tools/amrun/binding.h"
#include "tools/amrun/children.h"
#include "tools/amrun/must.h"
#include "tools/amrun/output.h"
#include "tools/amrun/server.h"
#include "tools/amrun/spawn.h"

#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    /* Ranks often fail together, and the one that explains why need not be the first. */
    SETTLE_MS = 500,
    ABORT_SETTLE_MS = 20, /* to hear of a crash that the aborting rank was quicker to notice */
    LINGER_MS = 1000,     /* for a rank's own children, such as a filter on its output */
    DRAIN_CHECK_MS = 100,
    SIGNAL_STATUS_BASE = 128,
    NOBODY = -1
};

/* Each phase but the first ends at job.deadline_ns. */
enum phase { RUNNING, SETTLING, ENDING, KILLED, LINGERING, OVER };

struct rank {
    pid_t pid; /* 0 once it has ended */
    int status;
    int left_running; /* when it ended */
};

static struct {
    const struct options *options;
    struct rank *ranks;
    int running;
    int control_pipe;
    enum phase phase;
    uint64_t deadline_ns;
    int interruption; /* the signal that asked amrun to end */
    int status;
    bool blames_signal, aborted;
    int deserter;      /* the first rank that exited with 0 without finalizing, or NOBODY */
    char verdict[160]; /* printed last, below the ranks' own explanations */
} job;

static void enter(enum phase phase, double milliseconds)
{
    job.phase = phase;
    job.deadline_ns = now_ns() + (uint64_t)(milliseconds * (double)NS_PER_MS);
}

static void signal_ranks(int number)
{
    for (int rank = 0; rank < job.options->ranks; rank++)
        if (job.ranks[rank].pid > 0)
            kill(job.ranks[rank].pid, number);
}

static void begin_ending(void)
{
    signal_ranks(SIGCONT); /* a stopped rank could not act on the request */
    enter(ENDING, job.options->grace_seconds * 1000);
}

static void blame(int rank, int status, bool by_signal, const char *how)
{
    if ((job.aborted || job.deserter != NOBODY) && job.phase > SETTLING)
        return; /* we ended it ourselves */
    if (job.options->keep_going && job.phase == RUNNING)
        warnx("rank %d %s", rank, how);
    /* A rank that is killed can be noticed by its peers, who then fail, before we hear of it. */
    bool likelier_cause =
        by_signal && !job.blames_signal && job.phase <= SETTLING && now_ns() < job.deadline_ns;
    if ((job.status != 0 || job.aborted) && !likelier_cause)
        return;
    job.status = status;
    job.blames_signal = by_signal;
    if (!job.options->keep_going || job.phase != RUNNING)
        snprintf(job.verdict, sizeof job.verdict, "rank %d %s", rank, how);
    if (job.phase == RUNNING)
        enter(job.options->keep_going ? RUNNING : SETTLING, SETTLE_MS);
}

static void note_abort(int rank, int status)
{
    char how[64];
    snprintf(how, sizeof how, "aborted the job with status %d", status);
    if (status != 0)
        blame(rank, status & 0xff ? status & 0xff : EXIT_RUN_FAILED, false, how);
    if (job.phase <= SETTLING && !job.aborted)
        enter(SETTLING, ABORT_SETTLE_MS);
    job.aborted = true;
}

static void name_deserter(int rank)
{
    warnx("rank %d exited with status 0 without calling am_finalize or MPI_Finalize", rank);
}

/* Its peers could wait for it for ever. If one of them fails, the job gets that one's status. */
static void note_desertion(int rank)
{
    bool keep_going = job.options->keep_going;
    if (job.phase > SETTLING || job.aborted || (job.blames_signal && !keep_going))
        return;
    if (job.deserter == NOBODY)
        job.deserter = rank;
    if (keep_going)
        name_deserter(rank);
    else if (job.phase == RUNNING)
        enter(SETTLING, SETTLE_MS);
}

static void note_end(int rank, int wait_status)
{
    bool by_signal = WIFSIGNALED(wait_status);
    int status = by_signal ? SIGNAL_STATUS_BASE + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
    job.running--;
    job.ranks[rank] = (struct rank){.status = status, .left_running = job.running};
    server_rank_gone(rank);
    output_set_writer(rank, 0);
    char how[96];
    if (by_signal)
        snprintf(how, sizeof how, "was killed by signal %d (%s)%s", WTERMSIG(wait_status),
                 strsignal(WTERMSIG(wait_status)), WCOREDUMP(wait_status) ? ", core dumped" : "");
    else
        snprintf(how, sizeof how, "exited with status %d", status);
    if (status != 0)
        blame(rank, status, by_signal, how);
    else if (server_awaits_finalize(rank))
        note_desertion(rank);
}

static bool reap(pid_t which)
{
    int wait_status;
    pid_t pid = waitpid(which, &wait_status, WNOHANG);
    for (int rank = 0; pid > 0 && rank < job.options->ranks; rank++)
        if (job.ranks[rank].pid == pid)
            note_end(rank, wait_status);
    return pid > 0;
}

static void reap_children(int child_signals)
{
    /* Signals merge, but the one that remains names the child that ended first. */
    struct signalfd_siginfo first;
    if (read(child_signals, &first, sizeof first) == sizeof first)
        reap((pid_t)first.ssi_pid);
    while (reap(-1))
        continue;
    if (job.running > 0)
        return;
    if (!children_exist())
        enter(OVER, 0);
    else if (job.phase < LINGERING)
        enter(LINGERING, job.phase == KILLED ? 0 : LINGER_MS);
}

static void read_control_pipe(void)
{
    struct signal_note note;
    if (read(job.control_pipe, &note, sizeof note) != sizeof note) {
        signal_ranks(SIGKILL);
        children_kill_all();
        _exit(EXIT_RUN_FAILED);
    }
    if (!note.ranks_have_it)
        signal_ranks(note.number);
    if (note.number == SIGUSR1 || note.number == SIGUSR2)
        return;
    job.interruption = note.number;
    if (job.phase <= SETTLING)
        begin_ending();
}

static void pass_deadline(void)
{
    if (job.phase == SETTLING) {
        signal_ranks(SIGTERM);
        begin_ending();
    } else if (job.phase == ENDING) {
        if (job.status == 0 && job.interruption) {
            job.status = SIGNAL_STATUS_BASE + job.interruption;
            snprintf(job.verdict, sizeof job.verdict,
                     "killed the ranks that still ran %g s after signal %d (%s); see --grace",
                     job.options->grace_seconds, job.interruption, strsignal(job.interruption));
        }
        signal_ranks(SIGKILL);
        enter(KILLED, 0);
    } else {
        enter(OVER, 0);
    }
}

static int milliseconds_left(void)
{
    if (job.phase == RUNNING || job.phase == KILLED)
        return -1;
    uint64_t now = now_ns();
    return now >= job.deadline_ns ? 0 : (int)((job.deadline_ns - now) / NS_PER_MS) + 1;
}

static void supervise(int child_signals, int requests)
{
    while (job.phase != OVER) {
        struct pollfd watched[] = {
            {job.control_pipe, POLLIN, 0}, {child_signals, POLLIN, 0}, {requests, POLLIN, 0}};
        poll(watched, 3, milliseconds_left());
        if (watched[0].revents)
            read_control_pipe();
        if (watched[2].revents)
            server_serve();
        if (watched[1].revents)
            reap_children(child_signals);
        if (milliseconds_left() == 0)
            pass_deadline();
    }
}

/* Waits for as long as the reader takes, unless amrun has been asked to end. */
static void drain_output(void)
{
    uint64_t patience_ns = LINGER_MS * NS_PER_MS;
    while (!output_finish(DRAIN_CHECK_MS)) {
        if (poll(&(struct pollfd){job.control_pipe, POLLIN, 0}, 1, 0) > 0)
            read_control_pipe();
        if (job.interruption && (patience_ns -= DRAIN_CHECK_MS * NS_PER_MS) == 0)
            _exit(SIGNAL_STATUS_BASE + job.interruption);
    }
}

/* Once ranks have recovered from the loss of others, only they count. */
static void judge_survivors(void)
{
    int survivors = 0, deserter = NOBODY;
    const struct rank *first_failure = NULL;
    for (int rank = 0; rank < job.options->ranks; rank++) {
        const struct rank *ended = &job.ranks[rank];
        if (server_is_outlived(rank))
            continue;
        survivors++;
        if (ended->status && (!first_failure || ended->left_running > first_failure->left_running))
            first_failure = ended;
        if (!ended->status && server_awaits_finalize(rank))
            deserter = rank;
    }
    if (survivors == 0 || survivors == job.options->ranks || job.aborted || job.interruption)
        return;
    job.status = first_failure ? first_failure->status : 0;
    job.deserter = deserter;
    if (!first_failure && deserter == NOBODY)
        snprintf(job.verdict, sizeof job.verdict, "%d of %d ranks recovered and finished",
                 survivors, job.options->ranks);
}

static int conclude(void)
{
    if (job.deserter != NOBODY && !job.options->keep_going)
        name_deserter(job.deserter);
    if (job.verdict[0])
        warnx("%s", job.verdict);
    if (output_was_lost() || (job.status == 0 && job.deserter != NOBODY))
        job.status = EXIT_RUN_FAILED;
    if (!job.options->json)
        return job.status;
    json_t *statuses = json_array();
    for (int rank = 0; rank < job.options->ranks; rank++)
        json_array_append_new(statuses, json_integer(job.ranks[rank].status));
    int printed = report_print(json_pack("{si si so}", "ranks", job.options->ranks, "status",
                                         job.status, "rank_status", statuses),
                               true);
    return job.status ? job.status : printed;
}

int keeper_run(const struct options *options, const sigset_t *rank_signal_mask, int control_pipe)
{
    prctl(PR_SET_NAME, "am-keeper"); /* so that 'killall -9 amrun' leaves it to clean up */
    must(prctl(PR_SET_CHILD_SUBREAPER, 1), "adopt orphans");
    job.options = options;
    job.control_pipe = control_pipe;
    job.deserter = NOBODY;
    job.ranks = must_allocate((size_t)options->ranks, sizeof *job.ranks);

    sigset_t child;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    int child_signals = must(signalfd(-1, &child, SFD_CLOEXEC | SFD_NONBLOCK), "watch signals");
    int requests = server_prepare(options->ranks, note_abort);
    spawn_prepare(options, rank_signal_mask);
    binding_plan(options->bind, options->ranks);
    for (; job.running < options->ranks; job.running++)
        job.ranks[job.running].pid = spawn_rank(job.running);
    output_start();

    supervise(child_signals, requests);
    children_kill_all();
    if (options->keep_going)
        judge_survivors();
    server_close();
    drain_output();
    return conclude();
}
