/* Ends the collectives that can no longer finish, on every member. */
#include "handlers/coll/collective.h"

#include "am/msg/post.h"
#include "am/peer/connection.h"
#include "base/clock.h"

#define DEATH_GRACE_NS (300 * NS_PER_MS)

static int fail_broken(const am_team_t *team)
{
    return ami_fail(team->broken.status, "%s", team->broken.text);
}

static void break_team(am_t *am, am_team_t *team, int status)
{
    struct collectives *all = am->collectives;
    if (!team->broken.status)
        ami_keep_failure(&team->broken, status);
    phases_abandon(am);
    if (team == &all->world) /* some ranks may have passed the first round of a quiescence */
        break_team(am, &all->waves, status);
    for (struct collective *running = TAILQ_FIRST(&all->running), *next; running; running = next) {
        next = TAILQ_NEXT(running, siblings);
        if (running->team == team)
            ami_collective_finish(am, running, fail_broken(team));
    }
}

void ami_tell_abort(am_t *am, int rank, uint64_t team, int status)
{
    struct collective_head head = {.team = team};
    const char *why = am_last_error();
    struct send_desc desc = {KIND_ABORT, (uint64_t)-status, &head, sizeof head, why, strlen(why)};
    ami_post(am, peer_of(am, rank), &desc, POST_URGENT | POST_VITAL);
}

int ami_team_abort(am_t *am, am_team_t *team, int status)
{
    char why[ERROR_TEXT_MAX];
    snprintf(why, sizeof why, "%s", am_last_error());
    for (int i = 0; i < team->members.count && !team->broken.status; i++)
        if (i != team->members.index)
            ami_tell_abort(am, team->members.ranks[i], team->id, ami_fail(status, "%s", why));
    break_team(am, team, ami_fail(status, "%s", why));
    return ami_fail(status, "%s", why);
}

static void abort_arrive(am_t *am, const struct fragment *fragment)
{
    am_team_t *team = ami_team_find(am, ((const struct collective_head *)fragment->head)->team);
    int status = fragment->id - 1 < (uint64_t)-AM_ERR_SYSTEM ? -(int)fragment->id : AM_ERR_SYSTEM;
    if (team)
        break_team(am, team, ami_fail(status, "%.*s", (int)fragment->size, fragment->data));
}

/* Every member hears of a death by itself. Any other failure is this rank's to tell. */
void ami_collective_fail(am_t *am, struct collective *collective, int status)
{
    if (status == AM_ERR_PEER && am->liveness.death_count)
        ami_collective_finish(am, collective, status);
    else
        ami_team_abort(am, collective->team, status);
}

static const struct peer *dead_member(const am_t *am, const am_team_t *team, uint64_t died_by_ns)
{
    for (int i = 0; i < team->members.count; i++) {
        const struct peer *peer = peer_at(am, team->members.ranks[i]);
        if (is_dead(peer) && peer->connection.gone_at_ns <= died_by_ns)
            return peer;
    }
    return NULL;
}

int ami_team_status(const am_t *am, const am_team_t *team)
{
    const struct peer *dead = dead_member(am, team, UINT64_MAX);
    return dead ? ami_fail_gone(am, dead) : team->broken.status ? fail_broken(team) : AM_OK;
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

/* A member may have done its whole part before it died, so the others get a moment to finish. */
static bool fail_if_deserted(am_t *am, struct collective *collective)
{
    const struct peer *missing = awaited_in_vain(am, collective);
    const struct peer *dead =
        dead_member(am, collective->team, missing ? UINT64_MAX : coarse_now_ns() - DEATH_GRACE_NS);
    if (dead)
        ami_collective_finish(am, collective, ami_fail_gone(am, dead));
    else if (missing)
        ami_team_abort(am, collective->team, ami_fail_gone(am, missing));
    return dead || missing;
}

void ami_collectives_tick(am_t *am)
{
    struct collectives *all = am->collectives;
    struct collective *running =
        am->liveness.gone_count && !am->liveness.losses ? TAILQ_FIRST(&all->running) : NULL;
    while (running) /* a failure may end others too, so it starts the search again */
        running = fail_if_deserted(am, running) ? TAILQ_FIRST(&all->running)
                                                : TAILQ_NEXT(running, siblings);
    ami_watch_stalls(am);
}

bool ami_collectives_run(const am_t *am)
{
    return !TAILQ_EMPTY(&am->collectives->running);
}

const struct protocol ami_abort_protocol = {sizeof(struct collective_head), .arrive = abort_arrive};
