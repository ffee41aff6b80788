#include "tools/tune/replay.h"

#include "cli/job.h"
#include "tools/tune/sizes.h"

#include <math.h>
#include <stdlib.h>

#define SECONDS_PER_NS 1e-9
#define LONG_STRETCH_NS 10000
#define BATCHED_MAX (4 * KIB) /* by default, a larger message travels alone */
#define RUN_AHEAD (256 * KIB) /* the bytes that a network takes before its sender must wait */
#define BATCH_SIZE_DEFAULT (16 * KIB)

/* An event's start, or a collective's end. Their recorded order puts causes before effects. */
struct step {
    int64_t time;
    uint32_t event;
    unsigned rank : 31, is_end : 1;
};

struct rank_state {
    double clock;
    int64_t counted, handler_end; /* recorded times; the clock holds the program's up to counted */
    double link_free[REACHES];
    double network_time;  /* for which its link to other hosts has been busy */
    double transfers_end; /* of its puts and gets */
    double *arrivals;     /* of its messages, by event */
    uint32_t collective;  /* the latest that it started */
    double part_time;     /* that it has spent sending for that one */
    uint64_t spell;       /* counts its waits, each of which sends its batches off */
};

struct collective_state {
    double last_start, last_arrival, latency;
};

/* An open batch. Pairs share a slot only if many are busy at once, which merely ends a batch. */
struct batch_state {
    int from, to;
    uint64_t spell, bytes;
};
enum { BATCH_SLOTS = 1 << 20 };

struct player {
    const struct trace *trace;
    const struct model *model;
    enum scenario scenario;
    struct rank_state *ranks;
    struct collective_state *collectives;
    struct batch_state *batches;
    double *departures; /* counts all that joins no batch */
};

/* What one message or transfer takes. */
struct price {
    enum reach reach;
    double processor, link, latency;
    double slack; /* by which its sender may be ahead of the link */
    double begun; /* of the link's time: a run is copied into a ring as the program makes it */
};

enum reach reach_between(const struct trace *trace, int from, int to)
{
    return trace->ranks[from].host == trace->ranks[to].host ? WITHIN_HOST : BETWEEN_HOSTS;
}

/* Returns whether the message joins an open batch. */
static bool joins_batch(const struct player *player, int from, const struct trace_event *event)
{
    int to = (int)event->peer;
    struct batch_state *batch =
        &player->batches[((size_t)from * (size_t)player->trace->size + event->peer) % BATCH_SLOTS];
    bool may_wait =
        (event->batched || player->scenario == ALL_BATCHED) && event->size <= BATCHED_MAX;
    bool joins = may_wait && batch->from == from && batch->to == to && batch->bytes &&
                 batch->spell == player->ranks[from].spell &&
                 batch->bytes + event->count * event->size <= BATCH_SIZE_DEFAULT;
    *batch = (struct batch_state){from, to, player->ranks[from].spell,
                                  may_wait ? (joins ? batch->bytes : 1) + event->count * event->size
                                           : 0};
    return joins;
}

static struct price price_of(const struct player *player, int from, const struct trace_event *event)
{
    struct price price = {.reach = reach_between(player->trace, from, (int)event->peer)};
    const struct route_model *route = &player->model->routes[price.reach];
    if (player->scenario == FREE_MESSAGES || !has_route(route) ||
        player->trace->ranks[event->peer].state == TRACE_MISSING)
        return price;
    enum protocol protocol = event->kind == TRACE_PUT ? PUT : GET;
    if (event->kind == TRACE_MESSAGE || event->kind == TRACE_PART)
        protocol = event->kind == TRACE_MESSAGE && joins_batch(player, from, event) ? BATCH : SEND;
    *player->departures += protocol != BATCH;
    const struct costs *costs = costs_of(route, protocol, event->size);
    bool one_sided = protocol == PUT || protocol == GET;
    price.link = costs->startup + (double)event->size * costs->byte;
    price.processor = price.reach == WITHIN_HOST ? price.link : costs->startup;
    price.latency =
        one_sided ? costs->compute : fmax(one_way_time(route, event->size) - price.link, 0);
    if (event->count > 1) {
        const struct costs *batched = costs_of(route, BATCH, event->size);
        double others =
            (event->count - 1) * (batched->startup + (double)event->size * batched->byte);
        price.link += others;
        price.begun = price.reach == WITHIN_HOST ? others : 0;
    }
    price.slack = price.reach == WITHIN_HOST ? 0 : RUN_AHEAD * costs->byte;
    return price;
}

