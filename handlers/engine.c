/* Runs the steps of collectives, and fails them when they can no longer finish. */
#include "handlers/collective.h"

#include "am/operation.h"
#include "am/outbox.h"
#include "am/peers.h"
#include "am/progress.h"
#include "transport/base/clock.h"

#include <stdio.h>
#include <stdlib.h>

#define SPARE_STEPS_MAX 256
#define UNSYNCHRONISED_MAX 64 /* bounds how far a root can run ahead of the others */
#define DEATH_GRACE_NS (300 * NS_PER_MS)
#define LEAVING_NS NS_PER_S
#define ARRIVAL_UNIT 64 /* pieces are multiples of this */

struct early_piece {
    struct early_piece *next;
    bool is_ready;
    struct collective_head head;
    struct piece piece;
    uint64_t data[];
};

static const char *const call_names[CALL_COUNT] = {"am_barrier",
                                                   "am_broadcast",
                                                   "am_reduce",
                                                   "am_allreduce",
                                                   "am_allgather",
                                                   "am_allgatherv",
                                                   "am_alltoall",
                                                   "am_alltoallv",
                                                   "am_team_split",
                                                   "am_mem_share",
                                                   "am_quiesce or am_finalize"};

static enum call call_of(uint64_t signature)
{
    return (enum call)((uint8_t)signature % CALL_COUNT);
}

static bool synchronises(const struct collective *collective)
{
    enum call call = call_of(collective->head.signature);
    return call != CALL_BROADCAST && call != CALL_REDUCE;
}

static void finish(am_t *am, struct collective *collective, int status)
{
    struct collective **at = &am->collectives->running;
    while (*at != collective)
        at = &(*at)->next;
    *at = collective->next;
    collective->finished = true;
    collective->failure.status = status;
    am->moves++;
    if (unlikely(status < 0)) {
        ami_set_error("%s: %s", call_names[call_of(collective->head.signature)], am_last_error());
        snprintf(collective->failure.text, ERROR_TEXT_MAX, "%s", am_last_error());
        am->phases_diverged = true;
    }
    if (unlikely(collective->queued)) { /* the caller's buffer must not be read any more */
        collective->queued->parcel->cancelled = true;
        collective->queued->context = NULL;
    }
    if (collective->counter) {
        am->events++;
        ami_counter_lower(am, collective->counter, status);
        ami_collective_free(am, collective);
    }
}

/* The error text says why. */
static void break_team(am_t *am, am_team_t *team, int status)
{
    if (!team->broken) {
        team->broken = status;
        team->why_broken = strdup(am_last_error());
    }
    am->phases_diverged = true;
    for (struct collective *collective = am->collectives->running, *next; collective;
         collective = next) {
        next = collective->next;
        if (collective->team == team)
            finish(am, collective, ami_fail_broken(team));
    }
}

int ami_team_abort(am_t *am, am_team_t *team, int status)
{
    char why[ERROR_TEXT_MAX];
    snprintf(why, sizeof why, "%s", am_last_error());
    struct collective_head head = {team->id, (uint64_t)-status};
    struct letter letter = {KIND_ABORT, 0, &head, sizeof head, why, strlen(why)};
    for (int i = 0; i < team->members.count && !team->broken; i++)
        if (i != team->members.index)
            ami_post(am, &am->peers[team->members.ranks[i]], &letter, POST_URGENT, NULL);
    break_team(am, team, ami_fail(status, "%s", why));
    return status;
}

void ami_abort_arrive(am_t *am, const struct piece *piece)
{
    const struct collective_head *head = piece->head;
    am_team_t *team = ami_team_find(am, head->team);
    int status =
        head->signature - 1 < (uint64_t)-AM_ERR_SYSTEM ? -(int)head->signature : AM_ERR_SYSTEM;
    if (team)
        break_team(am, team, ami_fail(status, "%.*s", (int)piece->size, piece->data));
}

/* Every member hears of a death by itself. Any other failure is this rank's to tell. */
static void fail(am_t *am, struct collective *collective, int status)
{
    if (status == AM_ERR_PEER && am->death_count)
        finish(am, collective, status);
    else
        ami_team_abort(am, collective->team, status);
}

static int fail_mismatch(const am_t *am, const struct collective *collective, int other,
                         uint64_t signature)
{
    enum call mine = call_of(collective->head.signature), theirs = call_of(signature);
    if (mine == theirs)
        return ami_fail(AM_ERR_STATE,
                        "ranks %d and %d passed different sizes, roots or operations to %s",
                        am->rank, other, call_names[mine]);
    return ami_fail(AM_ERR_STATE,
                    "rank %d called %s where rank %d called %s; all must call collectives in the "
                    "same order",
                    am->rank, call_names[mine], other, call_names[theirs]);
}

