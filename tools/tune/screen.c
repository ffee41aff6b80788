/* am-tune --screen: names the slow hosts and links. */
#include "cli/output.h"
#include "tools/tune/census.h"
#include "tools/tune/suspects.h"

static double latency_of(struct speeds speeds)
{
    return speeds.ping_rate > 0 ? 1 / speeds.ping_rate : 0;
}

static json_t *describe_host(const struct judgement *judgement, int index)
{
    const struct host *host = &judgement->links->hosts[index];
    struct speeds speeds = judgement->of_host[index];
    return json_pack("{ss si sf sf sf sf sb sb}", "name", host->name, "ranks", host->ranks, "flops",
                     host->flops, "cpu_share", host->cpu_share, "latency", latency_of(speeds),
                     "bandwidth", speeds.bandwidth, "computes_slowly",
                     computes_slowly(judgement, index), "communicates_slowly",
                     communicates_slowly(judgement, index));
}

static json_t *describe_link(const struct links *links, int a, int b)
{
    struct speeds speeds = speeds_between(links, a, b);
    return json_pack("{s[ss] sf sf}", "hosts", links->hosts[a].name, links->hosts[b].name,
                     "latency", latency_of(speeds), "bandwidth", speeds.bandwidth);
}

static void print_speeds(struct speeds speeds)
{
    if (speeds.bandwidth > 0)
        printf(" %10.2f %10.1f", latency_of(speeds) * 1e6, speeds.bandwidth / 1e6);
}

static void print_tables(const struct judgement *judgement)
{
    const struct links *links = judgement->links;
    printf("%-32s %10s %10s %8s %5s %5s\n", "host (median of its links)", "latency us", "MB/s",
           "GFLOP/s", "cpu %", "ranks");
    for (int index = 0; index < links->count; index++) {
        const struct host *host = &links->hosts[index];
        printf("%-32s", host->name);
        if (judgement->of_host[index].bandwidth > 0)
            print_speeds(judgement->of_host[index]);
        else
            printf(" %10s %10s", "-", "-");
        printf(" %8.3f %5.0f %5d%s%s\n", host->flops / 1e9, 100 * host->cpu_share, host->ranks,
               computes_slowly(judgement, index) ? "  computes slowly" : "",
               communicates_slowly(judgement, index) ? "  most of its links are slow" : "");
    }
    for (int a = 0; a < links->count; a++)
        for (int b = a + 1; b < links->count; b++)
            if (is_slow_link(judgement, a, b)) {
                int width = printf("%s<->%s", links->hosts[a].name, links->hosts[b].name);
                printf("%*s", width < 32 ? 32 - width : 0, "");
                print_speeds(speeds_between(links, a, b));
                puts("  slow link");
            }
    putchar('\n');
}

static json_t *list_or_none(json_t *list, bool as_json)
{
    if (!as_json && json_array_size(list) == 0)
        json_array_append_new(list, json_string("none"));
    return list;
}

static int report(const struct census *census, const struct request *request)
{
    const struct links *links = &census->links;
    struct judgement judgement = judge(links, (unsigned)request->threshold);
    json_t *slow_hosts = json_array(), *slow_links = json_array(), *hosts = json_array();
    int measured = 0;
    for (int a = 0; a < links->count; a++) {
        json_array_append_new(hosts, describe_host(&judgement, a));
        if (computes_slowly(&judgement, a) || communicates_slowly(&judgement, a))
            json_array_append_new(slow_hosts, json_string(links->hosts[a].name));
        for (int b = a + 1; b < links->count; b++) {
            measured += speeds_between(links, a, b).bandwidth > 0;
            if (is_slow_link(&judgement, a, b))
                json_array_append_new(slow_links,
                                      request->json ? describe_link(links, a, b)
                                                    : json_sprintf("%s<->%s", links->hosts[a].name,
                                                                   links->hosts[b].name));
        }
    }
    bool healthy = json_array_size(slow_hosts) + json_array_size(slow_links) == 0;
    json_t *results = json_pack("{si si si}", "host_count", links->count, "link_count",
                                links->count * (links->count - 1) / 2, "links_measured", measured);
    if (!request->links)
        json_object_update_new(results, json_pack("{si si}", "rounds", census->rounds,
                                                  "retest_rounds", census->retest_rounds));
    if (links->count < 3)
        json_object_set_new(
            results, "note",
            json_string("it takes two hosts to compare hosts, and three for links"));
    json_object_set_new(results, "slow_hosts", list_or_none(slow_hosts, request->json));
    json_object_set_new(results, "slow_links", list_or_none(slow_links, request->json));
    report_progress_end();
    if (request->json)
        json_object_set(results, "hosts", hosts);
    else
        print_tables(&judgement);
    json_decref(hosts);
    judgement_destroy(&judgement);
    return report_print(results, request->json) || !healthy ? EXIT_RUN_FAILED : 0;
}

void run_screening(const job_t *job, const struct request *request)
{
    struct census census = {0};
    char problem[PROBLEM_SIZE] = "";
    if (request->output)
        output_probe(job, request->output, NULL);
    if (request->links)
        job_require(job, job->rank != 0 || links_read(request->links, &census.links, problem),
                    EXIT_BAD_INPUT, problem);
    else
        census = take_census(job, request);
    int status = job->rank == 0 ? report(&census, request) : 0;
    if (request->output) {
        replacement_t output;
        output_open(job, &output, request->output);
        if (job->rank == 0)
            links_write(output.file, &census.links);
        output_commit(job, &output);
    }
    links_destroy(&census.links);
    job_exit(job, status);
}
