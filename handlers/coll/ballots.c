/*
 * An agreement's ballots after the first. Each member reports to the lowest one that it has not
 * lost. A member that has lost all before it leads: it gathers the reports, and proposes the value
 * of the latest ballot among them, or else a new one. That is the verdict once all have accepted.
 *
 * Members that are only out of reach may be deciding too, so a leader needs more than those.
 */
#include "handlers/coll/agreement.h"

#include "am/msg/receive.h"

/* The data of a NOTE_REPORT. The verdict of that ballot follows the list. */
struct report {
    struct vote vote;
    uint64_t ballot;
    uint64_t lost_count;
    uint64_t lost[]; /* the members that are dead to it */
};

struct member {
    struct note *report;
    enum note_type last_answer;
    bool has_asked, has_withdrawn;
    bool is_dropped; /* from a new verdict, for its broken links */
    int broken_links;
};

struct ballots {
    am_t *am;
    struct agreement *agreement;
    struct note_head head;
    const struct subgroup *group;
    struct member *members;
    int *index_of; /* by rank, plus one */
    int leader;
    enum note_type awaited; /* by a leader, from all */
    struct note *accepted, *decided;
};

static const struct peer *peer_by_index(const struct ballots *ballots, int index)
{
    return peer_at(ballots->am, rank_at(ballots->group, index));
}

static bool is_present(const struct ballots *ballots, int index)
{
    return index == ballots->group->index ||
           !(is_gone(peer_by_index(ballots, index)) || ballots->members[index].has_withdrawn);
}

static bool may_be_alive(const struct peer *peer)
{
    return is_dead(peer) && peer->connection.loss == LOSS_UNREACHABLE;
}

static void tell(const struct ballots *ballots, int index, enum note_type type, struct span data)
{
    ami_note_send(ballots->am, rank_at(ballots->group, index), ballots->head, type, data);
}

/* The leader too, so that it needs no path of its own. */
static void tell_all(const struct ballots *ballots, enum note_type type, struct span data)
{
    for (int index = 0; index < ballots->group->count; index++)
        if (is_present(ballots, index))
            tell(ballots, index, type, data);
}

/* ---- What every member does ---- */

static void send_report(const struct ballots *ballots)
{
    size_t count = (size_t)ballots->group->count;
    struct span accepted = ballots->accepted ? data_of(ballots->accepted) : (struct span){"", 0};
    struct note *note =
        ami_note_create(ballots->am, ballots->head, NOTE_REPORT,
                        sizeof(struct report) + count * sizeof(uint64_t) + accepted.size);
    if (!note)
        return;
    struct report *report = (struct report *)note->data;
    *report = (struct report){ballots->agreement->vote, ballots->agreement->ballot, 0};
    for (size_t index = 0; index < count; index++)
        if (is_dead(peer_by_index(ballots, (int)index)))
            report->lost[report->lost_count++] = index;
    char *end = mempcpy(&report->lost[report->lost_count], accepted.data, accepted.size);
    tell(ballots, ballots->leader, NOTE_REPORT,
         (struct span){report, (size_t)(end - (char *)report)});
    free(note);
}

/* A rank that is cut off would otherwise wait out AM_TIMEOUT for one leader after another. */
static void connect_ahead(const struct ballots *ballots)
{
    int silent = 0;
    for (int index = 0; index < ballots->leader; index++)
        silent += may_be_alive(peer_by_index(ballots, index));
    for (int index = ballots->leader + 1;
         index <= ballots->leader + 2 * silent && index < ballots->group->count; index++)
        ami_link_requested(ballots->am, rank_at(ballots->group, index));
}

static void follow_leader(struct ballots *ballots)
{
    if (ballots->leader != NOBODY && is_present(ballots, ballots->leader))
        return;
    while (!is_present(ballots, ++ballots->leader))
        continue;
    if (ballots->leader == ballots->group->index)
        tell_all(ballots, NOTE_QUERY, (struct span){0});
    send_report(ballots);
    connect_ahead(ballots);
}

static bool is_verdict(const struct ballots *ballots, struct span data)
{
    const struct verdict *verdict = data.data;
    uint32_t count = (uint32_t)ballots->group->count;
    bool is_sound = data.size >= sizeof *verdict && verdict->absent_count < count &&
                    data.size == verdict_size(verdict->absent_count);
    for (size_t i = 0; is_sound && i < verdict->absent_count; i++)
        is_sound = verdict->absent[i].index < count &&
                   (!i || verdict->absent[i - 1].index < verdict->absent[i].index);
    return is_sound;
}

