/* A collective from its call to its end, whether it waits or has a counter. */
#include "handlers/coll/patterns.h"

#include "am/mem/memory.h"

#include "am/msg/post.h"
#include "am/progress/direct.h"
#include "base/clock.h"

#include <stdlib.h>

#define SPARE_STEPS_MAX 256
#define SPARE_SCRATCH_MAX ((size_t)64 << 10)
#define LEAVING_NS NS_PER_S

const char *const ami_call_names[CALL_COUNT] = {[CALL_BARRIER] = "am_barrier",
                                                [CALL_QUIESCE] = "am_quiesce or am_finalize",
                                                [CALL_TEAM_SPLIT] = "am_team_split",
                                                [CALL_MEM_SHARE] = "am_mem_share",
                                                [CALL_ALLTOALLV] = "am_alltoallv",
                                                [CALL_ALLGATHERV] = "am_allgatherv",
                                                [CALL_ALLTOALL] = "am_alltoall",
                                                [CALL_ALLGATHER] = "am_allgather",
                                                [CALL_ALLREDUCE] = "am_allreduce",
                                                [CALL_REDUCE] = "am_reduce",
                                                [CALL_EXSCAN] = "am_exscan",
                                                [CALL_GATHER] = "am_gather",
                                                [CALL_SCATTER] = "am_scatter",
                                                [CALL_BROADCAST] = "am_broadcast",
                                                [CALL_AGREE] = "am_team_agree or am_team_shrink",
                                                [CALL_TEAM_QUIESCE] = "am_team_quiesce"};

/* No member finishes such a call before all have made it. */
static bool synchronises(const struct collective *collective)
{
    return collective->head.signature.call < CALL_EXSCAN;
}

static bool ends_phase(const struct collective *collective)
{
    return synchronises(collective) && collective->head.signature.call != CALL_AGREE;
}

int ami_collective_create(am_t *am, am_team_t *team, union signature signature,
                          struct collective **result)
{
    struct collectives *all = am->collectives;
    const char *name = ami_call_names[signature.call];
    if (unlikely(signature.waits && in_handler(am)))
        return ami_refusal(am, true, name);
    if (unlikely(team->am != am))
        return fail_foreign_team(name);
    int status = likely(is_known_healthy(am, team)) ? AM_OK : ami_team_status(am, team);
    if (unlikely(status < 0))
        return ami_fail(status, "%s: %s", name, am_last_error());
    if (unlikely(!all->spare) && !(all->spare = calloc(1, sizeof *all->spare))) {
        status = ami_team_abort(am, team, ami_fail_short(am));
        return ami_fail(status, "%s: %s", name, am_last_error());
    }
    status = note_caller(team, (struct caller){signature, ++team->started, am->rank});
    if (unlikely(status < 0))
        ami_team_abort(am, team, status);
    struct collective *collective = *result = all->spare;
    all->spare = NULL;
    collective->team = team;
    collective->number = team->started;
    collective->head = (struct collective_head){team->id, signature};
    collective->step_count = collective->fence = collective->begun = collective->retired = 0;
    collective->stalled_at = SIZE_MAX;
    collective->counter = NULL;
    collective->just_read = NULL;
    collective->halted = status < 0;
    if (unlikely(am->observer)) {
        collective->observed =
            (struct observed_collective){.call = name,
                                         .team = team->id,
                                         .number = collective->number - 1,
                                         .members = team->members.count,
                                         .synchronises = synchronises(collective),
                                         .of_world = team == &am->collectives->world};
        ami_observe_collective_start(am, &collective->observed);
    }
    return AM_OK;
}

void *ami_scratch(struct collective *collective, size_t size)
{
    if (size >= collective->scratch_size) {
        free(collective->scratch);
        collective->scratch = malloc(collective->scratch_size = size + 1);
        collective->short_of_memory |= !collective->scratch;
    }
    return collective->scratch;
}

bool ami_collectives_use(const am_t *am, struct span memory)
{
    const struct collective *running;
    TAILQ_FOREACH (running, &am->collectives->running, siblings) {
        for (size_t i = running->retired; i < running->step_count; i++) {
            const struct step *step = &running->steps[i];
            if ((step->from && overlaps(memory, step->from, step->size)) ||
                (step->into && overlaps(memory, step->into, step->size)))
                return true;
        }
    }
    return false;
}

void ami_collective_destroy(struct collective *collective)
{
    if (collective) {
        free(collective->scratch);
        free(collective->steps);
    }
    free(collective);
}

