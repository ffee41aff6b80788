#include "am/peer/grid.h"

#include "am/peer/connection.h"

int ami_grid_create(am_t *am)
{
    struct host_grid *grid = &am->addresses.grid;
    int hosts = am->addresses.host_count;
    if (grid->starts)
        return AM_OK;
    int *starts = calloc((size_t)hosts + 1 + (size_t)am->size, sizeof *starts);
    if (!starts)
        return ami_fail_errno("allocating the table of relays");
    *grid = (struct host_grid){starts, starts + hosts + 1};
    for (int rank = 0; rank < am->size; rank++)
        starts[host_of(am, rank)]++;
    for (int host = 0; host < hosts; host++)
        starts[host + 1] += starts[host];
    for (int rank = am->size - 1; rank >= 0; rank--)
        grid->ranks[--starts[host_of(am, rank)]] = rank;
    return AM_OK;
}

static int compare_ranks(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

int ami_place_of(const am_t *am, int rank)
{
    int host = host_of(am, rank);
    const int *first = am->addresses.grid.ranks + am->addresses.grid.starts[host];
    const int *found =
        bsearch(&rank, first, (size_t)places_on(am, host), sizeof rank, compare_ranks);
    return (int)(found - first);
}

int ami_relay_on(const am_t *am, int host, int place)
{
    int places = places_on(am, host);
    for (int skipped = 0; skipped < places; skipped++) {
        int rank = rank_on(am, host, (place + skipped) % places);
        if (!is_lost(peer_at(am, rank)) && !peer_at(am, rank)->connection.said_goodbye)
            return rank;
    }
    return rank_on(am, host, place % places);
}

int ami_first_hop_to(am_t *am, int rank)
{
    int own_host = host_of(am, am->rank);
    if (!is_worth_relaying(am) || host_of(am, rank) == own_host ||
        link_state(&peer_at(am, rank)->link) != LINK_IDLE || ami_grid_create(am) < 0)
        return rank;
    int hop = ami_relay_on(am, own_host, ami_place_of(am, rank));
    return hop == am->rank ? rank : hop;
}

/* The host's nearest rank beyond from in that direction, or -1. */
static int scan_host(const am_t *am, int host, int from, int direction)
{
    for (int rank = from + direction; rank >= 0 && rank < am->size; rank += direction)
        if (host_of(am, rank) == host)
            return rank;
    return -1;
}

/* The ring winds up one host and down the next, so it crosses between ranks of the same place. */
int ami_ring_neighbour(const am_t *am, int step)
{
    int host = host_of(am, am->rank), hosts = am->addresses.host_count;
    int rank = scan_host(am, host, am->rank, host % 2 ? -step : step);
    if (rank >= 0)
        return rank;
    host = (host + step + hosts) % hosts;
    int direction = host % 2 ? -step : step;
    return scan_host(am, host, direction > 0 ? -1 : am->size, direction);
}