static struct span accepted_in(const struct note *note)
{
    const struct report *report = (const struct report *)note->data;
    const char *start = (const char *)&report->lost[report->lost_count];
    return (struct span){start, (size_t)((const char *)note->data + note->size - start)};
}

static bool is_well_formed(const struct ballots *ballots, const struct note *note)
{
    if (note->type != NOTE_REPORT)
        return (note->type != NOTE_PROPOSAL && note->type != NOTE_DECIDED) ||
               is_verdict(ballots, data_of(note));
    const struct report *report = (const struct report *)note->data;
    bool is_sound = note->size >= sizeof *report &&
                    report->lost_count <= (note->size - sizeof *report) / sizeof *report->lost;
    for (size_t i = 0; is_sound && i < report->lost_count; i++)
        is_sound = report->lost[i] < (uint64_t)ballots->group->count;
    return is_sound && (report->ballot == NO_BALLOT || is_verdict(ballots, accepted_in(note)));
}

static struct note *exchange(struct note **place, struct note *note)
{
    struct note *old = *place;
    *place = note;
    return old;
}

/* Returns what is left to free. */
static struct note *take(struct ballots *ballots, struct note *note)
{
    int index = ballots->index_of[note->source] - 1;
    if (index == NOBODY || !is_well_formed(ballots, note)) {
        ami_reject_packet(ballots->am, note->source);
        return note;
    }
    struct member *member = &ballots->members[index];
    member->has_asked |= note->type <= NOTE_REPORT;
    member->has_withdrawn |= note->type == NOTE_WITHDRAWN;
    if (note->type == NOTE_DECIDED)
        return exchange(&ballots->decided, note);
    if (note->type == NOTE_REPORT || note->type == NOTE_ALIVE || note->type == NOTE_ACCEPTED)
        member->last_answer = note->type;
    if (note->type == NOTE_REPORT)
        return exchange(&member->report, note);
    if (index != ballots->leader) /* a report promises to heed no earlier leader */
        return note;
    if (note->type == NOTE_PROBE)
        tell(ballots, index, NOTE_ALIVE, (struct span){0});
    if (note->type != NOTE_PROPOSAL)
        return note;
    ballots->agreement->ballot = FIRST_BALLOT + 1 + (uint64_t)index;
    tell(ballots, index, NOTE_ACCEPTED, (struct span){0});
    return exchange(&ballots->accepted, note);
}

/* ---- What a leader does ---- */

/* Of two equal sides, the one with the lowest member goes on. */
static int check_quorum(const struct ballots *ballots)
{
    int present = 0, silent = 0, lowest = NOBODY;
    for (int index = ballots->group->count; index--;) {
        bool is_silent = may_be_alive(peer_by_index(ballots, index));
        present += is_present(ballots, index);
        silent += is_silent;
        lowest = is_silent || is_present(ballots, index) ? index : lowest;
    }
    if (!ballots->am->settings.quorum || present > silent ||
        (present == silent && is_present(ballots, lowest)))
        return AM_OK;
    return ami_fail(
        AM_ERR_PEER,
        "it is cut off from its team: it reaches %d, itself included, and %d others may "
        "be going on without it; if the network cannot split, set AM_QUORUM=no",
        present, silent);
}

static const struct report *report_of(const struct ballots *ballots, int index)
{
    const struct member *member = &ballots->members[index];
    return is_present(ballots, index) && !member->is_dropped && member->report
               ? (const struct report *)member->report->data
               : NULL;
}

/*
 * A member that answered the probe was alive after another had lost it, so only their link is
 * broken. One of the two must go. Returns the member with the most such links, or NOBODY.
 */
static int worst_connected(const struct ballots *ballots)
{
    struct member *members = ballots->members;
    int count = ballots->group->count, worst = NOBODY, most = 1;
    for (int index = 0; index < count; index++)
        members[index].broken_links = 0;
    for (int index = 0; index < count; index++) {
        const struct report *report = report_of(ballots, index);
        for (size_t i = 0; report && i < report->lost_count; i++) {
            bool counts = report_of(ballots, (int)report->lost[i]);
            members[index].broken_links += counts;
            members[report->lost[i]].broken_links += counts;
        }
    }
    for (int index = 0; index < count; index++) {
        if (index != ballots->leader && members[index].broken_links >= most) {
            worst = index;
            most = members[index].broken_links;
        }
    }
    return worst;
}

