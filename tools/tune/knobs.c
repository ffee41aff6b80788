#include "tools/tune/knobs.h"

#include <math.h>

#define OVERHEAD_SHARE 0.02 /* of a batch's or a wait's time, for starting it or waking from it */
#define STREAM_COUNT 16
#define SIZES_TESTED 4
#define BRUCK_RANKS_MIN 9

/* Collectives go at the pace of this one. */
static const struct route_model *farthest_route(const struct model *model)
{
    return &model->routes[has_route(&model->routes[BETWEEN_HOSTS]) ? BETWEEN_HOSTS : WITHIN_HOST];
}

/* Fills sizes with powers of two from least to most, both ends among them, and counts them. */
static size_t spread_sizes(size_t least, size_t most, size_t sizes[SIZES_TESTED])
{
    size_t count = 0,
           factor = power_above(pow((double)most / (double)least, 1.0 / (SIZES_TESTED - 1)));
    for (size_t size = least; size < most && count < SIZES_TESTED - 1; size *= factor)
        sizes[count++] = size;
    sizes[count++] = most;
    return count;
}

static size_t largest_message(const struct machine *machine)
{
    return largest_size(&machine->model);
}

static size_t largest_block(const struct machine *machine)
{
    return power_above((double)largest_message(machine) / machine->ranks) / 2;
}

static bool lending_pays(const struct model *model, size_t size)
{
    bool pays = true;
    for (const struct route_model *route = model->routes; route < model->routes + REACHES; route++)
        for (int count = 1; count <= STREAM_COUNT && has_route(route); count *= STREAM_COUNT)
            pays &= burst_time(route, LEND, count, size) <= burst_time(route, SEND, count, size);
    return pays;
}

static size_t propose_zcopy(const struct machine *machine, size_t value)
{
    (void)value;
    size_t size = KIB;
    while (size < PROBE_BUFFER_SIZE && !lending_pays(&machine->model, size))
        size *= 2;
    return size;
}

/* Lending gains most on bytes that have not changed, and least on those just written. */
static void add_zcopy_loads(struct loads *loads, size_t low, size_t high)
{
    size_t sizes[SIZES_TESTED];
    for (size_t i = 0, count = spread_sizes(low, high / 2, sizes); i < count; i++) {
        add_bursts(loads, (struct burst){CALL_LEND, .size = sizes[i], STREAM_COUNT});
        for (enum call call = CALL_LEND; call <= CALL_LEND_REGISTERED; call++)
            for (size_t burst = 1; burst <= STREAM_COUNT; burst *= STREAM_COUNT)
                add_bursts(loads, (struct burst){call, .size = sizes[i], burst, .fresh = true});
    }
}

static size_t propose_batch_size(const struct machine *machine, size_t value)
{
    (void)value;
    double size = 0;
    for (int reach = 0; reach < REACHES; reach++) {
        const struct route_model *route = &machine->model.routes[reach];
        const struct costs *word = costs_of(route, BATCH, sizeof(uint64_t));
        double per_byte = word->startup / sizeof(uint64_t) + word->byte;
        if (per_byte > 0)
            size = fmax(size, costs_of(route, SEND, KIB)->startup / OVERHEAD_SHARE / per_byte);
    }
    return power_above(size);
}

/*
 * A batch that has not left keeps its receiver idle, which shows in the short burst. A message
 * above a quarter of the batch size travels alone, which shows in the last.
 */
static void add_batch_loads(struct loads *loads, size_t low, size_t high)
{
    (void)low;
    add_bursts(loads, (struct burst){CALL_BATCH, .size = 8, .count = high / 8});
    add_bursts(loads, (struct burst){CALL_BATCH, .size = 8, .count = 64 * KIB});
    add_bursts(loads, (struct burst){CALL_BATCH, .size = 256, .count = 4 * KIB});
    add_bursts(loads, (struct burst){CALL_BATCH, .size = high / 4, .count = 256});
}

static const char *on_one_host(const struct machine *machine)
{
    return has_route(&machine->model.routes[BETWEEN_HOSTS]) ? NULL : "the job has one host";
}

/* Twice what the link holds in a round trip. */
static size_t propose_window(const struct machine *machine, size_t value)
{
    const struct costs *put = costs_of(farthest_route(&machine->model), PUT, 64 * KIB);
    double round_trip = 2 * one_way_time(farthest_route(&machine->model), 0);
    return put->byte > 0 ? power_above(2 * round_trip / put->byte) : value;
}

static void add_window_loads(struct loads *loads, size_t low, size_t high)
{
    (void)low;
    for (enum call call = CALL_PUT; call <= CALL_GET; call++)
        add_bursts(loads, (struct burst){call, .size = 64 * KIB, .count = 2 * high / (64 * KIB)});
}

static size_t propose_spin(const struct machine *machine, size_t value)
{
    (void)value;
    const struct route_model *routes = machine->model.routes;
    double wake_up = fmax(routes[WITHIN_HOST].wake_up, routes[BETWEEN_HOSTS].wake_up);
    return 100 * (size_t)ceil(wake_up / OVERHEAD_SHARE * 1e6 / 100);
}

static void add_spin_loads(struct loads *loads, size_t low, size_t high)
{
    double delay_us = fmin(1.5 * (double)low, (double)(low + high) / 2);
    add_bursts(loads, (struct burst){CALL_SEND, .size = 8, .count = 1, .delay = delay_us / 1e6});
    add_collective(loads, ALLREDUCE, 8);
}

