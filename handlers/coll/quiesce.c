/*
 * Quiescence, by counting packets. Each wave sums what the ranks have sent and received. When two
 * waves agree, the counts balance and nobody was busy, nothing moved between them, and only a
 * packet can make an idle rank busy.
 */
#include "handlers/coll/collective.h"

#include "am/msg/names.h"
#include "am/msg/operation.h"
#include "am/msg/relay.h"
#include "am/peer/connection.h"

#include <string.h>

static bool has_work(const struct quiescence *state)
{
    const am_counter_t *work = state->work;
    return work && (work == state->done ? ami_counts_own_work(work) : work->pending);
}

static bool is_idle(am_t *am)
{
    return !(am->attention & (ATTEND_BATCHES | ATTEND_BACKLOG | ATTEND_DEFERRED | ATTEND_COUNTERS |
                              ATTEND_TEAM_QUIESCE)) &&
           !am->operations.count && TAILQ_EMPTY(&am->collectives->running) &&
           !ami_unexpected_are_due(am) && !has_work(&am->collectives->quiescence);
}

static int start_wave(am_t *am, am_team_t *team, bool idle)
{
    struct quiescence *state = &am->collectives->quiescence;
    struct collective *wave;
    int status = ami_collective_create(am, team, (union signature){.call = CALL_QUIESCE}, &wave);
    if (status != AM_OK)
        return status;
    state->previous = state->sums;
    state->relay_clock = am->relay.clock;
    state->mine =
        (struct wave_counts){am->sent, am->received, !idle, !state->done, state->finalizes, 0};
    ami_find_reduction(am, "am_quiesce", AM_UINT64, AM_SUM, &wave->reduction);
    ami_add_allreduce(wave, &state->mine, &state->sums, sizeof state->mine / sizeof(uint64_t));
    ami_collective_start(am, wave, &state->wave);
    return AM_OK;
}

int ami_report_own_failures(am_t *am)
{
    return am->unclaimed_failure.status < 0 ? ami_claim_failure(&am->unclaimed_failure)
                                            : ami_unexpected_report(am);
}

/* After a failure, unless that is in am_finalize, which may yet return AM_OK. */
static void excuse_relayed(am_t *am)
{
    if (!am->collectives->quiescence.finalizes)
        ami_relay_excuse(am, NULL, am->size);
}

static void end(am_t *am, int status)
{
    struct quiescence *state = &am->collectives->quiescence;
    stop_attending(am, ATTEND_QUIESCE);
    note_progress(am);
    free(state->finalizers);
    state->finalizers = NULL;
    if (status == AM_OK)
        ami_relay_confirm_all(am, state->relay_clock);
    else
        excuse_relayed(am);
    if (!state->done) {
        ami_keep_failure(state->outcome, status);
        return;
    }
    if (state->sums.waiting || status < 0) /* those ranks count a phase */
        ami_end_phase(am, &am->collectives->world, status);
    count_events(am, 1);
    ami_counter_lower(am, state->done, status < 0 ? status : ami_report_own_failures(am));
}

/* A rank that finalizes says goodbye only on its links, so those that go on need a list. */
static bool must_list_finalizers(const am_t *am)
{
    uint32_t count = am->collectives->quiescence.sums.finalizing;
    return count && count < (uint32_t)am->size && network_of(am) &&
           (size_t)am->size > am->settings.connect_limit;
}

static int list_finalizers(am_t *am)
{
    struct collectives *all = am->collectives;
    struct quiescence *state = &all->quiescence;
    size_t size = ((size_t)am->size + 7) / 8;
    if (!(state->finalizers = calloc(size, 1)))
        return ami_team_abort(am, &all->world, ami_fail_short(am));
    state->finalizers[am->rank / 8] = (uint8_t)(state->finalizes << am->rank % 8);
    struct collective *wave;
    int status =
        ami_collective_create(am, &all->waves, (union signature){.call = CALL_QUIESCE}, &wave);
    if (status != AM_OK)
        return status;
    ami_find_reduction(am, "am_quiesce", AM_UINT8, AM_OR, &wave->reduction);
    ami_add_allreduce(wave, state->finalizers, state->finalizers, size);
    ami_collective_start(am, wave, &state->wave);
    return AM_OK;
}

