/* A rank is always at one activity. Each turn to another is added up, and written to the trace. */
#include "am/trace/observe.h"

#define SPIN_GAP_TICKS 256 /* idle polls that are closer than this are one spin */

/* Returns the ticks since the last time. Another core's clock may be a little behind. */
static inline uint64_t read_clock(struct observer *observer)
{
    int64_t passed = (int64_t)(ticks_now() - observer->trace.first_tick - observer->since);
    passed = passed > 0 ? passed : 0;
    observer->since += (uint64_t)passed;
    return (uint64_t)passed;
}

static inline void pass_time(struct observer *observer)
{
    observer->ticks[observer->activity] += read_clock(observer);
}

__attribute__((always_inline)) static inline void record(struct observer *observer,
                                                         enum record_type type, uint64_t first,
                                                         uint64_t second, const char *text)
{
    struct trace_file *file = &observer->trace;
    if (trace_is_ready(file, observer->since))
        trace_store(file, type, observer->activity, observer->since - file->last_event, first,
                    second, text);
    file->last_event = observer->since;
}

__attribute__((always_inline)) static inline void turn(struct observer *observer,
                                                       am_activity_t activity)
{
    observer->activity = activity;
    record(observer, RECORD_TURN, 0, 0, NULL);
}

static inline void end_idleness(struct observer *observer)
{
    if (observer->idle_ticks && trace_is_ready(&observer->trace, 0))
        trace_store(&observer->trace, RECORD_IDLE, 0, observer->idle_ticks, 0, 0, NULL);
    observer->idle_ticks = 0;
    observer->idle = false;
}

/* Before a record. What a call does first gives its activity, unless a poll led to that. */
__attribute__((always_inline)) static inline void
catch_up(const am_t *am, struct observer *observer, am_activity_t activity)
{
    if (observer->idle) {
        end_idleness(observer);
        if (!in_handler(am)) {
            observer->activity = activity;
            return;
        }
        turn(observer, observer->activity);
    }
    pass_time(observer);
}

void ami_observe_call(struct observer *observer)
{
    if (observer->calls++ || observer->activity == AM_IN_HANDLERS)
        return;
    uint64_t gap = read_clock(observer);
    bool spinning = observer->idle && gap < SPIN_GAP_TICKS;
    observer->ticks[spinning ? AM_IN_POLLS : AM_IN_PROGRAM] += gap;
    observer->idle_ticks += spinning ? gap : 0;
    observer->activity = AM_IN_POLLS;
    observer->idle = true;
}

void ami_observe_return(struct observer *observer)
{
    if (--observer->calls || observer->activity == AM_IN_HANDLERS)
        return;
    uint64_t passed = read_clock(observer);
    observer->ticks[observer->activity] += passed;
    observer->activity = AM_IN_PROGRAM;
    if (observer->idle)
        observer->idle_ticks += passed;
    else
        turn(observer, AM_IN_PROGRAM);
}

void ami_observe_send(am_t *am, const struct peer *peer, enum record_type type, am_id_t id,
                      size_t size, unsigned flags)
{
    struct observer *observer = am->observer;
    am_peer_stats_t *stats = &observer->peers[peer->link.rank];
    if (!in_handler(am))
        observer->sending_to = stats;
    catch_up(am, observer, AM_IN_SENDS);
    record(observer, type, id, record_operand(peer->link.rank, flags, size), NULL);
    if (type == RECORD_MESSAGE) {
        add_amount(&stats->sent, 1, size);
        size_t bits = size ? 64 - (size_t)__builtin_clzl(size) : 0;
        observer->sizes[smaller(bits, AM_SIZE_CLASSES - 1)]++;
    } else {
        add_amount(type == RECORD_PART ? &stats->collective : &stats->one_sided, 1, size);
    }
}

void ami_observe_refusal(am_t *am, const struct peer *peer)
{
    am->observer->peers[peer->link.rank].refusals++;
}

void ami_observe_wait(am_t *am)
{
    struct observer *observer = am->observer;
    bool stalls = observer->activity == AM_IN_SENDS;
    if (!stalls && observer->activity != AM_IN_POLLS)
        return;
    if (stalls)
        observer->sending_to->stalls++;
    catch_up(am, observer, AM_IN_WAITS);
    turn(observer, stalls ? AM_IN_STALLS : AM_IN_WAITS);
}

