/* am-tune --place: from a trace and the links, where each rank should run. */
#include "tools/tune/place_files.h"
#include "tools/tune/request.h"

#include <stdlib.h>
#include <string.h>

static _Noreturn void refuse_host_count(const job_t *job, const char *path, int count)
{
    job_fail(job, EXIT_BAD_INPUT, "%s: it has %d hosts, and --place takes at most %d", path, count,
             PLACE_HOSTS_MAX);
}

/* The hosts that the trace ran on, with a slot for each rank that was there. */
static struct links traced_hosts(const job_t *job, const char *path, const struct trace *trace)
{
    int count = 0;
    for (int rank = 0; rank < trace->size; rank++) {
        if (trace->ranks[rank].state == TRACE_MISSING)
            job_fail(job, EXIT_BAD_INPUT,
                     "%s: rank %d left no trace, so its host is unknown; give --links", path, rank);
        if (trace->ranks[rank].host >= count)
            count = trace->ranks[rank].host + 1;
    }
    if (count > PLACE_HOSTS_MAX)
        refuse_host_count(job, path, count);
    struct links links = links_create(count);
    for (int rank = 0; rank < trace->size; rank++) {
        struct host *host = &links.hosts[trace->ranks[rank].host];
        snprintf(host->name, sizeof host->name, "%s", trace->ranks[rank].host_name);
        host->ranks++;
    }
    return links;
}

static struct links read_hosts(const job_t *job, const struct request *request,
                               const struct trace *trace)
{
    const char *path = request->links ? request->links : request->trace;
    struct links links;
    char problem[PROBLEM_SIZE];
    if (!request->links)
        links = traced_hosts(job, path, trace);
    else if (!links_read(path, &links, problem))
        job_fail(job, EXIT_BAD_INPUT, "%s", problem);
    if (links.count > PLACE_HOSTS_MAX)
        refuse_host_count(job, path, links.count);
    long slots = 0;
    for (int host = 0; host < links.count; host++) {
        if (request->ranks_per_host)
            links.hosts[host].ranks = (int)request->ranks_per_host;
        slots += links.hosts[host].ranks;
    }
    if (slots < trace->size || slots > PLACE_SLOTS_MAX)
        job_fail(job, EXIT_BAD_INPUT,
                 "%s: its hosts have room for %ld ranks, but room for %d to %d is needed; give "
                 "--ranks-per-host",
                 path, slots, trace->size, PLACE_SLOTS_MAX);
    if (request->output)
        place_files_probe(job, request->output, path, &links);
    return links;
}

static void add_burden(json_t *results, const char *name, const struct placement *placement)
{
    struct burden burden = burden_of(placement);
    char key[64];
    snprintf(key, sizeof key, "%s_link_seconds", name);
    json_object_set_new(results, key, json_real(burden.seconds));
    snprintf(key, sizeof key, "%s_bytes_between_hosts", name);
    json_object_set_new(results, key, json_integer((json_int_t)burden.bytes));
}

/* The launchers' own orders compete too, so that the mapping is never worse than either. */
static struct placement choose(const struct traffic *traffic, const struct cluster *cluster,
                               json_t *results)
{
    struct placement best = placement_in_blocks(traffic, cluster);
    struct placement rival = placement_round_robin(traffic, cluster);
    add_burden(results, "block", &best);
    add_burden(results, "round_robin", &rival);
    placement_keep_better(&best, &rival);
    placement_improve(&best);
    placement_try_scotch(&best);
    placement_order_slots(&best);
    add_burden(results, "mapped", &best);
    return best;
}

static void add_ranks_by_host(json_t *results, const struct placement *placement)
{
    const struct cluster *cluster = placement->cluster;
    for (int host = 0; host < cluster->links.count; host++) {
        json_t *ranks = json_array();
        const int *seated = placement->rank_in + cluster->first_slot[host];
        for (int i = 0; i < cluster->links.hosts[host].ranks && seated[i] != NO_RANK; i++)
            json_array_append_new(ranks, json_integer(seated[i]));
        char key[HOST_NAME_ROOM + 32];
        snprintf(key, sizeof key, "host %d %s", host, cluster->links.hosts[host].name);
        json_object_set_new(results, key, ranks);
    }
}

void run_placement(const job_t *job, const struct request *request)
{
    if (job->ranks > 1)
        job_fail(job, EXIT_BAD_INPUT, "--place only reads files; run it without a launcher");
    char problem[PROBLEM_SIZE];
    job_progress(job, "reading the trace");
    struct trace *trace = trace_read(request->trace, NULL, problem);
    if (!trace)
        job_fail(job, EXIT_BAD_INPUT, "%s", problem);
    struct cluster cluster = cluster_of(read_hosts(job, request, trace));
    struct traffic traffic = traffic_of(trace);
    int cut_short = trace->size - trace->complete_ranks;
    trace_free(trace);
    if (traffic.total.startups == 0)
        job_fail(job, EXIT_BAD_INPUT,
                 "%s: its ranks sent each other nothing, so any placement is as good as another",
                 request->trace);

    job_progress(job, "mapping %d ranks", traffic.ranks);
    json_t *results =
        json_pack("{si si si ss}", "ranks", traffic.ranks, "incomplete_traces", cut_short, "hosts",
                  cluster.links.count, "links", request->links ? "measured" : "assumed equal");
    struct placement placement = choose(&traffic, &cluster, results);
    add_ranks_by_host(results, &placement);
    if (request->output)
        place_files_write(job, request->output, &placement, results);
    placement_destroy(&placement);
    traffic_destroy(&traffic);
    cluster_destroy(&cluster);
    job_report(job, results, request->json);
}
