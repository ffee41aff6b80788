/* amrun with shell scripts as ranks: output, input, statuses, signals and binding. */
#include "tests/launch/launch.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

TestSuite(amrun, .timeout = 120);

#define AMRUN(...) LIST(built("amrun"), __VA_ARGS__)

/* For pipelines around amrun, which the script calls "$0". */
static struct outcome in_shell(const char *script)
{
    return RUN(.argv = LIST("bash", "-o", "pipefail", "-c", script, built("amrun")));
}

Test(amrun, passes_arguments_environment_and_both_streams)
{
    struct outcome outcome =
        RUN(.argv =
                AMRUN("-np", "2", "sh", "-c",
                      "echo \"$PMI_RANK/$PMI_SIZE $0|$1|$COLOUR\"; echo oops >&2", "-n", "a  b"),
            .env = LIST("COLOUR=red"));
    assert_status(outcome, 0);
    assert_contains(outcome.out, "0/2 -n|a  b|red\n");
    assert_contains(outcome.out, "1/2 -n|a  b|red\n");
    cr_assert_str_eq(outcome.err, "oops\noops\n");
}

Test(amrun, gives_input_to_rank_zero_alone)
{
    struct outcome outcome =
        RUN(.shell = "sed \"s/^/$PMI_RANK got /\"", .ranks = 3, .input = "one\ntwo\n");
    assert_status(outcome, 0);
    cr_assert_str_eq(outcome.out, "0 got one\n0 got two\n");
}

Test(amrun, keeps_lines_whole_and_in_each_ranks_order)
{
    enum { RANKS = 4, LINES = 20000 };
    struct outcome outcome =
        RUN(.shell = text("seq -f \"$PMI_RANK %%.0f end\" %d", LINES), .ranks = RANKS);
    assert_status(outcome, 0);
    long seen[RANKS] = {0};
    for (char *line = (char *)outcome.out; *line; line += strlen(" end\n")) {
        long rank = strtol(line, &line, 10);
        if (rank < 0 || rank >= RANKS || strtol(line, &line, 10) != ++seen[rank] ||
            strncmp(line, " end\n", strlen(" end\n")) != 0)
            cr_assert_fail("a line is cut or out of order before: %.40s", line);
    }
    for (int rank = 0; rank < RANKS; rank++)
        cr_assert_eq(seen[rank], LINES);
}

Test(amrun, loses_nothing_without_newlines_or_to_a_slow_reader)
{
    struct outcome outcome = in_shell("\"$0\" -n 3 head -c 3000001 /dev/zero | (sleep 0.3; wc -c)");
    assert_status(outcome, 0);
    cr_assert_str_eq(outcome.out, "9000003\n");
}

Test(amrun, keeps_the_order_of_merged_streams)
{
    struct outcome outcome =
        in_shell("\"$0\" -n 2 sh -c 'test $PMI_RANK = 1 || { echo a; echo b >&2; echo c; }' 2>&1");
    cr_assert_str_eq(outcome.out, "a\nb\nc\n");
}

Test(amrun, keeps_the_lines_that_a_rank_printed_before_it_crashed)
{
    const char *const *jobs = LIST("-n 1 \"$1\" crash | cat", "-n 2 \"$1\" crash 2>&1 | cat",
                                   "-n 2 \"$1\" crash >log; cat log");
    for (; *jobs; jobs++) {
        struct outcome outcome =
            RUN(.argv = LIST("sh", "-c", text("\"$0\" %s", *jobs), built("amrun"), joiner()),
                .directory = in_temp(""));
        assert_contains(outcome.out, "last words of 0\n");
    }
}

Test(amrun, passes_every_byte_unchanged_and_no_escapes_of_its_own)
{
    const char *sum = RUN(.shell = text("cksum <'%s'", built("amrun"))).out;
    cr_assert_str_eq(in_shell("\"$0\" -n 1 cat \"$0\" | cksum").out, sum);
    cr_assert_str_eq(in_shell("\"$0\" -n 1 --no-terminal gzip -c \"$0\" | gunzip | cksum").out,
                     sum);
    cr_assert_str_eq(in_shell("TERM=xterm \"$0\" -n 1 printenv TERM").out, "dumb\n");
    struct outcome log = in_shell(text("\"$0\" -n 2 '%s' --scale 6 2>&1", built("am-bfs")));
    assert_status(log, 0);
    cr_assert(!strpbrk(log.out, "\r\033"), "%s", log.out);
}

