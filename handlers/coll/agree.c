/* am_team_agree and am_team_shrink. */
#include "handlers/coll/agreement.h"

#include "am/msg/phase.h"
#include "handlers/coll/patterns.h"

static int hold_first_ballot(am_t *am, struct agreement *agreement)
{
    static const uint64_t first_ballot = FIRST_BALLOT;
    am_team_t *team = agreement->team;
    struct collective *collective;
    if (unlikely(team->member_lost_ns))
        return ami_fail(AM_ERR_PEER, "%s", team->broken.text);
    int status = ami_collective_create(am, team, (union signature){{true, CALL_AGREE, .size = 0}},
                                       &collective);
    if (status != AM_OK)
        return status;
    struct vote own = agreement->vote;
    own.team = team->members.index == 0 ? own.team : UINT64_MAX;
    ami_find_reduction(am, "am_team_agree", AM_UINT64, AM_AND, &collective->reduction);
    ami_add_allreduce(collective, &own, &agreement->of_first, sizeof own / sizeof(uint64_t));
    add_copy(collective, (char *)&agreement->ballot, (const char *)&first_ballot,
             sizeof first_ballot);
    ami_add_barrier(collective);
    return ami_collective_run(am, collective, NULL);
}

static bool is_left_out(const am_team_t *team, const struct verdict *verdict)
{
    for (size_t i = 0; i < verdict->absent_count; i++)
        if (verdict->absent[i].index == (uint32_t)team->members.index)
            return true;
    return false;
}

static bool is_of_failed_team(const struct match *early, const void *am)
{
    return ami_team_has_failed(am, early->team);
}

/* After a first ballot that failed with the last error. NULL if this rank has left the job. */
static const struct verdict *agree_despite_failure(am_t *am, struct agreement *agreement,
                                                   int status)
{
    am_team_t *team = agreement->team;
    ami_team_break(am, team, status);
    ami_match_remove_if(&am->collectives->early, is_of_failed_team, am);
    struct note *decided = ami_hold_ballots(am, agreement);
    if (!decided)
        return NULL;
    ami_keep_verdict(am, decided);
    const struct verdict *verdict = (const struct verdict *)decided->data;
    if (is_left_out(team, verdict))
        ami_leave_expelled(am, decided->source);
    else
        ami_expel(am, team, verdict);
    return am->liveness.left_job ? NULL : verdict;
}

/* So that the caller gets its buffers back, and may release the team. */
static void await_failed_calls(am_t *am, const am_team_t *team)
{
    struct wait wait = {.for_what = "the team's collectives to fail"};
    do
        ami_wait_step(am, &wait);
    while (am->liveness.losses || !LIST_EMPTY(&team->running) || team->quiesces);
    ami_wait_end(am, &wait);
}

/* The others count on this rank from now on, so it cannot fail and stay. */
static int form_survivors(am_t *am, const am_team_t *team, const struct verdict *verdict,
                          am_team_t **survivors)
{
    int *ranks = malloc((size_t)team->members.count * sizeof *ranks), count = 0;
    const struct absentee *absent = verdict->absent, *end = absent + verdict->absent_count;
    for (int index = 0; ranks && index < team->members.count; index++) {
        if (absent < end && absent->index == (uint32_t)index)
            absent++;
        else
            ranks[count++] = rank_at(&team->members, index);
    }
    int status = ami_team_create(am, "am_team_shrink", verdict->vote.team, ranks, count, survivors);
    if (status < 0)
        ami_leave_job(am, status);
    else
        ami_write_off_expelled(am, team, verdict);
    return status;
}

static int conclude(am_t *am, const char *call, const am_team_t *team,
                    const struct verdict *verdict, uint64_t *bits, am_team_t **survivors)
{
    if (!verdict)
        return ami_fail(ami_fail_gone(am, peer_at(am, am->rank)), "%s: %s", call, am_last_error());
    if (!verdict->vote.call)
        return ami_fail(AM_ERR_STATE,
                        "%s: some members called am_team_agree where others called am_team_shrink",
                        call);
    *bits = verdict->vote.bits;
    return survivors ? form_survivors(am, team, verdict, survivors) : AM_OK;
}

static int agree(am_t *am, const char *call, am_team_t *team, uint64_t *bits, am_team_t **survivors)
{
    if (team->am != am)
        return fail_foreign_team(call);
    if (team->agreeing)
        return ami_fail(AM_ERR_STATE, "%s: another thread is in an agreement on the team", call);
    struct collectives *all = am->collectives;
    struct agreement agreement = {team, team->agreements + 1, .vote = {*bits, CALLED_AGREE, 0}};
    if (survivors)
        agreement.vote = (struct vote){0, CALLED_SHRINK, team_id(am->rank, all->teams_made++)};
    /* One phase for all ballots. Members of a failed team differ in their phase_tag. */
    uint64_t tag = team->agreement_tag + agreement.number;
    struct phase_wait phase;
    phase_begin_waiting(am, &phase, tag);
    team->agreeing = &agreement;
    LIST_INSERT_HEAD(&all->agreeing, team, in_agreeing);
    all->teams_forming += survivors != NULL;

    int status = hold_first_ballot(am, &agreement);
    struct verdict of_all = {agreement.of_first, 0};
    const struct verdict *verdict =
        likely(status == AM_OK) ? &of_all : agree_despite_failure(am, &agreement, status);
    team->agreements++;
    if (unlikely(status < 0))
        await_failed_calls(am, team);
    status = conclude(am, call, team, verdict, bits, survivors);

    all->teams_forming -= survivors != NULL;
    LIST_REMOVE(team, in_agreeing);
    team->agreeing = NULL;
    phase_stop_waiting(am, &phase);
    phase_end(am, team->ranks, team->members.count, tag);
    if (unlikely(!TAILQ_EMPTY(&all->notes))) {
        struct failure failure;
        ami_keep_failure(&failure, status);
        ami_review_notes(am);
        status = ami_claim_failure(&failure);
    }
    return status;
}

int am_team_agree(am_t *am, am_team_t *team, uint64_t *bits)
{
    ENTER_TO_WAIT(am);
    if (!bits)
        return ami_fail(AM_ERR_ARG, "am_team_agree: bits is NULL");
    return agree(am, __func__, team_or_world(am, team), bits, NULL);
}

int am_team_shrink(am_t *am, am_team_t *team, am_team_t **survivors)
{
    ENTER_TO_WAIT(am);
    if (!survivors)
        return ami_fail(AM_ERR_ARG, "am_team_shrink: survivors is NULL");
    *survivors = NULL;
    return agree(am, __func__, team_or_world(am, team), &(uint64_t){0}, survivors);
}

/* A member cannot have left an agreement in which this rank has accepted nothing yet. */
bool ami_recovery_awaits(const am_t *am, int rank)
{
    const am_team_t *team;
    LIST_FOREACH (team, &am->collectives->agreeing, in_agreeing)
        if (team->broken.status && team->agreeing->ballot == NO_BALLOT &&
            team->agreeing->number > team->agreements && ami_team_index(team, rank) != NOBODY)
            return true;
    return false;
}
