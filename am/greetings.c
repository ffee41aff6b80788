/* How links begin and end: with a hello and a goodbye, so that leaving never passes for death. */
#include "am/peers.h"

#include "am/outbox.h"
#include "am/progress.h"
#include "transport/base/clock.h"

#include <stdlib.h>

#define SURVIVOR_SILENCE_NS (2 * NS_PER_S)

enum { GOODBYE_AFTER_FAILURE, GOODBYE_QUIET, GOODBYE_HEARD };

static bool is_remote(const struct peer *peer)
{
    return peer->link.via->ops->network;
}

void ami_greet(am_t *am, struct peer *peer)
{
    if (!is_remote(peer) || peer->greeted)
        return;
    peer->greeted = peer->used = true;
    tell(am, peer->link.rank, KIND_HELLO, 0);
}

static void hello_arrive(am_t *am, const struct piece *piece)
{
    am->peers[piece->source].said_hello = true;
}

/* In a large job, a ring of links makes sure that some rank watches every other. */
static bool connects_at_once(const am_t *am, int rank)
{
    int apart = abs(rank - am->rank);
    return is_remote(&am->peers[rank]) &&
           ((size_t)am->size <= am->settings.connect_limit || apart == 1 || apart == am->size - 1);
}

static bool is_connected(am_t *am)
{
    for (int rank = 0; rank < am->size; rank++)
        if (connects_at_once(am, rank) && !am->peers[rank].said_hello && !am->peers[rank].lost)
            return false;
    return ami_is_flushed(am);
}

static int report_unreachable(am_t *am)
{
    for (int rank = 0; rank < am->size; rank++)
        if (connects_at_once(am, rank) && !am->peers[rank].said_hello)
            return ami_fail_gone(am, &am->peers[rank]);
    return AM_OK;
}

int ami_connect(am_t **ams, int count)
{
    for (int i = 0; i < count; i++)
        for (int rank = 0; rank < ams[i]->size; rank++)
            if (connects_at_once(ams[i], rank))
                ami_greet(ams[i], &ams[i]->peers[rank]);
    struct wait wait = {.without_handlers = true, .for_what = "its links to connect"};
    for (bool connected = !ams[0]->network; !connected;) {
        /* One endpoint sleeps, and briefly: the others need polling too. */
        wait.deadline_ns = count > 1 ? now_ns() + NS_PER_MS : 0;
        ami_wait_step(ams[0], &wait);
        connected = true;
        for (int i = 0; i < count; i++) {
            ami_progress_without_handlers(ams[i]);
            connected &= is_connected(ams[i]);
        }
    }
    int status = AM_OK;
    for (int i = 0; i < count && status == AM_OK; i++) {
        ami_settle_losses(ams[i]);
        status = report_unreachable(ams[i]);
    }
    return status;
}

static void goodbye_arrive(am_t *am, const struct piece *piece)
{
    struct peer *peer = &am->peers[piece->source];
    if (piece->id == GOODBYE_HEARD) {
        peer->heard_goodbye = true;
        return;
    }
    /* This rank may only have quiesced, and go on for long. */
    if (piece->id == GOODBYE_QUIET && !am->parting)
        tell(am, piece->source, KIND_GOODBYE, GOODBYE_HEARD);
    peer->said_goodbye = true;
    am->gone_count++;
    am->attention |= ATTEND_LOSSES; /* settling them also ends what waited for this peer */
}

/* No link is made only to be closed: in a large job, that would connect every pair of ranks. */
static bool is_owed_goodbye(const am_t *am, const struct peer *peer, bool quiesced)
{
    return peer->link.rank != am->rank && !peer->lost && (is_remote(peer) ? peer->used : !quiesced);
}

/* The death goes first, so that a peer which has not seen it yet blames the right rank. */
static void say_goodbye(am_t *am, struct peer *peer, bool quiesced)
{
    if (!quiesced && am->death_count)
        tell(am, peer->link.rank, KIND_DEATH, (uint64_t)am->dead[0]);
    struct letter letter = {KIND_GOODBYE, .id = quiesced ? GOODBYE_QUIET : GOODBYE_AFTER_FAILURE};
    ami_post(am, peer, &letter, 0);
}

/* Nobody closes a link while the other end may still take that for a death. */
void ami_part(am_t *am, bool quiesced)
{
    am->parting = true;
    for (struct peer *peer = am->peers; peer < am->peers + am->size; peer++)
        if (is_owed_goodbye(am, peer, quiesced))
            say_goodbye(am, peer, quiesced);
    uint64_t patience_ns =
        quiesced ? am->settings.transport.timeout_s * NS_PER_S : SURVIVOR_SILENCE_NS;
    struct wait wait = {.for_what = "the goodbye of"};
    uint64_t received = am->received, heard_ns = now_ns();
    if (!quiesced) /* for what this rank sent to itself */
        ami_wait_step(am, &wait);
    for (struct peer *peer = am->peers; peer < am->peers + am->size; peer++) {
        wait.on_whom = peer;
        while (is_owed_goodbye(am, peer, quiesced) && !peer->said_goodbye && !peer->heard_goodbye &&
               now_ns() - heard_ns < patience_ns) {
            ami_wait_step(am, &wait);
            if (received != am->received)
                heard_ns = now_ns();
            received = am->received;
        }
    }
    ami_wait_end(am, &wait);
    ami_flush(am);
}

const struct protocol ami_hello_protocol = {.arrive = hello_arrive};
const struct protocol ami_goodbye_protocol = {.arrive = goodbye_arrive};
