#include "am/msg/relay.h"

#include "am/msg/stage.h"
#include "am/peer/grid.h"
#include "am/trace/observe.h"

void ami_relay_create(am_t *am)
{
    am->route_flags = ~(AM_TRY | (is_worth_relaying(am) ? 0 : RELAY_BIT));
}

void ami_relay_destroy(am_t *am)
{
    for (int host = 0; am->relay.stages && host < am->addresses.host_count; host++)
        free(am->relay.stages[host].start);
    free(am->relay.stages);
    free(am->relay.destinations);
    free(am->relay.parts);
    am->relay = (struct relay){0};
}

static int create_tables(am_t *am)
{
    struct relay *relay = &am->relay;
    int status = ami_grid_create(am), hosts = am->addresses.host_count, most_places = 1;
    if (status < 0)
        return status;
    for (int host = 0; host < hosts; host++)
        most_places = places_on(am, host) > most_places ? places_on(am, host) : most_places;
    relay->destinations = calloc((size_t)am->size, sizeof *relay->destinations);
    relay->stages = calloc((size_t)am->addresses.host_count, sizeof *relay->stages);
    relay->parts = calloc((size_t)most_places, sizeof *relay->parts);
    if (!relay->destinations || !relay->stages || !relay->parts) {
        ami_relay_destroy(am);
        return ami_fail(AM_ERR_NOMEM, "out of memory for the table of relays");
    }
    for (int host = 0; host < hosts; host++) {
        int places = places_on(am, host);
        bool direct = host == host_of(am, am->rank) || places == 1 || places > UINT16_MAX;
        for (int place = 0; place < places; place++) {
            int rank = rank_on(am, host, place);
            relay->destinations[rank] =
                (struct destination){.host = (uint32_t)host,
                                     .place = (uint16_t)place,
                                     .is_direct = direct,
                                     .is_checked = am->observer || is_gone(peer_at(am, rank))};
        }
    }
    return AM_OK;
}

static int admit_relayed(am_t *am, const char *call, int rank, size_t size, unsigned flags)
{
    if (is_gone(peer_at(am, rank)))
        return ami_fail_gone(am, peer_at(am, rank));
    struct stage *stage = stage_for(am, rank);
    /* No message may follow a gap until the program has heard of that. */
    if (am->relay.destinations[rank].may_be_lost && !stage->failed->connection.is_written_off)
        return ami_fail(ami_relay_explain_loss(am, &rank, 1), "%s: %s", call, am_last_error());
    int status = ami_stage_open(am, stage);
    if (status < 0 || (flags & AM_TRY && ami_stage_has_room(am, stage, size)))
        return status;
    return ami_admit(am, call, stage->relay, stage->capacity, flags & AM_TRY);
}

int ami_admit_message(am_t *am, const char *call, int rank, size_t size, unsigned *flags)
{
    if (unlikely((*flags & ~AM_TRY) == AM_RELAY)) {
        int status = am->relay.destinations || !is_worth_relaying(am) ? AM_OK : create_tables(am);
        if (status < 0)
            return status;
        if (am->relay.destinations && !am->relay.destinations[rank].is_direct)
            return admit_relayed(am, call, rank, size, *flags);
        *flags &= ~RELAY_BIT;
    }
    return ami_admit(am, call, peer_of(am, rank), size, *flags);
}

int ami_relay_send(am_t *am, int rank, am_id_t id, const void *data, size_t size, unsigned flags)
{
    struct stage *stage = stage_for(am, rank);
    struct peer *relay = stage->relay;
    if (unlikely(am->observer))
        observe_message(am, peer_of(am, rank), id, size, flags);
    if (!is_staged(stage, size)) {
        ami_stage_flush(am, stage);
        struct relay_head head = ami_stage_head_for(am, rank, 0);
        return ami_post_and_wait(
            am, relay, &(struct send_desc){KIND_RELAY, id, &head, sizeof head, data, size}, flags);
    }
    if (stage_add(am, rank, id, data, size))
        return AM_OK;
    ami_stage_begin_run(am, stage, id, size);
    stage_add(am, rank, id, data, size);
    /* This rank relays for others too. Unlike a wait, a poll leaves growing stages to fill. */
    if (may_wait(am, flags) && has_batched_a_lot(am))
        am->upcalls->poll(am);
    return ami_flow_wait(am, relay, flags, WAIT_FOR_WINDOW, NULL);
}
