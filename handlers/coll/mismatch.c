/*
 * Finds ranks that call different collectives, in three ways.
 *
 * Every packet carries its call's signature, and a team remembers the first that it sees for each
 * number. Calls that send each other nothing meet too, since a step that waits long reminds its
 * peer. Calls on different teams are wrong only if nothing can ever start the missing one, so a
 * token that goes round the job first proves that every rank waits and nothing is in flight.
 */
#include "handlers/coll/collective.h"

#include "am/msg/post.h"
#include "am/msg/receive.h"
#include "base/clock.h"

#define PATIENCE_NS (TICK_MS * NS_PER_MS / 2)
#define REST_NS (10 * NS_PER_S)

/* Tells a member that a step has waited long for it. */
struct reminder_head {
    struct collective_head collective;
    uint64_t size;       /* of the message that is ready to go to it, or 0 */
    uint64_t deadlocked; /* every rank of the job waits, and nothing is in flight */
};

/* The job's own collectives need no looking for: am_finalize has matched the last of them. */
int ami_report_unanswered(const am_t *am)
{
    const struct collectives *all = am->collectives;
    for (size_t i = 0; i <= all->bucket_mask; i++) {
        for (const struct match *early = all->buckets[i].early; early; early = early->next) {
            const am_team_t *team = ami_team_find(am, early->team);
            if (!team || (team != &all->world && !team->broken.status))
                return ami_fail_unmatched(
                    am, call_in(&((const struct early_fragment *)early)->fragment), "am_finalize");
        }
    }
    return AM_OK;
}

static void remind(am_t *am, const struct collective *collective, bool deadlocked)
{
    for (size_t i = collective->retired; i < collective->begun; i++) {
        const struct step *step = &collective->steps[i];
        struct reminder_head head = {collective->head, step->action == SEND ? step->size : 0,
                                     deadlocked};
        struct send_desc desc = {KIND_REMINDER, step->match.id, &head, sizeof head, NULL, 0};
        if (step->state == STEP_POSTED) /* if this fails, a later one will do */
            ami_post(am, peer_of(am, step->match.rank), &desc, 0);
    }
}

/* The caller waits for ever on this rank, which is to blame unless it is waiting in that team. */
static void take_blame(am_t *am, am_team_t *team, struct caller caller)
{
    struct collective *latest = NULL, *running;
    bool in_team = false;
    TAILQ_FOREACH (running, &am->collectives->running, siblings) {
        if (running->team == team && running->number == caller.number &&
            !is_same_call(running->head.signature, caller.signature)) {
            ami_team_abort(am, team, ami_fail_mismatch(caller, own_call(running)));
            return;
        }
        in_team |= running->team == team;
        latest = running;
    }
    if (in_team)
        return;
    am_team_t *own = latest ? latest->team : NULL;
    if (latest)
        ami_fail_other_team(caller, own_call(latest));
    else
        ami_fail_unmatched(am, caller, am->call);
    ami_team_abort(am, team, AM_ERR_STATE);
    if (own)
        ami_team_abort(am, own, AM_ERR_STATE);
}

static void reminder_arrive(am_t *am, const struct fragment *fragment)
{
    const struct reminder_head *head = fragment->head;
    am_team_t *team = ami_team_find(am, head->collective.team);
    const struct step *step = ami_find_posted(am, fragment, KIND_COLLECTIVE);
    if (!team && head->deadlocked) {
        ami_fail_unmatched(am, call_in(fragment), "am_team_release");
        ami_tell_abort(am, fragment->source, head->collective.team, AM_ERR_STATE);
    }
    if (!team || team->broken.status)
        return;
    if (note_caller(team, call_in(fragment)) < 0)
        ami_team_abort(am, team, AM_ERR_STATE);
    else if (step && head->size && head->size != step->size)
        ami_team_abort(am, team, ami_fail_sizes(am, step, head->size));
    else if (head->deadlocked)
        take_blame(am, team, call_in(fragment));
}

/* Only a packet can make this rank do anything. Any thread may register a name that is held. */
static bool is_blocked(const am_t *am)
{
    return am->progress.in_open_ended_wait && !am->threads && !am->progress.wait_hook &&
           !(am->attention & ATTEND_UNEXPECTED) && !am->operations.count &&
           !ami_deferred_is_due(am) &&
           !(am->attention & (ATTEND_BATCHES | ATTEND_BACKLOG | ATTEND_COUNTERS));
}

/*
 * After one lap among ranks that did nothing, the token's sum is that of one instant. A rank in one
 * of the whole job's collectives may only have gone ahead, so the others get a lap to complain and
 * a lap to be heard. After that there is nobody to name, and the token slows down.
 */
static void pass_token(am_t *am, uint64_t now)
{
    struct collectives *all = am->collectives;
    struct calm *calm = &all->calm;
    struct token_head *token = &calm->token;
    uint64_t sent = am->sent + all->sent, received = am->received + all->received;
    uint64_t changes = sent + received + am->events + all->finished;
    if (changes != calm->changes || !is_blocked(am)) {
        calm->changes = changes;
        calm->since_ns = now;
        calm->disturbed = true;
    }
    uint64_t laps = calm->disturbed ? 0 : (token->calm + 1) / (uint64_t)am->size;
    if (!calm->has_token || now - calm->since_ns < (laps < 4 ? PATIENCE_NS : REST_NS))
        return;
    token->calm = calm->disturbed ? 0 : token->calm + 1;
    token->in_flight += sent - received - calm->in_flight;
    calm->in_flight = sent - received;
    calm->disturbed = false;
    calm->since_ns = now;
    const struct collective *running;
    TAILQ_FOREACH (running, &all->running, siblings) {
        bool of_job = running->team == &all->world || running->team == &all->waves;
        if (!token->in_flight && laps >= (of_job ? 3 : 1))
            remind(am, running, true);
    }
    struct send_desc desc = {KIND_TOKEN, 0, token, sizeof *token, NULL, 0};
    calm->has_token = ami_post(am, peer_of(am, (am->rank + 1) % am->size), &desc, 0) < 0;
}

static void token_arrive(am_t *am, const struct fragment *fragment)
{
    struct calm *calm = &am->collectives->calm;
    calm->token = *(const struct token_head *)fragment->head;
    calm->has_token = true;
    pass_token(am, coarse_now_ns());
}

/* Reminders get ever rarer, since a peer that computes does not read them. */
void ami_watch_stalls(am_t *am)
{
    uint64_t now = coarse_now_ns();
    struct collective *running;
    TAILQ_FOREACH (running, &am->collectives->running, siblings) {
        if (running->stalled_at != running->retired)
            running->stalled_ns = now;
        else if (now >= running->remind_ns)
            remind(am, running, false);
        else
            continue;
        running->stalled_at = running->retired;
        running->remind_ns = now + PATIENCE_NS + 3 * (now - running->stalled_ns);
    }
    if (am->size > 1)
        pass_token(am, now);
}

const struct protocol ami_reminder_protocol = {sizeof(struct reminder_head),
                                               .arrive = reminder_arrive};
const struct protocol ami_token_protocol = {sizeof(struct token_head), .arrive = token_arrive};
