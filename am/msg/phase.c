/* Phases after a failure. */
#include "am/msg/phase.h"

#include "am/msg/batch.h"

#include <string.h>

void ami_phases_divert(am_t *am, const int *ranks, int count)
{
    ami_batches_flush(am); /* they belong to the phase that ends */
    for (int i = 0; ranks && i < count; i++)
        if (peer_at(am, ranks[i]) != &ami_silent_peer) /* a new one starts diverted */
            divert_next_message(peer_of(am, ranks[i]));
    if (!ranks)
        FOR_EACH_PEER (am, peer)
            divert_next_message(peer);
}

/* The sender has left those collectives, so this rank is either in one, or has left them too. */
static void phase_arrive(am_t *am, const struct fragment *fragment)
{
    struct last_phases last;
    if (fragment->size != sizeof last) /* ami_receive counts the id, and that is all */
        return;
    memcpy(&last, fragment->data, sizeof last);
    bool is_ahead = false;
    for (const struct phase_wait *wait = am->phases.waits; wait; wait = wait->next)
        is_ahead |= wait->tag == last.of_job || wait->tag == last.of_teams;
    struct peer *peer = peer_of(am, fragment->source);
    peer->phase.received = phase_with(am, peer) + is_ahead;
}

const struct protocol ami_phase_protocol = {.arrive = phase_arrive};
