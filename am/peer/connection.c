#include "am/peer/connection.h"

#include "am/call.h"
#include "am/peer/bootstrap.h"
#include "base/clock.h"

#include <string.h>

static void set_state(struct link *link, enum link_state state)
{
    /* Relaxed: see link_state. */
    atomic_store_explicit(&link->state, (unsigned char)state, memory_order_relaxed);
}

int ami_connect(struct link *link)
{
    if (link_state(link) == LINK_IDLE) {
        set_state(link, LINK_CONNECTING);
        int status = link->via->ops.connect(link);
        if (status < 0) {
            set_state(link, LINK_IDLE);
            return status;
        }
        if (link_state(link) == LINK_CONNECTING)
            expect_network(link->via->env->core);
    }
    return link_state(link) == LINK_CONNECTED ? AM_OK : AM_AGAIN;
}

void ami_link_requested(void *core, int rank)
{
    int status = ami_connect(ami_link_to(core, rank));
    if (status < 0 && status != AM_AGAIN)
        ami_link_lost(core, rank, LOSS_UNREACHABLE, am_last_error());
}

void ami_link_connected(void *core, int rank)
{
    struct peer *peer = peer_of(core, rank);
    if (link_state(&peer->link) == LINK_CONNECTING)
        set_state(&peer->link, LINK_CONNECTED);
    peer->connection.was_connected = true;
    note_progress(core);
}

void ami_link_lost(void *core, int rank, enum loss loss, const char *why)
{
    am_t *am = core;
    struct peer *peer = peer_of(am, rank);
    if (link_state(&peer->link) == LINK_DRAINING && loss > LOSS_UNREACHABLE &&
        peer->connection.loss == LOSS_UNREACHABLE)
        peer->connection.loss = loss;
    if (is_lost(peer))
        return;
    set_state(&peer->link, LINK_DRAINING);
    close_fast_path(peer);
    peer->connection.loss = loss;
    peer->connection.cause = why ? strdup(why) : NULL;
    peer->connection.next_lost = am->liveness.losses;
    am->liveness.losses = peer;
    attend(am, ATTEND_LOSSES);
}

bool ami_presumed_alive(void *core, int rank)
{
    const am_t *am = core;
    const struct peer *peer = peer_at(am, rank);
    return am->started && !is_lost(peer) && !peer->connection.suspected_ns;
}

void ami_settle_losses(am_t *am)
{
    struct liveness *liveness = &am->liveness;
    while (liveness->losses) {
        struct peer *peer = liveness->losses;
        liveness->losses = peer->connection.next_lost;
        peer->link.via->ops.disconnect(&peer->link); /* which may yet bring a goodbye */
        struct transport *device = atomics_route_to(am, peer->link.rank);
        if (device)
            device->ops.detach(device, &peer->link);
        bool dead = peer->connection.loss != LOSS_CLOSED && !peer->connection.said_goodbye;
        set_state(&peer->link, dead ? LINK_DEAD : LINK_LEFT);
        peer->connection.gone_at_ns = coarse_now_ns();
        liveness->gone_count++;
        note_progress(am);
        if (dead) {
            liveness->dead[liveness->death_count++] = peer->link.rank;
            attend(am, ATTEND_DEATHS);
        }
        am->upcalls->peer_gone(am, peer);
    }
    stop_attending(am, ATTEND_LOSSES);
    am->upcalls->tick(am);
}

void ami_suspect(am_t *am, struct peer *peer, int reporter)
{
    if (!am->liveness.first_suspect)
        am->liveness.first_suspect = peer;
    peer->connection.suspected_by = reporter;
    peer->connection.suspected_ns = coarse_now_ns();
    if (is_over_network(peer))
        ami_link_requested(am, peer->link.rank);
    tick_soon(am);
}

void ami_clear_suspicion(am_t *am, int rank)
{
    const struct peer *peer = peer_at(am, rank);
    if (peer->connection.suspected_ns && !is_lost(peer))
        peer_of(am, rank)->connection.suspected_ns = 0;
    if (am->liveness.first_suspect == peer)
        am->liveness.first_suspect = NULL;
}

static size_t skip_written_off(const am_t *am, size_t index)
{
    while (index < am->liveness.death_count &&
           peer_at(am, am->liveness.dead[index])->connection.is_written_off)
        index++;
    return index;
}

void ami_write_off(am_t *am, struct peer *peer)
{
    struct liveness *liveness = &am->liveness;
    peer->connection.is_written_off = true;
    peer->link.via->ops.forget(&peer->link);
    ami_report_outlived(am, peer->link.rank);
    liveness->deaths_awaited = skip_written_off(am, liveness->deaths_awaited);
    liveness->deaths_polled = skip_written_off(am, liveness->deaths_polled);
    if (liveness->deaths_polled == liveness->death_count)
        stop_attending(am, ATTEND_DEATHS);
}

const struct peer *ami_death_to_recover_from(const am_t *am)
{
    size_t index = skip_written_off(am, 0);
    return index < am->liveness.death_count ? peer_at(am, am->liveness.dead[index]) : NULL;
}

void ami_note_goodbye(am_t *am, struct peer *peer)
{
    peer->connection.said_goodbye = true;
    am->liveness.gone_count++;
    attend(am, ATTEND_LOSSES); /* settling them also ends what waited for this peer */
}

void ami_note_goodbye_heard(struct peer *peer)
{
    peer->connection.heard_goodbye = true;
}

void ami_begin_leaving(am_t *am)
{
    am->liveness.leaving = true;
}

void ami_leave_job(am_t *am, int status)
{
    ami_defer_failure(am, status);
    if (!am->liveness.left_job)
        peer_of(am, am->rank)->connection.cause = strdup(am_last_error());
    am->liveness.left_job = true;
    for (int rank = 0; rank < am->size; rank++)
        if (rank != am->rank)
            ami_link_lost(am, rank, LOSS_UNREACHABLE, NULL);
}

void ami_describe_gone(const am_t *am, const struct peer *peer)
{
    const char *own_cause = peer_at(am, am->rank)->connection.cause;
    const char *cause = peer->connection.cause;
    int rank = peer->link.rank;
    if (am->liveness.left_job)
        ami_set_error("rank %d had to leave the job: %s", am->rank,
                      own_cause ? own_cause : "it is out of memory");
    else if (is_dead(peer))
        ami_set_error("rank %d on %s is dead: %s", rank, host_name_of(am, rank),
                      cause ? cause : "no memory to keep the cause");
    else
        ami_set_error("rank %d has already called am_finalize", rank);
}

int ami_report_death_to_waiter(am_t *am, size_t index)
{
    if (am->liveness.deaths_awaited <= index)
        am->liveness.deaths_awaited = index + 1;
    return ami_fail_gone(am, peer_at(am, am->liveness.dead[index]));
}

int ami_report_death(am_t *am)
{
    if (am->liveness.deaths_polled + 1 == am->liveness.death_count)
        stop_attending(am, ATTEND_DEATHS);
    return ami_report_death_to_waiter(am, am->liveness.deaths_polled++);
}

int am_rank_status(const am_t *am, int rank)
{
    if (!am || rank < 0 || rank >= am->size)
        return ami_fail(AM_ERR_ARG, "am_rank_status: am is NULL, or there is no rank %d", rank);
    if (!is_dead(peer_at(am, rank)))
        return AM_OK;
    ENTER_AS((am_t *)am, __func__, 0);
    return ami_fail_gone(am, peer_at(am, rank));
}