static void advance(am_t *am, struct collective *collective);

static void send_left(am_t *am, struct operation *operation, int status)
{
    struct collective *collective = operation->context;
    if (!collective)
        return;
    collective->queued = NULL;
    collective->sending = SEND_DONE;
    if (status < 0)
        fail(am, collective, status);
    else
        advance(am, collective);
}

/* A small message is copied if it must wait, so that the step can overwrite its source. */
static int send(am_t *am, struct collective *collective, const struct step *step)
{
    struct letter letter = {KIND_COLLECTIVE,         collective->number, &collective->head,
                            sizeof collective->head, step->send,         step->send_size};
    struct peer *peer = &am->peers[step->to];
    collective->sending = SEND_DONE;
    if (likely(post_at_once(am, peer, &letter)))
        return AM_OK;
    struct operation *operation = ami_operation_create(am, step->to);
    if (!operation)
        return AM_ERR_NOMEM;
    int status = ami_post(am, peer, &letter,
                          step->send_size > am->settings.eager_size ? POST_BORROW : 0, operation);
    if (status != POST_QUEUED) {
        ami_operation_discard(am, operation);
        return status;
    }
    operation->finish = send_left;
    operation->context = collective;
    ami_operation_start(am, operation);
    collective->queued = operation;
    collective->sending = SEND_QUEUED;
    return AM_OK;
}

static void combine(const struct collective *collective, const struct step *step, size_t offset,
                    const char *arrived, size_t size)
{
    const struct reduction *reduction = &collective->reduction;
    const char *own = step->with + offset;
    reduction->combine(step->into + offset, step->arrival_first ? arrived : own,
                       step->arrival_first ? own : arrived, size / reduction->element_size,
                       reduction->user);
}

static int absorb(am_t *am, struct collective *collective, const struct piece *piece)
{
    const struct step *step = &collective->steps[collective->at];
    if (unlikely(piece->total != step->receive_size))
        return fail_mismatch(am, collective, piece->source, collective->head.signature);
    collective->receiving = !piece_is_last(piece);
    if (!step->with || !piece->size) {
        copy_bytes(step->into + piece->offset, piece->data, piece->size);
    } else if (piece->size == piece->total ||
               ARRIVAL_UNIT % collective->reduction.element_size == 0) {
        combine(collective, step, piece->offset, piece->data, piece->size);
    } else { /* pieces split its elements */
        if (!collective->staging && !(collective->staging = malloc(piece->total)))
            return ami_fail_errno("staging a reduction");
        memcpy(collective->staging + piece->offset, piece->data, piece->size);
        if (!collective->receiving) {
            combine(collective, step, 0, collective->staging, piece->total);
            free(collective->staging);
            collective->staging = NULL;
        }
    }
    return AM_OK;
}

static bool is_for(const struct collective *collective, const struct piece *piece)
{
    return piece->id == collective->number &&
           ((const struct collective_head *)piece->head)->team == collective->head.team;
}

/* Returns 1 if the current step used the piece, 0 if it is for a later one, or a failure. */
static int offer(am_t *am, struct collective *collective, const struct piece *piece, bool is_ready)
{
    uint64_t signature = ((const struct collective_head *)piece->head)->signature;
    if (unlikely(signature != collective->head.signature))
        return fail_mismatch(am, collective, piece->source, signature);
    const struct step *step = &collective->steps[collective->at];
    int status;
    if (is_ready && collective->sending == SEND_AWAITS_READY && step->to == piece->source)
        status = send(am, collective, step);
    else if (!is_ready && collective->receiving && step->from == piece->source)
        status = absorb(am, collective, piece);
    else
        return 0;
    return status < 0 ? status : 1;
}

static int offer_early_pieces(am_t *am, struct collective *collective)
{
    struct collectives *all = am->collectives;
    for (struct early_piece **at = &all->early; *at;) {
        struct early_piece *early = *at;
        int used = is_for(collective, &early->piece)
                       ? offer(am, collective, &early->piece, early->is_ready)
                       : 0;
        if (used < 0)
            return used;
        if (!used) {
            at = &early->next;
            continue;
        }
        *at = early->next;
        if (!*at)
            all->early_end = at;
        free(early);
    }
    return AM_OK;
}