static void propose_anew(struct ballots *ballots)
{
    int count = ballots->group->count;
    struct note *note =
        ami_note_create(ballots->am, ballots->head, NOTE_PROPOSAL, verdict_size((size_t)count));
    if (!note)
        return;
    for (int worst; (worst = worst_connected(ballots)) != NOBODY;)
        ballots->members[worst].is_dropped = true;
    struct verdict *verdict = (struct verdict *)note->data;
    verdict->vote = ballots->agreement->vote;
    for (int index = 0; index < count; index++) {
        const struct report *report = report_of(ballots, index);
        if (report) {
            verdict->vote.bits &= report->vote.bits;
            verdict->vote.call &= report->vote.call;
        } else {
            verdict->absent[verdict->absent_count++] =
                (struct absentee){(uint32_t)index, ballots->members[index].is_dropped ||
                                                       is_dead(peer_by_index(ballots, index))};
        }
    }
    tell_all(ballots, NOTE_PROPOSAL, (struct span){verdict, verdict_size(verdict->absent_count)});
    free(note);
}

static void propose(struct ballots *ballots)
{
    const struct note *latest = NULL;
    uint64_t ballot = NO_BALLOT;
    for (int index = 0; index < ballots->group->count; index++) {
        const struct report *report = report_of(ballots, index);
        if (report && report->ballot > ballot) {
            ballot = report->ballot;
            latest = ballots->members[index].report;
        }
    }
    if (latest)
        tell_all(ballots, NOTE_PROPOSAL, accepted_in(latest));
    else
        propose_anew(ballots);
}

static void lead(struct ballots *ballots)
{
    if (check_quorum(ballots) < 0) {
        ami_leave_job(ballots->am, AM_ERR_PEER);
        return;
    }
    for (int index = 0; index < ballots->group->count; index++)
        if (is_present(ballots, index) && ballots->members[index].last_answer != ballots->awaited)
            return;
    if (ballots->awaited == NOTE_REPORT) {
        ballots->awaited = NOTE_ALIVE;
        tell_all(ballots, NOTE_PROBE, (struct span){0});
    } else if (ballots->awaited == NOTE_ALIVE) {
        ballots->awaited = NOTE_ACCEPTED;
        propose(ballots);
    } else {
        ballots->decided = exchange(&ballots->accepted, NULL);
    }
}

/* ---- From the call to the verdict ---- */

static bool prepare(struct ballots *ballots)
{
    am_t *am = ballots->am;
    const struct subgroup *group = ballots->group;
    ballots->members = calloc((size_t)group->count, sizeof *ballots->members);
    ballots->index_of = calloc((size_t)am->size, sizeof *ballots->index_of);
    if (!ballots->members || !ballots->index_of) {
        ami_leave_job(am, ami_fail_short(am));
        return false;
    }
    for (int index = 0; index < group->count; index++)
        ballots->index_of[rank_at(group, index)] = index + 1;
    if (ballots->agreement->ballot == NO_BALLOT)
        return true;
    ballots->accepted = ami_note_create(am, ballots->head, NOTE_PROPOSAL, verdict_size(0));
    if (ballots->accepted)
        ((struct verdict *)ballots->accepted->data)->vote = ballots->agreement->of_first;
    return ballots->accepted;
}

static void take_step(struct ballots *ballots)
{
    for (struct note *note; (note = ami_note_take(ballots->am, ballots->head));)
        free(take(ballots, note));
    if (ballots->decided)
        return;
    follow_leader(ballots);
    if (ballots->leader == ballots->group->index)
        lead(ballots);
}

static void await_verdict(struct ballots *ballots)
{
    am_t *am = ballots->am;
    struct wait wait = {.for_what = "the live members to agree"};
    for (uint64_t seen = activity(am) - 1; !ballots->decided && !am->liveness.left_job;) {
        ami_wait_step(am, &wait);
        if (seen == activity(am) || am->liveness.left_job)
            continue;
        seen = activity(am);
        take_step(ballots);
    }
    for (int index = 0; ballots->decided && index < ballots->group->count; index++)
        if (ballots->members[index].has_asked && index != ballots->group->index)
            tell(ballots, index, NOTE_DECIDED, data_of(ballots->decided));
    ami_wait_end(am, &wait);
}

struct note *ami_hold_ballots(am_t *am, struct agreement *agreement)
{
    am_team_t *team = agreement->team;
    struct ballots ballots = {am,
                              agreement,
                              {team->id, agreement->number},
                              &team->members,
                              .leader = NOBODY,
                              .awaited = NOTE_REPORT};
    if (prepare(&ballots))
        await_verdict(&ballots);
    for (int index = 0; ballots.members && index < team->members.count; index++)
        free(ballots.members[index].report);
    free(ballots.members);
    free(ballots.index_of);
    free(ballots.accepted);
    return ballots.decided;
}
