/* Teams: making them, arranging them by host, and asking about them. */
#include "handlers/coll/collective.h"

#include <stdlib.h>
#include <string.h>

enum { WORLD_ID, WAVES_ID };

struct split_entry {
    int colour, key;
    int rank, index; /* in the job, and in the parent */
    uint32_t teams_made;
};

/* Sorts the members by host, with hosts in the order of their first members. Counts the hosts. */
static int sort_by_host(const am_t *am, const struct subgroup *members, int *by_host,
                        int *positions, int *starts)
{
    int *slot_of_host = calloc((size_t)am->size, sizeof *slot_of_host); /* plus one */
    if (!slot_of_host)
        return ami_fail_errno("arranging a team");
    int hosts = 0;
    for (int i = 0; i < members->count; i++) {
        int *slot = &slot_of_host[host_of(am, members->ranks[i])];
        *slot = *slot ? *slot : ++hosts;
        positions[i] = starts[*slot]++;
    }
    for (int host = 0; host < hosts; host++)
        starts[host + 1] += starts[host];
    for (int i = 0; i < members->count; i++) {
        positions[i] += starts[slot_of_host[host_of(am, members->ranks[i])] - 1];
        by_host[positions[i]] = members->ranks[i];
    }
    free(slot_of_host);
    return hosts;
}

/* The members are the entries, in that order; without any, they are the job's ranks. */
static int arrange(am_t *am, am_team_t *team, const struct split_entry *entries, int count)
{
    int *members = team->storage = calloc(5 * (size_t)count + 2, sizeof(int));
    if (!members)
        return ami_fail_errno("allocating a team");
    int *by_host = members + count, *positions = by_host + count;
    int *each = positions + count, *starts = each + count + 1, own = 0;
    for (int i = 0; i < count; i++) {
        members[i] = entries ? entries[i].rank : i;
        own = members[i] == am->rank ? i : own;
        each[i + 1] = i + 1;
    }
    team->am = am;
    team->members = (struct subgroup){members, each, count, own, 1};
    team->positions = positions;
    int hosts = sort_by_host(am, &team->members, by_host, positions, starts), host = 0;
    if (hosts < 0)
        return hosts;
    team->is_in_host_order = memcmp(positions, each, (size_t)count * sizeof *each) == 0;
    bool even = true;
    for (int other = 0; other < hosts; other++) {
        even &= starts[other + 1] - starts[other] == starts[1];
        host = starts[other] <= positions[own] ? other : host;
    }
    int within = positions[own] - starts[host];
    struct hierarchy flat = {{by_host, each + positions[own], 1, 0, 1},
                             {by_host, each, count, positions[own], even ? starts[1] : 1}};
    struct hierarchy by_leaders = {
        {by_host, each + starts[host], starts[host + 1] - starts[host], within, 1},
        {by_host, starts, hosts, within ? NOBODY : host, 1}};
    team->whole = hosts > 1 && am->settings.leaders ? by_leaders : flat;
    /* A butterfly keeps most of its traffic within hosts only if they have equally many ranks. */
    team->in_parts = even ? flat : team->whole;
    return AM_OK;
}

int ami_collectives_create(am_t *am)
{
    struct collectives *all = am->collectives = calloc(1, sizeof *all);
    if (!all)
        return ami_fail_errno("allocating the world team");
    TAILQ_INIT(&all->running);
    all->fresh_wait.open_ended = true;
    all->calm.has_token = am->rank == 0;
    int status = arrange(am, &all->world, NULL, am->size);
    all->waves = all->world;
    all->waves.id = WAVES_ID;
    all->world.next = &all->waves;
    return status < 0 ? status : ami_engine_create(am);
}

static void destroy_team(am_team_t *team)
{
    free(team->storage);
    free(team);
}

void ami_collectives_destroy(am_t *am)
{
    struct collectives *all = am->collectives;
    if (!all)
        return;
    ami_engine_destroy(am);
    for (am_team_t *team = all->waves.next, *next; team; team = next) {
        next = team->next;
        destroy_team(team);
    }
    free(all->world.storage);
    free(all->defined);
    free(all);
}

am_team_t *ami_team_find(const am_t *am, uint64_t id)
{
    am_team_t *team = &am->collectives->world;
    while (team && team->id != id)
        team = team->next;
    return team;
}

