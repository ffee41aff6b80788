/* Teams: making them, arranging them by host, and asking about them. */
#include "handlers/coll/collective.h"

#include "am/msg/phase.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

enum { WORLD_ID, WAVES_ID };
#define WAVES_OF_TEAM (UINT64_C(1) << 62) /* in the id of any other team's waves */

struct split_entry {
    int colour, key;
    int rank, index; /* in the job, and in the parent */
    uint32_t teams_made;
};

/* Sorts the members by host, with hosts in the order of their first members. Counts the hosts. */
static int sort_by_host(const am_t *am, am_team_t *team)
{
    const struct subgroup *members = &team->members;
    size_t count = (size_t)members->count;
    int *positions = team->positions = calloc(count, sizeof(int));
    int *by_host = team->by_host = malloc(count * sizeof(int));
    int *starts = calloc(count + 1 + (size_t)am->size, sizeof(int)), hosts = 0;
    if (!positions || !by_host || !starts) {
        free(starts);
        return ami_fail_errno("arranging a team");
    }
    int *slot_of_host = starts + count + 1; /* plus one */
    for (int i = 0; i < members->count; i++) {
        int *slot = &slot_of_host[host_of(am, rank_at(members, i))];
        *slot = *slot ? *slot : ++hosts;
        positions[i] = starts[*slot]++;
    }
    for (int host = 0; host < hosts; host++)
        starts[host + 1] += starts[host];
    team->is_in_host_order = true;
    for (int i = 0; i < members->count; i++) {
        positions[i] += starts[slot_of_host[host_of(am, rank_at(members, i))] - 1];
        by_host[positions[i]] = rank_at(members, i);
        team->is_in_host_order &= positions[i] == i;
    }
    if ((team->host_starts = malloc(((size_t)hosts + 1) * sizeof(int))))
        memcpy(team->host_starts, starts, ((size_t)hosts + 1) * sizeof(int));
    free(starts);
    return team->host_starts ? hosts : ami_fail_errno("arranging a team");
}

