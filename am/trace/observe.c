/*
 * A rank is always at one activity. Each turn to another is timed, and written to the trace.
 * Calls and handlers need not nest: other threads come and go while a handler runs, and an inlined
 * poll or the progress thread runs one outside any call.
 */
#include "am/trace/observe.h"

#define SPIN_GAP_TICKS 256 /* idle polls that are closer than this are one spin */
#define SHORT_BYTES 1024   /* whatever moves more is always timed */
#define SHORT_RUN 32       /* and so is a handler for more messages */

/* Most polls of a tight loop are inlined, so only their number shows how much of the time is its.
 */
static uint64_t spinning_part(const struct observer *observer, uint64_t ticks)
{
    uint64_t polls = observer->am->polls - observer->polls_seen + 1;
    if (polls <= observer->moved || ticks >= polls * SPIN_GAP_TICKS || observer->was_batching ||
        observer->am->attention & ATTEND_BATCHES)
        return 0;
    return ticks - ticks * observer->moved / polls;
}

/* Charges the time since the last reading to what has been timed since then. */
static inline void read_clock(struct observer *observer)
{
    struct stopwatch *watch = &observer->watch;
    uint64_t ticks = stopwatch_read(watch);
    if (observer->handler_is_timed) {
        watch->ticks[AM_IN_HANDLERS] += ticks;
    } else if (observer->call_is_timed) {
        watch->ticks[observer->activity] += ticks;
        observer->call_ticks += ticks;
        observer->call_readings++;
    } else {
        uint64_t spinning = spinning_part(observer, ticks);
        watch->ticks[AM_IN_POLLS] += spinning;
        watch->ticks[AM_IN_PROGRAM] += ticks - spinning;
        observer->moved = 0;
    }
    observer->polls_seen = observer->am->polls;
    observer->was_batching = observer->am->attention & ATTEND_BATCHES;
}

/* Calls that have done nothing yet are not in the trace. Only their total is. */
static inline am_activity_t traced_activity(const struct observer *observer)
{
    return observer->handling         ? AM_IN_HANDLERS
           : observer->call_is_traced ? observer->activity
                                      : AM_IN_PROGRAM;
}

/* At the last reading. The trace must be ready. */
__attribute__((always_inline)) static inline void store(struct observer *observer,
                                                        enum record_type type, uint64_t first,
                                                        uint64_t second, const char *text)
{
    struct trace_file *file = &observer->trace;
    uint64_t now = observer->watch.since, polling = observer->watch.ticks[AM_IN_POLLS];
    am_activity_t activity = traced_activity(observer);
    if (observer->last_traced == AM_IN_PROGRAM && polling != observer->polling_traced)
        trace_store(file, RECORD_IDLE, 0, polling - observer->polling_traced, 0, 0, NULL);
    trace_store(file, type, activity, now - file->last_event, first, second, text);
    file->last_event = now;
    observer->last_traced = activity;
    observer->polling_traced = polling;
}

__attribute__((always_inline)) static inline void record(struct observer *observer,
                                                         enum record_type type, uint64_t first,
                                                         uint64_t second, const char *text)
{
    if (trace_is_ready(&observer->trace, observer->watch.since))
        store(observer, type, first, second, text);
}

static void record_turn(struct observer *observer)
{
    record(observer, RECORD_TURN, 0, 0, NULL);
}

/* A sender may not know the name's text, so the receiver, which has a tally, tells it. */
static void introduce(struct trace_file *file, struct stream *stream, struct tally *tally)
{
    stream->epoch = file->epoch;
    trace_store(file, stream->end, 0, stream->count, stream->id, record_operand(stream->rank, 0, 0),
                NULL);
    if (!tally || tally->epoch == file->epoch)
        return;
    tally->epoch = file->epoch;
    trace_store(file, RECORD_NAME, 0, 0, tally->id, record_operand(0, 0, strlen(tally->name)),
                tally->name);
}

struct messages {
    am_id_t id;
    int rank;
    uint64_t count, size;
    unsigned flags;
    struct tally *tally; /* if they were received */
};

/* They are counted while the trace is stopped too. */
__attribute__((always_inline)) static inline void
record_messages(struct observer *observer, enum record_type type, struct messages messages)
{
    struct trace_file *file = &observer->trace;
    if (!file->cursor)
        return;
    struct stream *stream = stream_of(&observer->streams, messages.id, messages.rank,
                                      messages.tally ? RECORD_RECEIVED : RECORD_SENT);
    if (unlikely(!stream)) {
        ami_trace_give_up(file, TRACE_WRITE_FAILED, "out of memory");
        return;
    }
    if (trace_is_ready(file, observer->watch.since)) {
        if (unlikely(stream->epoch != file->epoch))
            introduce(file, stream, messages.tally);
        uint64_t size =
            messages.size | (messages.count > 1 ? messages.count << RECORD_RUN_SHIFT : 0);
        store(observer, type, messages.id, record_operand(messages.rank, messages.flags, size),
              NULL);
    }
    stream->count += messages.count;
}

