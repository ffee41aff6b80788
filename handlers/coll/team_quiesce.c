/*
 * Quiescence of a team, whatever else its members exchange with other ranks.
 *
 * A member joins a wave once it is idle and has a receipt for all that it has sent to members. If
 * none has sent more between two waves, then nothing was in flight when the first of them ended,
 * and only a message can make an idle member busy.
 */
#include "handlers/coll/collective.h"

#include "am/msg/counter.h"
#include "am/msg/names.h"
#include "am/msg/receipt.h"
#include "am/msg/relay.h"
#include "am/peer/connection.h"

#define UNSETTLED UINT64_MAX

/* Made on a team's first use, and kept with it. */
struct team_quiescence {
    am_team_t waves; /* first: the team frees it by that name */
    am_team_t *team;
    struct {
        uint64_t active, waiting;
        uint64_t losses; /* members that may have lost relayed messages */
    } mine, sums;
    uint64_t serials;  /* when this rank joined the last wave: see settle */
    uint64_t activity; /* when it last looked whether it may join the next */
    struct failure wave, *outcome;
    am_counter_t *done;
    LIST_ENTRY(team_quiescence) siblings;
};

static bool is_idle(am_t *am, const struct team_quiescence *state)
{
    return !(am->attention & ATTEND_COUNTERS) && LIST_EMPTY(&state->team->running) &&
           !ami_unexpected_are_due(am) && !(state->done && ami_counts_own_work(state->done));
}

/*
 * Asks for the receipts that are missing. The sum of the members' serials changes with any message
 * to one of them, and is UNSETTLED while something is unfinished.
 */
static int settle(am_t *am, const struct team_quiescence *state, uint64_t *serials)
{
    const struct subgroup *members = &state->team->members;
    bool settled = is_idle(am, state), asks = settled;
    uint64_t sum = 0;
    int status = AM_OK;
    for (int i = 0; asks && i < members->count; i++) {
        const struct peer *peer = peer_at(am, rank_at(members, i));
        if (is_unconfirmed(peer) && !awaits_receipt(peer))
            asks = (status = ami_request_receipt(am, peer_of(am, peer->link.rank))) == AM_OK;
        if (asks)
            asks = (status = ami_relay_settle(am, rank_at(members, i), &settled, &sum)) == AM_OK;
        settled &= !is_unconfirmed(peer) && !peer->operations.bytes;
        sum += peer->receipts.serial;
    }
    *serials = settled && status == AM_OK ? sum : UNSETTLED;
    return status;
}

static int explain_relay_loss(const am_t *am, const am_team_t *team)
{
    return ami_relay_explain_loss(am, team->ranks, team->members.count);
}

static int join_wave(am_t *am, struct team_quiescence *state, am_team_t *team, uint64_t serials)
{
    union signature signature = {
        {!state->done && team == state->team, CALL_TEAM_QUIESCE, .size = 0}};
    struct collective *wave;
    int status = ami_collective_create(am, team, signature, &wave);
    if (status != AM_OK)
        return status;
    state->mine.active = serials == UNSETTLED || serials != state->serials;
    state->mine.waiting = !state->done;
    state->mine.losses = explain_relay_loss(am, state->team) < 0;
    state->serials = serials;
    ami_find_reduction(am, "am_team_quiesce", AM_UINT64, AM_SUM, &wave->reduction);
    ami_add_allreduce(wave, &state->mine, &state->sums, sizeof state->mine / sizeof(uint64_t));
    ami_collective_start(am, wave, &state->wave);
    return AM_OK;
}

static bool is_member(const void *team, int rank)
{
    return ami_team_index(team, rank) != NOBODY;
}

/* Every member hears of it, so that they can go back together. */
static int report_relay_loss(am_t *am, const am_team_t *team)
{
    if (explain_relay_loss(am, team) == AM_OK)
        ami_set_error(
            "another member's messages may be lost with their relay; its error names them");
    int status = ami_fail(AM_ERR_PEER, "am_team_quiesce: %s", am_last_error());
    ami_relay_excuse(am, team->ranks, team->members.count);
    return status;
}

