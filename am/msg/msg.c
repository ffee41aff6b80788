#include "am/msg/msg.h"

#include "am/msg/flow.h"
#include "am/msg/post.h"
#include "am/msg/receive.h"
#include "am/msg/relay.h"
#include "am/msg/stream.h"

int ami_msg_create(am_t *am)
{
    am->origin = am->own_origin = (uint64_t)am->rank << PACKET_ORIGIN_SHIFT;
    am->msg.count = 1;
    am->flow.window_polls = UINT64_MAX;
    am->flow.brakes = am->observer != NULL;
    ami_relay_create(am);
    return ami_names_create(am);
}

void ami_msg_peer_gone(am_t *am, struct peer *peer)
{
    if (is_dead(peer))
        phases_diverge(am);
    ami_batch_close(am, peer);
    ami_relay_peer_gone(am, peer);
    ami_backlog_drop(am, peer);
    ami_operations_fail(am, peer);
    ami_forget_pauses_from(am, peer->link.rank);
}

void ami_msg_forget(am_t *am, struct peer *peer)
{
    ami_deferred_drop(am, peer);
    ami_unexpected_drop(am, peer->link.rank);
}

void ami_msg_destroy(am_t *am)
{
    ami_operations_destroy(am);
    FOR_EACH_PEER (am, peer) {
        FREE_CHAIN(peer->pending.first, next);
        FREE_CHAIN(peer->backlog.resumes, next);
        FREE_CHAIN(peer->operations.resumes, next);
        FREE_CHAIN(peer->deferred.gauge.resumes, next);
        free(peer->batch.pending);
        ami_deferred_destroy(peer);
    }
    ami_relay_destroy(am);
    ami_unexpected_destroy(am);
    ami_names_destroy(am);
    free(am->receive.spare.buffer);
    free(am->flow.pauses);
    free(am->phases.of_teams);
}
