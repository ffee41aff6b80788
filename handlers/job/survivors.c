/*
 * am_finalize after a failure, when packets can no longer be counted. The survivors meet in rounds.
 * A rank enters one when a receipt on each of its links has shown that all it sent has run. They
 * stop after a round before which none of them ran a handler or relayed a message.
 *
 * To meet, each tells the next live rank how many in a row, up to itself, have entered or are lost.
 * That takes one link a rank, and a death only means telling the next.
 */
#include "handlers/job/job.h"

#include "am/msg/post.h"
#include "am/msg/receipt.h"

static void request_receipts(am_t *am)
{
    ami_batches_flush(am);
    FOR_EACH_PEER (am, peer)
        if (is_in_use(peer))
            ami_request_receipt(am, peer);
}

/* What may have sent more. */
static uint64_t events_so_far(const am_t *am)
{
    return am->events + am->forwarded;
}

static bool has_drained(am_t *am)
{
    FOR_EACH_PEER (am, peer)
        if (awaits_receipt(peer) && !is_gone(peer))
            return false;
    return !am->operations.count && !(am->attention & ATTEND_COUNTERS);
}

static void report_arrive(am_t *am, const struct fragment *fragment)
{
    struct ring_report report = *(const struct ring_report *)fragment->head;
    size_t distance = (size_t)((am->rank - fragment->source + am->size) % am->size);
    report.reach = (uint32_t)smaller(report.reach + distance, (size_t)am->size);
    if (report.round > am->survivors.round ||
        (report.round == am->survivors.round && report.reach > am->survivors.reach))
        am->survivors = report;
}

/* This rank itself, if all others are lost. */
static struct peer *next_live(am_t *am)
{
    int rank = (am->rank + 1) % am->size;
    while (rank != am->rank && is_lost(peer_at(am, rank)))
        rank = (rank + 1) % am->size;
    return peer_of(am, rank);
}

/* What this rank knows of the round that it is in. One that has gone on to the next knows all. */
static struct ring_report knowledge(const am_t *am, const struct shutdown *shutdown, bool alone)
{
    struct ring_report known = {shutdown->round, alone ? (uint32_t)am->size : 1, shutdown->active};
    if (am->survivors.round > shutdown->round)
        return (struct ring_report){shutdown->round, (uint32_t)am->size, true};
    if (am->survivors.round == shutdown->round && !alone) {
        known.reach = am->survivors.reach;
        known.active |= am->survivors.active;
    }
    return known;
}

bool ami_survivors_have_met(am_t *am, struct shutdown *shutdown)
{
    if (shutdown->stage == ROUND_BEGINS) {
        shutdown->stage = ROUND_DRAINS;
        shutdown->round++;
        shutdown->events_at_last_request = shutdown->events_at_request;
        shutdown->events_at_request = events_so_far(am);
        request_receipts(am);
    }
    /* Rounds that are over need no repeating, however many a report claims. */
    if (am->survivors.round > shutdown->round)
        shutdown->round = am->survivors.round - 1;
    if (shutdown->stage == ROUND_DRAINS && has_drained(am)) {
        shutdown->stage = ROUND_MEETS;
        shutdown->active =
            shutdown->round == 1 || events_so_far(am) != shutdown->events_at_last_request;
    }
    struct peer *next = next_live(am);
    bool alone = next->link.rank == am->rank, meets = shutdown->stage == ROUND_MEETS;
    struct ring_report report = meets ? knowledge(am, shutdown, alone) : shutdown->said;
    if (report.round && !alone &&
        (next != shutdown->told || memcmp(&report, &shutdown->said, sizeof report) != 0))
        ami_post(am, next, &(struct send_desc){KIND_SURVIVORS, 0, &report, sizeof report, NULL, 0},
                 POST_VITAL);
    shutdown->said = report;
    shutdown->told = next;
    if (!meets || report.reach < (uint32_t)am->size)
        return false;
    shutdown->stage = ROUND_BEGINS;
    note_progress(am);
    return !report.active;
}

const struct protocol ami_survivors_protocol = {sizeof(struct ring_report),
                                                .arrive = report_arrive};
