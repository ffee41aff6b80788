#include "handlers/collective.h"

#include <stdlib.h>

enum { WORLD_ID, WAVES_ID };

struct applicant {
    int colour, key;
    int index; /* in the parent */
    uint32_t teams_made;
};

/* Sorts the members by host, with hosts in the order of their first members. */
static int arrange(am_t *am, am_team_t *team, int count)
{
    int *members = team->storage, *by_host = members + count, *positions = by_host + count;
    int *leaders = positions + count, *starts = leaders + count;
    int *slot_of_host = calloc((size_t)am->size, sizeof *slot_of_host); /* plus one */
    if (!slot_of_host)
        return ami_fail_errno("arranging a team");
    int hosts = 0, own = 0;
    for (int i = 0; i < count; i++) {
        int *slot = &slot_of_host[am->peers[members[i]].host];
        if (!*slot) {
            leaders[hosts] = members[i];
            *slot = ++hosts;
        }
        positions[i] = starts[*slot]++;
        own = members[i] == am->rank ? i : own;
    }
    for (int host = 0; host < hosts; host++)
        starts[host + 1] += starts[host];
    for (int i = 0; i < count; i++) {
        positions[i] += starts[slot_of_host[am->peers[members[i]].host] - 1];
        by_host[positions[i]] = members[i];
    }
    int host = slot_of_host[am->peers[am->rank].host] - 1, within = positions[own] - starts[host];
    free(slot_of_host);
    team->am = am;
    team->members = (struct circle){members, count, own};
    team->by_host = (struct circle){by_host, count, positions[own]};
    team->neighbours =
        (struct circle){by_host + starts[host], starts[host + 1] - starts[host], within};
    team->leaders = (struct circle){leaders, hosts, within ? NOBODY : host};
    team->host_starts = starts;
    team->positions = positions;
    return AM_OK;
}

static int *allocate_storage(int count)
{
    return calloc(5 * (size_t)count + 1, sizeof(int));
}

int ami_collectives_create(am_t *am)
{
    struct collectives *all = am->collectives = calloc(1, sizeof *all);
    if (!all || !(all->world.storage = allocate_storage(am->size)))
        return ami_fail_errno("allocating the world team");
    all->early_end = &all->early;
    for (int rank = 0; rank < am->size; rank++)
        all->world.storage[rank] = rank;
    int status = arrange(am, &all->world, am->size);
    all->waves = all->world;
    all->waves.id = WAVES_ID;
    all->world.next = &all->waves;
    return status;
}

static void destroy_team(am_team_t *team)
{
    if (team) {
        free(team->storage);
        free(team->why_broken);
    }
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
    free(all->world.why_broken);
    free(all->waves.why_broken);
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
    const struct applicant *a = first, *b = second;
    return a->key != b->key ? (a->key > b->key) - (a->key < b->key) : a->index - b->index;
}

static int form_team(am_t *am, const am_team_t *parent, struct applicant *applicants,
                     am_team_t **result)
{
    int colour = applicants[parent->members.index].colour, count = 0;
    for (int i = 0; i < parent->members.count; i++)
        if (applicants[i].colour == colour)
            applicants[count++] = applicants[i];
    qsort(applicants, (size_t)count, sizeof *applicants, by_key);
    am_team_t *team = calloc(1, sizeof *team);
    if (!team || !(team->storage = allocate_storage(count))) {
        free(team);
        return ami_fail_errno("am_team_split");
    }
    for (int i = 0; i < count; i++)
        team->storage[i] = parent->members.ranks[applicants[i].index];
    /* Its first member has given this number to no other team. */
    team->id = (uint64_t)(team->storage[0] + 1) << 32 | applicants[0].teams_made;
    int status = arrange(am, team, count);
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
    struct applicant self = {colour == AM_BY_HOST ? AM_BY_HOST - am->peers[am->rank].host : colour,
                             key, parent->members.index, am->collectives->teams_made++};
    struct applicant *applicants = calloc((size_t)parent->members.count, sizeof self);
    if (!applicants)
        return ami_team_abort(am, parent, ami_fail_errno(__func__));
    int status =
        ami_allgather(am, parent, CALL_TEAM_SPLIT, &self, applicants, sizeof self, NULL, NULL);
    if (status == AM_OK && colour != AM_NO_TEAM)
        status = form_team(am, parent, applicants, team);
    free(applicants);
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
    for (const struct collective *running = am->collectives->running; running;
         running = running->next)
        if (running->team == team)
            return ami_fail(AM_ERR_STATE,
                            "am_team_release: a collective on the team has not finished");
    *at = team->next;
    destroy_team(team);
    return AM_OK;
}

static const struct circle *members_of(const am_t *am, const am_team_t *team, const char *call)
{
    if (am && (!team || team->am == am))
        return team ? &team->members : &am->collectives->world.members;
    ami_set_error("%s: am is NULL, or the team belongs to another am_t", call);
    return NULL;
}

int am_team_rank(const am_t *am, const am_team_t *team)
{
    const struct circle *members = members_of(am, team, __func__);
    return members ? members->index : AM_ERR_ARG;
}

int am_team_size(const am_t *am, const am_team_t *team)
{
    const struct circle *members = members_of(am, team, __func__);
    return members ? members->count : AM_ERR_ARG;
}

int am_team_member(const am_t *am, const am_team_t *team, int index)
{
    const struct circle *members = members_of(am, team, __func__);
    if (members && (index < 0 || index >= members->count))
        return ami_fail(AM_ERR_ARG, "am_team_member: no member %d among %d", index, members->count);
    return members ? members->ranks[index] : AM_ERR_ARG;
}