/* Once the team is quiet. */
static int report_failures(am_t *am, const am_team_t *team)
{
    if (((const struct team_quiescence *)team->waves)->sums.losses)
        return report_relay_loss(am, team);
    return am->unclaimed_failure.status < 0 ? ami_claim_failure(&am->unclaimed_failure)
                                            : ami_unexpected_report_from(am, is_member, team);
}

static void end(am_t *am, struct team_quiescence *state, int status)
{
    state->team->quiesces = false;
    LIST_REMOVE(state, siblings);
    if (LIST_EMPTY(&am->collectives->quiescing))
        stop_attending(am, ATTEND_TEAM_QUIESCE);
    note_progress(am);
    if (status < 0)
        ami_relay_excuse(am, state->team->ranks, state->team->members.count);
    if (!state->done) {
        ami_keep_failure(state->outcome, status);
        return;
    }
    if (state->sums.waiting || status < 0) /* those members count a phase */
        ami_end_phase(am, state->team, status);
    count_events(am, 1);
    ami_counter_lower(am, state->done, status < 0 ? status : report_failures(am, state->team));
}

static int join_when_settled(am_t *am, struct team_quiescence *state)
{
    am_team_t *waves = &state->waves;
    uint64_t serials = UNSETTLED;
    bool will_fail = ami_team_status(am, waves) < 0 || waves->member_lost_ns;
    int status = will_fail ? AM_OK : settle(am, state, &serials);
    if (status < 0)
        return ami_team_abort(am, waves, status);
    return will_fail || serials != UNSETTLED ? join_wave(am, state, waves, serials) : AM_OK;
}

static void advance(am_t *am, struct team_quiescence *state)
{
    if (state->wave.status == RUNNING || state->activity == activity(am))
        return;
    state->activity = activity(am);
    int status = ami_claim_failure(&state->wave);
    bool quiet = status == AM_OK && !state->sums.active;
    if (status == AM_OK && !quiet)
        status = join_when_settled(am, state);
    if (status < 0 || quiet)
        end(am, state, status);
}

void ami_team_quiesce_advance(am_t *am)
{
    for (struct team_quiescence *state = LIST_FIRST(&am->collectives->quiescing), *next; state;
         state = next) {
        next = LIST_NEXT(state, siblings);
        advance(am, state);
    }
}

/* The first wave is one of the team's collectives, so that a member in another one is noticed. */
static int begin(am_t *am, am_team_t *team, am_counter_t *done, struct failure *outcome)
{
    struct team_quiescence *state = (struct team_quiescence *)team->waves;
    if (!state) {
        if (!(state = calloc(1, sizeof *state)))
            return ami_team_abort(am, team, ami_fail_short(am));
        ami_team_add_waves(team, &state->waves);
        state->team = team;
    }
    state->done = done;
    state->outcome = outcome;
    state->serials = UNSETTLED;
    state->activity = activity(am) - 1;
    uint64_t serials = UNSETTLED; /* a caller that does not wait may go on working */
    int status = done || ami_team_status(am, team) < 0 ? AM_OK : settle(am, state, &serials);
    status = status < 0 ? ami_team_abort(am, team, status) : join_wave(am, state, team, serials);
    if (status < 0)
        return status;
    team->quiesces = true;
    LIST_INSERT_HEAD(&am->collectives->quiescing, state, siblings);
    attend(am, ATTEND_TEAM_QUIESCE);
    return AM_OK;
}

int am_team_quiesce(am_t *am, am_team_t *team, am_counter_t *done)
{
    ENTER_AS(am, __func__, done ? ATTEND_RESERVED : FORBID_WAITS);
    if (!team)
        return done ? ami_quiesce_start(am, __func__, done, done) : ami_quiesce(am, NULL);
    if (team->am != am)
        return fail_foreign_team(__func__);
    if (team->quiesces)
        return ami_fail(AM_ERR_STATE, "am_team_quiesce: the team's last one has not finished");
    struct failure outcome;
    outcome.status = RUNNING;
    int status = begin(am, team, done, done ? NULL : &outcome);
    if (status < 0)
        ami_relay_excuse(am, team->ranks, team->members.count);
    if (status < 0 || done) {
        ami_counter_raise(am, status < 0 ? NULL : done);
        return status;
    }
    status = ami_await(am, team, &outcome);
    return status < 0 ? status : report_failures(am, team);
}
