/* Teams, and how their members are spread over hosts. */
#ifndef HANDLERS_COLL_TEAM_H
#define HANDLERS_COLL_TEAM_H

#include "am/call.h"
#include "am/peer/peers.h"

#define NOBODY (-1)
#define UNSYNCHRONISED_MAX 64 /* bounds how far a root can run ahead of the others */
#define CALLERS_KEPT (2 * UNSYNCHRONISED_MAX)

enum call {
    CALL_AGREE, /* its phase is longer than its collective */
    CALL_BARRIER,
    CALL_QUIESCE,
    CALL_TEAM_QUIESCE,
    CALL_TEAM_SPLIT,
    CALL_MEM_SHARE,
    CALL_ALLTOALLV,
    CALL_ALLGATHERV,
    CALL_ALLTOALL,
    CALL_ALLGATHER,
    CALL_ALLREDUCE,
    CALL_EXSCAN, /* from here on, a member may finish before others have called */
    CALL_REDUCE, /* from here on, there is a root */
    CALL_GATHER,
    CALL_SCATTER,
    CALL_BROADCAST,
    CALL_COUNT
};

#define TYPE_COUNT (AM_UINT16 + 1)
#define OP_DEFINED (AM_XOR + 1) /* ranks may number their own operations differently */

/* A call and its arguments. All but waits must be the same on every member. */
union signature {
    struct {
        uint64_t waits : 1, call : 4, type : 4, op : 3, root : 20, size : 32;
    };
    uint64_t bits;
};

/* Who made which call as the team's number-th. */
struct caller {
    union signature signature;
    uint32_t number;
    int rank;
};

/* Members that take part in one stage of an algorithm. */
struct subgroup {
    const int *ranks;  /* by position. NULL: each position is that rank */
    const int *starts; /* see start_of */
    int first;
    int count;
    int index;    /* of this rank, or NOBODY */
    int per_host; /* divides count: so many in a row share a host */
};

/* Data goes to the first of each local group, among those in the global one, and back. */
struct hierarchy {
    struct subgroup local, global;
};

struct am_team {
    uint64_t id; /* first: see by_id */
    am_t *am;
    uint32_t started; /* collectives */
    unsigned unsynchronised;
    uint64_t phase_tag; /* of the next phase to end */

    struct subgroup members;   /* in team order; the other groups are in host order */
    bool is_in_host_order;     /* so that the two orders are one */
    struct hierarchy whole;    /* for data that travels whole */
    struct hierarchy in_parts; /* for data that is split */
    /* What the groups point to. The job's own teams keep no table that can be done without. */
    int *ranks, *by_host, *positions, *host_starts;
    LIST_HEAD(, collective) running;
    am_team_t *waves; /* the same ranks, for the rounds of quiescence after the first; or NULL */
    bool quiesces;    /* in am_team_quiesce */

    uint64_t agreements, agreement_tag; /* finished ones, and the base of their phases' tags */
    const struct agreement *agreeing;   /* the call in progress, or NULL */
    LIST_ENTRY(am_team) in_agreeing;

    struct failure broken;   /* once its collectives can no longer match */
    uint64_t member_lost_ns; /* when it heard that one member cannot reach another, or 0 */
    size_t deaths_seen;      /* of the job's deaths, so many are known to be of no member */
    struct caller callers[CALLERS_KEPT]; /* the first heard of, for the latest numbers */
};

static inline int fail_foreign_team(const char *call)
{
    return ami_fail(AM_ERR_ARG, "%s: the team belongs to another am_t", call);
}

/* Whether ami_team_status is sure to return AM_OK. */
static inline bool is_known_healthy(const am_t *am, const am_team_t *team)
{
    return team->deaths_seen == am->liveness.death_count && !team->broken.status;
}

/* index may be up to one turn out of range. */
static inline int wrap(const struct subgroup *group, int index)
{
    return index < 0 ? index + group->count : index < group->count ? index : index - group->count;
}

/* A participant stands for the positions from its own start to the next one's. */
static inline int start_of(const struct subgroup *group, int index)
{
    return group->starts ? group->starts[index] : group->first + index;
}

static inline int rank_at(const struct subgroup *group, int index)
{
    int position = start_of(group, wrap(group, index));
    return group->ranks ? group->ranks[position] : position;
}

/* The rank gives no other team this number. */
static inline uint64_t team_id(int rank, uint32_t number)
{
    return (uint64_t)(rank + 1) << 32 | number;
}

/* Takes over ranks, which is from malloc or NULL. */
int ami_team_create(am_t *am, const char *call, uint64_t id, int *ranks, int count,
                    am_team_t **team);
/* A member's place in host order. */
int ami_position_of(const am_team_t *team, int member);
int ami_collectives_create(am_t *am);
void ami_collectives_destroy(am_t *am);
/* Makes waves, which is zeroed, the team's. Unless that is the world, it frees it. */
void ami_team_add_waves(am_team_t *team, am_team_t *waves);
/* The rank's index among the members, or NOBODY. It searches them all. */
int ami_team_index(const am_team_t *team, int rank);
am_team_t *ami_team_find(const am_t *am, uint64_t id);
/* Also if it was then shrunk and released. */
bool ami_team_has_failed(const am_t *am, uint64_t id);

#endif