int ami_position_of(const am_team_t *team, int member)
{
    if (team->is_in_host_order || team->positions)
        return team->positions ? team->positions[member] : member;
    /* The whole job: its hosts are numbered in this very order, and each one's ranks rise. */
    const int *starts = &team->host_starts[host_of(team->am, member)];
    int low = starts[0];
    for (int high = starts[1] - 1; low < high;) {
        int middle = low + (high - low) / 2;
        if (team->by_host[middle] < member)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void drop(int **table)
{
    free(*table);
    *table = NULL;
}

/* The members are team->ranks, or if that is NULL the job's ranks. This rank is the index-th. */
static int arrange(am_t *am, am_team_t *team, int count, int index)
{
    team->am = am;
    team->phase_tag = ami_hash(&team->id, sizeof team->id); /* far from any other team's */
    team->agreement_tag = ami_hash(&team->phase_tag, sizeof team->phase_tag);
    team->members = (struct subgroup){team->ranks, NULL, 0, count, index, 1};
    int hosts = sort_by_host(am, team);
    if (hosts < 0)
        return hosts;
    int position = team->positions[index], host = 0;
    if (team->is_in_host_order || !team->ranks)
        drop(&team->positions);
    if (team->is_in_host_order)
        drop(&team->by_host);
    const int *by_host = team->is_in_host_order ? team->ranks : team->by_host;
    const int *starts = team->host_starts;
    bool even = true;
    for (int other = 0; other < hosts; other++) {
        even &= starts[other + 1] - starts[other] == starts[1];
        host = starts[other] <= position ? other : host;
    }
    int within = position - starts[host];
    struct hierarchy flat = {{by_host, NULL, position, 1, 0, 1},
                             {by_host, NULL, 0, count, position, even ? starts[1] : 1}};
    struct hierarchy by_leaders = {
        {by_host, NULL, starts[host], starts[host + 1] - starts[host], within, 1},
        {by_host, starts, 0, hosts, within ? NOBODY : host, 1}};
    team->whole = hosts > 1 && am->settings.leaders ? by_leaders : flat;
    /* A butterfly keeps most of its traffic within hosts only if they have equally many ranks. */
    team->in_parts = even ? flat : team->whole;
    return AM_OK;
}

void ami_team_add_waves(am_team_t *team, am_team_t *waves)
{
    waves->id = team->id == WORLD_ID ? WAVES_ID : team->id | WAVES_OF_TEAM;
    waves->am = team->am;
    waves->members = team->members;
    waves->whole = team->whole;
    waves->in_parts = team->in_parts;
    waves->broken = team->broken;
    team->waves = waves;
}

int ami_team_index(const am_team_t *team, int rank)
{
    for (int i = 0; team->ranks && i < team->members.count; i++)
        if (team->ranks[i] == rank)
            return i;
    return team->ranks ? NOBODY : rank;
}

int ami_collectives_create(am_t *am)
{
    struct collectives *all = am->collectives = calloc(1, sizeof *all);
    if (!all)
        return ami_fail_errno("allocating the world team");
    TAILQ_INIT(&all->running);
    TAILQ_INIT(&all->notes);
    TAILQ_INIT(&all->verdicts);
    all->fresh_wait.open_ended = true;
    all->detector.has_token = am->rank == 0;
    int status = arrange(am, &all->world, am->size, am->rank);
    ami_team_add_waves(&all->world, &all->waves);
    return status < 0 ? status : ami_engine_create(am);
}

static void free_tables(am_team_t *team)
{
    free(team->ranks);
    free(team->by_host);
    free(team->positions);
    free(team->host_starts);
}

static void destroy_team(void *team)
{
    free_tables(team);
    free(((am_team_t *)team)->waves);
    free(team);
}

static void keep_team(void *team)
{
    (void)team;
}

void ami_collectives_destroy(am_t *am)
{
    struct collectives *all = am->collectives;
    if (!all)
        return;
    ami_engine_destroy(am);
    ami_notes_destroy(am);
    tdestroy(all->teams_by_id, keep_team);
    tdestroy(all->teams_by_address, destroy_team);
    free_tables(&all->world);
    free(all->quiescence.finalizers);
    free(all->defined);
    free(all);
}

/* A team begins with its id. */
static int by_id(const void *first, const void *second)
{
    uint64_t a = *(const uint64_t *)first, b = *(const uint64_t *)second;
    return (a > b) - (a < b);
}

/* It reads neither, since a caller's team may have been released. */
static int by_address(const void *first, const void *second)
{
    return ((uintptr_t)first > (uintptr_t)second) - ((uintptr_t)first < (uintptr_t)second);
}

bool ami_team_has_failed(const am_t *am, uint64_t id)
{
    const am_team_t *team = ami_team_find(am, id);
    return team ? team->broken.status : ami_has_verdict(am, id & ~WAVES_OF_TEAM);
}

am_team_t *ami_team_find(const am_t *am, uint64_t id)
{
    struct collectives *all = am->collectives;
    if (id <= WAVES_ID)
        return id == WORLD_ID ? &all->world : &all->waves;
    am_team_t *const *node = tfind(&(uint64_t){id & ~WAVES_OF_TEAM}, &all->teams_by_id, by_id);
    return !node ? NULL : id & WAVES_OF_TEAM ? (*node)->waves : *node;
}

static void remove_team(struct collectives *all, am_team_t *team)
{
    tdelete(team, &all->teams_by_id, by_id);
    tdelete(team, &all->teams_by_address, by_address);
    destroy_team(team);
}

int ami_team_create(am_t *am, const char *call, uint64_t id, int *ranks, int count,
                    am_team_t **result)
{
    struct collectives *all = am->collectives;
    am_team_t *team = ranks && count > 0 && phases_allow_teams(am) ? calloc(1, sizeof *team) : NULL;
    if (!team) {
        free(ranks);
        return ami_fail(AM_ERR_NOMEM, "%s: rank %d ran out of memory", call, am->rank);
    }
    team->id = id;
    team->ranks = ranks;
    int index = 0;
    for (int i = 0; i < count; i++)
        index = ranks[i] == am->rank ? i : index;
    int status =
        tsearch(team, &all->teams_by_id, by_id) && tsearch(team, &all->teams_by_address, by_address)
            ? arrange(am, team, count, index)
            : ami_fail(AM_ERR_NOMEM, "%s: rank %d ran out of memory", call, am->rank);
    if (status < 0)
        remove_team(all, team);
    else
        *result = team;
    return status;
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
        entries[i].rank = rank_at(&parent->members, i);
        if (entries[i].colour == colour)
            entries[count++] = entries[i];
    }
    qsort(entries, (size_t)count, sizeof *entries, by_key);
    int *ranks = malloc((size_t)parent->members.count * sizeof *ranks);
    for (int i = 0; ranks && i < count; i++)
        ranks[i] = entries[i].rank;
    return ami_team_create(am, "am_team_split", team_id(entries[0].rank, entries[0].teams_made),
                           ranks, count, result);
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
    if (!tfind(team, &am->collectives->teams_by_address, by_address))
        return ami_fail(
            AM_ERR_ARG,
            "am_team_release: not a team from this am_t's am_team_split or am_team_shrink");
    if (!LIST_EMPTY(&team->running) || team->quiesces || team->agreeing)
        return ami_fail(AM_ERR_STATE, "am_team_release: a collective on the team has not finished");
    remove_team(am->collectives, team);
    ami_review_notes(am);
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
    return members ? rank_at(members, index) : AM_ERR_ARG;
}
