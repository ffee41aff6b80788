/* A collective is a list of steps, each of which sends, receives or both. Packets drive it. */
#ifndef HANDLERS_COLLECTIVE_H
#define HANDLERS_COLLECTIVE_H

#include "am/progress.h"

#define NOBODY (-1)

enum call {
    CALL_BARRIER,
    CALL_BROADCAST,
    CALL_REDUCE,
    CALL_ALLREDUCE,
    CALL_ALLGATHER,
    CALL_ALLGATHERV,
    CALL_ALLTOALL,
    CALL_ALLTOALLV,
    CALL_TEAM_SPLIT,
    CALL_MEM_SHARE,
    CALL_QUIESCE,
    CALL_COUNT
};

/* The packet's id is the collective's number in its team. */
struct collective_head {
    uint64_t team;
    uint64_t signature; /* the call in its lowest byte, and a hash of what must be equal above */
};

/* Ranks of the job that take part in one stage of an algorithm. */
struct circle {
    const int *ranks;
    int count;
    int index; /* of this rank, or NOBODY */
};

struct am_team {
    am_t *am;
    uint64_t id;
    uint64_t started; /* collectives */
    unsigned unsynchronised;
    int broken; /* a status, once its collectives can no longer match */
    char *why_broken;

    struct circle members;    /* in team order */
    struct circle by_host;    /* the same ranks, with each host's together */
    struct circle neighbours; /* this host's part of by_host */
    struct circle leaders;    /* the first of each host */
    const int *host_starts;   /* in by_host, for each host, and then its count */
    const int *positions;     /* in by_host, for each member */
    int *storage;
    am_team_t *next;
};

struct reduction {
    am_combine_t *combine;
    size_t element_size;
    void *user;
};

/* With neither to nor from, a local copy of send to into. */
struct step {
    int to, from;
    const char *send;
    size_t send_size;
    char *into;
    size_t receive_size;
    const char *with; /* if set, into gets this combined with what arrives */
    bool arrival_first;
};

struct collective {
    am_team_t *team;
    uint64_t number;
    struct collective_head head;
    struct reduction reduction;
    char *scratch, *staging;
    struct step *steps;
    size_t step_count, step_capacity, at;
    bool short_of_memory;

    enum { SEND_DONE, SEND_AWAITS_READY, SEND_QUEUED } sending;
    bool receiving, entered;
    struct operation *queued;

    bool finished;
    struct failure failure;
    am_counter_t *counter;
    struct collective *next;
};

struct collectives {
    am_team_t world;
    am_team_t waves; /* the same ranks, for the rounds of quiescence after the first */
    uint32_t teams_made;
    struct collective *running, *spare;
    struct early_piece *early, **early_end;
    struct reduction *defined;
    size_t defined_count;

    struct quiescence {
        bool active, quiesced;
        uint64_t mine[3], sums[3], previous[3];
        struct collective *wave;
        am_counter_t *work, *done;
        struct failure failure;
    } quiescence;
};

/* engine.c */
/* Fails if the call cannot be made now. */
int ami_collective_create(am_t *am, am_team_t *team, enum call call, uint64_t parameters,
                          bool waits, struct collective **collective);
/* Takes its place in the team's order. The caller looks at finished, and then frees it. */
void ami_collective_start(am_t *am, struct collective *collective);
/* Starts it, then waits for it or hands it to the counter. Frees it in the end. */
int ami_collective_run(am_t *am, struct collective *collective, am_counter_t *counter);
void ami_collective_free(am_t *am, struct collective *collective);
void ami_steps_grow(struct collective *collective);
/* Around a wait after which the team's members are known to have all arrived. */
void ami_phase_begin(am_t *am);
void ami_phase_end(am_t *am, const am_team_t *team);
void ami_wait_for_network(am_t *am, struct wait *wait);
/* Tells the members that no more collectives can match. Returns status. */
int ami_team_abort(am_t *am, am_team_t *team, int status);
void ami_collectives_tick(am_t *am);
void ami_collective_arrive(am_t *am, const struct piece *piece);
void ami_ready_arrive(am_t *am, const struct piece *piece);
void ami_abort_arrive(am_t *am, const struct piece *piece);
void ami_engine_destroy(am_t *am);

