/* am_send_zc. A large message is streamed from its buffer, or offered for the receiver to fetch. */
#include "am/msg/send.h"

#include "am/mem/memory.h"
#include "am/msg/relay.h"
#include "am/trace/observe.h"

#define COPY_MAX 256 /* below this, a copy in the backlog is smaller than an operation */

/*
 * The region whose key goes with an offer. For memory that is not registered it is a stand-in, by
 * whose guard a rank on this host can tell that the sender had not finalized when it was read.
 */
static const am_mem_t *keyed_region(am_t *am, const struct peer *peer, const am_mem_t *mem)
{
    if (mem || is_over_network(peer))
        return mem;
    if (!am->send.stand_in) {
        const char *call = am->call;
        am_mem_register(am, &am->send.stand_in, 1, &am->send.stand_in); /* or packets carry it */
        name_call(am, call);
    }
    return am->send.stand_in;
}

/* For memory that is not registered, the number is 0 and the offset an address. */
static int offer(am_t *am, struct peer *peer, am_id_t id, const am_mem_t *keyed,
                 struct operation *operation)
{
    const am_mem_t *mem = operation->mem;
    struct span data = {operation->transfer.local, operation->transfer.size};
    struct range_head head = {mem ? mem->number : 0,
                              (uintptr_t)data.data - (mem ? (uintptr_t)mem->base : 0), data.size,
                              operation->token};
    struct send_desc desc = {KIND_RENDEZVOUS,
                             id,
                             &head,
                             sizeof head,
                             keyed ? keyed->key : NULL,
                             keyed ? keyed->key_size : 0};
    operation->offered = data;
    const struct link *link = &peer->link;
    bool mapped = link->rank == am->rank ||
                  (mem && mem->allocation.size && link_can(link, LINK_MAPS_ALLOCATIONS));
    operation->needs_calls = is_over_network(peer)
                                 ? !link_can(link, LINK_PASSIVE_RMA) || !is_exposed_to(mem, link)
                                 : !mapped;
    return ami_request(am, operation, &desc, 0);
}

int am_send_zc(am_t *am, int rank, am_id_t id, const void *data, size_t size, unsigned flags,
               am_counter_t *done)
{
    ENTER(am);
    int status = ami_check_message(am, __func__, rank, id, data, size);
    if (status < 0)
        return status;
    if (unlikely(flags & RELAY_BIT) &&
        (status = ami_admit_message(am, __func__, rank, size, &flags)) < 0)
        return status;
    if (unlikely(flags & RELAY_BIT)) { /* the relay has to have a copy */
        status = ami_relay_send(am, rank, id, data, size, flags);
        return status < 0 ? status : finished_at_once(am, done);
    }
    struct peer *peer = peer_of(am, rank);
    if (size <= LINE_PAYLOAD && !flags && am->fast_ranks && fast_path_is_open(peer)) {
        am_send(am, rank, id, data, size, 0);
        return finished_at_once(am, done);
    }
    am_mem_t *mem = size > COPY_MAX ? ami_mem_find(am, data, size) : NULL;
    bool offered =
        ami_choose_method(am, peer, size, (struct buffer_terms){true, mem}) == BY_RENDEZVOUS;
    const am_mem_t *keyed = offered ? keyed_region(am, peer, mem) : NULL;
    status = ami_admit(am, __func__, peer,
                       offered ? sizeof(struct range_head) + (keyed ? keyed->key_size : 0) : size,
                       offered ? flags & ~AM_BATCH : flags);
    if (status < 0)
        return status;
    if (flags & AM_BATCH && !offered) {
        observe_batched(am);
        if (ami_batch_add(am, peer, id, data, size))
            return ami_conclude(am, TRANSFER_DONE, peer, flags, done);
    }
    observe_message(am, peer, id, size, flags);
    bool placed = mem && size >= am->settings.zcopy_size;
    struct send_desc desc = {placed ? KIND_STREAM : KIND_MESSAGE, id, .data = data, .size = size};
    if (size <= COPY_MAX)
        return ami_conclude(am, ami_post(am, peer, &desc, 0), peer, flags, done);
    struct operation *operation = ami_operation_create(am, rank);
    if (!operation)
        return AM_ERR_NOMEM;
    operation->transfer.local = (void *)data;
    operation->transfer.size = size;
    operation->counter = done;
    operation->mem = mem;
    status = offered ? offer(am, peer, id, keyed, operation)
                     : ami_operation_stream(am, operation, &desc);
    return ami_conclude(am, status, peer, flags, done);
}
