/* am-tune --screen. Its judgement is tested on stored measurements, which no load can disturb. */
#include "tests/apps/apps.h"

#include <stdio.h>
#include <string.h>

#define SCREEN built("am-tune"), "--screen"
#define HOSTS in_source("tests/hosts/hosts.sh")
#define PLANT in_source("tests/tune/plant.sh")
/* Both are real measurements of eight namespaces, in version 1 of the format. */
#define HEALTHY in_source("tests/tune/data/healthy.json")
#define PLANTED in_source("tests/tune/data/planted.json")
#define NOBODY (-1)

TestSuite(screen, .timeout = 600);

static void assert_named(struct outcome outcome, const char *hosts, const char *links)
{
    assert_status(outcome, strcmp(hosts, "none") != 0 || strcmp(links, "none") != 0);
    assert_contains(outcome.out, text("\nslow_hosts: %s\nslow_links: %s\n", hosts, links));
}

Test(screen, names_the_planted_host_and_link_and_no_other)
{
    assert_named(RUN(.argv = LIST(SCREEN, "--links", PLANTED)), "host5", "host2<->host6");
    assert_named(RUN(.argv = LIST(SCREEN, "--links", HEALTHY)), "none", "none");
    assert_named(RUN(.argv = LIST(SCREEN, "--links", PLANTED, "--threshold", "25")), "none",
                 "host2<->host6");
    json_t *results =
        json_loads(RUN(.argv = LIST(SCREEN, "--links", PLANTED, "--json")).out, 0, NULL);
    const char *host, *one, *other;
    cr_assert_eq(json_unpack(results, "{s[s!] s[{s[ss]}!]}", "slow_hosts", &host, "slow_links",
                             "hosts", &one, &other),
                 0);
    cr_assert_str_eq(text("%s %s %s", host, one, other), "host5 host2 host6");
    json_decref(results);
}

struct cluster {
    int count;
    int slow_host;
    bool by_its_network; /* otherwise by its processor */
    int from, to;        /* the slow link */
    bool by_latency;
};

static double jitter(uint64_t *seed)
{
    return 0.9 + (double)draw_below(seed, 200) / 1000;
}

static struct outcome screen_cluster(struct cluster cluster, uint64_t *seed)
{
    json_t *hosts = json_array(), *links = json_array();
    for (int from = 0; from < cluster.count; from++) {
        bool slow = from == cluster.slow_host;
        double flops = jitter(seed) * (slow && !cluster.by_its_network ? 5e8 : 1e9);
        json_array_append_new(hosts, json_pack("{ss si sf sf}", "name", text("n%d", from), "ranks",
                                               1, "flops", flops, "cpu_share", 1.0));
        for (int to = 0; to < cluster.count; to++) {
            double latency = 2e-6 * jitter(seed), bandwidth = 1e10 * jitter(seed);
            if (slow)
                bandwidth *= cluster.by_its_network ? 0.25 : 0.6;
            if (from == cluster.from && to == cluster.to)
                *(cluster.by_latency ? &latency : &bandwidth) *= cluster.by_latency ? 20 : 0.05;
            if (to != from)
                json_array_append_new(links, json_pack("{si si sf sf}", "from", from, "to", to,
                                                       "latency", latency, "bandwidth", bandwidth));
        }
    }
    json_t *root = json_pack("{ss si so so}", "format", "libam links", "version", 1, "hosts", hosts,
                             "links", links);
    cr_assert_eq(json_dump_file(root, in_temp("links"), 0), 0);
    json_decref(root);
    return RUN(.argv = LIST(SCREEN, "--links", in_temp("links")));
}

/* The slow link may end at the slow host. */
Test(screen, finds_any_one_host_and_link_in_any_cluster)
{
    for (uint64_t trial = 0, seed = 1; trial < 60; trial++) {
        int count = 6 + (int)draw_below(&seed, trial % 4 ? 4 : 40);
        int from = (int)draw_below(&seed, (uint64_t)count);
        int to = (from + 1 + (int)draw_below(&seed, (uint64_t)count - 1)) % count;
        struct cluster cluster = {
            count, (int)draw_below(&seed, (uint64_t)count), trial % 2, from, to, trial % 3 == 0};
        assert_named(screen_cluster(cluster, &seed), text("n%d", cluster.slow_host),
                     text("n%d<->n%d", from < to ? from : to, from < to ? to : from));
    }
}

