/*
 * Ends the collectives that can no longer finish, on every member. Such a collective is halted at
 * once, and fails at the next tick, when the transports have looked for a death that would explain
 * it.
 */
#include "handlers/coll/collective.h"

#include "am/msg/post.h"
#include "am/peer/connection.h"
#include "base/clock.h"

/* A member may have done its whole part before it was lost, so the others get a moment to finish.
 */
#define GRACE_NS (300 * NS_PER_MS)

/* As the id of a KIND_ABORT. Any other is a negated status. */
#define MEMBER_LOST 0

/* Ranks that learn of a loss at different times take different paths, so it is the real cause. */
static int blame_loss(const am_t *am, int status)
{
    const struct peer *suspect = am->liveness.first_suspect;
    const struct peer *dead = ami_death_to_recover_from(am);
    if (status != AM_ERR_STATE || (!dead && !suspect))
        return status;
    struct failure mismatch;
    ami_keep_failure(&mismatch, status);
    if (dead)
        ami_describe_gone(am, dead);
    else
        ami_set_error("rank %d has lost its link to rank %d", suspect->connection.suspected_by,
                      suspect->link.rank);
    return ami_fail(AM_ERR_PEER, "%s; since then, %s", am_last_error(), mismatch.text);
}

static const struct peer *dead_member(const am_t *am, am_team_t *team, uint64_t died_by_ns)
{
    bool has_any = false;
    for (int i = 0; i < team->members.count && team->deaths_seen < am->liveness.death_count; i++) {
        const struct peer *peer = peer_at(am, rank_at(&team->members, i));
        if (is_dead(peer) && peer->connection.gone_at_ns <= died_by_ns)
            return peer;
        has_any |= is_dead(peer);
    }
    if (!has_any)
        team->deaths_seen = am->liveness.death_count;
    return NULL;
}

static void halt(am_t *am, struct collective *collective)
{
    ami_withdraw(am, collective);
    collective->halted = true;
    phases_diverge(am);
    tick_soon(am);
    note_progress(am);
}

void ami_team_break(am_t *am, am_team_t *team, int status)
{
    if (team->broken.status)
        return;
    ami_keep_failure(&team->broken, status);
    phases_diverge(am);
    note_progress(am);
    if (team->waves) /* some ranks may have passed the first round of a quiescence */
        ami_team_break(am, team->waves, status);
    struct collective *running;
    LIST_FOREACH (running, &team->running, in_team)
        halt(am, running);
}

void ami_tell_abort(am_t *am, int rank, uint64_t team, int status, const char *why)
{
    struct collective_head head = {.team = team};
    struct send_desc desc = {KIND_ABORT, (uint64_t)-status, &head, sizeof head, why, strlen(why)};
    ami_post(am, peer_of(am, rank), &desc, POST_URGENT | POST_VITAL);
}

int ami_team_abort(am_t *am, am_team_t *team, int status)
{
    struct failure why;
    ami_keep_failure(&why, blame_loss(am, status));
    for (int i = 0; i < team->members.count && !team->broken.status; i++)
        if (i != team->members.index)
            ami_tell_abort(am, rank_at(&team->members, i), team->id, why.status, why.text);
    ami_team_break(am, team, ami_fail(why.status, "%s", why.text));
    return ami_claim_failure(&why);
}

/*
 * One member has lost its link to another, which the rest may both still reach. The news floods
 * along the links that exist, so that a real death does not connect every pair. A member that waits
 * on some other link hears it in answer to its reminder.
 */
static void spread_loss(am_t *am, am_team_t *team)
{
    if (team->member_lost_ns || team->broken.status)
        return;
    team->member_lost_ns = coarse_now_ns();
    /* It is broken only once the grace is over. */
    snprintf(team->broken.text, sizeof team->broken.text, "%s", am_last_error());
    for (int i = 0; i < team->members.count; i++) {
        int rank = rank_at(&team->members, i);
        const struct peer *peer = peer_at(am, rank);
        if (rank != am->rank && peer != &ami_silent_peer && !is_lost(peer) &&
            (is_in_use(peer) || !is_over_network(peer)))
            ami_tell_abort(am, rank, team->id, MEMBER_LOST, team->broken.text);
    }
}

