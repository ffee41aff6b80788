/* am-tune --place and amrun --map, on real traces and on links written here. Nothing is timed. */
#include "tests/apps/apps.h"
#include "tests/conformance/launch.h"
#include "tests/launch/launch.h"
#include "tests/trace/forged.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

TestSuite(placement, .timeout = 300);

enum { MOST_HOSTS = 9, MOST_RANKS = 36 };
/* Bytes a second. So slow that the time which a traced rank computes is lost beside the links'. */
#define BANDWIDTH 1.0
/* Traces of 8 ranks in blocks on four hosts, whose links of 400 Mbit/s were measured. */
#define STORED(name) in_source("tests/placement/data/" name)

struct network {
    int hosts;
    int slots[MOST_HOSTS];
    int slowdown[MOST_HOSTS][MOST_HOSTS]; /* from the lower host; 0 is 1, and -1 is not measured */
    const char *first_name;               /* in place of host0, as JSON */
    bool computes_slowly[MOST_HOSTS];
};

static const char *links_file(const struct network *network)
{
    const char *hosts = "", *links = "";
    for (int a = 0; a < network->hosts; a++) {
        const char *name = a || !network->first_name ? text("host%d", a) : network->first_name;
        hosts =
            text("%s%s{\"name\": \"%s\", \"ranks\": %d, \"flops\": %g, \"cpu_share\": 1}", hosts,
                 a ? "," : "", name, network->slots[a], network->computes_slowly[a] ? 1e8 : 1e9);
        for (int b = a + 1; b < network->hosts; b++) {
            int slowdown = network->slowdown[a][b];
            if (slowdown >= 0)
                links = text("%s%s{\"from\": %d, \"to\": %d, \"latency\": 1e-6, \"bandwidth\": %g}",
                             links, *links ? "," : "", a, b, BANDWIDTH / (slowdown ? slowdown : 1));
        }
    }
    return write_temp("links.json", text("{\"format\": \"libam links\", \"version\": 1, "
                                         "\"hosts\": [%s], \"links\": [%s]}",
                                         hosts, links));
}

static const char *trace_of(int ranks, const char *const *argv)
{
    static int traces;
    const char *directory = in_temp(text("trace%d", traces++));
    assert_status(RUN(.argv = argv, .ranks = ranks, .env = LIST(text("AM_TRACE=%s", directory))),
                  0);
    return directory;
}

/* Ranks of one parity exchange everything with each other, and nothing with the rest. */
static const char *trace_of_two_groups(int ranks)
{
    return trace_of(ranks, LIST(built("examples/transpose"), "--repeat", "1", "--from",
                                text("2x1x%d", ranks / 2), "--to", text("2x%dx1", ranks / 2)));
}

static struct outcome try_to_place(const char *trace, const char *option, const char *value)
{
    struct outcome outcome = RUN(.argv = LIST(built("am-tune"), "--place", "--json", "--trace",
                                              trace, "--output", in_temp("job"), option, value));
    need(!strstr(outcome.err, "needs Scotch"), "Scotch (libscotch-dev)");
    return outcome;
}

/* Stores each rank's host, after checking that the three files agree and that no slot is shared. */
static json_t *place(const char *trace, const struct network *network, int *host_of)
{
    json_t *results = results_of(try_to_place(trace, "--links", links_file(network)));
    json_t *entries = json_object_get(json_load_file(in_temp("job.map"), 0, NULL), "ranks");
    cr_assert_eq((double)json_array_size(entries), result_number(results, "ranks"));
    bool taken[MOST_HOSTS][MOST_RANKS] = {0};
    const char *hosts = "", *rankfile = "";
    for (size_t rank = 0; rank < json_array_size(entries); rank++) {
        const char *name;
        int slot;
        cr_assert_eq(
            json_unpack(json_array_get(entries, rank), "{ss si}", "host", &name, "slot", &slot), 0);
        int host = host_of[rank] = name[strlen("host")] - '0';
        cr_assert(slot >= 0 && slot < network->slots[host] && !taken[host][slot]);
        taken[host][slot] = true;
        hosts = text("%s%s\n", hosts, name);
        rankfile = text("%srank %zu=%s slot=%d\n", rankfile, rank, name, slot);
    }
    cr_assert_str_eq(read_file(in_temp("job.hosts")), hosts);
    cr_assert_str_eq(read_file(in_temp("job.rankfile")), rankfile);
    return results;
}

