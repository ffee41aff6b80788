/* Answers questions about what the observer has counted. */
#include "am/trace/observe.h"

#include "am/call.h"

static double seconds_per_tick(const struct observer *observer)
{
    return (double)(now_ns() - observer->first_ns) / NS_PER_S /
           (double)(ticks_now() - observer->trace.first_tick);
}

void ami_observed_stays(const am_t *am, double seconds[STAY_SAMPLES])
{
    double scale = seconds_per_tick(am->observer);
    for (size_t i = 0; i < STAY_SAMPLES; i++)
        seconds[i] = (double)am->observer->stays[i] * scale;
}

static int begin_query(am_t *am, const char *call, int index, const void *stats)
{
    if (!stats || index < 0)
        return ami_fail(AM_ERR_ARG, "%s: stats is NULL, or the rank or index is negative", call);
    if (!am->observer)
        return ami_fail(AM_ERR_STATE, "%s: nothing is counted; set AM_COUNTERS=1", call);
    ami_observer_catch_up(am);
    return AM_OK;
}

int am_stats(am_t *am, am_stats_t *stats)
{
    ENTER(am);
    int status = begin_query(am, __func__, 0, stats);
    if (status < 0)
        return status;
    const struct observer *observer = am->observer;
    double scale = seconds_per_tick(observer);
    *stats = (am_stats_t){.collectives = observer->collectives};
    for (size_t i = 0; i < AM_ACTIVITIES; i++)
        stats->seconds[i] = (double)observer->watch.ticks[i] * scale;
    for (size_t i = 0; i < AM_SIZE_CLASSES; i++)
        stats->sizes[i] = observer->sizes[i];
    am_peer_stats_t *all = &stats->all_peers;
    for (const am_peer_stats_t *peer = observer->peers; peer < observer->peers + am->size; peer++) {
        add_amount(&all->sent, peer->sent.count, peer->sent.bytes);
        add_amount(&all->received, peer->received.count, peer->received.bytes);
        add_amount(&all->one_sided, peer->one_sided.count, peer->one_sided.bytes);
        add_amount(&all->collective, peer->collective.count, peer->collective.bytes);
        all->stalls += peer->stalls;
        all->refusals += peer->refusals;
    }
    return AM_OK;
}

int am_peer_stats(am_t *am, int rank, am_peer_stats_t *stats)
{
    ENTER(am);
    int status = begin_query(am, __func__, rank, stats);
    if (status < 0 || rank >= am->size)
        return status;
    *stats = am->observer->peers[rank];
    return 1;
}

int am_handler_stats(am_t *am, int index, am_handler_stats_t *stats)
{
    ENTER(am);
    int status = begin_query(am, __func__, index, stats);
    if (status < 0 || (size_t)index >= am->observer->tally_count)
        return status;
    const struct tally *tally = am->observer->tallies[index];
    *stats = (am_handler_stats_t){tally->name, tally->id, tally->received, tally->calls,
                                  .seconds = (double)tally->parts / TICK_PARTS *
                                             seconds_per_tick(am->observer)};
    return 1;
}
