/*
 * Runs the steps of collectives. A small message leaves at once, and is kept if it comes early. A
 * large one leaves when its receiver says that it is ready. Whichever of a packet and its step
 * comes first waits for the other in a hash table.
 */
#include "handlers/collective.h"

#include "am/operation.h"
#include "am/outbox.h"

#include <stdlib.h>

#define BUCKETS_MIN 256

static struct match match_of(const struct piece *piece, enum kind kind)
{
    const struct collective_head *head = piece->head;
    return (struct match){NULL, head->team, piece->id, piece->source, kind};
}

static struct bucket *bucket_of(const am_t *am, const struct match *key)
{
    uint64_t hash = (key->id + ((uint64_t)key->rank << 12)) * UINT64_C(0x9e3779b97f4a7c15);
    return &am->collectives->buckets[hash >> 40 & am->collectives->bucket_mask];
}

/* The link to the oldest entry that is like key, or the one at the chain's end. */
static struct match **find(struct match **at, const struct match *key)
{
    while (*at && ((*at)->id != key->id || (*at)->rank != key->rank || (*at)->team != key->team ||
                   (*at)->kind != key->kind))
        at = &(*at)->next;
    return at;
}

static void append(struct match **at, struct match *entry)
{
    while (*at)
        at = &(*at)->next;
    entry->next = NULL;
    *at = entry;
}

static void unpost(am_t *am, struct step *step)
{
    struct match **at = &bucket_of(am, &step->match)->posted;
    while (*at != &step->match)
        at = &(*at)->next;
    *at = step->match.next;
    step->state = STEP_DONE;
}

struct step *ami_find_posted(am_t *am, const struct piece *piece, enum kind kind)
{
    struct match key = match_of(piece, kind);
    return (struct step *)*find(&bucket_of(am, &key)->posted, &key);
}

static void send_left(am_t *am, struct operation *operation, int status)
{
    struct step *step = operation->context;
    if (!step)
        return;
    step->state = STEP_DONE;
    if (status < 0)
        ami_collective_fail(am, step->collective, status);
    else
        ami_advance(am, step->collective);
}

static int send(am_t *am, struct step *step)
{
    const struct collective_head *head = &step->collective->head;
    struct letter letter = {KIND_COLLECTIVE, step->match.id, head,
                            sizeof *head,    step->from,     step->size};
    struct peer *peer = &am->peers[step->match.rank];
    observe_transfer(am, peer, RECORD_PART, step->size);
    if (unlikely(!post_at_once(am, peer, &letter))) {
        struct operation *operation = ami_operation_create(am, step->match.rank);
        if (!operation)
            return AM_ERR_NOMEM;
        int status = ami_post(am, peer, &letter, POST_BORROW, operation);
        if (status == POST_QUEUED) {
            operation->finish = send_left;
            operation->context = step;
            ami_operation_start(am, operation);
            step->queued = operation;
            step->state = STEP_QUEUED;
        } else {
            ami_operation_discard(am, operation);
        }
        if (status < 0)
            return status;
    }
    am->collectives->sent++;
    return AM_OK;
}

/* The lower rank's operand goes first, so that two ranks which swap theirs get the same bits. */
static void combine(const am_t *am, struct step *step, const char *arrived, size_t size)
{
    const struct reduction *reduction = &step->collective->reduction;
    const char *own = step->from + step->combined;
    bool arrival_first = step->match.rank < am->rank;
    reduction->combine(step->into + step->combined, arrival_first ? arrived : own,
                       arrival_first ? own : arrived, size / reduction->element_size,
                       reduction->user);
    step->combined += size;
}

/* Operands combine in the order of their steps, however they arrive, so that sums repeat. */
static int absorb(am_t *am, struct step *step, const struct piece *piece)
{
    const struct collective *collective = step->collective;
    if (unlikely(piece->total != step->size))
        return ami_fail_sizes(am, step, piece->total);
    if (!step->from || !piece->size) {
        copy_bytes(step->into + piece->offset, piece->data, piece->size);
    } else if (step == &collective->steps[collective->retired] && !step->staging &&
               piece->offset == step->combined &&
               piece->size % collective->reduction.element_size == 0) {
        combine(am, step, piece->data, piece->size);
    } else {
        if (!step->staging && !(step->staging = malloc(step->size)))
            return ami_fail(AM_ERR_NOMEM, "rank %d ran out of memory", am->rank);
        memcpy(step->staging + piece->offset, piece->data, piece->size);
    }
    return AM_OK;
}

/* Gives a posted step what it waits for, or a piece of that. */
static int deliver(am_t *am, struct step *step, const struct piece *piece)
{
    union signature *own = &step->collective->head.signature, theirs = call_in(piece).signature;
    if (unlikely(own->bits != theirs.bits)) {
        if (!is_same_call(*own, theirs))
            return ami_fail_mismatch(own_call(step->collective), call_in(piece));
        own->waits = true;
    }
    if (piece_is_last(piece) || step->action == SEND)
        unpost(am, step);
    return step->action == SEND ? send(am, step) : absorb(am, step, piece);
}

