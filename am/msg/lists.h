/* Lists of the peers that need something. */
#ifndef AM_MSG_LISTS_H
#define AM_MSG_LISTS_H

#include "am/peer/connection.h"

static inline unsigned attention_for(enum peer_list list)
{
    return (const unsigned[]){0, ATTEND_BATCHES, ATTEND_BACKLOG, ATTEND_DEFERRED}[list];
}

static inline void enlist(am_t *am, enum peer_list list, struct peer *peer)
{
    attend(am, attention_for(list));
    if (peer->lists.listed[list])
        return;
    peer->lists.listed[list] = true;
    peer->lists.next[list] = am->send.lists[list];
    am->send.lists[list] = peer;
}

/* Visits each peer on the list, and keeps those for which visit returns true. */
static inline void sweep(am_t *am, enum peer_list list, bool (*visit)(am_t *, struct peer *))
{
    struct peer *next = am->send.lists[list];
    am->send.lists[list] = NULL;
    for (struct peer *peer = next; peer; peer = next) {
        next = peer->lists.next[list];
        bool stays = visit(am, peer);
        peer->lists.listed[list] = false;
        if (stays)
            enlist(am, list, peer);
    }
    if (!am->send.lists[list])
        stop_attending(am, attention_for(list));
}

static inline bool close_listed_path(am_t *am, struct peer *peer)
{
    (void)am;
    close_fast_path(peer);
    return false;
}

static inline void close_fast_paths(am_t *am)
{
    if (am->send.lists[WITH_FAST_PATH])
        sweep(am, WITH_FAST_PATH, close_listed_path);
}

#endif