static inline void recycle(struct collectives *all, struct collective *collective)
{
    all->finished++;
    if (all->spare || collective->step_capacity > SPARE_STEPS_MAX ||
        collective->scratch_size > SPARE_SCRATCH_MAX || collective->short_of_memory)
        ami_collective_destroy(collective);
    else
        all->spare = collective;
}

void ami_collective_start(am_t *am, struct collective *collective, struct failure *outcome)
{
    am_team_t *team = collective->team;
    collective->outcome = outcome;
    if (outcome)
        outcome->status = RUNNING;
    TAILQ_INSERT_TAIL(&am->collectives->running, collective, siblings);
    LIST_INSERT_HEAD(&team->running, collective, in_team);

    if (unlikely(collective->halted))
        tick_soon(am);
    else if (unlikely(collective->short_of_memory))
        ami_team_abort(am, team, ami_fail_short(am));
    else
        ami_advance(am, collective);
}

void ami_collective_finish(am_t *am, struct collective *collective, int status)
{
    struct collectives *all = am->collectives;
    TAILQ_REMOVE(&all->running, collective, siblings);
    LIST_REMOVE(collective, in_team);
    note_progress(am);
    if (unlikely(am->observer))
        ami_observe_collective_finish(am, &collective->observed);
    if (unlikely(status < 0))
        ami_set_error("%s: %s", ami_call_names[collective->head.signature.call], am_last_error());
    if (likely(collective->outcome && status == AM_OK)) {
        collective->outcome->status = AM_OK;
    } else if (collective->outcome) {
        ami_keep_failure(collective->outcome, status);
    } else {
        /* Some other member waited, or after a failure may have, so it counts a phase. */
        if ((collective->head.signature.waits || status < 0) && synchronises(collective))
            ami_end_phase(am, collective->team, status);
        count_events(am, 1);
        ami_counter_lower(am, collective->counter, status);
    }
    recycle(all, collective);
}

void ami_end_phase(am_t *am, am_team_t *team, int status)
{
    phase_end(am, team->ranks, team->members.count, status < 0 ? PHASE_FAILED : team->phase_tag++);
}

/* Members wait for this rank's last packets, which some networks move only during its calls. */
static void wait_for_network(am_t *am, struct wait *wait)
{
    struct transport *network = network_of(am);
    if (network->caps.flags & LINK_PASSIVE_RMA && (size_t)am->size <= am->settings.connect_limit)
        return;
    wait->open_ended = false;
    for (uint64_t end = coarse_now_ns() + LEAVING_NS;
         network->ops.sending(network) && coarse_now_ns() < end;)
        ami_wait_step(am, wait);
}

int ami_await(am_t *am, am_team_t *team, struct failure *outcome)
{
    struct wait wait = am->collectives->fresh_wait;
    struct phase_wait phase;
    if (team)
        phase_begin_waiting(am, &phase, team->phase_tag);
    do
        ami_wait_step(am, &wait);
    while (outcome->status == RUNNING);
    if (network_of(am))
        wait_for_network(am, &wait);
    ami_wait_end(am, &wait);
    if (team) {
        phase_stop_waiting(am, &phase);
        ami_end_phase(am, team, outcome->status);
    }
    return likely(outcome->status == AM_OK) ? AM_OK : ami_claim_failure(outcome);
}

__attribute__((noinline)) static int run_steps(am_t *am, struct collective *collective,
                                               am_counter_t *counter)
{
    if (counter) {
        collective->counter = counter;
        ami_counter_raise(am, counter);
        ami_collective_start(am, collective, NULL);
        return AM_OK;
    }
    am_team_t *team = ends_phase(collective) ? collective->team : NULL;
    struct failure outcome;
    ami_collective_start(am, collective, &outcome);
    return ami_await(am, team, &outcome);
}

int ami_collective_run(am_t *am, struct collective *collective, am_counter_t *counter)
{
    am_team_t *team = collective->team;
    team->unsynchronised = synchronises(collective) ? 0 : team->unsynchronised + 1;
    if (unlikely(team->unsynchronised == UNSYNCHRONISED_MAX)) {
        team->unsynchronised = 0;
        ami_add_barrier(collective);
    }
    if (counter || collective->step_count || !TAILQ_EMPTY(&am->collectives->running) ||
        collective->halted || collective->short_of_memory || am->observer ||
        !skip_poll(am, collective->just_read))
        return run_steps(am, collective, counter);
    if (ends_phase(collective))
        ami_end_phase(am, team, AM_OK);
    recycle(am->collectives, collective);
    return AM_OK;
}
