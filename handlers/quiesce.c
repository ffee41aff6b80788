/*
 * Quiescence, by counting packets. Each wave sums what the ranks have sent and received. When two
 * waves agree, the counts balance and nobody was busy, nothing moved between them, and only a
 * packet can make an idle rank busy.
 */
#include "handlers/collective.h"

#include "am/names.h"
#include "am/operation.h"
#include "am/peers.h"
#include "am/progress.h"

#include <stdio.h>
#include <string.h>

enum { SENT, RECEIVED, BUSY, COUNTS };

static bool is_idle(am_t *am)
{
    const am_counter_t *work = am->collectives->quiescence.work;
    return !(am->attention & (ATTEND_BATCHES | ATTEND_OUTBOX | ATTEND_INBOX | ATTEND_COUNTERS)) &&
           !am->operation_count && !am->collectives->running && !ami_held_are_due(am) &&
           !(work && work->pending);
}

static int start_wave(am_t *am, am_team_t *team, bool idle)
{
    struct quiescence *state = &am->collectives->quiescence;
    int status = ami_collective_create(am, team, CALL_QUIESCE, 0, false, &state->wave);
    if (status < 0)
        return status;
    state->mine[SENT] = am->sent;
    state->mine[RECEIVED] = am->received;
    state->mine[BUSY] = !idle;
    ami_find_reduction(am, "am_quiesce", AM_UINT64, AM_SUM, &state->wave->reduction);
    ami_add_allreduce(state->wave, state->mine, state->sums, COUNTS);
    ami_collective_start(am, state->wave);
    return AM_OK;
}

static int report_own_failures(am_t *am)
{
    return am->unclaimed_failure.status < 0 ? ami_claim_failure(&am->unclaimed_failure)
                                            : ami_held_report(am);
}

static void end(am_t *am, int status)
{
    struct quiescence *state = &am->collectives->quiescence;
    state->active = false;
    state->quiesced = status == AM_OK;
    am->attention &= ~ATTEND_QUIESCE;
    am->moves++;
    if (state->done) {
        am->events++;
        ami_counter_lower(am, state->done, status < 0 ? status : report_own_failures(am));
    } else if (status < 0) {
        state->failure.status = status;
        snprintf(state->failure.text, ERROR_TEXT_MAX, "%s", am_last_error());
    }
}

/* Returns 1 if the job is quiet, 0 if another wave is needed, or a failure. */
static int judge_wave(am_t *am)
{
    struct quiescence *state = &am->collectives->quiescence;
    int status = ami_claim_failure(&state->wave->failure);
    ami_collective_free(am, state->wave);
    state->wave = NULL;
    bool quiet = !state->sums[BUSY] && state->sums[SENT] == state->sums[RECEIVED] &&
                 memcmp(state->sums, state->previous, sizeof state->sums) == 0;
    memcpy(state->previous, state->sums, sizeof state->sums);
    return status < 0 ? status : quiet;
}

void ami_quiesce_advance(am_t *am)
{
    struct collectives *all = am->collectives;
    struct quiescence *state = &all->quiescence;
    int verdict = state->wave && state->wave->finished ? judge_wave(am) : 0;
    /* One wave a poll: a rank that is alone finishes each at once, and must still run its packets.
     */
    if (!verdict && !state->wave && (is_idle(am) || am->death_count || all->waves.broken))
        verdict = start_wave(am, &all->waves, true); /* which fails in the last two cases */
    if (verdict)
        end(am, verdict < 0 ? verdict : AM_OK);
}

/* The first wave is one of the world's collectives, so that a rank in another one is noticed. */
static int begin(am_t *am, am_counter_t *work, am_counter_t *done)
{
    struct quiescence *state = &am->collectives->quiescence;
    state->work = work;
    state->done = done;
    /* Its caller may go on working after this wave, if it does not wait. */
    int status = start_wave(am, &am->collectives->world, !done && is_idle(am));
    if (status == AM_OK) {
        state->active = true;
        am->attention |= ATTEND_QUIESCE;
    }
    return status;
}

int ami_quiesce(am_t *am, bool *quiesced)
{
    struct quiescence *state = &am->collectives->quiescence;
    struct wait wait = {0};
    while (state->active) /* an earlier am_quiesce_start */
        ami_wait_step(am, &wait);
    ami_phase_begin(am);
    int status = begin(am, NULL, NULL);
    while (state->active)
        ami_wait_step(am, &wait);
    if (am->network)
        ami_wait_for_network(am, &wait);
    ami_wait_end(am, &wait);
    ami_phase_end(am, &am->collectives->world);
    *quiesced = status == AM_OK && state->quiesced;
    if (status < 0)
        return status;
    return *quiesced ? report_own_failures(am) : ami_claim_failure(&state->failure);
}

int am_quiesce(am_t *am)
{
    ENTER_TO_WAIT(am);
    bool quiesced;
    return ami_quiesce(am, &quiesced);
}

int am_quiesce_start(am_t *am, am_counter_t *work, am_counter_t *done)
{
    ENTER(am);
    if (!done || done == work)
        return ami_fail(AM_ERR_ARG, "am_quiesce_start: done is NULL, or the same counter as work");
    if (am->collectives->quiescence.active)
        return ami_fail(AM_ERR_STATE, "am_quiesce_start: the last one has not finished");
    int status = begin(am, work, done);
    if (status == AM_OK)
        ami_counter_raise(am, done);
    return status;
}
