#include "tools/tune/survey.h"

#include "cli/quantile.h"
#include "tools/tune/probe.h"

#include <string.h>

enum { POINTS_MAX = 128, PASSES = 7, QUICK_PASSES = 3, COUNTS = 3 };
#define SAMPLE_SECONDS 300e-6
#define BURST_SECONDS 2e-3
#define BURST_MIN (128 * KIB)
#define SHORT_MAX 48 /* fills one cache line with its header */

/* A call, over the sizes that it is meant for. */
static const struct sweep {
    enum call call;
    enum protocol protocol;
    size_t least, most;
    size_t counts[COUNTS];
} sweeps[] = {
    {CALL_SEND, SEND, 8, SHORT_MAX, {1, 16, 256}}, {CALL_SEND, SEND, 64, 3 * MIB, {1, 4, 32}},
    {CALL_BATCH, BATCH, 8, 768, {32, 512, 8192}},  {CALL_LEND, LEND, KIB, 3 * MIB, {1, 4, 32}},
    {CALL_PUT, PUT, 8, 3 * MIB, {1, 4, 32}},       {CALL_GET, GET, 8, 3 * MIB, {1, 4, 32}},
};
#define SWEEPS (sizeof sweeps / sizeof *sweeps)

struct curve {
    struct point points[POINTS_MAX]; /* in order of size */
    double samples[POINTS_MAX][PASSES];
    size_t count;
};

/* The fit sees the powers of two, and is tested halfway between them. */
static void list_points(struct curve *curve, const struct sweep *sweep, size_t burst_max)
{
    for (size_t power = sweep->least; power <= sweep->most && power <= burst_max; power *= 2)
        for (size_t size = power; size < 2 * power; size += power / 2)
            for (const size_t *count = sweep->counts; count < sweep->counts + COUNTS; count++)
                if (*count == 1 || *count * power <= burst_max)
                    curve->points[curve->count++] = (struct point){*count, size, 0, size != power};
}

/* Whole passes, so that a change in the machine's mood reaches all points alike. */
static void measure_curves(struct probe *probe, int to, struct curve *curves, size_t passes)
{
    for (size_t pass = 0; pass < passes; pass++)
        for (size_t index = 0; index < SWEEPS; index++) {
            struct curve *curve = &curves[index];
            for (size_t i = 0; i < curve->count; i++) {
                const struct burst burst = {sweeps[index].call, to, .size = curve->points[i].size,
                                            .count = curve->points[i].count};
                curve->samples[i][pass] = probe_time(probe, &burst, SAMPLE_SECONDS);
            }
        }
    for (struct curve *curve = curves; curve < curves + SWEEPS; curve++)
        for (size_t i = 0; i < curve->count; i++)
            curve->points[i].seconds = median(curve->samples[i], passes);
}

struct errors {
    double values[SWEEPS * POINTS_MAX];
    size_t count;
};

static void add_range(struct protocol_model *model, const struct point *points, size_t count,
                      struct errors *held_out)
{
    struct range *range = &model->ranges[model->count++];
    *range =
        (struct range){points[0].size, fit_costs(points, count), .most = points[count - 1].size};
    double fitted[POINTS_MAX];
    size_t fitted_count = 0, first = held_out->count;
    for (const struct point *point = points; point < points + count; point++)
        if (point->held_out)
            held_out->values[held_out->count++] = relative_error(&range->costs, point);
        else
            fitted[fitted_count++] = relative_error(&range->costs, point);
    range->fit_error = median(fitted, fitted_count);
    range->held_out_error = median(held_out->values + first, held_out->count - first);
}

static void fit_route(struct probe *probe, struct route_model *route, bool quick)
{
    struct curve *curves = job_alloc(SWEEPS, sizeof *curves);
    for (size_t index = 0; index < SWEEPS; index++)
        list_points(&curves[index], &sweeps[index], route->burst_max);
    measure_curves(probe, route->to, curves, quick ? QUICK_PASSES : PASSES);
    struct errors held_out = {.count = 0};
    for (size_t index = 0; index < SWEEPS; index++) {
        const struct curve *curve = &curves[index];
        struct protocol_model *model = &route->protocols[sweeps[index].protocol];
        size_t bend = find_bend(curve->points, curve->count);
        add_range(model, curve->points, bend, &held_out);
        if (bend < curve->count)
            add_range(model, curve->points + bend, curve->count - bend, &held_out);
    }
    route->held_out_error = median(held_out.values, held_out.count);
    free(curves);
}

/* The first two ranks that share a host, and the first two that do not. */
static void choose_pairs(const job_t *job, struct model *model)
{
    int *leaders = job_alloc((size_t)job->ranks, sizeof *leaders);
    for (int rank = 0, hosts = 0; rank < job->ranks; rank++) {
        int host = job_rank_info(job, rank).host_index;
        bool leads = host == hosts;
        if (leads)
            leaders[hosts++] = rank;
        struct route_model *route = &model->routes[leads ? BETWEEN_HOSTS : WITHIN_HOST];
        if (route->to == 0) {
            route->from = leads ? 0 : leaders[host];
            route->to = rank;
        }
    }
    free(leaders);
}

/* The other ranks wait here while one measures. */
static void share_route(const struct probe *probe, struct route_model *route)
{
    must(am_broadcast(probe->job.am, NULL, route, sizeof *route, route->from, NULL));
    probe_rest(probe);
}

struct model find_routes(const job_t *job)
{
    if (job->ranks < 2)
        job_fail(job, EXIT_BAD_INPUT,
                 "measuring takes at least 2 ranks; start it as your program is started, such as "
                 "'amrun -n 2 am-tune'");
    struct model model = {0};
    choose_pairs(job, &model);
    must(am_flush(job->am));
    struct probe *probe = probe_open(NULL);
    for (struct route_model *route = model.routes; route < model.routes + REACHES; route++) {
        if (job->rank == route->from && route->to != 0) {
            snprintf(route->name, sizeof route->name, "%s", job_rank_info(job, route->to).route);
            double bytes = BURST_SECONDS * probe_bandwidth(probe, route->to, 10 * BURST_SECONDS);
            route->burst_max = clamp(power_above(bytes), BURST_MIN, PROBE_BUFFER_SIZE);
        }
        share_route(probe, route);
    }
    probe_close(probe);
    return model;
}

struct model survey(const job_t *job, bool quick)
{
    struct model model = find_routes(job);
    am_config_t *config;
    must(am_config_create(&config, NULL));
    must(
        am_config_set(config, "AM_ZCOPY_SIZE", "1K")); /* or small loans would be timed as copies */
    struct probe *probe = probe_open(config);
    am_config_destroy(config);
    for (struct route_model *route = model.routes; route < model.routes + REACHES; route++) {
        if (!has_route(route))
            continue;
        job_progress(job, "measuring %s", route->name);
        if (job->rank == route->from)
            fit_route(probe, route, quick);
        share_route(probe, route);
    }
    probe_close(probe);
    return model;
}
