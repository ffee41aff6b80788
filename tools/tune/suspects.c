#include "tools/tune/suspects.h"

#include "cli/job.h"
#include "cli/quantile.h"

#include <math.h>

#define HOST_THRESHOLD 0.75
#define LINK_THRESHOLD 0.5

static double worse(double one, double other)
{
    return one > 0 && other > 0 ? fmin(one, other) : fmax(one, other);
}

struct speeds speeds_between(const struct links *links, int a, int b)
{
    const struct link *out = link_at(links, a, b), *back = link_at(links, b, a);
    double latency = fmaxf(out->latency, back->latency);
    return (struct speeds){worse(out->bandwidth, back->bandwidth), latency > 0 ? 1 / latency : 0};
}

static struct speeds median_speeds(const struct speeds *all, int count)
{
    double *bandwidths = job_alloc(2 * (size_t)count, sizeof *bandwidths);
    double *ping_rates = bandwidths + count;
    size_t measured = 0;
    for (int i = 0; i < count; i++)
        if (all[i].bandwidth > 0) {
            bandwidths[measured] = all[i].bandwidth;
            ping_rates[measured++] = all[i].ping_rate;
        }
    struct speeds middle = {median(bandwidths, measured), median(ping_rates, measured)};
    free(bandwidths);
    return middle;
}

struct judgement judge(const struct links *links, unsigned threshold_percent)
{
    size_t count = (size_t)links->count;
    struct judgement judgement = {
        .links = links,
        .host_threshold = threshold_percent ? threshold_percent / 100.0 : HOST_THRESHOLD,
        .link_threshold = threshold_percent ? threshold_percent / 100.0 : LINK_THRESHOLD,
        .of_host = job_alloc(count, sizeof(struct speeds)),
    };
    double *flops = job_alloc(count, sizeof *flops);
    struct speeds *row = job_alloc(count, sizeof *row);
    for (int host = 0; host < links->count; host++) {
        flops[host] = links->hosts[host].flops;
        for (int other = 0; other < links->count; other++)
            row[other] = other == host ? (struct speeds){0} : speeds_between(links, host, other);
        judgement.of_host[host] = median_speeds(row, links->count);
    }
    judgement.typical_flops = median(flops, count);
    judgement.typical = median_speeds(judgement.of_host, links->count);
    free(row);
    free(flops);
    return judgement;
}

void judgement_destroy(struct judgement *judgement)
{
    free(judgement->of_host);
}

/* Latency differs with the number of switches on the way, so it has the wider margin. */
static bool falls_short(const struct judgement *judgement, struct speeds speeds,
                        struct speeds expected)
{
    double share = judgement->link_threshold;
    return speeds.bandwidth > 0 && (speeds.bandwidth < share * expected.bandwidth ||
                                    speeds.ping_rate < share * share * expected.ping_rate);
}

static double computing_share(const struct judgement *judgement, int host)
{
    return judgement->links->hosts[host].flops / judgement->typical_flops;
}

bool computes_slowly(const struct judgement *judgement, int host)
{
    return computing_share(judgement, host) < judgement->host_threshold;
}

bool communicates_slowly(const struct judgement *judgement, int host)
{
    return falls_short(judgement, judgement->of_host[host], judgement->typical);
}

static struct speeds expected_of(const struct judgement *judgement, int host)
{
    struct speeds own = judgement->of_host[host], typical = judgement->typical;
    /* A processor that is short of time also sends and receives more slowly, by fits. */
    double share = computes_slowly(judgement, host) ? computing_share(judgement, host) : 1;
    if (!communicates_slowly(judgement, host))
        own = typical;
    return (struct speeds){fmin(own.bandwidth, share * typical.bandwidth),
                           fmin(own.ping_rate, share * typical.ping_rate)};
}

bool is_slow_link(const struct judgement *judgement, int a, int b)
{
    struct speeds one = expected_of(judgement, a), other = expected_of(judgement, b);
    return falls_short(judgement, speeds_between(judgement->links, a, b),
                       (struct speeds){fmin(one.bandwidth, other.bandwidth),
                                       fmin(one.ping_rate, other.ping_rate)});
}