static int enter_step(am_t *am, struct collective *collective, const struct step *step)
{
    int status = AM_OK;
    collective->entered = true;
    collective->receiving = step->from != NOBODY;
    collective->sending = step->to == NOBODY ? SEND_DONE : SEND_AWAITS_READY;
    if (step->to == NOBODY && step->from == NOBODY) {
        memcpy(step->into, step->send, step->send_size);
        return AM_OK;
    }
    if (unlikely(step->from != NOBODY && step->receive_size > am->settings.eager_size))
        status = ami_post(am, &am->peers[step->from],
                          &(struct letter){KIND_READY, collective->number, &collective->head,
                                           sizeof collective->head, NULL, 0},
                          POST_URGENT, NULL);
    if (status >= 0 && step->to != NOBODY && step->send_size <= am->settings.eager_size)
        status = send(am, collective, step);
    return status >= 0 && am->collectives->early ? offer_early_pieces(am, collective) : status;
}

static void advance(am_t *am, struct collective *collective)
{
    for (; collective->at < collective->step_count; collective->at++) {
        int status = collective->entered
                         ? AM_OK
                         : enter_step(am, collective, &collective->steps[collective->at]);
        if (unlikely(status < 0)) {
            fail(am, collective, status);
            return;
        }
        if (collective->receiving || collective->sending != SEND_DONE)
            return;
        collective->entered = false;
    }
    finish(am, collective, AM_OK);
}

static void keep_early(am_t *am, const struct piece *piece, bool is_ready)
{
    const struct collective_head *head = piece->head;
    am_team_t *team = ami_team_find(am, head->team);
    if (team && team->broken)
        return;
    struct early_piece *early = malloc(sizeof *early + piece->size);
    if (!early) {
        if (team)
            ami_team_abort(am, team, ami_fail_errno("keeping a collective's early message"));
        return;
    }
    *early = (struct early_piece){NULL, is_ready, *head, *piece};
    early->piece.head = &early->head;
    early->piece.data = memcpy(early->data, piece->data, piece->size);
    *am->collectives->early_end = early;
    am->collectives->early_end = &early->next;
}

static void arrive(am_t *am, const struct piece *piece, bool is_ready)
{
    struct collective *collective = am->collectives->running;
    while (collective && !is_for(collective, piece))
        collective = collective->next;
    int used = collective ? offer(am, collective, piece, is_ready) : 0;
    if (used > 0)
        advance(am, collective);
    else if (used < 0)
        fail(am, collective, used);
    else
        keep_early(am, piece, is_ready);
}

void ami_collective_arrive(am_t *am, const struct piece *piece)
{
    arrive(am, piece, false);
}

void ami_ready_arrive(am_t *am, const struct piece *piece)
{
    arrive(am, piece, true);
}

static const struct peer *dead_member(const am_t *am, const am_team_t *team, uint64_t died_by_ns)
{
    for (int i = 0; i < team->members.count; i++) {
        const struct peer *peer = &am->peers[team->members.ranks[i]];
        if (state_of(peer) == PEER_DEAD && peer->gone_at_ns <= died_by_ns)
            return peer;
    }
    return NULL;
}

static bool is_absent(const struct peer *peer)
{
    return is_gone(peer) || peer->said_goodbye;
}

/* A member may have done its whole part before it died, so the others get a moment to finish. */
void ami_collectives_tick(am_t *am)
{
    for (struct collective *collective = am->collectives->running;
         collective && am->gone_count && !am->losses;) {
        const struct step *step = &collective->steps[collective->at];
        int missing = NOBODY;
        if (collective->receiving && is_absent(&am->peers[step->from]))
            missing = step->from;
        else if (collective->sending == SEND_AWAITS_READY && is_absent(&am->peers[step->to]))
            missing = step->to;
        const struct peer *dead =
            dead_member(am, collective->team,
                        missing != NOBODY ? UINT64_MAX : coarse_now_ns() - DEATH_GRACE_NS);
        if (dead)
            finish(am, collective, ami_fail_gone(am, dead));
        else if (missing != NOBODY)
            ami_team_abort(am, collective->team, ami_fail_gone(am, &am->peers[missing]));
        collective = dead || missing != NOBODY ? am->collectives->running : collective->next;
    }
}

void ami_steps_grow(struct collective *collective)
{
    size_t capacity = collective->step_capacity ? 2 * collective->step_capacity : 16;
    struct step *steps = realloc(collective->steps, capacity * sizeof *steps);
    collective->short_of_memory |= !steps;
    if (steps) {
        collective->steps = steps;
        collective->step_capacity = capacity;
    }
}

char *ami_scratch(struct collective *collective, size_t size)
{
    collective->scratch = malloc(size ? size : 1);
    collective->short_of_memory |= !collective->scratch;
    return collective->scratch;
}

