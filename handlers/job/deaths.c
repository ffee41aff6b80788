/* Only a rank's own links tell of its death, so the news floods along those in use. */
#include "handlers/job/job.h"

#include "am/msg/post.h"

void ami_spread_death(am_t *am, const struct peer *dead)
{
    if (!network_of(am) || am->liveness.leaving)
        return;
    FOR_EACH_PEER (am, peer)
        if (peer->link.rank != am->rank && is_in_use(peer) && !peer->connection.said_goodbye)
            tell(am, peer->link.rank, KIND_DEATH, (uint64_t)dead->link.rank);
}

static void death_arrive(am_t *am, const struct fragment *fragment)
{
    char why[64];
    snprintf(why, sizeof why, "rank %d lost contact with it", fragment->source);
    if (fragment->id < (uint64_t)am->size && fragment->id != (uint64_t)am->rank)
        ami_link_lost(am, (int)fragment->id, LOSS_UNREACHABLE, why);
}

const struct protocol ami_death_protocol = {.arrive = death_arrive};
