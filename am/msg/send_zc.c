/* am_send_zc. A large message goes by rendezvous where that is possible: only its key travels. */
#include "am/msg/send.h"

#include "am/mem/memory.h"
#include "am/trace/observe.h"

#define COPY_MAX 256 /* below this, a copy in the backlog is smaller than an operation */
#define UNREGISTERED_OFFER_MIN ((size_t)128 << 10) /* below this, the ring takes it all at once */

static bool wants_rendezvous(const am_t *am, const struct peer *peer, const am_mem_t *mem,
                             size_t size)
{
    if (size < am->settings.zcopy_size)
        return false;
    return mem || (link_can(&peer->link, LINK_ANY_ADDRESS) && size >= UNREGISTERED_OFFER_MIN);
}

/* Memory that is not registered has no key. Its number is 0, and its offset an address. */
static int offer(am_t *am, struct peer *peer, am_id_t id, const char *data, size_t size,
                 struct operation *operation)
{

    const am_mem_t *mem = operation->mem;
    struct range_head head = {0, (uintptr_t)data, size, operation->token};
    struct send_desc desc = {KIND_RENDEZVOUS, id, &head, sizeof head, NULL, 0};
    if (mem) {
        head.number = mem->number;
        head.offset -= (uintptr_t)mem->base;
        desc.data = mem->key;
        desc.size = mem->key_size;
    }
    operation->offered = (struct span){data, size};
    bool mapped = peer->link.rank == am->rank ||
                  (mem && mem->allocation.size && link_can(&peer->link, LINK_MAPS_ALLOCATIONS));
    operation->needs_calls =
        is_over_network(peer) ? !link_can(&peer->link, LINK_PASSIVE_RMA) : !mapped;
    return ami_request(am, operation, &desc, 0);
}

int am_send_zc(am_t *am, int rank, am_id_t id, const void *data, size_t size, unsigned flags,
               am_counter_t *done)
{
    ENTER(am);
    int status = ami_check_message(am, __func__, rank, id, data, size);
    if (status < 0)
        return status;
    struct peer *peer = peer_of(am, rank);
    if (size <= LINE_PAYLOAD && !flags && am->fast_ranks && fast_path_is_open(peer)) {
        am_send(am, rank, id, data, size, 0);
        return finished_at_once(am, done);
    }
    am_mem_t *mem = size > COPY_MAX ? ami_mem_find(am, data, size) : NULL;
    bool offered = wants_rendezvous(am, peer, mem, size);
    status = ami_admit(am, __func__, peer,
                       offered ? sizeof(struct range_head) + (mem ? mem->key_size : 0) : size,
                       offered ? flags & ~AM_BATCH : flags);
    if (status < 0)
        return status;
    observe_message(am, peer, id, size, flags);
    if (flags & AM_BATCH && !offered && ami_batch_add(am, peer, id, data, size))
        return ami_conclude(am, TRANSFER_DONE, peer, flags, done);
    struct send_desc desc = {KIND_MESSAGE, id, .data = data, .size = size};
    if (size <= COPY_MAX)
        return ami_conclude(am, ami_post(am, peer, &desc, 0), peer, flags, done);
    struct operation *operation = ami_operation_create(am, rank);
    if (!operation)
        return AM_ERR_NOMEM;
    operation->transfer.local = (void *)data;
    operation->transfer.size = size;
    operation->counter = done;
    operation->mem = mem;
    status = offered ? offer(am, peer, id, data, size, operation)
                     : ami_operation_stream(am, operation, &desc);
    return ami_conclude(am, status, peer, flags, done);
}