static int post(am_t *am, struct step *step, enum kind awaited)
{
    struct bucket *bucket = bucket_of(am, &step->match);
    step->match.kind = awaited;
    step->state = STEP_POSTED;
    append(&bucket->posted, &step->match);
    int status = AM_OK;
    for (struct match **at = &bucket->early;
         status == AM_OK && step->state == STEP_POSTED && *(at = find(at, &step->match));) {
        struct early_piece *early = (struct early_piece *)*at;
        *at = early->match.next;
        status = deliver(am, step, &early->piece);
        free(early);
    }
    return status;
}

static int begin(am_t *am, struct collective *collective, struct step *step)
{
    step->match.team = collective->head.team;
    step->match.id |= (uint64_t)collective->number << 32;
    step->state = STEP_DONE;
    step->collective = collective;
    step->combined = 0;
    step->staging = NULL;
    if (step->action == COPY) {
        copy_bytes(step->into, step->from, step->size);
        return AM_OK;
    }
    bool large = step->size > am->settings.eager_size;
    if (step->action == SEND)
        return large ? post(am, step, KIND_READY) : send(am, step);
    if (large) {
        struct letter letter = {
            KIND_READY, step->match.id, &collective->head, sizeof collective->head, NULL, 0};
        int status = ami_post(am, &am->peers[step->match.rank], &letter, POST_URGENT, NULL);
        if (status < 0)
            return status;
        am->collectives->sent++;
    }
    return post(am, step, KIND_COLLECTIVE);
}

static void retire(const am_t *am, struct collective *collective, struct step *step)
{
    if (unlikely(step->staging)) {
        combine(am, step, step->staging + step->combined, step->size - step->combined);
        free(step->staging);
    }
    collective->retired++;
    collective->stalled_ns = 0;
}

void ami_advance(am_t *am, struct collective *collective)
{
    struct step *steps = collective->steps;
    int status = AM_OK;
    while (likely(status == AM_OK) && collective->retired < collective->step_count) {
        size_t retired = collective->retired, begun = collective->begun;
        if (retired < begun && steps[retired].state == STEP_DONE)
            retire(am, collective, &steps[retired]);
        else if (begun < collective->step_count && steps[begun].after <= retired)
            status = begin(am, collective, &steps[collective->begun++]);
        else
            return;
    }
    if (unlikely(status < 0))
        ami_collective_fail(am, collective, status);
    else
        ami_collective_finish(am, collective, AM_OK);
}

void ami_withdraw(am_t *am, struct collective *collective)
{
    for (size_t i = collective->retired; i < collective->begun; i++) {
        struct step *step = &collective->steps[i];
        if (step->state == STEP_POSTED)
            unpost(am, step);
        if (step->state == STEP_QUEUED) {
            step->queued->parcel->cancelled = true;
            step->queued->context = NULL;
            am->collectives->sent--;
        }
        free(step->staging);
    }
}

/* The team is not known yet if this rank is still in the am_team_split that makes it. */
static void keep_early(am_t *am, const struct piece *piece, enum kind kind)
{
    const struct collective_head *head = piece->head;
    am_team_t *team = ami_team_find(am, head->team);
    if (team && !team->broken.status && ami_note_caller(team, call_in(piece)) < 0)
        ami_team_abort(am, team, AM_ERR_STATE);
    if (team && team->broken.status)
        return;
    struct early_piece *early = malloc(sizeof *early + piece->size);
    if (!early) {
        ami_set_error("rank %d ran out of memory", am->rank);
        ami_team_abort(am, team_or_world(am, team), AM_ERR_NOMEM);
        return;
    }
    early->match = match_of(piece, kind);
    early->head = *head;
    early->piece = *piece;
    early->piece.head = &early->head;
    early->piece.data = memcpy(early->data, piece->data, piece->size);
    append(&bucket_of(am, &early->match)->early, &early->match);
}

static void arrive(am_t *am, const struct piece *piece, enum kind kind)
{
    am->collectives->received += piece_is_last(piece);
    struct step *step = ami_find_posted(am, piece, kind);
    if (!step) {
        keep_early(am, piece, kind);
        return;
    }
    int status = deliver(am, step, piece);
    if (unlikely(status < 0))
        ami_collective_fail(am, step->collective, status);
    else
        ami_advance(am, step->collective);
}

void ami_collective_arrive(am_t *am, const struct piece *piece)
{
    arrive(am, piece, KIND_COLLECTIVE);
}

void ami_ready_arrive(am_t *am, const struct piece *piece)
{
    arrive(am, piece, KIND_READY);
}

int ami_engine_create(am_t *am)
{
    struct collectives *all = am->collectives;
    size_t count = BUCKETS_MIN;
    while (count < (size_t)am->size)
        count *= 2;
    all->bucket_mask = count - 1;
    all->buckets = calloc(count, sizeof *all->buckets);
    return all->buckets ? AM_OK : ami_fail_errno("allocating the table of collectives");
}

void ami_engine_destroy(am_t *am)
{
    struct collectives *all = am->collectives;
    for (size_t i = 0; all->buckets && i <= all->bucket_mask; i++) {
        for (struct match *early = all->buckets[i].early, *next; early; early = next) {
            next = early->next;
            free(early);
        }
    }
    free(all->buckets);
    for (struct collective *left = TAILQ_FIRST(&all->running), *next; left; left = next) {
        next = TAILQ_NEXT(left, siblings);
        for (size_t i = left->retired; i < left->begun; i++)
            free(left->steps[i].staging);
        ami_collective_destroy(left);
    }
    ami_collective_destroy(all->spare);
}
