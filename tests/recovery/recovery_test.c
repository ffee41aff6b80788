/* Jobs that outlive their dead ranks, and broken networks. */
#include "tests/hosts/hosts.h"
#include "tests/launch/launch.h"

#include <signal.h>
#include <string.h>

#define KEEP_GOING(ranks) built("amrun"), "--keep-going", "-n", ranks
#define ON_UCX "AM_TRANSPORT=shm,ucx"
#define ON_OFI "AM_TRANSPORT=shm,ofi"
#define EXAMPLE built("examples/checkpoint")

TestSuite(recovery, .timeout = 3000);

Test(recovery, on_shm)
{
    conformance_recovers(&(struct launch){.ranks = 3, .env = SHM});
    conformance_recovers(&(struct launch){.ranks = 6, .env = SHM});
}

Test(recovery, with_a_progress_thread)
{
    conformance_recovers_case(
        &(struct launch){.ranks = 4, .env = LIST(SHM_SETTINGS, "AM_THREADS=progress")},
        "a_shrink_ends_the_teams_unfinished_calls");
}

Test(recovery, on_mixed_routes)
{
    need_hosts();
    need_ucx_transport();
    conformance_recovers(&(struct launch){
        .ranks = 4, .launcher = LIST(TWO_BY_TWO), .arguments = LIST("--scale", "10")});
}

/* The line starts $ranks ranks. It runs once for each seed, behind the prefix. */
static void recover_from_random_deaths(const char *prefix, const char *line, int most_ranks,
                                       int runs)
{
    const char *script = text("for seed in $(seq %d); do ranks=$((2 + seed %% %d));"
                              "out=$(%s \"$2\" --seed $seed recovery_from_random_deaths 2>&1) ||"
                              "{ echo \"seed $seed: $out\"; exit 1; };"
                              "case $out in *FAILED*) echo \"$out\"; exit 1;; esac;"
                              "case $out in *'recovered and finished'*) printf +;; esac; done",
                              runs, most_ranks - 1, line);
    struct outcome outcome =
        RUN(.argv = LIST("sh", "-c", text("exec %s sh -c \"$0\" sh \"$@\"", prefix), script,
                         built("amrun"), CONFORMANCE_RANKS, HOSTS),
            .limit = 2900);
    assert_status(outcome, 0);
    cr_assert_eq(occurrences(outcome.out, "+"), runs);
}

Test(recovery, random_deaths_on_shm)
{
    recover_from_random_deaths("", "\"$1\" --keep-going -n $ranks", 10, repeats(20, 40, 1000));
}

/* One or two ranks to a host. Every third job connects on first use. */
static void recover_across_hosts(const char *network, int runs)
{
    need_hosts();
    recover_from_random_deaths(
        "\"$3\" up 4",
        text(
            "%s FI_PROVIDER=tcp AM_CONNECT_LIMIT=$((seed %% 3 * 32)) \"$1\" --keep-going -n $ranks "
            "\"$3\" place $((1 + seed %% 2))",
            network),
        6, runs);
}

Test(recovery, random_deaths_across_hosts)
{
    need_ucx_transport();
    recover_across_hosts(ON_UCX, repeats(0, 15, 1000));
}

struct partition {
    const char *name, *command, *setting;
    const char *error; /* of each rank that is out; NULL if they go on by themselves */
    int ranks;
    unsigned out; /* a bit for each rank */
};

static struct process start_partition(const struct partition *partition, const char *network)
{
    const char *count = text("%d", partition->ranks);
    const char *mend = "for host in $(seq 0 $((TEST_HOSTS - 1))); do \"$HOSTS\" on $host nft flush "
                       "ruleset; done";
    return START(.argv = LIST(HOSTS, "up", count, KEEP_GOING(count), HOSTS, "place", "1",
                              built("tests/recovery/partitions"), partition->name,
                              text("%u", partition->out), partition->command, mend),
                 .env = LIST("AM_TIMEOUT=2", network, "FI_PROVIDER=tcp", text("HOSTS=%s", HOSTS),
                             partition->setting));
}