static int by_key(const void *first, const void *second)
{
    const struct split_entry *a = first, *b = second;
    return a->key != b->key ? (a->key > b->key) - (a->key < b->key)
                            : (a->index > b->index) - (a->index < b->index);
}

static int form_team(am_t *am, const am_team_t *parent, struct split_entry *entries,
                     am_team_t **result)
{
    int colour = entries[parent->members.index].colour, count = 0;
    for (int i = 0; i < parent->members.count; i++) {
        entries[i].rank = parent->members.ranks[i];
        if (entries[i].colour == colour)
            entries[count++] = entries[i];
    }
    qsort(entries, (size_t)count, sizeof *entries, by_key);
    am_team_t *team = calloc(1, sizeof *team);
    if (!team)
        return ami_fail_errno("am_team_split");
    /* Its first member has given this number to no other team. */
    team->id = (uint64_t)(entries[0].rank + 1) << 32 | entries[0].teams_made;
    int status = arrange(am, team, entries, count);
    if (status < 0) {
        destroy_team(team);
        return status;
    }
    team->next = am->collectives->waves.next;
    *result = am->collectives->waves.next = team;
    return AM_OK;
}

int am_team_split(am_t *am, am_team_t *parent, int colour, int key, am_team_t **team)
{
    ENTER_TO_WAIT(am);
    if (!team || colour < AM_BY_HOST)
        return ami_fail(AM_ERR_ARG, "am_team_split: team is NULL, or colour %d is negative",
                        colour);
    *team = NULL;
    parent = team_or_world(am, parent);
    struct split_entry self = {colour == AM_BY_HOST ? AM_BY_HOST - host_of(am, am->rank) : colour,
                               key, am->rank, parent->members.index, am->collectives->teams_made++};
    struct split_entry *entries = calloc((size_t)parent->members.count, sizeof self);
    if (!entries)
        return ami_team_abort(am, parent, ami_fail_errno(__func__));
    int status =
        ami_allgather(am, parent, CALL_TEAM_SPLIT, &self, entries, sizeof self, NULL, NULL);
    if (status == AM_OK && colour != AM_NO_TEAM &&
        (status = form_team(am, parent, entries, team)) < 0)
        ami_team_abort(am, parent, status);
    /* Nobody may use a team that one of its members could not make. */
    if (status == AM_OK)
        status = ami_allgather(am, parent, CALL_TEAM_SPLIT, &self, entries, 1, NULL, NULL);
    if (status < 0 && *team) {
        am_team_release(am, *team);
        *team = NULL;
    }
    free(entries);
    return status;
}

int am_team_release(am_t *am, am_team_t *team)
{
    ENTER(am);
    am_team_t **at = &am->collectives->waves.next;
    while (*at && *at != team)
        at = &(*at)->next;
    if (!*at)
        return ami_fail(AM_ERR_ARG, "am_team_release: not a team from this am_t's am_team_split");
    const struct collective *running;
    TAILQ_FOREACH (running, &am->collectives->running, siblings)
        if (running->team == team)
            return ami_fail(AM_ERR_STATE,
                            "am_team_release: a collective on the team has not finished");
    *at = team->next;
    destroy_team(team);
    return AM_OK;
}

static const struct subgroup *members_of(const am_t *am, const am_team_t *team, const char *call)
{
    if (am && (!team || team->am == am))
        return team ? &team->members : &am->collectives->world.members;
    ami_set_error("%s: am is NULL, or the team belongs to another am_t", call);
    return NULL;
}

int am_team_rank(const am_t *am, const am_team_t *team)
{
    const struct subgroup *members = members_of(am, team, __func__);
    return members ? members->index : AM_ERR_ARG;
}

int am_team_size(const am_t *am, const am_team_t *team)
{
    const struct subgroup *members = members_of(am, team, __func__);
    return members ? members->count : AM_ERR_ARG;
}

int am_team_member(const am_t *am, const am_team_t *team, int index)
{
    const struct subgroup *members = members_of(am, team, __func__);
    if (members && (index < 0 || index >= members->count))
        return ami_fail(AM_ERR_ARG, "am_team_member: no member %d among %d", index, members->count);
    return members ? members->ranks[index] : AM_ERR_ARG;
}
