/* What every call that starts something does first and last: checks, room, and flow control. */
#include "am/msg/send.h"

#include "am/msg/receive.h"
#include "am/trace/observe.h"

int ami_check_message(const am_t *am, const char *call, int rank, am_id_t id, const void *data,
                      size_t size)
{
    if (unlikely(rank < 0 || rank >= am->size))
        return ami_fail(AM_ERR_ARG, "%s: there is no rank %d; the job has ranks 0 to %d", call,
                        rank, am->size - 1);
    if (unlikely(!id))
        return ami_fail(AM_ERR_ARG, "%s: id 0 names no handler; use am_register or am_lookup",
                        call);
    if (unlikely(!data && size))
        return ami_fail(AM_ERR_ARG, "%s: data is NULL, but its size is %zu", call, size);
    if (unlikely(size > PTRDIFF_MAX / 2))
        return ami_fail(AM_ERR_ARG, "%s: no buffer has %zu bytes; is the size negative?", call,
                        size);
    return AM_OK;
}

static int find_room(am_t *am, struct peer *peer, size_t size)
{
    if (!in_handler(am) && (ami_is_paused(am) || peer->operations.bytes > am->settings.window))
        return AM_AGAIN;
    size_t packet_size = smaller(PACKET_HEADER_SIZE + size, peer->link.caps->packet_max), room;
    struct packet *packet;
    int status = ami_prepare(am, peer);
    if (status == AM_OK)
        status = acquire_in_turn(peer, packet_size, &packet, &room);
    bool may_queue = awaits_handshake(peer) && peer->backlog.bytes < am->settings.window;
    return status == AM_AGAIN && may_queue ? AM_OK : status;
}

static int try_for_room(am_t *am, struct peer *peer, size_t size, unsigned flags)
{
    const struct batch *batch = &peer->batch;
    if (flags & AM_BATCH && batch->start && !batch->pending &&
        sizeof(struct run) + run_stride(size) <= (size_t)(batch->end - batch->cursor))
        return AM_OK;
    if (!in_handler(am) && owes_a_poll(am))
        am->upcalls->poll_without_handlers(am);
    int status = find_room(am, peer, size);
    if (status == AM_AGAIN && !in_handler(am)) {
        if (is_over_network(peer))
            am->upcalls->poll_without_handlers(am);
        else
            ami_pump(am);
        status = find_room(am, peer, size);
    }
    if (status == AM_AGAIN && am->observer)
        ami_observe_refusal(am, peer);
    if (status == AM_AGAIN)
        ami_set_error("no room on the route to a rank; poll, then try again");
    return status;
}

int ami_admit(am_t *am, const char *call, struct peer *peer, size_t size, unsigned flags)
{
    if (unlikely(flags & ~(AM_BATCH | AM_TRY)))
        return ami_fail(AM_ERR_ARG, "%s: flags 0x%x; only AM_BATCH, AM_RELAY and AM_TRY apply",
                        call, flags);
    if (unlikely(is_gone(peer)))
        return ami_fail_gone(am, peer);
    if (unlikely(flags & AM_TRY))
        return try_for_room(am, peer, size, flags);
    if (unlikely(peer->backlog.bytes) && in_handler(am) &&
        am->send.backlog_bytes >= am->settings.backlog_limit) {
        ami_set_error("%s: rank %d's backlog has reached %zu bytes, so a handler's message to rank "
                      "%d was refused; raise AM_BACKLOG_LIMIT",
                      call, am->rank, am->send.backlog_bytes, peer->link.rank);
        ami_defer_failure(am, AM_ERR_LIMIT);
        return AM_ERR_LIMIT;
    }
    return AM_OK;
}

struct flow_goal {
    const struct peer *peer;
    uint64_t backlog_left, operations_left;
    enum flow_wait how;
};

/* Each test has an end of its own, since handlers may keep the queues long. */
static bool may_go_on(const am_t *am, const void *wanted)
{
    const struct flow_goal *goal = wanted;
    const struct peer *peer = goal->peer;
    size_t window = am->settings.window;
    if (is_gone(peer))
        return true;
    if (peer->backlog.left < goal->backlog_left &&
        (goal->how != WAIT_FOR_WINDOW || peer->backlog.bytes > window))
        return false;
    if (peer->operations.bytes > window && peer->operations.left < goal->operations_left)
        return false;
    return !ami_is_paused(am);
}

static bool may_overdraw(const am_t *am, const struct flow_goal *goal)
{
    size_t ahead = am->send.backlog_bytes + goal->peer->operations.bytes;
    if (am->flow.pause_count)
        ahead += traffic_of(am) - am->flow.pauses[0].traffic;
    return goal->how != WAIT_UNTIL_SENT && ahead < overdraft_of(am);
}

static bool may_go_on_or_overdraw(const am_t *am, const void *goal)
{
    return handler_runs_elsewhere(am) || ami_deferred_is_due(am) || may_go_on(am, goal);
}

/*
 * Two ranks that send to each other would otherwise work in turns: the first whose ring is full
 * drains the other's, which therefore never fills, and it idles until the other has sent
 * everything.
 */
static bool neglects_its_rings(am_t *am)
{
    uint64_t header;
    return has_batched_a_lot(am) && (bell_rang(am) || ring_set_peek(&am->rings, &header));
}

int ami_flow_wait(am_t *am, struct peer *peer, unsigned flags, enum flow_wait how,
                  am_counter_t *counter)
{
    open_fast_path(am, peer);
    if (in_handler(am))
        return AM_OK;
    struct flow_goal goal = {peer, peer->backlog.left + peer->backlog.bytes,
                             peer->operations.left + am->settings.window / 2, how};
    int status = AM_OK;
    if (!(flags & AM_TRY) && unlikely(owes_a_poll(am) || !may_go_on(am, &goal))) {
        bool guard = counter && counter->done && counter->pending;
        if (guard)
            ami_counter_raise(am, counter);
        bool overdraws = may_overdraw(am, &goal);
        am->upcalls->wait_for_room(am, peer, overdraws,
                                   overdraws ? may_go_on_or_overdraw : may_go_on, &goal);
        if (guard)
            ami_counter_lower(am, counter, AM_OK);
        if (how != WAIT_FOR_WINDOW && is_gone(peer) && peer->backlog.left < goal.backlog_left)
            status = ami_fail_gone(am, peer);
    } else if (flags == AM_BATCH && !counter && neglects_its_rings(am)) {
        am->upcalls->poll(am);
    }
    am->flow.pause_mark = am->flow.pause_serial;
    return status;
}

int ami_post_and_wait(am_t *am, struct peer *peer, const struct send_desc *desc, unsigned flags)
{
    bool waits =
        may_wait(am, flags) && !(awaits_handshake(peer) && desc->size <= am->settings.window);
    bool borrows = waits && desc->size >= overdraft_of(am) / 2;
    int status = ami_post(am, peer, desc, borrows ? POST_BORROW : 0);
    if (status < 0)
        return status;
    enum flow_wait how = borrows ? WAIT_UNTIL_SENT : WAIT_UNTIL_COPY_SENT;
    return ami_flow_wait(am, peer, flags, waits && peer->pending.first ? how : WAIT_FOR_WINDOW,
                         NULL);
}

int ami_conclude(am_t *am, int outcome, struct peer *peer, unsigned flags, am_counter_t *counter)
{
    if (outcome < 0)
        return outcome;
    if (outcome == TRANSFER_DONE)
        finished_at_once(am, counter);
    return ami_flow_wait(am, peer, flags, WAIT_FOR_WINDOW, counter);
}