static void note_finalizers(am_t *am)
{
    const struct quiescence *state = &am->collectives->quiescence;
    for (int rank = 0; rank < am->size && !state->finalizes; rank++)
        if (state->finalizers[rank / 8] >> rank % 8 & 1)
            ami_note_goodbye(am, peer_of(am, rank));
}

/* One wave a poll: a rank that is alone finishes each at once, and must still run its packets. */
void ami_quiesce_advance(am_t *am)
{
    struct collectives *all = am->collectives;
    struct quiescence *state = &all->quiescence;
    if (state->wave.status == RUNNING)
        return;
    int status = ami_claim_failure(&state->wave);
    bool quiet = !state->sums.busy && state->sums.sent == state->sums.received &&
                 memcmp(&state->sums, &state->previous, sizeof state->sums) == 0;
    if (status == AM_OK && state->finalizers) {
        note_finalizers(am);
    } else if (status == AM_OK && quiet && must_list_finalizers(am)) {
        status = list_finalizers(am);
        quiet = false;
    } else if (status == AM_OK && !quiet &&
               (is_idle(am) || am->liveness.death_count || all->waves.broken.status ||
                all->waves.member_lost_ns)) { /* in the last three cases, the wave fails */
        status = start_wave(am, &all->waves, is_idle(am));
    }
    if (status < 0 || quiet)
        end(am, status);
}

/* The first wave is one of the world's collectives, so that a rank in another one is noticed. */
static int begin(am_t *am, am_counter_t *work, am_counter_t *done)
{
    struct quiescence *state = &am->collectives->quiescence;
    state->work = work;
    state->done = done;
    /* Its caller may go on working after this wave, if it does not wait. */
    int status = start_wave(am, &am->collectives->world, !done && is_idle(am));
    if (status == AM_OK)
        attend(am, ATTEND_QUIESCE);
    else
        excuse_relayed(am);
    return status;
}

int ami_quiesce(am_t *am, bool *quiesced)
{
    struct wait wait = {.open_ended = true};
    while (am->attention & ATTEND_QUIESCE) /* an earlier am_quiesce_start */
        ami_wait_step(am, &wait);
    if (wait.started)
        ami_wait_end(am, &wait);
    struct failure outcome;
    outcome.status = RUNNING;
    am->collectives->quiescence.outcome = &outcome;
    am->collectives->quiescence.finalizes = quiesced;
    ami_review_notes(am);
    int status = begin(am, NULL, NULL);
    if (status < 0)
        ami_keep_failure(&outcome, status);
    status = ami_await(am, &am->collectives->world, &outcome);
    if (quiesced)
        *quiesced = status == AM_OK;
    if (status == AM_OK)
        status = ami_report_own_failures(am);
    return status == AM_OK && quiesced ? ami_report_unanswered(am) : status;
}

int am_quiesce(am_t *am)
{
    ENTER_TO_WAIT(am);
    return ami_quiesce(am, NULL);
}

int ami_quiesce_start(am_t *am, const char *call, am_counter_t *work, am_counter_t *done)
{
    if (am->attention & ATTEND_QUIESCE)
        return ami_fail(AM_ERR_STATE, "%s: the last one has not finished", call);
    int status = begin(am, work, done);
    if (status == AM_OK)
        ami_counter_raise(am, done);
    return status;
}

int am_quiesce_start(am_t *am, am_counter_t *work, am_counter_t *done)
{
    ENTER(am);
    if (!done || done == work)
        return ami_fail(AM_ERR_ARG, "am_quiesce_start: done is NULL, or the same counter as work");
    return ami_quiesce_start(am, __func__, work, done);
}
