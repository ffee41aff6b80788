/* What becomes of the ranks that an agreement has left out, and of a job that outlives them. */
#include "handlers/coll/agreement.h"

#include "am/msg/msg.h"
#include "am/msg/post.h"
#include "am/msg/relay.h"
#include "handlers/rma/rma.h"

static struct peer *expelled_peer(am_t *am, const am_team_t *team, struct absentee absentee)
{
    return absentee.is_expelled ? peer_of(am, rank_at(&team->members, (int)absentee.index)) : NULL;
}

void ami_expel(am_t *am, const am_team_t *team, const struct verdict *verdict)
{
    for (size_t i = 0; i < verdict->absent_count; i++) {
        struct peer *peer = expelled_peer(am, team, verdict->absent[i]);
        if (!peer || is_lost(peer))
            continue;
        struct note_head head = {team->id, 0};
        if (is_connected(peer)) /* if this is lost, it will find that too few are left to it */
            ami_post(
                am, peer,
                &(struct send_desc){KIND_AGREEMENT, NOTE_EXPELLED, &head, sizeof head, NULL, 0},
                POST_URGENT);
        ami_link_lost(am, peer->link.rank, LOSS_UNREACHABLE,
                      "a team has agreed to go on without it");
    }
}

static bool is_written_off(const struct match *entry, const void *am)
{
    return peer_at(am, entry->rank)->connection.is_written_off;
}

void ami_write_off_expelled(am_t *am, const am_team_t *team, const struct verdict *verdict)
{
    for (size_t i = 0; i < verdict->absent_count; i++) {
        struct peer *peer = expelled_peer(am, team, verdict->absent[i]);
        if (!peer || !is_dead(peer) || peer->connection.is_written_off)
            continue;
        ami_rendezvous_forget(am, peer);
        ami_msg_forget(am, peer);
        ami_write_off(am, peer);
    }
    if (!verdict->absent_count)
        return;
    /* These have just answered, so whoever lost them is out. */
    for (int index = 0; index < team->members.count; index++)
        ami_clear_suspicion(am, rank_at(&team->members, index));
    ami_match_remove_if(&am->collectives->early, is_written_off, am);
    ami_match_remove_if(&am->collectives->credits_used, is_written_off, am);
    if (am->unclaimed_failure.status == AM_ERR_PEER && !ami_death_to_recover_from(am))
        ami_claim_failure(&am->unclaimed_failure);
}

bool ami_has_recovered(const am_t *am)
{
    return am->liveness.death_count && !am->liveness.left_job && !ami_death_to_recover_from(am);
}

void ami_finish_team_calls(am_t *am)
{
    struct wait wait = {.for_what = "the collectives of its teams"};
    while (ami_collectives_run(am) || am->attention & ATTEND_TEAM_QUIESCE)
        ami_wait_step(am, &wait);
    if (wait.started)
        ami_wait_end(am, &wait);
}

int ami_outcome_after_recovery(am_t *am)
{
    const struct peer *dead = ami_death_to_recover_from(am);
    int status = dead ? ami_fail_gone(am, dead) : ami_relay_explain_loss(am, NULL, am->size);
    return status < 0 ? ami_fail(status, "am_finalize: %s", am_last_error())
                      : ami_report_own_failures(am);
}
