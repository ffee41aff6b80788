#include "tools/tune/loads.h"

#include <math.h>

enum { PAIRS = 9, QUICK_PAIRS = 5 };
#define SAMPLE_SECONDS 4e-3
#define QUICK_SAMPLE_SECONDS 1.5e-3

static const char *const verdict_names[] = {"slower", "same", "faster", "unsteady"};

size_t largest_size(const struct model *model)
{
    size_t largest = PROBE_BUFFER_SIZE;
    for (const struct route_model *route = model->routes; route < model->routes + REACHES; route++)
        if (has_route(route) && route->burst_max < largest)
            largest = route->burst_max;
    return largest;
}

static void add(struct loads *loads, struct load load)
{
    if (loads->count < LOADS_MAX)
        loads->items[loads->count++] = load;
}

void add_bursts(struct loads *loads, struct burst burst)
{
    for (enum reach reach = 0; reach < REACHES; reach++) {
        const struct route_model *route = &loads->model->routes[reach];
        if (!has_route(route) || burst.size > route->burst_max)
            continue;
        struct load load = {BURST, burst, .reach = reach};
        load.burst.to = route->to;
        load.burst.count = clamp(burst.count, 1, route->burst_max / burst.size);
        add(loads, load);
    }
}

void add_collective(struct loads *loads, enum work work, size_t size)
{
    size_t total = work == ALLTOALL ? size * (size_t)loads->ranks : size;
    if (total <= largest_size(loads->model))
        add(loads, (struct load){work, .burst.size = size});
}

static int call_collective(const struct probe *probe, enum work work, size_t size)
{
    am_t *am = probe->job.am;
    size_t count = size / sizeof(uint64_t), ranks = (size_t)probe->job.ranks;
    switch (work) {
    case ALLREDUCE:
        return am_allreduce(am, NULL, probe->out, probe->in, count, AM_UINT64, AM_SUM, NULL);
    case REDUCE:
        return am_reduce(am, NULL, probe->out, probe->in, count, AM_UINT64, AM_SUM, 0, NULL);
    case BROADCAST:
        return am_broadcast(am, NULL, probe->in, size, 0, NULL);
    case ALLGATHER:
        return am_allgather(am, NULL, probe->out, probe->in, clamp(size / ranks, 1, size), NULL);
    default:
        return am_alltoall(am, NULL, probe->out, probe->in, size, NULL);
    }
}

/* A barrier keeps a root from running ahead, which would time a pipeline and not a call. */
static double time_collectives(const struct probe *probe, const struct load *load, size_t repeats)
{
    double start = job_start_clock(&probe->job);
    for (size_t i = 0; i < repeats; i++) {
        must(call_collective(probe, load->work, load->burst.size));
        if (load->work == REDUCE || load->work == BROADCAST)
            must(am_barrier(probe->job.am));
    }
    return job_reduce_real(&probe->job, job_seconds() - start, AM_MAX);
}

static size_t count_repeats(const struct probe *probe, const struct load *load, double seconds)
{
    size_t repeats = 2;
    while (load->work != BURST && time_collectives(probe, load, repeats) < seconds)
        repeats *= 2;
    probe_rest(probe);
    return repeats;
}

static double sample(const struct loads *loads, const struct load *load, struct probe *probe,
                     double seconds, size_t repeats)
{
    double time = 0;
    if (load->work == BURST) {
        if (probe->job.rank == loads->model->routes[load->reach].from)
            time = probe_time(probe, &load->burst, seconds);
        time = job_reduce_real(&probe->job, time, AM_MAX);
    } else {
        time = time_collectives(probe, load, repeats) / (double)repeats;
    }
    probe_rest(probe);
    return time;
}

void compare_on(struct loads *loads, struct load *load, struct probe *holder,
                struct probe *challenger, bool quick)
{
    struct probe *probes[] = {holder, challenger};
    double times[2][PAIRS_MAX], seconds = quick ? QUICK_SAMPLE_SECONDS : SAMPLE_SECONDS;
    size_t pairs = quick ? QUICK_PAIRS : PAIRS;
    /* This also warms both up, and spends what an idle link has saved up. */
    count_repeats(challenger, load, seconds);
    size_t repeats = count_repeats(holder, load, seconds);
    for (size_t pair = 0; pair < pairs; pair++)
        for (size_t turn = 0; turn < 2; turn++) {
            size_t side = (pair + turn) % 2;
            times[side][pair] = sample(loads, load, probes[side], seconds, repeats);
        }
    load->outcome = weigh(times[0], times[1], pairs);
}

void compare_again(struct loads *loads, struct load *load, struct probe *holder,
                   struct probe *challenger, bool quick)
{
    enum verdict before = load->outcome.verdict;
    if (before != FASTER && before != SLOWER)
        return;
    compare_on(loads, load, holder, challenger, quick);
    if (load->outcome.verdict != before && load->outcome.verdict != SAME)
        load->outcome.verdict = UNSTEADY;
}

static struct short_text name_load(const struct load *load)
{
    static const char *const works[] = {"",          "allreduce", "reduce",
                                        "broadcast", "allgather", "alltoall"};
    static const char *const calls[] = {"send", "batch", "send_zc", "send_zc registered",
                                        "put",  "get"};
    const struct burst *burst = &load->burst;
    struct short_text name, size = size_text(burst->size);
    if (load->work != BURST)
        snprintf(name.text, sizeof name.text, "%s %.12s", works[load->work], size.text);
    else if (burst->delay > 0)
        snprintf(name.text, sizeof name.text, "%s answer after %.0f us", reach_names[load->reach],
                 burst->delay * 1e6);
    else
        snprintf(name.text, sizeof name.text, "%s %s %zu x %.12s%s", reach_names[load->reach],
                 calls[burst->call], burst->count, size.text, burst->fresh ? " new" : "");
    return name;
}

void loads_print(const struct loads *loads)
{
    if (loads->count == 0)
        return;
    printf("%-36s %12s %12s %8s\n", "load", "default us", "tuned us", "speedup");
    for (const struct load *load = loads->items; load < loads->items + loads->count; load++)
        printf("%-36s %12.2f %12.2f %8.2f  %s\n", name_load(load).text, load->outcome.holder * 1e6,
               load->outcome.challenger * 1e6, load->outcome.speedup,
               verdict_names[load->outcome.verdict]);
    putchar('\n');
}

json_t *loads_describe(const struct loads *loads)
{
    json_t *rows = json_array();
    for (const struct load *load = loads->items; load < loads->items + loads->count; load++)
        json_array_append_new(rows,
                              json_pack("{ss sf sf sf ss}", "load", name_load(load).text,
                                        "default_time", load->outcome.holder, "tuned_time",
                                        load->outcome.challenger, "speedup", load->outcome.speedup,
                                        "verdict", verdict_names[load->outcome.verdict]));
    return rows;
}
