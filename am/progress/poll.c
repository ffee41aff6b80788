/* am_poll: an inlined path for one message in a ring, and the poll of everything. */
#include "am/progress/direct.h"

#include "am/msg/post.h"
#include "am/msg/receive.h"
#include "base/clock.h"

#include <limits.h>

#define NETWORK_PATIENCE_MIN 4095 /* ticks: long enough for a ring's next message to come */
#define NETWORK_PATIENCE_MAX 32767
#define AFTER_RECEIVING                                                                            \
    (ATTEND_BATCHES | ATTEND_BACKLOG | ATTEND_COUNTERS | ATTEND_QUIESCE | ATTEND_TEAM_QUIESCE |    \
     ATTEND_LOSSES)

/* Returns false at the end of a lap, which bounds how long a fast sender can keep a poll going. */
__attribute__((noinline)) static bool consume_unusual(am_t *am, struct ring_reader *ring,
                                                      uint64_t header)
{
    if ((header & RING_WRAP) == RING_WRAP) {
        ami_ring_wrap(ring);
        bool first_wrap = ring->wrapped_in_poll != am->polls;
        ring->wrapped_in_poll = am->polls;
        return first_wrap;
    }
    if (unlikely(packet_end(ring, header) > ring_last_line(ring))) {
        /* Relaxed: nothing in this ring is read again, since no later packet can be found. */
        atomic_store_explicit(ring_word(ring->cursor), 0, memory_order_relaxed);
        ami_reject_packet(am, ring->rank);
        return false;
    }
    ami_receive(am, ring->rank, packet_at(ring));
    ring->cursor = packet_end(ring, header);
    if (ring->cursor >= ring->report_at)
        ami_ring_report(ring,
                        header_size(header) <= RING_LOOKAHEAD || header_kind(header) == KIND_BATCH);
    return true;
}

static inline void run_in_place(am_t *am, struct ring_reader *ring, uint64_t header,
                                const struct binding *binding)
{
    const struct packet *packet = packet_at(ring);
    ring->cursor = packet_end(ring, header);
    run_plain(am, ring->rank, packet, header, binding);
}

static void drain_ring(am_t *am, struct ring_reader *ring)
{
    for (uint64_t header; ring_peek(ring, &header);) {
        const struct binding *binding =
            am->detour ? NULL : plain_binding(am, packet_at(ring), header);
        if (likely(binding) && likely(ends_before_report(ring, header))) {
            am->events++;
            run_in_place(am, ring, header, binding);
            spend_budget(am);
        } else if (turn_is_over(am) || !consume_unusual(am, ring, header)) {
            break;
        }
    }
    end_turn(am);
}

static void drain_rings(am_t *am)
{
    uint64_t header;
    if (unlikely(bell_rang(am)))
        poll_host(am);
    for (struct ring_reader *ring = am->rings.active; ring; ring = ring->next)
        if (ring_peek(ring, &header))
            drain_ring(am, ring);
}

/*
 * A poll of the network can cost a system call, several times a ring's latency. So while only rings
 * bring messages, it is left out for up to some microseconds. That is measured by the clock and not
 * in polls, so a program that polls rarely finds its messages every time.
 */
static void poll_network(am_t *am, struct transport *network)
{
    struct progress *progress = &am->progress;
    uint64_t patience = progress->network_patience;
    if (patience && ticks_now() - progress->network_polled < patience)
        return;
    bool rings_moved = am->received != progress->seen_at_network_poll;
    if (network->ops.poll(network)) {
        note_progress(am);
        progress->network_patience = 0;
    } else {
        progress->network_patience =
            rings_moved ? (2 * patience | NETWORK_PATIENCE_MIN) & NETWORK_PATIENCE_MAX
                        : patience / 2;
    }
    end_turn(am);
    progress->seen_at_network_poll = am->received;
    if (progress->network_patience)
        progress->network_polled = ticks_now();
}

static void tick(am_t *am, uint64_t now)
{
    am->progress.next_tick_ns = now + TICK_MS * NS_PER_MS;
    FOR_EACH_TRANSPORT (am, transport)
        transport->ops.tick(transport, now);
    am->upcalls->tick(am);
}

static void finish_poll(am_t *am)
{
    if (am->attention & ATTEND_LOSSES) {
        /* What a rank sent before it went still counts. */
        ami_deferred_run(am);
        drain_rings(am);
        ami_settle_losses(am);
    }
    reset_origin(am);
    if (am->attention & ATTEND_BATCHES)
        ami_batches_age(am);
    if (am->attention & ATTEND_BACKLOG)
        ami_pump(am);
    if (am->attention & ATTEND_COUNTERS && !(am->detour & DETOUR_NO_HANDLERS))
        ami_counters_run(am);
    if (am->attention & (ATTEND_QUIESCE | ATTEND_TEAM_QUIESCE))
        am->upcalls->advance_quiesce(am);
}