static const char *verdict_of(const json_t *results)
{
    const char *verdict = json_string_value(json_object_get(results, "map"));
    cr_assert_not_null(verdict);
    return verdict;
}

/* The files are written all the same, and leave the ranks in blocks of that many. */
static void assert_withheld(const json_t *results, const char *reason, const char *host, int block)
{
    const char *expected = "";
    for (int rank = 0; rank < (int)result_number(results, "ranks"); rank++)
        expected =
            text("%srank %d=%s%d slot=%d\n", expected, rank, host, rank / block, rank % block);
    cr_assert_str_eq(read_file(in_temp("job.rankfile")), expected);
    assert_contains(verdict_of(results), text("withheld: %s", reason));
}

static json_t *place_stored(const char *trace, const char *room)
{
    return results_of(try_to_place(trace, text("--links=%s", STORED("links.json")),
                                   text("--ranks-per-host=%s", room)));
}

static const char *forged_ring(int ranks_per_host)
{
    forge_trace(in_temp("ring"), (struct forgery){8, ranks_per_host, .laps = 10});
    return in_temp("ring");
}

/* Of the 72 pairs of neighbours, round-robin parts all, blocks part 48, and the best cut 36. */
Test(placement, cuts_a_torus_nearly_at_best)
{
    const char *trace = trace_of(36, LIST(built("bench/halo"), "--repeat", "1"));
    int host_of[MOST_RANKS] = {0}, crossing = 0;
    json_t *results =
        place(trace, &(struct network){.hosts = 9, .slots = {4, 4, 4, 4, 4, 4, 4, 4, 4}}, host_of);
    for (int rank = 0; rank < 36; rank++) {
        crossing += host_of[rank] != host_of[(rank + 6) % 36];
        crossing += host_of[rank] != host_of[rank - rank % 6 + (rank + 1) % 6];
    }
    cr_assert_leq(crossing, 42);
    cr_assert_eq((int)(result_number(results, "mapped_bytes_between_hosts") / (2 * 65536)),
                 crossing);
}

Test(placement, keeps_each_group_in_one_rack)
{
    struct network racks = {.hosts = 4, .slots = {2, 2, 2, 2}};
    racks.slowdown[0][1] = racks.slowdown[0][2] = racks.slowdown[1][3] = racks.slowdown[2][3] = 10;
    int host_of[MOST_RANKS] = {0};
    place(trace_of_two_groups(8), &racks, host_of);
    for (int rank = 2; rank < 8; rank++)
        cr_assert_eq(host_of[rank] % 3 == 0, host_of[rank % 2] % 3 == 0);
}

Test(placement, keeps_a_ring_off_slow_links)
{
    const char *trace = trace_of(7, LIST(built("bench/halo"), "--repeat", "1"));
    struct network network = {.hosts = 7, .slots = {1, 1, 1, 1, 1, 1, 1}};
    network.slowdown[0][1] = network.slowdown[3][4] = network.slowdown[2][6] = 20;
    int host_of[MOST_RANKS] = {0};
    place(trace, &network, host_of);
    for (int rank = 0; rank < 7; rank++) {
        int a = host_of[rank], b = host_of[(rank + 1) % 7];
        cr_assert_eq(network.slowdown[a][b] + network.slowdown[b][a], 0);
    }
}

Test(placement, leaves_spare_hosts_empty)
{
    int host_of[MOST_RANKS] = {0};
    place(trace_of_two_groups(8), &(struct network){.hosts = 4, .slots = {3, 5, 2, 4}}, host_of);
    for (int rank = 2; rank < 8; rank++)
        cr_assert_eq(host_of[rank], host_of[rank % 2]);
}

Test(placement, offers_a_map_that_relieves_the_hosts_of_the_traced_run)
{
    json_t *results = place_stored(STORED("halo"), "2");
    cr_assert_str_eq(verdict_of(results), "offered");
    cr_assert_str_eq(json_string_value(json_object_get(results, "present")), "traced");
    /* Two of a rank's four faces go to one neighbour, so pairing those leaves 2 in place of 3. */
    cr_assert_float_eq(result_number(results, "mapped_busiest_host_seconds") /
                           result_number(results, "present_busiest_host_seconds"),
                       2.0 / 3, 0.02);
}

/* On two hosts, a third less crosses the network, but each host's link carries a third more. */
Test(placement, does_not_crowd_an_all_to_all_onto_fewer_links)
{
    assert_withheld(place_stored(STORED("transpose"), "4"), "no placement was found", "host", 2);
}