/* They mostly wait for time-outs, so they run side by side. */
static void recover_from_partitions(const char *network)
{
    static const struct partition partitions[] = {
        {"all_take_part", "\"$HOSTS\" cut 0", NULL, "AM_QUORUM=no", 3, 1 << 0},
        {"all_take_part", "for j in 0 1; do for k in 2 3; do \"$HOSTS\" sever $j $k; done; done",
         NULL, "AM_QUORUM=no", 4, 1 << 2 | 1 << 3},
        {"all_take_part", "\"$HOSTS\" sever 0 1", NULL, "had to leave the job", 4, 1 << 1},
        {"all_take_part", "\"$HOSTS\" sever 2 3", NULL, "agreed to go on without it", 4, 1 << 3},
        {"one_comes_back", "\"$HOSTS\" cut 1", NULL, "had to leave the job", 3, 1 << 1},
        {"one_comes_back", "\"$HOSTS\" cut 5", "AM_CONNECT_LIMIT=0", "had to leave the job", 7,
         1 << 5},
        {"both_sides_go_on", "\"$HOSTS\" cut 1", "AM_QUORUM=no", NULL, 2, 1 << 1},
    };
    enum { COUNT = sizeof partitions / sizeof *partitions };
    need_hosts();
    struct process jobs[COUNT];
    for (int i = 0; i < COUNT; i++)
        jobs[i] = start_partition(&partitions[i], network);
    for (int i = 0; i < COUNT; i++) {
        const struct partition *partition = &partitions[i];
        struct outcome outcome = finish_command(&jobs[i]);
        int out = partition->error ? __builtin_popcount(partition->out) : 0;
        assert_status(outcome, 0);
        cr_assert(!strstr(outcome.err, "FAILED"), "%s", outcome.err);
        cr_assert_eq(occurrences(outcome.out, "survived"), partition->ranks - out, "%s",
                     outcome.out);
        cr_assert_eq(occurrences(outcome.out, out ? partition->error : "is out"), out, "%s",
                     outcome.out);
    }
}

Test(recovery, ranks_that_are_cut_off_learn_it_and_stay_out)
{
    need_ucx_transport();
    recover_from_partitions(ON_UCX);
}

#ifdef HAVE_OFI
Test(recovery, random_deaths_on_ofi)
{
    recover_across_hosts(ON_OFI, repeats(0, 4, 300));
}

Test(recovery, partitions_on_ofi)
{
    lengthy();
    recover_from_partitions(ON_OFI);
}
#endif

Test(recovery, amrun_counts_only_the_ranks_that_were_not_left_out)
{
    struct outcome outcome = RUN(.argv = LIST(KEEP_GOING("4"), "--json", EXAMPLE, "2", "1"));
    assert_status(outcome, 0);
    assert_contains(outcome.err, "2 of 4 ranks recovered and finished");
    cr_assert_eq(occurrences(outcome.out, "137"), 2, "%s", outcome.out);
    assert_status(RUN(.argv = LIST(KEEP_GOING("4"), "sh", "-c", "\"$0\" 2 1 && exit 3", EXAMPLE)),
                  3);
    assert_status(RUN(.argv = LIST(EXAMPLE, "2", "1"), .ranks = 4), 128 + SIGKILL);
    outcome = RUN(.argv = LIST(KEEP_GOING("4"), CONFORMANCE_RANKS,
                               "a_death_after_the_shrink_fails_finalize"));
    assert_status(outcome, 128 + SIGKILL);
    cr_assert_eq(occurrences(outcome.out, "survived"), 2, "%s", outcome.err);
}

static const char *answer_of(struct outcome outcome)
{
    assert_status(outcome, 0);
    assert_contains(outcome.out, "answer: ");
    return text("%.24s", strstr(outcome.out, "answer: "));
}

Test(recovery, the_example_ends_with_the_undisturbed_answer)
{
    const char *undisturbed = answer_of(RUN(.argv = LIST(EXAMPLE)));
    int resumed = 0;
    for (int seed = 1; seed <= repeats(6, 8, 200); seed++) {
        int ranks = 4 + seed % 5, kills = 1 + seed % 3;
        struct outcome outcome = RUN(.argv = LIST(EXAMPLE, text("%d", kills), text("%d", seed)),
                                     .ranks = ranks, .keep_going = true);
        cr_assert_str_eq(answer_of(outcome), undisturbed, "%s", outcome.line);
        cr_assert_eq(number_after(outcome.out, "survivors: "), ranks - kills);
        resumed += occurrences(outcome.out, "from step") - occurrences(outcome.out, "from step 0");
    }
    cr_assert(resumed > 0);
    assert_status(RUN(.argv = LIST(EXAMPLE, "2"), .ranks = 2), 2);
}

Test(recovery, the_benchmark_reports)
{
    struct outcome outcome =
        RUN(.argv = LIST(KEEP_GOING("4"), built("bench/recovery"), "--calls", "5", "--kills", "2"));
    assert_status(outcome, 0);
    cr_assert_eq(number_after(outcome.out, "survivors: "), 2);
    cr_assert(number_after(outcome.out, "recovery_longest_ms: ") > 0);
}

Test(recovery, mpirun_lets_the_survivors_finish)
{
    need_pmix();
    need_program("mpirun.openmpi");
    assert_contains(RUN(.shell = text(MPIRUN " --enable-recovery -n 4 %s 2 1", EXAMPLE)).out,
                    "survivors: 2\n");
}

/* It ends the job if its own child is killed, and announces other failures with SIGUSR1. */
Test(recovery, hydra_lets_the_survivors_finish)
{
    need_program(HYDRA);
    const char *wrapper = "trap '' USR1; \"$@\"; exit";
    struct outcome outcome = RUN(.argv = LIST(HYDRA, "-disable-auto-cleanup", "-n", "4", "sh", "-c",
                                              wrapper, "sh", EXAMPLE, "2", "1"));
    assert_contains(outcome.out, "survivors: 2\n");
}