Test(amrun, shows_a_prompt_before_its_line_ends)
{
    struct process job = START(.shell = "printf 'Size? '; exec sleep 100", .ranks = 2);
    cr_assert(await_output(&job, "Size? "));
    cr_assert(!process_ends(job.pid, 0));
    kill(job.pid, SIGTERM);
    assert_status(finish_command(&job), 128 + SIGTERM);
}

Test(amrun, ends_when_its_reader_leaves_or_its_disk_is_full)
{
    assert_status(in_shell("\"$0\" -n 2 yes | head -n 1"), 128 + SIGPIPE);
    assert_status(in_shell("\"$0\" -n 1 sh -c 'while :; do echo y; done' | head -n 1"),
                  128 + SIGPIPE);
    struct outcome full = in_shell("\"$0\" -n 2 echo hello >/dev/full");
    assert_status(full, 1);
    assert_contains(full.err, "No space left");
}

Test(amrun, runs_with_closed_streams)
{
    assert_status(in_shell("\"$0\" -n 2 sh -c 'echo x && test -S /dev/fd/$PMI_FD' <&- >&- 2>&-"),
                  0);
}

Test(amrun, ends_the_job_with_the_status_of_the_rank_that_failed)
{
    struct outcome outcome =
        RUN(.shell = "test $PMI_RANK = 2 && exit 7; exec sleep 100", .ranks = 3);
    assert_status(outcome, 7);
    cr_assert_str_eq(outcome.err, "amrun: rank 2 exited with status 7\n");
}

Test(amrun, names_the_signal_and_kills_ranks_that_ignore_the_request_to_end)
{
    struct outcome outcome =
        RUN(.argv = AMRUN("-n", "2", "--grace", "0.1", "sh", "-c",
                          "trap '' TERM; test $PMI_RANK = 1 && kill -KILL $$; exec sleep 100"));
    assert_status(outcome, 128 + SIGKILL);
    cr_assert_str_eq(outcome.err, "amrun: rank 1 was killed by signal 9 (Killed)\n");
}

Test(amrun, keeps_going_when_asked)
{
    struct outcome outcome =
        RUN(.argv = AMRUN("-n", "3", "--keep-going", "--json", "sh", "-c",
                          "test $PMI_RANK = 1 && exit 5; sleep 0.8; echo survived"));
    assert_status(outcome, 5);
    cr_assert_eq(occurrences(outcome.out, "survived\n"), 2);
    assert_contains(outcome.out, "\"rank_status\": [\n    0,\n    5,\n    0\n  ]");
    cr_assert_str_eq(outcome.err, "amrun: rank 1 exited with status 5\n");
}

static struct process start_two_ready(const char *grace, const char *traps)
{
    struct process job = START(.argv = AMRUN("-n", "2", "--grace", grace, "sh", "-c",
                                             text("%s; echo ready $PMI_RANK; "
                                                  "while :; do sleep 0.05; done",
                                                  traps)));
    cr_assert(await_output(&job, "ready 0") && await_output(&job, "ready 1"));
    return job;
}

Test(amrun, passes_signals_on)
{
    struct process job =
        start_two_ready("50", "trap 'echo usr $PMI_RANK' USR1; trap 'echo saved; exit 0' TERM");
    kill(job.pid, SIGUSR1);
    cr_assert(await_output(&job, "usr 0") && await_output(&job, "usr 1"));
    kill(job.pid, SIGTERM);
    struct outcome outcome = finish_command(&job);
    assert_status(outcome, 0);
    cr_assert_eq(occurrences(outcome.out, "saved"), 2);
}

Test(amrun, kills_ranks_that_ignore_a_signal)
{
    struct process job = start_two_ready("0.1", "trap '' INT");
    kill(job.pid, SIGINT);
    struct outcome outcome = finish_command(&job);
    assert_status(outcome, 128 + SIGINT);
    assert_contains(outcome.err, "--grace");
}