int ami_collective_create(am_t *am, am_team_t *team, enum call call, uint64_t parameters,
                          bool waits, struct collective **result)
{
    struct collectives *all = am->collectives;
    if (unlikely(waits && in_handler(am)))
        return ami_refusal(am, call_names[call]);
    if (unlikely(team->am != am))
        return ami_fail(AM_ERR_ARG, "%s: the team belongs to another am_t", call_names[call]);
    const struct peer *dead = am->death_count ? dead_member(am, team, UINT64_MAX) : NULL;
    if (unlikely(dead || team->broken)) {
        int status = dead ? ami_fail_gone(am, dead) : ami_fail_broken(team);
        return ami_fail(status < 0 ? status : AM_ERR_STATE, "%s: %s", call_names[call],
                        am_last_error());
    }
    struct collective *collective = all->spare ? all->spare : calloc(1, sizeof *collective);
    if (!collective) {
        ami_team_abort(am, team, ami_fail_errno(call_names[call]));
        return AM_ERR_NOMEM;
    }
    all->spare = NULL;
    collective->team = team;
    collective->head = (struct collective_head){team->id, parameters << 8 | call};
    collective->step_count = collective->at = 0;
    collective->short_of_memory = collective->entered = collective->finished = false;
    collective->queued = NULL;
    collective->counter = NULL;
    *result = collective;
    return AM_OK;
}

static void destroy(struct collective *collective)
{
    free(collective->scratch);
    free(collective->staging);
    free(collective->steps);
    free(collective);
}

void ami_collective_free(am_t *am, struct collective *collective)
{
    if (am->collectives->spare || collective->step_capacity > SPARE_STEPS_MAX ||
        collective->scratch || collective->staging)
        destroy(collective);
    else
        am->collectives->spare = collective;
}

void ami_collective_start(am_t *am, struct collective *collective)
{
    am_team_t *team = collective->team;
    team->unsynchronised = synchronises(collective) ? 0 : team->unsynchronised + 1;
    if (team->unsynchronised == UNSYNCHRONISED_MAX) {
        team->unsynchronised = 0;
        ami_add_barrier(collective);
    }
    collective->number = team->started++;
    collective->next = am->collectives->running;
    am->collectives->running = collective;
    if (unlikely(collective->short_of_memory))
        fail(am, collective, ami_fail(AM_ERR_NOMEM, "rank %d ran out of memory", am->rank));
    else
        advance(am, collective);
}

void ami_phase_begin(am_t *am)
{
    am->synchronising++;
}

void ami_phase_end(am_t *am, const am_team_t *team)
{
    am->synchronising--;
    if (team == &am->collectives->world)
        am->phase++;
    else
        for (int i = 0; i < team->members.count; i++)
            am->peers[team->members.ranks[i]].team_phase++;
    if (am->fast_peers) /* the next message to each peer must tell of the new phase */
        ami_close_fast_paths(am);
}

/* Members still wait for this rank's last packets, which some networks move only during its calls.
 */
void ami_wait_for_network(am_t *am, struct wait *wait)
{
    struct transport *network = am->network;
    if (!network->ops->sending ||
        (network->passive && (size_t)am->size <= am->settings.connect_limit))
        return;
    for (uint64_t end = coarse_now_ns() + LEAVING_NS;
         network->ops->sending(network) && coarse_now_ns() < end;)
        ami_wait_step(am, wait);
}

int ami_collective_run(am_t *am, struct collective *collective, am_counter_t *counter)
{
    collective->counter = counter;
    if (counter) {
        ami_counter_raise(am, counter);
        ami_collective_start(am, collective);
        return AM_OK;
    }
    bool ends_phase = synchronises(collective);
    struct wait wait = {0};
    if (ends_phase)
        ami_phase_begin(am);
    ami_collective_start(am, collective);
    // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): finish frees only a collective with a counter
    while (!collective->finished)
        ami_wait_step(am, &wait);
    if (am->network)
        ami_wait_for_network(am, &wait);
    ami_wait_end(am, &wait);
    if (ends_phase)
        ami_phase_end(am, collective->team);
    int status = likely(collective->failure.status == AM_OK)
                     ? AM_OK
                     : ami_claim_failure(&collective->failure);
    ami_collective_free(am, collective);
    return status;
}

void ami_engine_destroy(am_t *am)
{
    struct collectives *all = am->collectives;
    if (all->quiescence.wave && all->quiescence.wave->finished)
        destroy(all->quiescence.wave);
    for (struct collective *collective = all->running, *next; collective; collective = next) {
        next = collective->next;
        destroy(collective);
    }
    if (all->spare)
        destroy(all->spare);
    for (struct early_piece *early = all->early, *next; early; early = next) {
        next = early->next;
        free(early);
    }
}
