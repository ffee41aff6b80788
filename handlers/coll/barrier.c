/* am_barrier and am_team_barrier. */
#include "handlers/coll/patterns.h"

#include "am/msg/emit.h"

static void add_rounds(struct collective *collective, bool first_is_sent)
{
    static char nothing;
    const struct subgroup *local = &collective->team->whole.local;
    const struct subgroup *global = &collective->team->whole.global;
    add_fence(collective);
    if (local->count > 1)
        ami_add_tree_reduce(collective, local, 0, &nothing, &nothing, 0);
    for (int apart = 1; apart < global->count && global->index != NOBODY; apart *= 2) {
        if (apart > 1 || !first_is_sent)
            add_send(collective, rank_at(global, global->index + apart), &nothing, 0);
        add_receive(collective, rank_at(global, global->index - apart), &nothing, 0);
        add_fence(collective);
    }
    if (local->count > 1)
        ami_add_tree_broadcast(collective, local, 0, &nothing, 0);
}

void ami_add_barrier(struct collective *collective)
{
    add_rounds(collective, false);
}

/* Where nothing can refuse the call, its first packet leaves first, and travels during the rest. */
static inline bool send_first(am_t *am, const am_team_t *team, union signature signature)
{
    const struct subgroup *global = &team->whole.global;
    if (team->am != am || in_handler(am) || am->observer || !is_known_healthy(am, team) ||
        !am->collectives->spare || team->whole.local.count > 1 || global->count == 1)
        return false;
    struct collective_head head = {team->id, signature};
    struct send_desc desc = {
        KIND_COLLECTIVE, (uint64_t)(team->started + 1) << 32, &head, sizeof head, &head, 0};
    bool sent = post_at_once(am, peer_of(am, rank_at(global, global->index + 1)), &desc);
    am->collectives->sent += sent;
    return sent;
}

static int barrier(am_t *am, am_team_t *team, am_counter_t *done)
{
    struct collective *collective;
    union signature signature = {{!done, CALL_BARRIER, .size = 0}};
    bool sent = send_first(am, team, signature);
    int status = ami_collective_create(am, team, signature, &collective);
    if (status != AM_OK)
        return status;
    add_rounds(collective, sent);
    return ami_collective_run(am, collective, done);
}

int am_barrier(am_t *am)
{
    ENTER(am);
    return barrier(am, &am->collectives->world, NULL);
}

int am_team_barrier(am_t *am, am_team_t *team, am_counter_t *done)
{
    ENTER(am);
    return barrier(am, team_or_world(am, team), done);
}