static void send_off(struct player *player, int from, uint32_t index)
{
    const struct trace_event *event = &player->trace->ranks[from].events[index];
    struct rank_state *rank = &player->ranks[from];
    struct price price = price_of(player, from, event);
    rank->network_time += price.reach == BETWEEN_HOSTS ? price.link : 0;
    if (player->scenario == ALL_HIDDEN)
        price = (struct price){price.reach, .processor = price.processor, .link = price.processor};
    /* The clock is at a handler's end already, and that includes the processor's part. */
    double to_go = fmax((double)(rank->handler_end - event->start) * SECONDS_PER_NS, 0);
    double *link_free = &rank->link_free[price.reach];
    *link_free = fmax(*link_free, rank->clock - to_go - price.begun) + price.link;
    double arrival = rank->arrivals[index] = *link_free + price.latency;
    if (event->kind == TRACE_PART && rank->collective != TRACE_NONE) {
        struct collective_state *collective = &player->collectives[rank->collective];
        collective->last_arrival = fmax(collective->last_arrival, arrival);
        collective->latency = fmax(collective->latency, price.latency);
        rank->part_time += price.link;
        return;
    }
    if (event->kind != TRACE_MESSAGE)
        rank->transfers_end = fmax(rank->transfers_end, arrival);
    if (to_go == 0)
        rank->clock = fmax(rank->clock + price.processor, *link_free - price.slack);
}

static void wait_until(struct rank_state *rank, double time)
{
    rank->spell += time > rank->clock;
    rank->clock = fmax(rank->clock, time);
}

static void end_collective(const struct player *player, struct rank_state *rank, uint32_t index)
{
    const struct trace_collective *recorded = &player->trace->collectives[index];
    const struct collective_state *collective = &player->collectives[index];
    double rounds = ceil(log2(recorded->members));
    wait_until(rank, recorded->synchronises
                         ? collective->last_start + rank->part_time + rounds * collective->latency
                         : collective->last_arrival);
}

static void play(struct player *player, struct step step)
{
    const struct trace_event *event = &player->trace->ranks[step.rank].events[step.event];
    struct rank_state *rank = &player->ranks[step.rank];
    if (step.time > rank->counted) {
        rank->clock += (double)(step.time - rank->counted) * SECONDS_PER_NS;
        rank->counted = step.time;
    }
    if (event->kind <= TRACE_HANDLER && event->end > rank->counted)
        rank->counted = event->end;
    switch (event->kind) {
    case TRACE_CALL:
    case TRACE_IDLE_POLLS:
        if (event->activity == AM_IN_WAITS || event->activity == AM_IN_COLLECTIVES)
            wait_until(rank, rank->transfers_end);
        rank->spell += event->activity >= AM_IN_WAITS || event->kind == TRACE_IDLE_POLLS;
        break;
    case TRACE_GAP:
        rank->clock += (double)(event->end - event->start) * SECONDS_PER_NS;
        rank->spell++;
        break;
    case TRACE_HANDLER:
        if (event->match != TRACE_NONE)
            wait_until(rank, player->ranks[event->peer].arrivals[event->match]);
        rank->clock += (double)(event->end - event->start) * SECONDS_PER_NS;
        rank->handler_end = event->end;
        break;
    case TRACE_COLLECTIVE:
        if (step.is_end) {
            end_collective(player, rank, event->peer);
        } else {
            double *last_start = &player->collectives[event->peer].last_start;
            *last_start = fmax(*last_start, rank->clock);
            rank->collective = event->peer;
            rank->part_time = 0;
        }
        break;
    default:
        send_off(player, step.rank, step.event);
    }
}

static int in_recorded_order(const void *one, const void *other)
{
    const struct step *a = one, *b = other;
    if (a->time != b->time)
        return a->time < b->time ? -1 : 1;
    if (a->event != b->event)
        return a->event < b->event ? -1 : 1;
    return a->is_end != b->is_end ? a->is_end - b->is_end : a->rank - b->rank;
}