static inline void add_step(struct collective *collective, struct step step)
{
    if (unlikely(collective->step_count == collective->step_capacity))
        ami_steps_grow(collective);
    if (likely(!collective->short_of_memory))
        collective->steps[collective->step_count++] = step;
}

static inline void add_send(struct collective *collective, int to, const void *data, size_t size)
{
    add_step(collective, (struct step){to, NOBODY, .send = data, .send_size = size});
}

static inline void add_receive(struct collective *collective, int from, void *into, size_t size)
{
    add_step(collective, (struct step){NOBODY, from, .into = into, .receive_size = size});
}

static inline void add_copy(struct collective *collective, void *to, const void *from, size_t size)
{
    if (to != from && size)
        add_step(collective, (struct step){NOBODY, NOBODY, from, size, to, size, NULL, false});
}

/* Freed with the collective. On failure the collective fails when it is run. */
char *ami_scratch(struct collective *collective, size_t size);

/* patterns.c: the steps of well-known algorithms, among the ranks of a circle. */
/* Part i of a buffer. Parts are back to back, split evenly in units unless offsets is given. */
struct parts {
    const size_t *offsets;
    size_t units, unit_size, count;
};
size_t ami_part_offset(const struct parts *parts, int index);
void ami_add_tree_broadcast(struct collective *collective, const struct circle *circle, int root,
                            char *data, size_t size);
/* Returns where this rank's partial result then is: own, or out. */
const char *ami_add_tree_reduce(struct collective *collective, const struct circle *circle,
                                int root, const char *own, char *out, size_t size);
/* To the first rank. offsets has an entry for each rank, and one for the end. */
void ami_add_tree_gather(struct collective *collective, const struct circle *circle, char *data,
                         const size_t *offsets);
/* For at most the eager size. */
void ami_add_doubling_allreduce(struct collective *collective, const struct circle *circle,
                                const char *own, char *out, size_t size);
void ami_add_dissemination(struct collective *collective, const struct circle *circle, char *data,
                           const struct parts *parts);
void ami_add_ring_reduce_scatter(struct collective *collective, const struct circle *circle,
                                 const char *in, char *out, const struct parts *parts);
void ami_add_ring_allgather(struct collective *collective, const struct circle *circle, char *data,
                            const struct parts *parts);
void ami_add_barrier(struct collective *collective);

static inline bool is_flat(const am_team_t *team)
{
    return !team->am->settings.leaders || team->leaders.count == 1 ||
           team->leaders.count == team->members.count;
}

static inline bool suits_ring(const am_team_t *team, size_t size)
{
    int count = team->members.count;
    return count > 1 && size > team->am->settings.eager_size &&
           size / (size_t)count >= team->am->settings.split_size;
}

/* index may be up to one turn out of range. */
static inline int rank_at(const struct circle *circle, int index)
{
    int count = circle->count;
    return circle->ranks[index < 0 ? index + count : index < count ? index : index - count];
}

static inline am_team_t *team_or_world(const am_t *am, am_team_t *team)
{
    return team ? team : &am->collectives->world;
}

static inline int ami_fail_broken(const am_team_t *team)
{
    return ami_fail(team->broken, "%s",
                    team->why_broken ? team->why_broken : "an earlier one failed");
}

/* reduce.c */
void ami_add_allreduce(struct collective *collective, const void *in, void *out, size_t count);

/* gather.c: with sizes NULL, every member brings size bytes. */
int ami_allgather(am_t *am, am_team_t *team, enum call call, const void *in, void *out, size_t size,
                  const size_t *sizes, am_counter_t *done);

/* operators.c */
int ami_find_reduction(const am_t *am, const char *call, am_type_t type, am_op_t op,
                       struct reduction *reduction);

/* team.c */
int ami_collectives_create(am_t *am);
void ami_collectives_destroy(am_t *am);
am_team_t *ami_team_find(const am_t *am, uint64_t id);

/* quiesce.c. quiesced tells whether the job is quiet, even if this rank has an error to report. */
int ami_quiesce(am_t *am, bool *quiesced);
void ami_quiesce_advance(am_t *am);

#endif
