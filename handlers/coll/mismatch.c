/*
 * Finds ranks that call different collectives, in three ways.
 *
 * Every packet carries its call's signature, and a team remembers the first that it sees for each
 * number. Calls that send each other nothing meet too, since a step that waits long reminds its
 * peer. Calls on different teams are wrong only if nothing can ever start the missing one, so
 * deadlock.c first proves that.
 */
#include "handlers/coll/collective.h"

#include "am/msg/post.h"
#include "am/msg/receive.h"
#include "base/clock.h"

#define REMINDERS_PER_TICK 32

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
    for (size_t i = 0; i <= all->early.mask; i++) {
        for (const struct match *early = all->early.buckets[i]; early; early = early->next) {
            const am_team_t *team = ami_team_find(am, early->team);
            if (!team || (team != &all->world && !team->broken.status))
                return ami_fail_unmatched(
                    am, call_in(&((const struct early_fragment *)early)->fragment), "am_finalize");
        }
    }
    return AM_OK;
}

void ami_remind(am_t *am, const struct collective *collective, bool deadlocked)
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

static int fail_waiting_instead(const am_t *am, struct caller caller)
{
    int status = ami_fail_unmatched(am, caller, am->call);
    return ami_fail(status, "%s, or if another thread was yet to call, set AM_THREADS=shared",
                    am_last_error());
}

/* The caller waits for ever on this rank, which is to blame unless it is waiting in that team. */
static void report_deadlock(am_t *am, am_team_t *team, struct caller caller)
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
        ami_interrupt_waits(am, fail_waiting_instead(am, caller));
    ami_team_abort(am, team, AM_ERR_STATE);
    if (own)
        ami_team_abort(am, own, AM_ERR_STATE);
}

/*
 * The caller waits for a collective that this rank could start only after they have agreed. team is
 * NULL if the am_team_split that made it has failed on this rank.
 */
static bool blocks_recovery(const am_t *am, const am_team_t *team, struct caller caller)
{
    bool may_start =
        team && (!caller.signature.waits || am->lock.several || am->progress.wait_hook ||
                 (int32_t)(caller.number - team->started) <= 0);
    return !may_start && ami_recovery_awaits(am, caller.rank);
}

static int fail_recovering(const am_t *am, int awaited)
{
    return ami_fail(AM_ERR_PEER,
                    "rank %d has seen another team fail, and waits for rank %d in am_team_agree or "
                    "am_team_shrink",
                    am->rank, awaited);
}

static void reminder_arrive(am_t *am, const struct fragment *fragment)
{
    const struct reminder_head *head = fragment->head;
    am_team_t *team = ami_team_find(am, head->collective.team);
    const struct step *step = ami_find_posted(am, fragment, KIND_COLLECTIVE);
    if (!team && head->deadlocked) {
        ami_fail_unmatched(am, call_in(fragment), "am_team_release");
        ami_tell_abort(am, fragment->source, head->collective.team, AM_ERR_STATE, am_last_error());
    } else if (!team && blocks_recovery(am, NULL, call_in(fragment))) {
        int status = fail_recovering(am, fragment->source);
        ami_tell_abort(am, fragment->source, head->collective.team, status, am_last_error());
    }
    if (!team || ami_tell_if_failed(am, team, fragment->source))
        return;
    if (note_caller(team, call_in(fragment)) < 0)
        ami_team_abort(am, team, AM_ERR_STATE);
    else if (step && head->size && head->size != step->size)
        ami_team_abort(am, team, ami_fail_sizes(am, step, head->size));
    else if (blocks_recovery(am, team, call_in(fragment)))
        ami_team_abort(am, team, fail_recovering(am, fragment->source));
    else if (head->deadlocked)
        report_deadlock(am, team, call_in(fragment));
}

/* Reminders are few and get ever rarer, since a peer that computes does not read them. */
void ami_watch_stalls(am_t *am)
{
    uint64_t now = coarse_now_ns();
    size_t reminded = 0;
    struct collective *running;
    TAILQ_FOREACH (running, &am->collectives->running, siblings) {
        if (running->stalled_at != running->retired)
            running->stalled_ns = now;
        else if (now >= running->remind_ns && reminded++ < REMINDERS_PER_TICK)
            ami_remind(am, running, false);
        else
            continue;
        running->stalled_at = running->retired;
        running->remind_ns = now + PATIENCE_NS + 3 * (now - running->stalled_ns);
    }
    ami_pass_token(am, now);
}

const struct protocol ami_reminder_protocol = {sizeof(struct reminder_head),
                                               .arrive = reminder_arrive};
