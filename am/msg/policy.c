#include "am/msg/policy.h"

#define UNREGISTERED_OFFER_MIN ((size_t)128 << 10) /* below this, a ring takes it all at once */

static bool is_paused_by(const am_t *am, const struct peer *peer)
{
    for (size_t i = 0; i < am->flow.pause_count; i++)
        if (am->flow.pauses[i].rank == peer->link.rank)
            return true;
    return false;
}

static bool gains_by_rendezvous(const am_t *am, const struct peer *peer, size_t size,
                                const am_mem_t *mem)
{
    const struct link *link = &peer->link;
    if (link_can(link, LINK_SHARED_MEMORY))
        return mem || (link_can(link, LINK_ANY_ADDRESS) && size >= UNREGISTERED_OFFER_MIN);
    /* Without RMA a handshake buys nothing, unless the receiver has too much to keep already. */
    return (link_can(link, LINK_PASSIVE_RMA) && is_exposed_to(mem, link)) || is_paused_by(am, peer);
}

enum method ami_choose_method(const am_t *am, const struct peer *peer, size_t size,
                              struct buffer_terms terms)
{
    if (terms.until_fetched && size >= am->settings.zcopy_size &&
        gains_by_rendezvous(am, peer, size, terms.mem))
        return BY_RENDEZVOUS;
    return gathers(&peer->link, size) ? BY_GATHER : BY_COPY;
}