/* Before a call's record. Its first goes at its start, if that was timed, and saves a reading. */
static inline void time_call(struct observer *observer)
{
    if (!observer->call_is_timed || observer->call_is_traced || observer->handling)
        read_clock(observer);
    observer->call_is_timed = observer->call_is_traced = observer->calls;
}

/* What a call does first gives its activity, unless a poll led to that. */
static inline void classify_call(struct observer *observer, am_activity_t activity)
{
    if (observer->activity == AM_IN_POLLS && !observer->call_is_traced && !in_handler(observer->am))
        observer->activity = activity;
}

__attribute__((noinline)) static void begin_timed_call(struct observer *observer)
{
    read_clock(observer);
    observer->call_is_timed = observer->call_is_sample = true;
    observer->call_ticks = observer->call_readings = 0;
}

void ami_observe_call(am_t *am)
{
    struct observer *observer = am->observer;
    if (observer->calls++)
        return;
    observer->activity = AM_IN_POLLS;
    if (!observer->handling && !stopwatch_skips(&observer->watch))
        begin_timed_call(observer);
}

__attribute__((noinline)) static void end_timed_call(struct observer *observer)
{
    bool turns = observer->call_is_traced && !observer->handling;
    if (!observer->handler_is_timed)
        read_clock(observer);
    if (observer->call_is_sample && observer->activity < ESTIMATED_ACTIVITIES)
        stopwatch_learn(&observer->watch, &observer->typical[observer->activity],
                        observer->call_ticks, observer->call_readings, 1);
    observer->call_is_timed = observer->call_is_traced = observer->call_is_sample = false;
    observer->handled_at = 0;
    if (turns)
        record_turn(observer);
}

void ami_observe_return(am_t *am)
{
    struct observer *observer = am->observer;
    if (--observer->calls)
        return;
    if (observer->call_is_timed)
        end_timed_call(observer);
    else if (!observer->handling)
        stopwatch_estimate(&observer->watch, observer->activity,
                           observer->typical[observer->activity], 1);
    observer->activity = AM_IN_PROGRAM;
}

static inline void time_if_long(struct observer *observer, const struct peer *peer, uint64_t bytes)
{
    bool is_long = bytes > SHORT_BYTES || !link_can(&peer->link, LINK_SHARED_MEMORY);
    if (observer->trace.recording || (is_long && !observer->call_is_timed && !observer->handling))
        time_call(observer);
    observer->call_is_sample &= !is_long;
}

static inline void count_sent(struct observer *observer, const struct peer *peer, uint64_t count,
                              size_t size)
{
    size_t bits = size ? 64 - (size_t)__builtin_clzl(size) : 0;
    observer->sizes[smaller(bits, AM_SIZE_CLASSES - 1)] += count;
    add_amount(&observer->peers[peer->link.rank].sent, count, count * size);
    observer->moved += count;
}

static inline void count_received(struct observer *observer, struct tally *tally,
                                  const am_msg_t *msg, uint64_t count, uint64_t calls)
{
    add_amount(&tally->received, count, count * msg->size);
    add_amount(&observer->peers[msg->source].received, count, count * msg->size);
    tally->calls += calls;
    observer->moved += count;
}

/* Catches up with the peer's open run, which has that many messages now. */
static void count_run(struct observer *observer, const struct peer *peer, uint16_t length)
{
    const struct run *run = peer->batch.run;
    uint16_t *counted = &observer->counted_of_run[peer->link.rank];
    uint64_t count = length - *counted;
    *counted = length;
    if (!count)
        return;
    time_if_long(observer, peer, count * run->size);
    count_sent(observer, peer, count, run->size);
    record_messages(observer, count > 1 ? RECORD_SENDS : RECORD_MESSAGE,
                    (struct messages){run->id, peer->link.rank, count, run->size, AM_BATCH, NULL});
}

static void count_open_run(struct observer *observer, const struct peer *peer)
{
    if (peer->batch.run)
        count_run(observer, peer, run_length(peer->batch.run, peer->batch.cursor));
}

void ami_observe_run_end(am_t *am, const struct peer *peer)
{
    count_run(am->observer, peer, peer->batch.run->count);
    am->observer->counted_of_run[peer->link.rank] = 0;
}

/* Catches up with the run whose messages are being handled one by one. */
static void count_calls(struct observer *observer, uint64_t started)
{
    struct calls *calls = &observer->run;
    uint64_t count = started - calls->counted;
    calls->counted = started;
    count_received(observer, calls->tally, calls->msg, count, count);
}

