/* Who is alive: losses that transports report, and the news of deaths. */
#include "am/peers.h"

#include "am/operation.h"
#include "am/outbox.h"
#include "transport/base/clock.h"

#include <stdio.h>
#include <stdlib.h>

void ami_describe_gone(const am_t *am, const struct peer *peer)
{
    const struct peer *self = &am->peers[am->rank];
    if (self->died)
        ami_set_error("rank %d had to leave the job: %s", am->rank,
                      self->cause_of_death ? self->cause_of_death : "it is out of memory");
    else if (state_of(peer) == PEER_DEAD)
        ami_set_error("rank %d on %s is dead: %s", peer->link.rank, am->hosts[peer->host],
                      peer->cause_of_death ? peer->cause_of_death : "no memory to keep the cause");
    else
        ami_set_error("rank %d has already called am_finalize", peer->link.rank);
}

void ami_peer_lost(void *core, int rank, const char *why)
{
    am_t *am = core;
    struct peer *peer = &am->peers[rank];
    if (peer->lost)
        return;
    peer->lost = true;
    peer->died = why != NULL;
    peer->cause_of_death = why ? strdup(why) : NULL;
    peer->fast_limit = NULL;
    peer->next_lost = am->losses;
    am->losses = peer;
    am->attention |= ATTEND_LOSSES;
}

void ami_resign(am_t *am, int status)
{
    struct peer *self = &am->peers[am->rank];
    ami_defer_failure(am, status);
    if (!self->died)
        self->cause_of_death = strdup(am_last_error());
    self->died = true;
    for (int rank = 0; rank < am->size; rank++)
        if (rank != am->rank)
            ami_peer_lost(am, rank, "");
}

bool ami_peer_vouches(void *core, int rank)
{
    const am_t *am = core;
    return am->started && !am->peers[rank].lost;
}

/* Only a rank's own links tell of its death, so the news floods along those in use. */
static void spread_death(am_t *am, int dead)
{
    for (int rank = 0; rank < am->size; rank++) {
        const struct peer *peer = &am->peers[rank];
        if (rank != am->rank && peer->used && !peer->lost && !peer->said_goodbye)
            tell(am, rank, KIND_DEATH, (uint64_t)dead);
    }
}

void ami_settle_losses(am_t *am)
{
    while (am->losses) {
        struct peer *peer = am->losses;
        am->losses = peer->next_lost;
        if (peer->link.via->ops->disconnect) /* which may yet bring a goodbye */
            peer->link.via->ops->disconnect(&peer->link);
        bool dead = peer->died && !peer->said_goodbye;
        /* Relaxed: see state_of. */
        atomic_store_explicit(&peer->state, dead ? PEER_DEAD : PEER_LEFT, memory_order_relaxed);
        am->gone_count++;
        am->moves++;
        if (dead) {
            peer->gone_at_ns = coarse_now_ns();
            am->dead[am->death_count++] = peer->link.rank;
            am->attention |= ATTEND_DEATHS;
            am->phases_diverged = true;
        }
        ami_outbox_drop(am, peer);
        ami_operations_fail(am, peer);
        ami_forget_stops_from(am, peer->link.rank);
        if (dead && am->network && !am->parting)
            spread_death(am, peer->link.rank);
    }
    am->attention &= ~ATTEND_LOSSES;
    am->extensions->tick(am);
}

static void death_arrive(am_t *am, const struct piece *piece)
{
    char why[64];
    snprintf(why, sizeof why, "rank %d lost contact with it", piece->source);
    if (piece->id < (uint64_t)am->size && piece->id != (uint64_t)am->rank)
        ami_peer_lost(am, (int)piece->id, why);
}

int am_rank_status(const am_t *am, int rank)
{
    if (!am || rank < 0 || rank >= am->size)
        return ami_fail(AM_ERR_ARG, "am_rank_status: am is NULL, or there is no rank %d", rank);
    if (state_of(&am->peers[rank]) != PEER_DEAD)
        return AM_OK;
    am_t *entered __attribute__((cleanup(leave), unused)) = enter((am_t *)am, __func__);
    return ami_fail_gone(am, &am->peers[rank]);
}

const struct protocol ami_death_protocol = {.arrive = death_arrive};
