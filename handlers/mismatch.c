/*
 * Finds ranks that call different collectives, in three ways.
 *
 * Every packet carries its call's signature, and a team remembers the first that it sees for each
 * number. Calls that send each other nothing meet too, since a step that waits long reminds its
 * peer. Calls on different teams are wrong only if nothing can ever start the missing one, so a
 * token that goes round the job first proves that every rank waits and nothing is in flight.
 */
#include "handlers/collective.h"

#include "am/outbox.h"
#include "am/receive.h"
#include "transport/base/clock.h"

#define PATIENCE_NS (TICK_MS * NS_PER_MS / 2)
#define REST_NS (10 * NS_PER_S)
#define LINES_MAX 8 /* of a watchdog's report, and ranks in each */

/* Tells a member that a step has waited long for it. */
struct reminder_head {
    struct collective_head collective;
    uint64_t size;       /* of the message that is ready to go to it, or 0 */
    uint64_t deadlocked; /* every rank of the job waits, and nothing is in flight */
};

struct words {
    char text[128];
};

static struct words describe(union signature signature)
{
    static const char *const ops[] = {"AM_SUM", "AM_PROD", "AM_MIN", "AM_MAX",
                                      "AM_AND", "AM_OR",   "AM_XOR", "its own operation"};
    static const char *const types[8] = {" of AM_INT32",
                                         " of AM_UINT32",
                                         " of AM_INT64",
                                         " of AM_UINT64",
                                         " of AM_FLOAT",
                                         " of AM_DOUBLE",
                                         "",
                                         ""};
    enum call call = signature.call % CALL_COUNT;
    const char *name = ami_call_names[call];
    bool reduces = call == CALL_ALLREDUCE || call == CALL_REDUCE;
    char root[24] = "";
    if (call >= CALL_REDUCE)
        snprintf(root, sizeof root, ", root %d", (int)signature.root);
    struct words words;
    if (call < CALL_ALLGATHERV)
        snprintf(words.text, sizeof words.text, "%s", name);
    else if (call == CALL_ALLGATHERV)
        snprintf(words.text, sizeof words.text, "%s (sizes with the checksum %zx)", name,
                 (size_t)signature.size);
    else
        snprintf(words.text, sizeof words.text, "%s (%zu bytes%s%s%s%s)", name,
                 (size_t)signature.size, reduces ? ", " : "", reduces ? ops[signature.op] : "",
                 reduces && signature.op != OP_DEFINED ? types[signature.type] : "", root);
    return words;
}

static int fail_calls(struct caller first, int other, const char *other_call, const char *where)
{
    return ami_fail(AM_ERR_STATE,
                    "rank %d called %s where rank %d called %s%s; a team's members must make the "
                    "same calls in the same order",
                    first.rank, describe(first.signature).text, other, other_call, where);
}

int ami_fail_mismatch(struct caller first, struct caller second)
{
    return fail_calls(first, second.rank, describe(second.signature).text, "");
}

int ami_fail_sizes(const am_t *am, const struct step *step, size_t sent)
{
    const char *name = ami_call_names[step->collective->head.signature.call];
    return ami_fail(AM_ERR_STATE,
                    "rank %d called %s to send %zu bytes where rank %d called %s to receive %zu",
                    step->match.rank, name, sent, am->rank, name, step->size);
}

/* The job's own collectives need no looking for: am_finalize has matched the last of them. */
int ami_report_unanswered(const am_t *am)
{
    const struct collectives *all = am->collectives;
    for (size_t i = 0; i <= all->bucket_mask; i++) {
        for (const struct match *early = all->buckets[i].early; early; early = early->next) {
            const am_team_t *team = ami_team_find(am, early->team);
            if (!team || (team != &all->world && !team->broken.status))
                return fail_calls(call_in(&((const struct early_piece *)early)->piece), am->rank,
                                  "am_finalize", "");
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
        struct letter letter = {KIND_REMINDER, step->match.id, &head, sizeof head, NULL, 0};
        if (step->state == STEP_POSTED) /* if this fails, a later one will do */
            ami_post(am, &am->peers[step->match.rank], &letter, 0);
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
        fail_calls(caller, am->rank, describe(latest->head.signature).text, " on another team");
    else
        fail_calls(caller, am->rank, am->call, "");
    ami_team_abort(am, team, AM_ERR_STATE);
    if (own)
        ami_team_abort(am, own, AM_ERR_STATE);
}

static void reminder_arrive(am_t *am, const struct piece *piece)
{
    const struct reminder_head *head = piece->head;
    am_team_t *team = ami_team_find(am, head->collective.team);
    const struct step *step = ami_find_posted(am, piece, KIND_COLLECTIVE);
    if (!team && head->deadlocked) {
        fail_calls(call_in(piece), am->rank, "am_team_release", "");
        ami_tell_abort(am, piece->source, head->collective.team, AM_ERR_STATE);
    }
    if (!team || team->broken.status)
        return;
    if (note_caller(team, call_in(piece)) < 0)
        ami_team_abort(am, team, AM_ERR_STATE);
    else if (step && head->size && head->size != step->size)
        ami_team_abort(am, team, ami_fail_sizes(am, step, head->size));
    else if (head->deadlocked)
        take_blame(am, team, call_in(piece));
}

/* Only a packet can make this rank do anything. Any thread may register a name that is held. */
static bool is_blocked(const am_t *am)
{
    return am->in_open_ended_wait && !am->threads && !am->wait_hook && !am->held &&
           !am->operation_count && !ami_inbox_is_due(am) &&
           !(am->attention & (ATTEND_BATCHES | ATTEND_OUTBOX | ATTEND_COUNTERS));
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
    struct letter letter = {KIND_TOKEN, 0, token, sizeof *token, NULL, 0};
    calm->has_token = ami_post(am, &am->peers[(am->rank + 1) % am->size], &letter, 0) < 0;
}

static void token_arrive(am_t *am, const struct piece *piece)
{
    struct calm *calm = &am->collectives->calm;
    calm->token = *(const struct token_head *)piece->head;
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

static void describe_wait(const struct collective *collective, FILE *out)
{
    fprintf(out, "  %s in a team of %d waits for", describe(collective->head.signature).text,
            collective->team->members.count);
    int listed = 0, last = NOBODY;
    for (size_t i = collective->retired; i < collective->begun && listed <= LINES_MAX; i++) {
        const struct step *step = &collective->steps[i];
        if (step->state == STEP_DONE || step->match.rank == last)
            continue;
        last = step->match.rank;
        if (listed++ < LINES_MAX)
            fprintf(out, "%s rank %d", listed > 1 ? "," : "", last);
    }
    fputs(listed > LINES_MAX ? " and more\n" : "\n", out);
}

void ami_collectives_describe(const am_t *am, FILE *out)
{
    const struct quiescence *state = &am->collectives->quiescence;
    int lines = 0;
    const struct collective *running;
    TAILQ_FOREACH (running, &am->collectives->running, siblings)
        if (lines++ < LINES_MAX)
            describe_wait(running, out);
    if (am->attention & ATTEND_QUIESCE && state->work && state->work->pending)
        fprintf(out, "  quiescence waits for this rank's own work: %zu\n", state->work->pending);
}

const struct protocol ami_reminder_protocol = {sizeof(struct reminder_head),
                                               .arrive = reminder_arrive};
const struct protocol ami_token_protocol = {sizeof(struct token_head), .arrive = token_arrive};
