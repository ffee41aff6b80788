/* am-tune --place: from a trace and the links, where each rank should run. */
#include "tools/tune/place_files.h"
#include "tools/tune/request.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* What a map must save on the busiest host's links. */
#define SHARE_OF_LINK_TIME 0.10 /* less is within the noise of the links' measurements */
#define SHARE_OF_RUN 0.05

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
    snprintf(key, sizeof key, "%s_busiest_host_seconds", name);
    json_object_set_new(results, key, json_real(burden.busiest));
    snprintf(key, sizeof key, "%s_bytes_between_hosts", name);
    json_object_set_new(results, key, json_integer((json_int_t)burden.bytes));
}

/* How the job runs without a map. */
struct present {
    struct placement placement;
    bool as_traced;                  /* or else in blocks, since it was traced elsewhere */
    double computing, communicating; /* the traced ranks' mean seconds */
};

static int host_called(const struct links *links, const char *name)
{
    int host = links->count - 1;
    while (host >= 0 && (!name || strcmp(links->hosts[host].name, name) != 0))
        host--;
    return host;
}

static struct present find_present(const struct trace *trace, const struct traffic *traffic,
                                   const struct cluster *cluster, bool measured)
{
    const struct links *links = &cluster->links;
    struct present present = {.as_traced = true};
    int *hosts = job_alloc((size_t)trace->size, sizeof *hosts), recorded = 0;
    int *used = job_alloc((size_t)links->count, sizeof *used);
    for (int i = 0; i < trace->size; i++) {
        const struct trace_rank *rank = &trace->ranks[i];
        int host = hosts[i] = measured ? host_called(links, rank->host_name) : rank->host;
        present.as_traced &= host >= 0 && used[host]++ < links->hosts[host].ranks;
        int64_t computing = rank->ns[AM_IN_PROGRAM] + rank->ns[AM_IN_HANDLERS];
        present.computing += (double)computing;
        present.communicating += (double)(trace_recorded_ns(rank) - computing);
        recorded += rank->state != TRACE_MISSING;
    }
    present.computing /= 1e9 * recorded;
    present.communicating /= 1e9 * recorded;
    present.placement =
        placement_from(traffic, cluster, present.as_traced ? hosts : cluster->host_of);
    free(used);
    free(hosts);
    return present;
}

/*
 * The share of the busiest host's seconds that a map must save. The trace bounds what those can
 * cost the run, which may have hidden them. It alone tells their cost if the links are assumed.
 */
static double share_to_save(const struct present *present, double busiest, bool measured)
{
    double communicating = present->as_traced ? present->communicating : busiest;
    double exposed = measured ? fmin(busiest, communicating) : communicating;
    return fmax(SHARE_OF_LINK_TIME, SHARE_OF_RUN * (present->computing + communicating) / exposed);
}

/* Returns why no map is offered, or NULL. */
static const char *seek_gain(struct contest *contest, const struct present *present, bool measured)
{
    const struct traffic *traffic = contest->best.traffic;
    const struct cluster *cluster = contest->best.cluster;
    contest->limit = burden_of(&contest->best);
    if (contest->limit.busiest == 0)
        return "nothing that a map could move passes between hosts";
    double share = share_to_save(present, contest->limit.busiest, measured);
    if (share >= 1)
        return "the links take too little of the run's time";
    contest->limit.busiest *= 1 - share;
    contest_enter(contest, placement_in_blocks(traffic, cluster));
    contest_enter(contest, placement_round_robin(traffic, cluster));
    contest_enter_scotch(contest);
    return contest->won ? NULL : "no placement was found that relieves the busiest host enough";
}

/* Takes over the present placement, and returns it unless another gains. */
static struct placement choose(const struct present *present, bool measured, json_t *results)
{
    struct contest contest = {.best = present->placement};
    struct placement blocks = placement_in_blocks(contest.best.traffic, contest.best.cluster);
    struct placement turns = placement_round_robin(contest.best.traffic, contest.best.cluster);
    add_burden(results, "block", &blocks);
    add_burden(results, "round_robin", &turns);
    placement_destroy(&blocks);
    placement_destroy(&turns);
    json_object_set_new(results, "present", json_string(present->as_traced ? "traced" : "block"));
    add_burden(results, "present", &contest.best);
    const char *objection = seek_gain(&contest, present, measured);
    add_burden(results, "mapped", &contest.best);
    json_object_set_new(
        results, "map",
        objection ? json_sprintf("withheld: %s, so the ranks stay where they are", objection)
                  : json_string("offered"));
    return contest.best;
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
    struct trace *trace = trace_read(request->trace, request->job, problem);
    if (!trace)
        job_fail(job, EXIT_BAD_INPUT, "%s", problem);
    struct cluster cluster = cluster_of(read_hosts(job, request, trace));
    struct traffic traffic = traffic_of(trace);
    struct present present = find_present(trace, &traffic, &cluster, request->links);
    int cut_short = trace->size - trace->complete_ranks;
    trace_free(trace);
    if (traffic.first[traffic.ranks] == 0)
        job_fail(job, EXIT_BAD_INPUT,
                 "%s: its ranks sent each other nothing, so any placement is as good as another",
                 request->trace);

    job_progress(job, "mapping %d ranks", traffic.ranks);
    json_t *results =
        json_pack("{si si si ss}", "ranks", traffic.ranks, "incomplete_traces", cut_short, "hosts",
                  cluster.links.count, "links", request->links ? "measured" : "assumed equal");
    struct placement placement = choose(&present, request->links, results);
    add_ranks_by_host(results, &placement);
    if (request->output)
        place_files_write(job, request->output, &placement, results);
    placement_destroy(&placement);
    traffic_destroy(&traffic);
    cluster_destroy(&cluster);
    job_report(job, results, request->json);
}
