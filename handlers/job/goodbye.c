/* A rank says goodbye before it closes its links, so that leaving never passes for death. */
#include "handlers/job/job.h"

#include "am/msg/post.h"
#include "am/progress/progress.h"
#include "base/clock.h"
#include "handlers/coll/collective.h"

enum { GOODBYE_AFTER_FAILURE, GOODBYE_QUIET, GOODBYE_HEARD };

static void goodbye_arrive(am_t *am, const struct fragment *fragment)
{
    struct peer *peer = peer_of(am, fragment->source);
    if (fragment->id == GOODBYE_HEARD) {
        ami_note_goodbye_heard(peer);
        return;
    }
    /* This rank may only have quiesced, and go on for long. */
    if (fragment->id == GOODBYE_QUIET && !am->liveness.leaving)
        tell(am, fragment->source, KIND_GOODBYE, GOODBYE_HEARD);
    ami_note_goodbye(am, peer);
}

/* No link is made only to be closed: in a large job, that would connect every pair of ranks. */
static bool is_owed_goodbye(const am_t *am, const struct peer *peer, bool quiesced)
{
    return peer->link.rank != am->rank && !is_lost(peer) &&
           (is_over_network(peer) ? is_in_use(peer) : !quiesced);
}

/* The cause goes first, so that a peer which has not seen it yet blames the right rank. */
static void say_goodbyes(am_t *am, bool quiesced)
{
    struct send_desc desc = {KIND_GOODBYE, .id = quiesced ? GOODBYE_QUIET : GOODBYE_AFTER_FAILURE};
    FOR_EACH_PEER (am, peer) {
        if (peer->told_goodbye || !is_owed_goodbye(am, peer, quiesced))
            continue;
        peer->told_goodbye = true;
        if (!quiesced) {
            ami_tell_first_death(am, peer);
            ami_tell_if_failed(am, team_or_world(am, NULL), peer->link.rank);
        }
        ami_post(am, peer, &desc, 0);
    }
}

/* Nobody closes a link while the other end may still take that for a death. */
static const struct peer *awaited_peer(am_t *am, bool quiesced)
{
    FOR_EACH_PEER (am, peer)
        if (is_owed_goodbye(am, peer, quiesced) && !peer->connection.said_goodbye &&
            !peer->connection.heard_goodbye)
            return peer;
    return NULL;
}

/*
 * After a loss, the survivors may take as long as they would have without it. Otherwise the others
 * may never come, having gone on after am_quiesce or called something else, so silence ends the
 * wait.
 */
void ami_shut_down(am_t *am, bool quiesced)
{
    ami_begin_leaving(am);
    struct wait wait = {0};
    struct shutdown shutdown = {0};
    uint64_t received = am->received, heard_ns = now_ns();
    for (bool met = quiesced;;) {
        say_goodbyes(am, quiesced); /* links may still be made */
        met = met || ami_survivors_have_met(am, &shutdown);
        wait.on_whom = awaited_peer(am, quiesced);
        wait.for_what = wait.on_whom ? "the goodbye of" : "the other survivors";
        if (received != am->received)
            heard_ns = now_ns();
        received = am->received;
        bool patient = (!quiesced && (am->liveness.death_count || am->liveness.first_suspect)) ||
                       now_ns() - heard_ns < am->settings.transport.timeout_s * NS_PER_S;
        if (!patient && !met)
            ami_spread_goodbye(am);
        if (!patient || (met && !wait.on_whom))
            break;
        ami_wait_step(am, &wait);
    }
    ami_wait_end(am, &wait);
    ami_flush(am);
}

const struct protocol ami_goodbye_protocol = {.arrive = goodbye_arrive};