int ami_progress_create(am_t *am)
{
    am->busy_polls_left = BUSY_POLLS_PER_CLOCK;
    return ami_sleep_open(am);
}

void ami_progress(am_t *am)
{
    am->attention |= ATTEND_POLLING;
    am->polls++;
    if (unlikely(am->attention & ATTEND_ARMED))
        ami_disarm(am);
    /* These are older than anything in a ring. */
    if (unlikely(am->attention & ATTEND_UNEXPECTED) && !(am->detour & DETOUR_NO_HANDLERS))
        ami_unexpected_run(am);
    if (unlikely(am->attention & ATTEND_DEFERRED))
        ami_deferred_run(am);
    drain_rings(am);
    if (network_of(am))
        poll_network(am, network_of(am));
    if (unlikely(!am->progress.next_tick_ns || am->polls % POLLS_PER_CLOCK == 0) && tick_is_due(am))
        tick(am, coarse_now_ns());
    if (am->attention & AFTER_RECEIVING)
        finish_poll(am);
    reset_origin(am);
    am->attention &= ~ATTEND_POLLING;
}

void ami_progress_without_handlers(am_t *am)
{
    if (handler_runs_elsewhere(am)) { /* that thread is in the middle of a poll */
        ami_pump(am);
        return;
    }
    bar_handlers(am, true);
    ami_progress(am);
    bar_handlers(am, false);
}

static inline int take_count(am_t *am)
{
    uint64_t count = am->events - am->reported;
    am->reported = am->events;
    return likely(count < INT_MAX) ? (int)count : INT_MAX;
}

int ami_take_events(am_t *am)
{
    return likely(!(am->attention & ATTEND_DEATHS)) ? take_count(am) : ami_report_death(am);
}

/* A program that spins on am_poll would otherwise keep its rivals waiting for whole time slices. */
static void yield_if_idle(am_t *am)
{
    if (activity(am) != am->progress.activity_at_poll)
        am->progress.yielding.last = am->polls;
    else if (backoff_is_over(am, &am->progress.yielding))
        ami_yield(am);
    am->progress.activity_at_poll = activity(am);
}

__attribute__((noinline)) static int poll_in_general(am_t *am)
{
    ENTER_AS(am, "am_poll", ATTEND_RESERVED | ATTEND_POLLING);
    if (unlikely(am->lock.threaded) && ami_is_others_turn(am)) {
        ami_threads_yield(am);
        return 0;
    }
    ami_progress(am);
    if (unlikely(am->addresses.crowded) && am->polls % POLLS_PER_CLOCK == 0)
        yield_if_idle(am);
    if (unlikely(am->settings.watchdog_s))
        ami_watch(am, &(struct wait){.for_what = "a message", .for_events = true});
    return ami_take_events(am);
}

__attribute__((noinline)) static int go_on_after_one(am_t *am)
{
    am->events++;
    if (am->busy_polls_left == 0) {
        am->busy_polls_left = BUSY_POLLS_PER_CLOCK;
        am->polls |= POLLS_PER_CLOCK - 1; /* so that this poll looks at the clock */
    }
    return poll_in_general(am);
}

/* The straight line for one plain message. With nothing to attend to, there is no detour. */
__attribute__((noinline)) static int poll_one(am_t *am, struct ring_reader *ring, uint64_t header)
{
    const struct binding *binding = plain_binding(am, packet_at(ring), header);
    if (unlikely(!binding) || unlikely(!ends_before_report(ring, header)))
        return poll_in_general(am);
    am->attention = ATTEND_POLLING;
    run_in_place(am, ring, header, binding);
    reset_origin(am);
    am->attention -= ATTEND_POLLING;
    if (unlikely(am->attention) || unlikely(--am->busy_polls_left == 0) ||
        ring_set_peek(&am->rings, &header))
        return go_on_after_one(am);
    return 1;
}

__attribute__((always_inline)) static inline int poll_rings(am_t *am)
{
    uint64_t header;
    struct ring_reader *ring = ring_set_peek(&am->rings, &header);
    if (likely(ring))
        return poll_one(am, ring, header);
    /* Now and then an idle poll must look at the clock. */
    if (unlikely((am->polls + 1) % POLLS_PER_CLOCK == 0))
        return poll_in_general(am);
    am->polls++;
    return take_count(am);
}

int am_poll(am_t *am)
{
    if (unlikely(!am) || unlikely(!lock_by_bias(am, 1)))
        return poll_in_general(am);
    int result = unlikely(!am->fast_ranks || (am->attention | bell_rang(am))) ? poll_in_general(am)
                                                                              : poll_rings(am);
    unlock(am);
    return result;
}