Test(screen, judges_the_smallest_clusters)
{
    uint64_t seed = 2;
    const struct cluster healthy = {1, NOBODY, .from = NOBODY};
    assert_named(screen_cluster(healthy, &seed), "none", "none");
    assert_named(screen_cluster((struct cluster){2, 1, .from = NOBODY}, &seed), "n1", "none");
    assert_named(screen_cluster((struct cluster){3, 0, true, .from = NOBODY}, &seed), "n0", "none");
    assert_named(screen_cluster((struct cluster){3, NOBODY, .from = 2, .to = 0}, &seed), "none",
                 "n0<->n2");
}

Test(screen, a_damaged_or_newer_file_is_named_with_the_cause)
{
    const char *const cases[][2] = {
        {"s/\"version\": 1/\"version\": 2/", "version 2"},
        {"s/libam links/other/", "not a file from"},
        {"20q", "line 21: damaged JSON"},
        {"s/\"to\": 3/\"to\": 8/", "numbered 0 to 7"},
        {"s/\"to\": 3/\"to\": 2/", "listed twice"},
        {"s/\"bandwidth\": /&-/", "link 0: latency and bandwidth"},
        {"s/host4/host 4/", "host 4: a name"},
        {"s/\"flops\"/\"speed\"/", "flops"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        const char *path = write_temp("links", RUN(.argv = LIST("sed", cases[i][0], HEALTHY)).out);
        assert_refused(RUN(.argv = LIST(SCREEN, "--links", path)), 2, path, cases[i][1]);
    }
    assert_refused(RUN(.argv = LIST(SCREEN, "--links", in_temp("absent"))), 2, "absent", "No such");
}

Test(screen, one_host_is_measured_and_stored)
{
    const char *path = in_temp("links");
    json_t *results =
        results_of(RUN(.argv = LIST(SCREEN, "--quick", "--json", "--output", path), .ranks = 3));
    cr_assert_eq(result_number(json_array_get(json_object_get(results, "hosts"), 0), "ranks"), 3);
    json_decref(results);
    assert_contains(read_file(path), "{\"from\": 0, \"to\": 0, ");
    assert_named(RUN(.argv = LIST(SCREEN, "--links", path)), "none", "none");
}

static void need_hosts(void)
{
    heavy();
    over_tcp();
    need(RUN(.argv = LIST(HOSTS, "up", "2", PLANT, "link", "0", "1", "10")).status == 0,
         "network namespaces, and tc with htb and tbf");
}

Test(screen, rounds_grow_with_the_hosts_and_can_be_limited)
{
    need_hosts();
    /* With this threshold nothing is retested. */
    struct outcome outcome = RUN(.argv = LIST(HOSTS, "up", "5", built("amrun"), "-n", "5", HOSTS,
                                              "place", "1", SCREEN, "--quick", "--threshold", "1"));
    assert_contains(outcome.out, "link_count: 10\nlinks_measured: 10\nrounds: 5\n");
    outcome = RUN(.argv = LIST(HOSTS, "up", "4", built("amrun"), "-n", "8", HOSTS, "place", "1",
                               SCREEN, "--quick", "--threshold", "1", "--rounds", "2"));
    assert_contains(outcome.out, "link_count: 6\nlinks_measured: 4\nrounds: 2\n");
}

/* Other work on the machine may slow more than these, so this asserts only that they are found. */
Test(screen, finds_real_faults_among_eight_hosts)
{
    need_hosts();
    struct outcome outcome =
        RUN(.argv = LIST(HOSTS, "up", "8", "sh", "-ec", "\"$0\" link 6 2 40; exec \"$@\"", PLANT,
                         built("amrun"), "-n", "8", PLANT, "host", "5", "10", SCREEN, "--quick"),
            .limit = 500);
    assert_status(outcome, 1);
    assert_contains(outcome.out, "links_measured: 28\nrounds: 7\n");
    const char *hosts = strstr(outcome.out, "slow_hosts:"),
               *links = strstr(outcome.out, "slow_links:");
    cr_assert(hosts && links, "%s", outcome.out);
    assert_contains(text("%.*s", (int)(links - hosts), hosts), " host5");
    assert_contains(links, " host2<->host6");
}