static struct step *list_steps(const struct trace *trace, size_t *count)
{
    size_t events = 0;
    for (int rank = 0; rank < trace->size; rank++)
        events += trace->ranks[rank].event_count;
    struct step *steps = job_alloc(2 * events, sizeof *steps);
    *count = 0;
    for (unsigned rank = 0; rank < (unsigned)trace->size; rank++)
        for (uint32_t index = 0; index < trace->ranks[rank].event_count; index++) {
            const struct trace_event *event = &trace->ranks[rank].events[index];
            steps[(*count)++] = (struct step){event->start, index, rank, false};
            if (event->kind == TRACE_COLLECTIVE)
                steps[(*count)++] = (struct step){event->end, index, rank, true};
        }
    qsort(steps, *count, sizeof *steps, in_recorded_order);
    return steps;
}

/* Returns the seconds from each rank's start to its end, added up. */
static double play_all(struct player player, const struct step *steps, size_t count)
{
    const struct trace *trace = player.trace;
    player.ranks = job_alloc((size_t)trace->size, sizeof *player.ranks);
    player.collectives = job_alloc(trace->collective_count, sizeof *player.collectives);
    player.batches = job_alloc(BATCH_SLOTS, sizeof *player.batches);
    for (int rank = 0; rank < trace->size; rank++) {
        const struct trace_rank *recorded = &trace->ranks[rank];
        player.ranks[rank] = (struct rank_state){
            .clock = (double)recorded->start * SECONDS_PER_NS,
            .counted = recorded->start,
            .arrivals = job_alloc(recorded->event_count, sizeof(double)),
            .collective = TRACE_NONE,
        };
    }
    for (size_t i = 0; i < count; i++)
        play(&player, steps[i]);
    double total = 0;
    for (int rank = 0; rank < trace->size; rank++) {
        const struct trace_rank *recorded = &trace->ranks[rank];
        const struct rank_state *state = &player.ranks[rank];
        int64_t uncounted = recorded->end - state->counted;
        double time =
            state->clock +
            (double)(uncounted - recorded->start - recorded->ns[TRACE_IN_GAP]) * SECONDS_PER_NS;
        total += fmax(time, state->network_time); /* no overlap beats the link itself */
        free(state->arrivals);
    }
    free(player.batches);
    free(player.collectives);
    free(player.ranks);
    return total;
}

static double long_computing(const struct trace_rank *rank)
{
    int64_t total = 0, counted = rank->start;
    for (size_t i = 0; i < rank->event_count; i++) {
        const struct trace_event *event = &rank->events[i];
        if (event->kind > TRACE_HANDLER)
            continue;
        int64_t stretch =
            event->kind == TRACE_HANDLER ? event->end - event->start : event->start - counted;
        total += stretch >= LONG_STRETCH_NS ? stretch : 0;
        counted = event->end > counted ? event->end : counted;
    }
    return (double)total * SECONDS_PER_NS;
}

struct replay replay_trace(const struct trace *trace, const struct model *model)
{
    double ranks = 0, computing = 0, handling = 0, in_long_stretches = 0, whole = 0;
    for (const struct trace_rank *rank = trace->ranks; rank < trace->ranks + trace->size; rank++) {
        ranks += rank->state != TRACE_MISSING;
        computing += (double)(rank->ns[AM_IN_PROGRAM] + rank->ns[AM_IN_HANDLERS]) * SECONDS_PER_NS;
        handling += (double)rank->ns[AM_IN_HANDLERS] * SECONDS_PER_NS;
        in_long_stretches += long_computing(rank);
        whole += (double)trace_recorded_ns(rank) * SECONDS_PER_NS;
    }
    struct replay replay = {computing / ranks, handling / ranks, in_long_stretches / ranks,
                            .recorded_library = (whole - computing) / ranks};
    size_t count;
    struct step *steps = list_steps(trace, &count);
    double departures[SCENARIOS] = {0};
    for (enum scenario scenario = 0; scenario < SCENARIOS; scenario++) {
        struct player player = {trace, model, scenario, .departures = &departures[scenario]};
        replay.library[scenario] = fmax(play_all(player, steps, count) - computing, 0) / ranks;
    }
    replay.batchable_share =
        (departures[AS_WRITTEN] - departures[ALL_BATCHED]) / fmax(departures[AS_WRITTEN], 1);
    free(steps);
    return replay;
}