int ami_team_status(am_t *am, am_team_t *team)
{
    const struct peer *dead = dead_member(am, team, UINT64_MAX);
    if (dead && dead->connection.loss != LOSS_ENDED) { /* all hear of one that has ended */
        ami_describe_gone(am, dead);
        ami_set_error("rank %d reports that %s", am->rank, am_last_error());
        spread_loss(am, team);
    }
    if (dead)
        return ami_fail_gone(am, dead);
    return team->broken.status
               ? blame_loss(am, ami_fail(team->broken.status, "%s", team->broken.text))
               : AM_OK;
}

bool ami_tell_if_failed(am_t *am, am_team_t *team, int rank)
{
    bool failed = ami_team_status(am, team) < 0 || team->member_lost_ns;
    if (team->broken.status || team->member_lost_ns)
        ami_tell_abort(am, rank, team->id, team->member_lost_ns ? MEMBER_LOST : team->broken.status,
                       team->broken.text);
    return failed;
}

static void abort_arrive(am_t *am, const struct fragment *fragment)
{
    am_team_t *team = ami_team_find(am, ((const struct collective_head *)fragment->head)->team);
    if (!team)
        return;
    ami_set_error("%.*s", (int)fragment->size, fragment->data);
    if (fragment->id == MEMBER_LOST)
        spread_loss(am, team);
    else
        ami_team_break(am, team, -(int)smaller(fragment->id, -AM_ERR_SYSTEM));
}

void ami_collective_fail(am_t *am, struct collective *collective, int status)
{
    if (status == AM_ERR_PEER && dead_member(am, collective->team, UINT64_MAX))
        halt(am, collective);
    else
        ami_team_abort(am, collective->team, status);
}

static const struct peer *awaited_in_vain(const am_t *am, const struct collective *collective)
{
    for (size_t i = collective->retired; i < collective->begun; i++) {
        const struct step *step = &collective->steps[i];
        const struct peer *peer = step->state == STEP_POSTED ? peer_at(am, step->match.rank) : NULL;
        if (peer && (is_gone(peer) || peer->connection.said_goodbye))
            return peer;
    }
    return NULL;
}

static void halt_if_hopeless(am_t *am, struct collective *collective, uint64_t lost_by_ns)
{
    am_team_t *team = collective->team;
    const struct peer *missing = awaited_in_vain(am, collective);
    if (dead_member(am, team, missing ? UINT64_MAX : lost_by_ns))
        halt(am, collective);
    else if (team->member_lost_ns && team->member_lost_ns <= lost_by_ns)
        ami_team_break(am, team, ami_fail(AM_ERR_PEER, "%s", team->broken.text));
    else if (missing && !team->member_lost_ns)
        ami_team_abort(am, team, ami_fail_gone(am, missing));
}

void ami_collectives_tick(am_t *am)
{
    if (am->liveness.losses) /* another tick follows when they are settled */
        return;
    uint64_t lost_by_ns = coarse_now_ns() - GRACE_NS;
    for (struct collective *running = TAILQ_FIRST(&am->collectives->running), *next; running;
         running = next) {
        next = TAILQ_NEXT(running, siblings);
        if (!running->halted && (am->liveness.gone_count || running->team->member_lost_ns))
            halt_if_hopeless(am, running, lost_by_ns);
        if (running->halted && !running->fetches)
            ami_collective_finish(am, running, ami_team_status(am, running->team));
    }
    ami_watch_stalls(am);
}

bool ami_collectives_run(const am_t *am)
{
    return !TAILQ_EMPTY(&am->collectives->running);
}

const struct protocol ami_abort_protocol = {sizeof(struct collective_head), .arrive = abort_arrive};
