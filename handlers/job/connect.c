/* The links that am_init connects. */
#include "handlers/job/job.h"

#include "am/peer/grid.h"
#include "am/progress/progress.h"
#include "base/clock.h"

/* In a large job, a ring of links makes sure that some rank watches every other. */
static bool connects_at_start(const am_t *am, int rank)
{
    return !(route_to(am, rank)->caps.flags & LINK_SHARED_MEMORY) &&
           ((size_t)am->size <= am->settings.connect_limit || is_ring_neighbour(am, rank));
}

/* Atomics on a host would otherwise wait for the owner's calls, the first time. */
static int attach_neighbours(am_t *am)
{
    int result = AM_OK;
    for (int rank = 0; (size_t)am->size <= am->settings.connect_limit && rank < am->size; rank++) {
        struct transport *device = is_lost(peer_at(am, rank)) ? NULL : atomics_route_to(am, rank);
        int status = device ? device->ops.attach(device, ami_link_to(am, rank)) : AM_OK;
        if (status < 0 && status != AM_AGAIN)
            return status;
        result = status == AM_AGAIN ? status : result;
    }
    return result;
}

static bool has_connected(am_t *am)
{
    if (attach_neighbours(am) == AM_AGAIN)
        return false;
    FOR_EACH_PEER (am, peer)
        if (connects_at_start(am, peer->link.rank) && link_state(&peer->link) == LINK_CONNECTING)
            return false;
    return ami_is_flushed(am);
}

static int report_unreachable(am_t *am)
{
    ami_settle_losses(am);
    FOR_EACH_PEER (am, peer)
        if (connects_at_start(am, peer->link.rank) && !peer->connection.was_connected)
            return ami_fail_gone(am, peer);
    return attach_neighbours(am);
}

int ami_connect_at_start(am_t **ams, int count)
{
    for (int i = 0; i < count; i++)
        for (int rank = 0; rank < ams[i]->size; rank++)
            if (connects_at_start(ams[i], rank))
                ami_link_requested(ams[i], rank);
    struct wait wait = {.without_handlers = true, .for_what = "its links to connect"};
    for (bool connected = !network_of(ams[0]); !connected;) {
        /* One endpoint sleeps, and briefly: the others need polling too. */
        wait.deadline_ns = count > 1 ? now_ns() + NS_PER_MS : 0;
        ami_wait_step(ams[0], &wait);
        connected = true;
        for (int i = 0; i < count; i++) {
            ami_progress_without_handlers(ams[i]);
            connected &= has_connected(ams[i]);
        }
    }
    int status = AM_OK;
    for (int i = 0; i < count && status == AM_OK; i++)
        status = report_unreachable(ams[i]);
    return status;
}
