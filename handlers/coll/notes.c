/*
 * The messages of agreements. Those for one that this rank has yet to finish wait for its call, and
 * the others are answered at once, since a member that has returned may be the only one that knows.
 */
#include "handlers/coll/agreement.h"

#include "am/msg/post.h"
#include "am/msg/receive.h"

static void leave_short(am_t *am)
{
    ami_leave_job(am, ami_fail(AM_ERR_NOMEM, "rank %d had no memory for an agreement", am->rank));
}

struct note *ami_note_create(am_t *am, struct note_head head, enum note_type type, size_t size)
{
    struct note *note = calloc(1, sizeof *note + size);
    if (note)
        *note = (struct note){.head = head, type, am->rank, size};
    else
        leave_short(am);
    return note;
}

void ami_note_send(am_t *am, int rank, struct note_head head, enum note_type type, struct span data)
{
    struct send_desc desc = {KIND_AGREEMENT, type, &head, sizeof head, data.data, data.size};
    ami_post(am, peer_of(am, rank), &desc, POST_VITAL);
}

static bool is_for(const struct note *note, struct note_head head)
{
    return note->head.team == head.team && note->head.number == head.number;
}

struct note *ami_note_take(am_t *am, struct note_head head)
{
    struct note *note;
    TAILQ_FOREACH (note, &am->collectives->notes, siblings)
        if (is_for(note, head) && note->filled == note->size)
            break;
    if (note)
        TAILQ_REMOVE(&am->collectives->notes, note, siblings);
    return note;
}

static struct note *last_verdict(const am_t *am, uint64_t team)
{
    struct note *kept = TAILQ_FIRST(&am->collectives->verdicts);
    while (kept && kept->head.team != team)
        kept = TAILQ_NEXT(kept, siblings);
    return kept;
}

bool ami_has_verdict(const am_t *am, uint64_t team)
{
    return last_verdict(am, team);
}

static void discard(struct note_list *list, struct note *note)
{
    TAILQ_REMOVE(list, note, siblings);
    free(note);
}

void ami_keep_verdict(am_t *am, struct note *decided)
{
    struct note *last = last_verdict(am, decided->head.team);
    if (last)
        discard(&am->collectives->verdicts, last);
    TAILQ_INSERT_HEAD(&am->collectives->verdicts, decided, siblings);
}

void ami_leave_expelled(am_t *am, int teller)
{
    ami_leave_job(am,
                  ami_fail(AM_ERR_PEER,
                           "the others of its team could not all reach it, and have agreed to go "
                           "on without it, as rank %d reports",
                           teller));
}

/* A first ballot's verdict is not kept: all had accepted it, so any later ballot finds it. */
static void answer(am_t *am, const struct note *request)
{
    const struct note *verdict = last_verdict(am, request->head.team);
    if (verdict && is_for(verdict, request->head))
        ami_note_send(am, request->source, request->head, NOTE_DECIDED, data_of(verdict));
    else
        ami_note_send(am, request->source, request->head, NOTE_WITHDRAWN, (struct span){0});
}

static void review(am_t *am, struct note *note)
{
    struct collectives *all = am->collectives;
    am_team_t *team = ami_team_find(am, note->head.team);
    bool asks = note->type <= NOTE_REPORT;
    if (asks && team && !team->broken.status) /* which frees this rank to join in */
        ami_team_break(am, team,
                       ami_fail(AM_ERR_PEER,
                                "rank %d has seen the team fail, and has gone on to am_team_agree "
                                "or am_team_shrink",
                                note->source));
    if (team ? note->head.number > team->agreements && !all->quiescence.finalizes
             : all->teams_forming)
        return;
    if (asks)
        answer(am, note);
    discard(&all->notes, note);
}

void ami_review_notes(am_t *am)
{
    for (struct note *note = TAILQ_FIRST(&am->collectives->notes), *next; note; note = next) {
        next = TAILQ_NEXT(note, siblings);
        if (note->filled == note->size)
            review(am, note);
        else if (is_gone(peer_at(am, note->source)))
            discard(&am->collectives->notes, note);
    }
}

static struct note *note_for(am_t *am, const struct fragment *fragment)
{
    struct note *note = NULL;
    if (fragment->offset) {
        TAILQ_FOREACH (note, &am->collectives->notes, siblings)
            if (note->source == fragment->source && note->filled == fragment->offset &&
                note->size == fragment->total && note->filled < note->size)
                break;
    } else if ((note = ami_note_create(am, *(const struct note_head *)fragment->head,
                                       (enum note_type)fragment->id, fragment->total))) {
        note->source = fragment->source;
        TAILQ_INSERT_TAIL(&am->collectives->notes, note, siblings);
    }
    return note;
}

static void note_arrive(am_t *am, const struct fragment *fragment)
{
    /* A report is the longest: it may list every rank twice. */
    if (fragment->id >= NOTE_TYPES || fragment->total > 3 * verdict_size((size_t)am->size)) {
        ami_reject_packet(am, fragment->source);
        return;
    }
    if (fragment->id == NOTE_EXPELLED) {
        ami_leave_expelled(am, fragment->source);
        return;
    }
    struct note *note = note_for(am, fragment);
    if (!note)
        return;
    memcpy((char *)note->data + note->filled, fragment->data, fragment->size);
    note->filled += fragment->size;
    if (note->filled == note->size)
        review(am, note);
}

void ami_notes_destroy(am_t *am)
{
    FREE_CHAIN(TAILQ_FIRST(&am->collectives->notes), siblings.tqe_next);
    FREE_CHAIN(TAILQ_FIRST(&am->collectives->verdicts), siblings.tqe_next);
}

const struct protocol ami_agreement_protocol = {sizeof(struct note_head), .arrive = note_arrive};