Test(placement, leaves_the_ranks_of_one_host_in_order)
{
    assert_withheld(results_of(try_to_place(forged_ring(8), NULL, NULL)), "nothing that", "node",
                    8);
}

/* The ring could lie on one host, but it computes for 99% of its time. */
Test(placement, leaves_a_job_that_hardly_waits_for_its_links)
{
    assert_withheld(results_of(try_to_place(forged_ring(2), "--ranks-per-host", "8")),
                    "the links take too little", "node", 2);
}

Test(placement, does_not_chase_the_partners_of_an_allreduce)
{
    int host_of[MOST_RANKS];
    json_t *results = place(trace_of(8, LIST(built("tests/tune/patterns"), "allreduce", "3")),
                            &(struct network){.hosts = 4, .slots = {2, 2, 2, 2}}, host_of);
    assert_withheld(results, "nothing that", "host", 2);
}

Test(placement, moves_no_rank_onto_a_slow_host)
{
    const char *trace = trace_of_two_groups(8);
    struct network network = {.hosts = 4, .slots = {3, 3, 2, 8}};
    int host_of[MOST_RANKS] = {0};
    cr_assert_eq(result_number(place(trace, &network, host_of), "mapped_link_seconds"), 0);
    network.computes_slowly[3] = true;
    place(trace, &network, host_of);
    for (int rank = 0; rank < 8; rank++)
        cr_assert_neq(host_of[rank], 3);
}

static void assert_gains_or_stays(const json_t *results)
{
    double busiest = result_number(results, "mapped_busiest_host_seconds");
    double before = result_number(results, "block_busiest_host_seconds");
    double all = result_number(results, "mapped_link_seconds");
    double all_before = result_number(results, "block_link_seconds");
    if (strcmp(verdict_of(results), "offered") == 0)
        cr_assert(busiest <= 0.901 * before && all <= all_before);
    else
        cr_assert(busiest == before && all == all_before);
    /* Round-robin may win on one count, but never clearly on both. */
    cr_assert(result_number(results, "round_robin_busiest_host_seconds") >= 0.89 * busiest ||
              result_number(results, "round_robin_link_seconds") >= all);
}

Test(placement, fits_any_hosts_and_never_loses_to_the_usual_orders)
{
    uint64_t state = 7;
    for (int job = 1; job <= 5; job++) {
        int ranks = 2 + (int)draw_below(&state, 15), host_of[MOST_RANKS] = {0};
        const char *trace = trace_of(
            ranks, LIST(built("examples/transpose"), "--repeat", "1", "--random", text("%d", job)));
        for (int trial = 0; trial < 6; trial++) {
            struct network network = {.hosts = 1 + (int)draw_below(&state, MOST_HOSTS)};
            for (int a = 0; a < network.hosts; a++) {
                network.slots[a] = 1;
                for (int b = 0; b < network.hosts; b++)
                    network.slowdown[a][b] = (int)draw_below(&state, 6) - 1;
            }
            for (int slots = network.hosts; slots < ranks + trial % 2 * 5; slots++)
                network.slots[draw_below(&state, (uint64_t)network.hosts)]++;
            assert_gains_or_stays(place(trace, &network, host_of));
        }
    }
}

Test(placement, amrun_gives_partners_one_package)
{
    int host_of[MOST_RANKS];
    place(trace_of_two_groups(8), &(struct network){.hosts = 2, .slots = {4, 4}}, host_of);
    json_t *plan = results_of(
        RUN(.argv = LIST(built("amrun"), "--map", in_temp("job.map"), "--dry-run", "--json"),
            .env = LIST("HWLOC_SYNTHETIC=package:2 core:4 pu:1")));
    int package[8];
    for (size_t rank = 0; rank < 8; rank++) {
        const char *core =
            json_string_value(json_array_get(json_object_get(plan, "processors"), rank));
        package[rank] = (core[0] - '0') / 4;
        cr_assert_eq(package[rank], package[rank % 2]);
    }
}

