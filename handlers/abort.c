/* Ends the collectives that can no longer finish, on every member. */
#include "handlers/collective.h"

#include "am/outbox.h"
#include "am/peers.h"
#include "transport/base/clock.h"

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
    am->phases_diverged = true;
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
    struct letter letter = {KIND_ABORT, (uint64_t)-status, &head, sizeof head, why, strlen(why)};
    ami_post(am, &am->peers[rank], &letter, POST_URGENT | POST_VITAL);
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

static void abort_arrive(am_t *am, const struct piece *piece)
{
    am_team_t *team = ami_team_find(am, ((const struct collective_head *)piece->head)->team);
    int status = piece->id - 1 < (uint64_t)-AM_ERR_SYSTEM ? -(int)piece->id : AM_ERR_SYSTEM;
    if (team)
        break_team(am, team, ami_fail(status, "%.*s", (int)piece->size, piece->data));
}

/* Every member hears of a death by itself. Any other failure is this rank's to tell. */
void ami_collective_fail(am_t *am, struct collective *collective, int status)
{
    if (status == AM_ERR_PEER && am->death_count)
        ami_collective_finish(am, collective, status);
    else
        ami_team_abort(am, collective->team, status);
}

static const struct peer *dead_member(const am_t *am, const am_team_t *team, uint64_t died_by_ns)
{
    for (int i = 0; i < team->members.count; i++) {
        const struct peer *peer = &am->peers[team->members.ranks[i]];
        if (state_of(peer) == PEER_DEAD && peer->gone_at_ns <= died_by_ns)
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
        const struct peer *peer = step->state == STEP_POSTED ? &am->peers[step->match.rank] : NULL;
        if (peer && (is_gone(peer) || peer->said_goodbye))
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
    struct collective *running = am->gone_count && !am->losses ? TAILQ_FIRST(&all->running) : NULL;
    while (running) /* a failure may end others too, so it starts the search again */
        running = fail_if_deserted(am, running) ? TAILQ_FIRST(&all->running)
                                                : TAILQ_NEXT(running, siblings);
    ami_watch_stalls(am);
    am->needs_ticks = !TAILQ_EMPTY(&all->running);
}

const struct protocol ami_abort_protocol = {sizeof(struct collective_head), .arrive = abort_arrive};