Test(amrun, shares_a_terminal_with_its_ranks)
{
    int terminal = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    cr_assert(terminal >= 0 && grantpt(terminal) == 0 && unlockpt(terminal) == 0);
    const char *rank = "test -t 1 || exit 9; test $PMI_RANK = 1 || read -r word; "
                       "echo \"$PMI_RANK read $word\" >&2; exec sleep 100";
    const char *session = "env --default-signal setsid --ctty \"$0\" -n 2 sh -c \"$1\" "
                          "2>&1 <\"$2\" >\"$2\"; echo status $?";
    struct process job =
        START(.argv = LIST("sh", "-c", session, built("amrun"), rank, ptsname(terminal)));
    cr_assert(write(terminal, "hello\n", 6) == 6);
    cr_assert(await_output(&job, "0 read hello") && await_output(&job, "1 read \n"));
    cr_assert(write(terminal, "\003", 1) == 1);
    assert_contains(finish_command(&job).out, "status 130");
    close(terminal);
}

enum victim { NOBODY, FRONT, KEEPER };

/* Each rank leaves a child in a session of its own, out of reach of any process group. */
static void check_nothing_outlives(enum victim victim)
{
    struct process job =
        START(.shell = text("setsid sleep 100 & echo $PPID $$ $! ready $PMI_RANK; %s",
                            victim ? "wait" : ""),
              .ranks = 2);
    cr_assert(await_output(&job, "ready 0\n") && await_output(&job, "ready 1\n"));
    const char *lines = output_so_far(&job);
    if (victim)
        kill(victim == FRONT ? job.pid : (pid_t)strtol(lines, NULL, 10), SIGKILL);
    for (char *line = (char *)lines; *line; line = strchr(line, '\n') + 1) {
        for (int field = 0; field < 3; field++) {
            pid_t pid = (pid_t)strtol(line, &line, 10);
            cr_assert(pid > 0 && process_ends(pid, 30), "process %d of:\n%s", pid, lines);
        }
    }
    assert_status(finish_command(&job), victim == FRONT ? 128 + SIGKILL : victim == KEEPER);
}

Test(amrun, leaves_no_process_after_a_normal_end)
{
    check_nothing_outlives(NOBODY);
}

Test(amrun, leaves_no_process_after_sigkill)
{
    check_nothing_outlives(FRONT);
    check_nothing_outlives(KEEPER);
}

Test(amrun, spares_a_child_that_it_inherited)
{
    struct process job =
        START(.argv =
                  LIST("sh", "-c", "sleep 100 & echo $!; exec \"$0\" -n 2 true", built("amrun")));
    cr_assert(process_ends(job.pid, 30));
    pid_t child = (pid_t)strtol(output_so_far(&job), NULL, 10);
    cr_assert(child > 0 && !process_ends(child, 0));
    assert_status(finish_command(&job), 0);
}

static struct outcome speak_pmi(int ranks, const char *script)
{
    return RUN(.argv = LIST("bash", "-c",
                            text("ask() { echo \"$1\" >&$PMI_FD; read -r -u $PMI_FD answer; "
                                 "echo \"$answer\"; }; %s",
                                 script)),
               .ranks = ranks);
}

Test(amrun, serves_plain_pmi)
{
    struct outcome outcome =
        speak_pmi(2, "ask \"cmd=put kvsname=x key=k$PMI_RANK value=v$PMI_RANK\";"
                     "ask cmd=barrier_in; ask 'cmd=get kvsname=x key=k1';"
                     "ask 'cmd=get kvsname=x key=k2'");
    assert_status(outcome, 0);
    cr_assert_eq(occurrences(outcome.out, "cmd=get_result rc=0 value=v1\n"), 2);
    cr_assert_eq(occurrences(outcome.out, "cmd=get_result rc=-1"), 2);

    outcome = speak_pmi(2, "test $PMI_RANK = 0 || exit 0; ask cmd=barrier_in");
    cr_assert_str_eq(outcome.out, "cmd=barrier_out rc=-1 gone=1\n");

    assert_status(speak_pmi(2, "ask cmd=init; ask cmd=barrier_in"), 1);
    assert_status(speak_pmi(2, "ask cmd=init; ask cmd=barrier_in; ask cmd=finalize"), 0);

    outcome = speak_pmi(2, "test $PMI_RANK = 0 || ask 'cmd=abort exitcode=9'; exec sleep 100");
    assert_status(outcome, 9);
    assert_contains(outcome.err, "rank 1 aborted");
}