Test(placement, refuses_what_it_cannot_place)
{
    static const char *const names[] = {"-oProxyCommand", "a,b", "a:2", "n[1-2]", "a*2",
                                        "$(id)",          "#a"};
    const char *trace = trace_of_two_groups(4);
    struct network network = {.hosts = 2, .slots = {2, 2}};
    for (size_t i = 0; i < COUNT(names); i++) {
        network.first_name = names[i];
        assert_refused(try_to_place(trace, "--links", links_file(&network)), 2, "links.json",
                       text("would not read '%s' as one host", names[i]));
    }
    network.first_name = "HOST1";
    assert_refused(try_to_place(trace, "--links", links_file(&network)), 2, "links.json",
                   "two hosts are called");
    assert_refused(try_to_place(trace, "--ranks-per-host", "3"), 2, trace, "room for 3 ranks");
    assert_refused(try_to_place(trace, "--links", write_temp("cut.json", "{\"format\": ")), 2,
                   "cut.json", "damaged JSON");
    assert_refused(try_to_place(trace_of(1, LIST(built("examples/hello"))), NULL, NULL), 2, "trace",
                   "sent each other nothing");
    cr_assert_neq(access(in_temp("job.hosts"), F_OK), 0);
}

static struct outcome run_map(int version, const char *ranks)
{
    const char *map = write_temp(
        "job.map",
        text("{\"format\": \"libam rank map\", \"version\": %d, \"ranks\": [%s]}", version, ranks));
    return RUN(.argv = LIST(built("amrun"), "-n", "2", "--map", map, "sh", "-c",
                            "printf '%s on %s\\n' $PMI_RANK \"$AMRUN_HOST\""));
}

static void assert_bad_map(struct outcome outcome, const char *why)
{
    assert_status(outcome, 2);
    assert_contains(outcome.err, "job.map: ");
    assert_contains(outcome.err, why);
}

Test(placement, amrun_reads_a_map_or_says_why_not)
{
    const char *first = "{\"host\": \"$(id) *\", \"slot\": 0}";
    const char *both = text("%s, {\"host\": \"b\", \"slot\": 0}", first);
    struct outcome outcome = run_map(1, both);
    assert_status(outcome, 0);
    assert_contains(outcome.out, "0 on $(id) *\n");
    assert_contains(outcome.out, "1 on b\n");
    assert_bad_map(run_map(2, both), "has version 2");
    assert_bad_map(run_map(1, first), "places 1 ranks, but -n asks for 2");
    assert_bad_map(run_map(1, text("%s, %s", first, first)), "same host and slot");
    assert_bad_map(run_map(1, text("%s, {}", first)), "rank 1 needs a host");
    assert_bad_map(run_map(1, "{"), "line 1");
}

/* The hosts are uneven and the ranks alternate, so no launcher's own order could pass for it. */
static void launch_mapped(const char *program, const char *script)
{
    heavy();
    need_ucx_transport();
    need_program(program);
    need(geteuid() == 0, "root, to make hosts that launchers can reach");
    int host_of[MOST_RANKS] = {0};
    place(trace_of_two_groups(4), &(struct network){.hosts = 3, .slots = {1, 2, 2}}, host_of);
    cr_assert(host_of[0] == host_of[2] && host_of[1] == host_of[3] && host_of[0] && host_of[1]);
    struct outcome outcome =
        RUN(.argv = LIST(ON_CLUSTER(3), "sh", "-ec", script, built("am-info"), built("amrun")),
            .directory = in_temp(""), .limit = 200);
    assert_status(outcome, 0);
    for (int rank = 0; rank < 4; rank++)
        cr_assert_eq(occurrences(outcome.out, text("rank %d: host host%d,", rank, host_of[rank])),
                     occurrences(script, "\"$0\""), "%s", outcome.out);
}

Test(placement, amrun_follows_the_map)
{
    launch_mapped("ip", "\"$1\" --map job.map sh -c "
                        "'exec \"$HOSTS\" on ${AMRUN_HOST#host} \"$1\"' sh \"$0\"");
}

Test(placement, hydra_follows_the_host_list)
{
    launch_mapped(HYDRA, HYDRA " -launcher ssh -launcher-exec \"$REMOTE_SHELL\" "
                               "-f job.hosts -n 4 \"$0\"");
}

Test(placement, open_mpi_follows_the_rankfile_and_the_host_list)
{
    need_pmix();
    launch_mapped("mpirun.openmpi",
                  "export OMPI_MCA_plm_rsh_agent=\"$REMOTE_SHELL\"\n"
                  "mpirun.openmpi --allow-run-as-root --rankfile job.rankfile -n 4 \"$0\"\n"
                  "mpirun.openmpi --allow-run-as-root --mca rmaps seq --hostfile job.hosts \"$0\"");
}

Test(placement, srun_follows_the_host_list)
{
    launch_mapped("srun", "SLURM_HOSTFILE=job.hosts \"$WITH_SLURM\" "
                          "srun --distribution=arbitrary --mpi=pmi2 -n 4 \"$0\"");
}