/* Recursive doubling sends it all in each round; splitting sends it twice in all, in many parts. */
static bool splitting_pays(const struct machine *machine, size_t size)
{
    const struct route_model *route = farthest_route(&machine->model);
    double ranks = machine->ranks, rounds = floor(log2(ranks));
    rounds += exp2(rounds) < ranks ? 2 : 0; /* the ranks beyond a power of two join and leave */
    return 2 * (ranks - 1) * one_way_time(route, size / (size_t)machine->ranks) <
           rounds * one_way_time(route, size);
}

static size_t propose_split(const struct machine *machine, size_t value)
{
    for (size_t size = KIB; size < PROBE_BUFFER_SIZE; size *= 2)
        if (splitting_pays(machine, 2 * size))
            return size;
    return value; /* two ranks send the same either way, and differ only in who adds */
}

static const char *follows_whole(const struct machine *machine)
{
    (void)machine;
    return "it follows the row above";
}

static void add_collectives(struct loads *loads, enum work first, enum work last, size_t low,
                            size_t high)
{
    size_t sizes[SIZES_TESTED];
    for (size_t i = 0, count = spread_sizes(clamp(2 * low, 0, high), high, sizes); i < count; i++)
        for (enum work work = first; work <= last; work++)
            add_collective(loads, work, sizes[i]);
}

static void add_split_loads(struct loads *loads, size_t low, size_t high)
{
    add_collectives(loads, ALLREDUCE, ALLGATHER, low, high);
}

static void add_eager_loads(struct loads *loads, size_t low, size_t high)
{
    add_collectives(loads, ALLREDUCE, ALLTOALL, low, high);
}

/* Asking for the go-ahead costs a round trip, and not asking may cost a copy. */
static size_t propose_eager(const struct machine *machine, size_t value)
{
    const struct route_model *route = farthest_route(&machine->model);
    double byte = costs_of(route, SEND, value)->byte;
    return byte > 0 ? power_above(2 * one_way_time(route, 0) / byte) : value;
}

static const char *too_few_for_bruck(const struct machine *machine)
{
    return machine->ranks < BRUCK_RANKS_MIN ? "the job has too few ranks" : NULL;
}

static size_t propose_bruck(const struct machine *machine, size_t value)
{
    (void)value;
    const struct route_model *route = farthest_route(&machine->model);
    size_t ranks = (size_t)machine->ranks, size = 8;
    while (size < MIB && ceil(log2((double)ranks)) * one_way_time(route, 2 * size * ranks / 2) <
                             burst_time(route, SEND, (double)ranks - 1, 2 * size))
        size *= 2;
    return size;
}

static void add_bruck_loads(struct loads *loads, size_t low, size_t high)
{
    add_collectives(loads, ALLTOALL, ALLTOALL, low, high);
}

static const char *has_no_leaders(const struct machine *machine)
{
    return has_route(&machine->model.routes[WITHIN_HOST]) ? on_one_host(machine)
                                                          : "each host has one rank";
}

/* Leaders add steps within a host, to save messages between hosts. */
static size_t propose_leaders(const struct machine *machine, size_t value)
{
    (void)value;
    const struct route_model *routes = machine->model.routes;
    return 2 * one_way_time(&routes[WITHIN_HOST], 8) < one_way_time(&routes[BETWEEN_HOSTS], 8);
}

static void add_leader_loads(struct loads *loads, size_t low, size_t high)
{
    (void)low, (void)high;
    for (size_t size = 8; size <= 8 * KIB; size *= 32)
        for (enum work work = ALLREDUCE; work <= ALLGATHER; work++)
            add_collective(loads, work, size);
}

const struct knob knobs[KNOBS] = {
    [ZCOPY] = {"AM_ZCOPY_SIZE", IN_BYTES, KIB, 4 * MIB, 2, NULL, propose_zcopy, add_zcopy_loads,
               largest_message},
    [BATCH_SIZE] = {"AM_BATCH_SIZE", IN_BYTES, 2 * KIB, 64 * KIB, 2, NULL, propose_batch_size,
                    add_batch_loads, NULL},
    [WINDOW] = {"AM_WINDOW", IN_BYTES, 256 * KIB, 2 * MIB, 2, on_one_host, propose_window,
                add_window_loads, NULL},
    [SPIN] = {"AM_SPIN_US", IN_UNITS, 50, 8000, 4, NULL, propose_spin, add_spin_loads, NULL},
    [WHOLE] = {"AM_COLL_WHOLE_SIZE", IN_BYTES, KIB, 4 * MIB, 2, NULL, propose_split,
               add_split_loads, largest_message},
    [SPLIT] = {"AM_COLL_SPLIT_SIZE", IN_BYTES, .idle_because = follows_whole},
    [COLL_EAGER] = {"AM_COLL_EAGER_SIZE", IN_BYTES, 32 * KIB, 256 * KIB, 2, NULL, propose_eager,
                    add_eager_loads, largest_message},
    [BRUCK] = {"AM_COLL_BRUCK_SIZE", IN_BYTES, 8, 16 * KIB, 2, too_few_for_bruck, propose_bruck,
               add_bruck_loads, largest_block},
    [LEADERS] = {"AM_COLL_LEADERS", YES_OR_NO, 0, 1, 2, has_no_leaders, propose_leaders,
                 add_leader_loads, NULL},
};