Test(amrun, hangs_up_on_a_malformed_request)
{
    const char *const *requests =
        LIST("nonsense", "cmd=spawn", "cmd=", text("cmd=get key=%05000d", 0));
    for (; *requests; requests++) {
        struct outcome outcome = speak_pmi(1, text("trap '' PIPE; ask '%s'", *requests));
        assert_status(outcome, 0);
        assert_contains(outcome.err, "rank 0 sent a request that amrun does not serve");
    }
}

static void assert_plan(const char *ranks, const char *policy, const char *expected)
{
    struct outcome outcome = RUN(.argv = AMRUN("-n", ranks, "--bind", policy, "--dry-run"),
                                 .env = LIST("HWLOC_SYNTHETIC=package:2 core:2 pu:2"));
    assert_status(outcome, 0);
    assert_contains(outcome.out, text("processors: %s\n", expected));
}

Test(amrun, plans_whole_cores)
{
    assert_plan("1", "share", "0-7");
    assert_plan("2", "share", "0-3 4-7");
    assert_plan("3", "share", "0-1 2-3 4-7");
    assert_plan("2", "core", "0-1 2-3");
    assert_plan("5", "share", "unbound unbound unbound unbound unbound");
    assert_plan("2", "none", "unbound unbound");
}

#define SHOW_BINDING "sed -n 's/^Cpus_allowed_list:\\s*//p' /proc/self/status"

Test(amrun, binds_as_planned_and_within_its_own_binding)
{
    const char *own = RUN(.shell = SHOW_BINDING).out;
    const char *plan = RUN(.argv = AMRUN("-n", "2", "--dry-run")).out;
    const char *bound = in_shell("\"$0\" -n 2 sh -c \"echo \\$PMI_RANK \\$(" SHOW_BINDING
                                 ")\" | sort | cut -c3- | xargs")
                            .out;
    if (!strstr(plan, "unbound"))
        assert_contains(plan, text("processors: %s", bound));
    cr_assert_str_eq(RUN(.argv = AMRUN("-n", "2", "--bind=none", "sh", "-c", SHOW_BINDING)).out,
                     text("%s%s", own, own));

    const char *last = own + strlen(own) - 1;
    while (last > own && last[-1] != '-' && last[-1] != ',')
        last--;
    const char *one = text("%ld", strtol(last, NULL, 10));
    cr_assert_str_eq(
        RUN(.argv = LIST("taskset", "-c", one, built("amrun"), "-n", "1", "sh", "-c", SHOW_BINDING))
            .out,
        last);
}

Test(amrun, lifts_the_descriptor_limit_for_itself_alone)
{
    struct outcome outcome = in_shell("ulimit -Sn 64; \"$0\" -n 40 sh -c 'ulimit -n'");
    assert_status(outcome, 0);
    cr_assert_eq(occurrences(outcome.out, "64\n"), 40);
    outcome = in_shell("ulimit -n 64; \"$0\" -n 40 echo started");
    assert_status(outcome, 1);
    assert_contains(outcome.err, "ulimit -n");
    cr_assert_str_empty(outcome.out);
}

Test(amrun, explains_bad_usage_once)
{
    static const char *const cases[][2] = {
        {"true", "how many ranks"},
        {"-n 2", "name a program"},
        {"-n 0 true", "from 1 to 16384"},
        {"-n 2x true", "not '2x'"},
        {"-n 99999999999 true", "from 1 to 16384"},
        {"-n 2 --bind socket true", "share, core or none"},
        {"-n 2 --grace nan true", "--grace takes"},
        {"-n 2 --frobnicate true", "amrun --help"},
        {"-n 4 ./no-such-program", "cannot run ./no-such-program: No such file"},
        {"-n 4 /dev/null", "Permission denied"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        struct outcome outcome = in_shell(text("\"$0\" %s", cases[i][0]));
        assert_status(outcome, 2);
        cr_assert_eq(occurrences(outcome.err, cases[i][1]), 1, "%s", outcome.err);
    }
    assert_contains(RUN(.argv = AMRUN("--help")).out, "--keep-going");
    cr_assert_str_eq(RUN(.argv = AMRUN("--version")).out, "amrun " PACKAGE_VERSION "\n");
}
