#include "tools/tune/knobs.h"

#include <math.h>

#define STREAM_COUNT 16
#define SIZES_TESTED 4
#define BRUCK_RANKS_MIN 9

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

static void add_window_loads(struct loads *loads, size_t low, size_t high)
{
    (void)low;
    for (enum call call = CALL_PUT; call <= CALL_GET; call++)
        add_bursts(loads, (struct burst){call, .size = 64 * KIB, .count = 2 * high / (64 * KIB)});
}

static void add_spin_loads(struct loads *loads, size_t low, size_t high)
{
    double delay_us = fmin(1.5 * (double)low, (double)(low + high) / 2);
    add_bursts(loads, (struct burst){CALL_SEND, .size = 8, .count = 1, .delay = delay_us / 1e6});
    add_collective(loads, ALLREDUCE, 8);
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

static const char *too_few_for_bruck(const struct machine *machine)
{
    return machine->ranks < BRUCK_RANKS_MIN ? "the job has too few ranks" : NULL;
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

static void add_leader_loads(struct loads *loads, size_t low, size_t high)
{
    (void)low, (void)high;
    for (size_t size = 8; size <= 8 * KIB; size *= 32)
        for (enum work work = ALLREDUCE; work <= ALLGATHER; work++)
            add_collective(loads, work, size);
}

const struct knob knobs[KNOBS] = {
    [ZCOPY] = {"AM_ZCOPY_SIZE", IN_BYTES, KIB, 4 * MIB, 2, NULL, add_zcopy_loads, largest_message},
    [BATCH_SIZE] = {"AM_BATCH_SIZE", IN_BYTES, 2 * KIB, 64 * KIB, 2, NULL, add_batch_loads, NULL},
    [WINDOW] = {"AM_WINDOW", IN_BYTES, 256 * KIB, 2 * MIB, 2, on_one_host, add_window_loads, NULL},
    [SPIN] = {"AM_SPIN_US", IN_UNITS, 50, 8000, 4, NULL, add_spin_loads, NULL},
    [WHOLE] = {"AM_COLL_WHOLE_SIZE", IN_BYTES, KIB, 4 * MIB, 2, NULL, add_split_loads,
               largest_message},
    [SPLIT] = {"AM_COLL_SPLIT_SIZE", IN_BYTES, .idle_because = follows_whole},
    [COLL_EAGER] = {"AM_COLL_EAGER_SIZE", IN_BYTES, 32 * KIB, 256 * KIB, 2, NULL, add_eager_loads,
                    largest_message},
    [BRUCK] = {"AM_COLL_BRUCK_SIZE", IN_BYTES, 8, 16 * KIB, 2, too_few_for_bruck, add_bruck_loads,
               largest_block},
    [LEADERS] = {"AM_COLL_LEADERS", YES_OR_NO, 0, 1, 2, has_no_leaders, add_leader_loads, NULL},
};