static void run_handler(am_t *am, const am_msg_t *msg, void *user)
{
    struct observer *observer = am->observer;
    struct tally *tally = user;
    /* A ring's next messages: counting takes too long for the processor to look ahead itself. */
    __builtin_prefetch((const char *)msg->data + 4 * RING_LINE);
    /* Of two messages in a row from a ring, the second starts as the first ends. */
    if (observer->idle || observer->handled_at != am->polls + am->progress.moves ||
        !link_can(&peer_at(am, msg->source)->link, LINK_SHARED_MEMORY))
        catch_up(am, observer, AM_IN_POLLS);
    am_activity_t outer = observer->activity;
    uint64_t began = observer->since;
    observer->activity = AM_IN_HANDLERS;
    if (likely(msg->count == 1))
        record(observer, RECORD_HANDLER, tally->id, record_operand(msg->source, 0, msg->size),
               NULL);
    else
        record(observer, RECORD_RUN, tally->id,
               record_operand(msg->source, 0, msg->count << RECORD_RUN_SHIFT | msg->size), NULL);
    add_amount(&tally->received, msg->count, msg->count * msg->size);
    add_amount(&observer->peers[msg->source].received, msg->count, msg->count * msg->size);
    tally->calls++;
    tally->binding.handler(am, msg, tally->binding.user);
    pass_time(observer);
    tally->ticks += observer->since - began;
    turn(observer, outer);
    observer->handled_at = am->polls + am->progress.moves;
}

static void *run_placer(am_t *am, int source, size_t size, void *user)
{
    const struct tally *tally = user;
    return tally->binding.placer(am, source, size, tally->binding.user);
}

void ami_observe_binding(am_t *am, struct tally **tally, am_id_t id, const char *name,
                         struct binding *binding)
{
    struct observer *observer = am->observer;
    if (!*tally) {
        struct tally **all =
            reallocarray(observer->tallies, observer->tally_count + 1, sizeof(struct tally *));
        if (all)
            observer->tallies = all;
        if (!all || !(*tally = calloc(1, sizeof **tally)))
            return; /* the handler still runs, uncounted */
        all[observer->tally_count++] = *tally;
        if (trace_is_ready(&observer->trace, 0))
            trace_store(&observer->trace, RECORD_NAME, 0, 0, id, record_operand(0, 0, strlen(name)),
                        name);
    }
    (*tally)->id = id;
    (*tally)->name = name;
    (*tally)->binding = *binding;
    binding->handler = run_handler;
    binding->placer = binding->placer ? run_placer : NULL;
    binding->user = *tally;
}

static uint64_t key_of(const struct observed_collective *collective)
{
    return collective->team * UINT64_C(0x9e3779b97f4a7c15) + collective->number;
}

void ami_observe_collective_start(am_t *am, struct observed_collective *collective)
{
    struct observer *observer = am->observer;
    catch_up(am, observer, AM_IN_COLLECTIVES);
    collective->began = observer->since;
    observer->collectives++;
    record(
        observer, RECORD_COLLECTIVE, key_of(collective),
        record_operand(collective->members - 1, collective->synchronises, strlen(collective->call)),
        collective->call);
}

void ami_observe_collective_finish(am_t *am, const struct observed_collective *collective)
{
    struct observer *observer = am->observer;
    catch_up(am, observer, AM_IN_COLLECTIVES);
    record(observer, RECORD_FINISHED, key_of(collective), 0, NULL);
    /* Reservoir sampling, with a hash for chance, so that all ranks keep the same ones. */
    uint64_t number = collective->number;
    uint64_t slot =
        number < STAY_SAMPLES ? number : ami_hash(&number, sizeof number) % (number + 1);
    if (collective->of_world && slot < STAY_SAMPLES)
        observer->stays[slot] = collective->synchronises ? observer->since - collective->began : 0;
}

int ami_observer_create(am_t *am)
{
    if (!am->settings.counters && !am->settings.stats && !*am->settings.trace)
        return AM_OK;
    struct observer *observer = am->observer = calloc(1, sizeof *observer);
    if (!observer || !(observer->peers = calloc((size_t)am->size, sizeof *observer->peers)))
        return ami_fail_errno("allocating the counters");
    observer->trace.first_tick = ticks_now();
    observer->first_ns = now_ns();
    return *am->settings.trace ? ami_trace_open(am, &observer->trace) : AM_OK;
}

void ami_observer_start(am_t *am)
{
    if (!am->observer)
        return;

    read_clock(am->observer);
    turn(am->observer, AM_IN_PROGRAM);
}

void ami_observer_stop(am_t *am)
{
    if (am->observer)
        ami_trace_close(&am->observer->trace, TRACE_FINALIZED);
}

void ami_observer_destroy(am_t *am)
{
    struct observer *observer = am->observer;
    if (!observer)
        return;
    ami_observer_stop(am);
    for (size_t i = 0; i < observer->tally_count; i++)
        free(observer->tallies[i]);
    free(observer->tallies);
    free(observer->peers);
    free(observer);
    am->observer = NULL;
}