/* Unlike time_call, it leaves the call out of the trace. */
static void time_mark(struct observer *observer)
{
    if (!observer->call_is_timed || observer->call_is_traced || observer->handling)
        read_clock(observer);
}

void ami_observer_catch_up(am_t *am)
{
    struct observer *observer = am->observer;
    for (const struct peer *peer = am->send.lists[WITH_BATCH]; peer;
         peer = peer->lists.next[WITH_BATCH])
        count_open_run(observer, peer);
    const struct calls *calls = &observer->run;
    if (calls->msg)
        count_calls(observer, 1 + (size_t)((const char *)calls->msg->data - calls->first) /
                                      run_stride(calls->msg->size));
    time_mark(observer);
}

void ami_observe_batched(am_t *am)
{
    classify_call(am->observer, AM_IN_SENDS);
}

void ami_observe_send(am_t *am, const struct peer *peer, enum record_type type, am_id_t id,
                      size_t size, unsigned flags)
{
    struct observer *observer = am->observer;
    int rank = peer->link.rank;
    classify_call(observer, AM_IN_SENDS);
    count_open_run(observer, peer); /* it goes first */
    time_if_long(observer, peer, size);
    if (type == RECORD_MESSAGE) {
        count_sent(observer, peer, 1, size);
        record_messages(observer, type, (struct messages){id, rank, 1, size, flags, NULL});
    } else {
        am_peer_stats_t *stats = &observer->peers[rank];
        add_amount(type == RECORD_PART ? &stats->collective : &stats->one_sided, 1, size);
        observer->moved++;
        record(observer, type, 0, record_operand(rank, 0, size), NULL);
    }
}

void ami_observe_refusal(am_t *am, const struct peer *peer)
{
    am->observer->peers[peer->link.rank].refusals++;
}

void ami_observe_wait(am_t *am, const struct peer *for_room_to)
{
    struct observer *observer = am->observer;
    bool stalls = observer->activity == AM_IN_SENDS;
    if (!stalls && observer->activity != AM_IN_POLLS)
        return;
    if (for_room_to)
        observer->peers[for_room_to->link.rank].stalls++;
    time_call(observer);
    observer->activity = stalls ? AM_IN_STALLS : AM_IN_WAITS;
    record_turn(observer);
}

void ami_observe_mark(am_t *am, enum record_type type, const char *name)
{
    size_t length = name ? strlen(name) : 0;
    time_mark(am->observer);
    record(am->observer, type, name ? ami_hash(name, length) : 0, record_operand(0, 0, length),
           name);
}

void ami_observe_resumption(am_t *am)
{
    struct observer *observer = am->observer;
    ami_observer_catch_up(am);
    observer->trace.recording = true;
    observer->trace.epoch++;
    observer->polling_traced = observer->watch.ticks[AM_IN_POLLS];
    record_turn(observer);
}

static inline uint64_t polls_and_moves(const am_t *am)
{
    return (uint64_t)am->polls + am->progress.moves;
}

static void start_timing_handler(am_t *am, struct observer *observer, int source)
{
    if (observer->trace.recording && observer->calls && !observer->call_is_traced) {
        bool from_start = observer->call_is_timed;
        time_call(observer);
        record_turn(observer);
        if (from_start)
            read_clock(observer);
    } else if (observer->handled_at != polls_and_moves(am) || !observer->trace.recording ||
               !link_can(&peer_at(am, source)->link, LINK_SHARED_MEMORY)) {
        read_clock(observer); /* but of two in a row from a ring, one starts as the other ends */
    }
    observer->handler_is_timed = true;
    observer->handler_began = observer->watch.since;
}

/* For one call, of which up to that many messages are timed together. */
__attribute__((always_inline)) static inline void start_handler(am_t *am, struct tally *tally,
                                                                const am_msg_t *msg, uint64_t most)
{
    struct observer *observer = am->observer;
    if (!tally->is_short || most > SHORT_RUN || most * msg->size > SHORT_BYTES ||
        observer->trace.recording || !stopwatch_skips(&observer->watch))
        start_timing_handler(am, observer, msg->source);
    observer->handling = true;
    count_received(observer, tally, msg, msg->count, 1);
    record_messages(observer, msg->count == 1 ? RECORD_HANDLER : RECORD_RUN,
                    (struct messages){tally->id, msg->source, msg->count, msg->size, 0, tally});
}

