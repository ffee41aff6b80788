#include "am/peer/peers.h"

#include "base/checker.h"

#include <sys/mman.h>

const struct peer ami_silent_peer;

/* The peers, and then the list of the dead. Both fill from the front, so the rest takes no page. */
static size_t table_size(const am_t *am)
{
    return (size_t)am->size * (sizeof(struct peer) + sizeof *am->liveness.dead);
}

int ami_peers_create(am_t *am)
{
    void *table = mmap(NULL, table_size(am), PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (table == MAP_FAILED)
        return ami_fail_errno("allocating the table of peers");
    madvise(table, table_size(am), MADV_NOHUGEPAGE);
    ami_checker_scan(table, table_size(am), true);
    am->peer_table = (struct peer_table){table, table};
    am->rings.bell = &ami_silent_bell;
    am->peers = calloc((size_t)am->size, sizeof(struct peer *));
    am->liveness.dead = (int *)(am->peer_table.first + am->size);
    if (!am->peers)
        return ami_fail_errno("allocating the table of peers");
    for (int rank = 0; rank < am->size; rank++)
        am->peers[rank] = (struct peer *)&ami_silent_peer;
    return AM_OK;
}

struct peer *ami_peer_create(am_t *am, int rank)
{
    struct peer *peer = am->peer_table.end++;
    struct transport *via = route_to(am, rank);
    *peer = (struct peer){.link = {.via = via, .caps = &via->caps, .rank = rank},
                          .phase.sent = PHASE_DIVERTED};
    /* Release: pairs with peer_at. */
    __atomic_store_n(&am->peers[rank], peer, __ATOMIC_RELEASE);
    return peer;
}

struct link *ami_link_to(void *core, int rank)
{
    return &peer_of(core, rank)->link;
}

void ami_peers_forget(am_t *am, const struct transport *transport)
{
    struct peer_table *table = &am->peer_table;
    const struct peer *oldest = table->first;
    while (oldest < table->end && oldest->link.via != transport)
        oldest++;
    while (table->end > oldest) { /* this rank's own may be among them */
        table->end--;
        free(table->end->connection.cause);
        am->peers[table->end->link.rank] = (struct peer *)&ami_silent_peer;
    }
    if (transport->ops.reach == REACH_HOST)
        am->rings.bell = &ami_silent_bell;
}

void ami_peers_destroy(am_t *am)
{
    FOR_EACH_PEER (am, peer)
        free(peer->connection.cause);
    if (am->peer_table.first) {
        ami_checker_scan(am->peer_table.first, table_size(am), false);
        munmap(am->peer_table.first, table_size(am));
    }
    free(am->peers);
}
