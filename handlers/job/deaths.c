/*
 * Only a rank's own links tell of its death, so the news floods along those in use. A process that
 * was seen to end is dead for all. A rank that only lost its link knows about that one link, so the
 * others take it as a reason to look for themselves.
 */
#include "handlers/job/job.h"

#include "am/msg/post.h"
#include "am/peer/grid.h"

struct news {
    uint32_t missing, witness;
};

enum { NEWS_OF_LINK, NEWS_OF_END, NEWS_OF_FINALIZE };

static uint64_t news_of(const struct peer *missing)
{
    if (is_dead(missing))
        return missing->connection.loss == LOSS_ENDED ? NEWS_OF_END : NEWS_OF_LINK;
    return missing->connection.said_goodbye ? NEWS_OF_FINALIZE : NEWS_OF_LINK;
}

static void tell_news(am_t *am, struct peer *to, const struct peer *missing)
{
    const struct connection *connection = &missing->connection;
    struct news news = {(uint32_t)missing->link.rank,
                        (uint32_t)(is_dead(missing) ? am->rank : connection->suspected_by)};
    struct send_desc desc = {KIND_DEATH, news_of(missing), &news, sizeof news, NULL, 0};
    if (to != missing)
        ami_post(am, to, &desc, POST_URGENT | POST_VITAL);
}

void ami_tell_first_death(am_t *am, struct peer *to)
{
    if (am->liveness.death_count)
        tell_news(am, to, peer_at(am, am->liveness.dead[0]));
}

/* Neighbours in the ring always pass it on, so that it reaches those with no links. */
static void flood(am_t *am, const struct peer *missing)
{
    if (!network_of(am) || (am->liveness.leaving && missing->link.rank != am->rank))
        return;
    FOR_EACH_PEER (am, peer) {
        int rank = peer->link.rank;
        if (rank != am->rank &&
            (is_in_use(peer) || (is_ring_neighbour(am, rank) && !is_lost(peer))) &&
            !peer->connection.said_goodbye)
            tell_news(am, peer, missing);
    }
}

void ami_spread_death(am_t *am, const struct peer *dead)
{
    if (dead->connection.loss == LOSS_ENDED || !dead->connection.suspected_ns)
        flood(am, dead);
}

void ami_spread_goodbye(am_t *am)
{
    if ((size_t)am->size <= am->settings.connect_limit)
        return;
    ami_note_goodbye(am, peer_of(am, am->rank));
    flood(am, peer_of(am, am->rank));
}

static void death_arrive(am_t *am, const struct fragment *fragment)
{
    const struct news *news = fragment->head;
    if (news->missing >= (uint32_t)am->size || news->witness >= (uint32_t)am->size ||
        news->missing == (uint32_t)am->rank)
        return;
    struct peer *peer = peer_of(am, (int)news->missing);
    if (fragment->id == NEWS_OF_END) {
        ami_set_error("its process has ended, as rank %d reports", fragment->source);
        ami_link_lost(am, peer->link.rank, LOSS_ENDED, am_last_error());
    } else if (fragment->id == NEWS_OF_FINALIZE) {
        if (peer->goodbye_spread)
            return;
        peer->goodbye_spread = true;
        ami_note_goodbye(am, peer);
        flood(am, peer);
    } else if (!is_lost(peer) && !peer->connection.suspected_ns) {
        ami_suspect(am, peer, (int)news->witness);
        flood(am, peer);
    }
}

const struct protocol ami_death_protocol = {sizeof(struct news), .arrive = death_arrive};
