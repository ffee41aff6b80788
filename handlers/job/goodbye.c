/* A rank says goodbye before it closes its links, so that leaving never passes for death. */
#include "handlers/job/job.h"

#include "am/msg/post.h"
#include "am/progress/progress.h"
#include "base/clock.h"

#include <stdlib.h>

#define SURVIVOR_SILENCE_NS (2 * NS_PER_S)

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

/* The death goes first, so that a peer which has not seen it yet blames the right rank. */
static void say_goodbye(am_t *am, struct peer *peer, bool quiesced)
{
    if (!quiesced && am->liveness.death_count)
        tell(am, peer->link.rank, KIND_DEATH, (uint64_t)am->liveness.dead[0]);
    struct send_desc desc = {KIND_GOODBYE, .id = quiesced ? GOODBYE_QUIET : GOODBYE_AFTER_FAILURE};
    ami_post(am, peer, &desc, 0);
}

/* Nobody closes a link while the other end may still take that for a death. */
void ami_part(am_t *am, bool quiesced)
{
    ami_begin_leaving(am);
    FOR_EACH_PEER (am, peer)
        if (is_owed_goodbye(am, peer, quiesced))
            say_goodbye(am, peer, quiesced);
    uint64_t patience_ns =
        quiesced ? am->settings.transport.timeout_s * NS_PER_S : SURVIVOR_SILENCE_NS;
    struct wait wait = {.for_what = "the goodbye of"};
    uint64_t received = am->received, heard_ns = now_ns();
    if (!quiesced) /* for what this rank sent to itself */
        ami_wait_step(am, &wait);
    FOR_EACH_PEER (am, peer) {
        wait.on_whom = peer;
        while (is_owed_goodbye(am, peer, quiesced) && !peer->connection.said_goodbye &&
               !peer->connection.heard_goodbye && now_ns() - heard_ns < patience_ns) {
            ami_wait_step(am, &wait);
            if (received != am->received)
                heard_ns = now_ns();
            received = am->received;
        }
    }
    ami_wait_end(am, &wait);
    ami_flush(am);
}

const struct protocol ami_goodbye_protocol = {.arrive = goodbye_arrive};