__attribute__((always_inline)) static inline void end_handler(am_t *am, struct tally *tally,
                                                              uint64_t count)
{
    struct observer *observer = am->observer;
    if (observer->handler_is_timed) {
        read_clock(observer);
        uint64_t ticks = observer->watch.since - observer->handler_began;
        tally->parts += ticks * TICK_PARTS;
        if (count <= SHORT_RUN) {
            tally->is_short = ticks < TICKS_PER_READING;
            stopwatch_learn(&observer->watch, &tally->typical, ticks, 1, count);
        }
        observer->handler_is_timed = false;
        observer->handled_at = observer->call_is_traced ? polls_and_moves(am) : 0;
    } else {
        tally->parts += stopwatch_estimate(&observer->watch, AM_IN_HANDLERS, tally->typical, count);
        if (unlikely(observer->trace.recording)) /* the handler has started the trace */
            read_clock(observer);
    }
    observer->handling = false;
}

static void run_handler(am_t *am, const am_msg_t *msg, void *user)
{
    struct tally *tally = user;
    /* A ring's next messages: counting takes too long for the processor to look ahead itself. */
    __builtin_prefetch((const char *)msg->data + 4 * RING_LINE);
    start_handler(am, tally, msg, msg->count);
    tally->binding.handler(am, msg, tally->binding.user);
    end_handler(am, tally, msg->count);
    record_turn(am->observer);
}

void ami_observe_calls_start(am_t *am, struct tally *tally, const am_msg_t *msg, size_t most)
{
    am->observer->run = (struct calls){tally, msg, msg->data, 1};
    start_handler(am, tally, msg, most);
}

void ami_observe_calls_end(am_t *am, size_t count)
{
    struct observer *observer = am->observer;
    struct calls *calls = &observer->run;
    count_calls(observer, count);
    end_handler(am, calls->tally, count);
    if (observer->trace.cursor) { /* then start_handler has made the stream */
        stream_of(&observer->streams, calls->tally->id, calls->msg->source, RECORD_RECEIVED)
            ->count += count - 1;
        record(observer, RECORD_CALLED, count, 0, NULL);
    }
    calls->msg = NULL;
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
    }
    (*tally)->id = id;
    (*tally)->name = name;
    (*tally)->binding = *binding;
    binding->handler = run_handler;
    binding->placer = binding->placer ? run_placer : NULL;
    binding->user = *tally;
    binding->observed = true;
}

static uint64_t key_of(const struct observed_collective *collective)
{
    return collective->team * UINT64_C(0x9e3779b97f4a7c15) + collective->number;
}

void ami_observe_collective_start(am_t *am, struct observed_collective *collective)
{
    struct observer *observer = am->observer;
    classify_call(observer, AM_IN_COLLECTIVES);
    time_call(observer);
    collective->began = observer->watch.since;
    observer->collectives++;
    record(
        observer, RECORD_COLLECTIVE, key_of(collective),
        record_operand(collective->members - 1, collective->synchronises, strlen(collective->call)),
        collective->call);
}

void ami_observe_collective_finish(am_t *am, const struct observed_collective *collective)
{
    struct observer *observer = am->observer;
    classify_call(observer, AM_IN_COLLECTIVES);
    time_call(observer);
    record(observer, RECORD_FINISHED, key_of(collective), 0, NULL);
    /* Reservoir sampling, with a hash for chance, so that all ranks keep the same ones. */
    uint64_t number = collective->number;
    uint64_t slot =
        number < STAY_SAMPLES ? number : ami_hash(&number, sizeof number) % (number + 1);
    if (collective->of_world && slot < STAY_SAMPLES)
        observer->stays[slot] =
            collective->synchronises ? observer->watch.since - collective->began : 0;
}

int ami_observer_create(am_t *am)
{
    if (!am->settings.counters && !am->settings.stats && !*am->settings.trace)
        return AM_OK;
    struct observer *observer = am->observer = calloc(1, sizeof *observer);
    if (!observer || !(observer->peers = calloc((size_t)am->size, sizeof *observer->peers)) ||
        !(observer->counted_of_run = calloc((size_t)am->size, sizeof *observer->counted_of_run)))
        return ami_fail_errno("allocating the counters");
    observer->am = am;
    observer->first_ns = now_ns();
    ami_stopwatch_start(&observer->watch);
    observer->trace.first_tick = observer->watch.first_tick;
    return *am->settings.trace ? ami_trace_open(am, &observer->trace) : AM_OK;
}

void ami_observer_start(am_t *am)
{
    if (!am->observer)
        return;
    struct stopwatch *watch = &am->observer->watch;
    stopwatch_read(watch);
    memset(watch->ticks, 0, sizeof watch->ticks);
    watch->credit = CREDIT_MAX;
    watch->untimed = 0;
    record_turn(am->observer);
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
    free(observer->counted_of_run);
    ami_streams_destroy(&observer->streams);
    free(observer);
    am->observer = NULL;
}
