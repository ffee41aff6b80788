/*
 * Nothing acknowledges a relayed packet. The sender notes when it last sent to each rank, and a
 * quiescence confirms that. What is unconfirmed when its relay goes may be lost.
 */
#include "am/msg/relay.h"

#include "am/msg/stage.h"
#include "am/peer/grid.h"

static bool is_in_doubt(const am_t *am, const struct destination *destination)
{
    return destination->awaited != AWAITS_NOTHING && destination->sent_at > am->relay.confirmed_at;
}

int ami_relay_settle(am_t *am, int rank, bool *settled, uint64_t *serial)
{
    struct destination *destination = am->relay.destinations ? &am->relay.destinations[rank] : NULL;
    if (!destination)
        return AM_OK;
    struct stage *stage = stage_for(am, rank);
    ami_stage_flush(am, stage);
    int status = AM_OK;
    if (is_in_doubt(am, destination) && destination->awaited == AWAITS_REQUEST) {
        struct relay_head head = {(uint32_t)rank, .flags = RELAY_ASKS};
        struct send_desc desc = {KIND_RELAY, destination->sent_at, &head, sizeof head, NULL, 0};
        status = ami_post(am, stage->relay, &desc, POST_VITAL);
        destination->awaited = AWAITS_RECEIPT;
    }
    *settled &= !is_in_doubt(am, destination);
    *serial += destination->sent_at;
    return status;
}

static void give_up(am_t *am, int rank, struct peer *relay)
{
    struct destination *destination = &am->relay.destinations[rank];
    if (is_in_doubt(am, destination) && !destination->is_excused) {
        destination->may_be_lost = destination->is_checked = true;
        stage_for(am, rank)->failed = relay;
    }
    destination->awaited = AWAITS_NOTHING;
}

void ami_relay_receipt(am_t *am, int rank, struct peer *relay, uint64_t number)
{
    if (!am->relay.destinations || stage_for(am, rank)->relay != relay)
        return;
    if (number == RELAY_REFUSED)
        give_up(am, rank, relay);
    else if (number == am->relay.destinations[rank].sent_at)
        am->relay.destinations[rank].awaited = AWAITS_NOTHING;
}

void ami_relay_confirm_all(am_t *am, uint64_t clock)
{
    am->relay.confirmed_at = clock;
}

void ami_relay_peer_gone(am_t *am, struct peer *peer)
{
    if (am->relay.destinations)
        am->relay.destinations[peer->link.rank].is_checked = true;
    struct stage *stage = peer->stage;
    if (!stage)
        return;
    ami_stage_flush(am, stage);
    int host = host_of(am, peer->link.rank);
    for (int place = 0; place < places_on(am, host); place++)
        give_up(am, rank_on(am, host, place), peer);
    stage->relay = NULL;
    peer->stage = NULL;
}

int ami_relay_explain_loss(const am_t *am, const int *ranks, int count)
{
    for (int i = 0; am->relay.destinations && i < count; i++) {
        int rank = ranks ? ranks[i] : i;
        if (!am->relay.destinations[rank].may_be_lost || is_gone(peer_at(am, rank)))
            continue;
        const struct peer *relay = stage_for(am, rank)->failed;
        if (is_gone(relay))
            ami_describe_gone(am, relay);
        else
            ami_set_error("rank %d has lost its link to rank %d", relay->link.rank, rank);
        return ami_fail(
            AM_ERR_PEER,
            "messages from rank %d to rank %d may be lost, as rank %d was their relay; %s",
            am->rank, rank, relay->link.rank, am_last_error());
    }
    return AM_OK;
}

void ami_relay_excuse(am_t *am, const int *ranks, int count)
{
    for (int i = 0; am->relay.destinations && i < count; i++) {
        int rank = ranks ? ranks[i] : i;
        struct destination *destination = &am->relay.destinations[rank];
        ami_stage_flush(am, stage_for(am, rank));
        destination->is_excused = true;
        destination->may_be_lost = false;
        destination->is_checked = am->observer || is_gone(peer_at(am, rank));
    }
}
