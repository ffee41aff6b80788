/*
 * Runs the steps of collectives. A small message leaves at once, and is kept if it comes early. A
 * large one follows the protocol in large.c. Whichever of a packet and its step
 * comes first waits for the other in a hash table.
 */
#include "handlers/coll/collective.h"

#include "am/mem/memory.h"
#include "am/msg/operation.h"
#include "am/msg/post.h"
#include "am/progress/direct.h"

#include <stdlib.h>

#define COPY_CHUNK ((size_t)64 << 10)

static struct match match_of(const struct fragment *fragment, enum kind kind)
{
    const struct collective_head *head = fragment->head;
    return (struct match){NULL, head->team, fragment->id, fragment->source, kind};
}

static void unpost(am_t *am, struct step *step)
{
    match_remove(&am->collectives->posted, &step->match);
    step->state = STEP_DONE;
}

inline struct step *ami_find_posted(am_t *am, const struct fragment *fragment, enum kind kind)
{
    struct match key = match_of(fragment, kind);
    return (struct step *)*match_find(&am->collectives->posted, &key);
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

static inline void count_part(am_t *am, int rank, size_t size)
{
    am->collectives->sent++;
    observe_transfer(am, peer_of(am, rank), RECORD_PART, size);
}

__attribute__((always_inline)) static inline bool send_at_once(am_t *am,
                                                               const struct collective *collective,
                                                               int rank, uint64_t id,
                                                               const char *data, size_t size)
{
    struct send_desc desc = {KIND_COLLECTIVE,         id,   &collective->head,
                             sizeof collective->head, data, size};
    return post_at_once(am, peer_of(am, rank), &desc);
}

static int send(am_t *am, struct step *step)
{
    const struct collective_head *head = &step->collective->head;
    int rank = step->match.rank;
    size_t size = step->fetched ? 0 : step->size;
    if (likely(send_at_once(am, step->collective, rank, step->match.id, step->from, size))) {
        count_part(am, rank, step->size);
        return AM_OK;
    }
    struct operation *operation = ami_operation_create(am, rank);
    if (!operation)
        return AM_ERR_NOMEM;
    operation->finish = send_left;
    operation->context = step;
    struct send_desc desc = {KIND_COLLECTIVE, step->match.id, head, sizeof *head, step->from, size};
    int outcome = ami_operation_stream(am, operation, &desc);
    if (outcome < 0)
        return outcome;
    count_part(am, rank, step->size);
    if (outcome == TRANSFER_STARTED) {
        step->queued = operation;
        step->state = STEP_QUEUED;
    }
    return AM_OK;
}

/* One long memcpy may bypass the cache, which measured a tenth slower in an alltoall. */
static void copy_block(char *into, const char *from, size_t size)
{
    if (size <= COPY_CHUNK || overlaps((struct span){from, size}, into, size))
        memmove(into, from, size);
    else
        for (size_t at = 0; at < size; at += COPY_CHUNK)
            memcpy(into + at, from + at, smaller(COPY_CHUNK, size - at));
}

static bool grow(struct collective *collective)
{
    size_t capacity = collective->step_capacity ? 2 * collective->step_capacity : 2;
    struct step *steps = realloc(collective->steps, capacity * sizeof *steps);
    collective->short_of_memory |= !steps;
    if (steps) {
        collective->steps = steps;
        collective->step_capacity = capacity;
    }
    return steps;
}

/* The lower rank's operand goes first, so that two ranks which swap theirs get the same bits. */
static inline void combine_with(const struct collective *collective, int rank, char *into,
                                const char *own, const char *arrived, size_t size)
{
    const struct reduction *reduction = &collective->reduction;
    bool arrival_first = rank < collective->team->am->rank;
    reduction->combine(into, arrival_first ? arrived : own, arrival_first ? own : arrived,
                       size / reduction->element_size, reduction->user);
}

/* In a call that waits: takes a small message that is the next in its ring, or very soon will be.
 */
static inline bool receive_at_once(am_t *am, struct collective *collective, int rank, uint64_t id,
                                   const char *from, char *into, size_t size)
{
    struct collectives *all = am->collectives;
    struct match key = {NULL, collective->head.team, id, rank, KIND_COLLECTIVE};
    if (!collective->head.signature.waits || size > RING_LOOKAHEAD || am->observer ||
        size > am->settings.eager_size || (all->early.count && *match_find(&all->early, &key)))
        return false;
    uint64_t header;
    struct ring_reader *ring = await_in_ring(am, rank, &header);
    if (!ring || (header & PACKET_UNUSUAL_BITS) != KIND_COLLECTIVE << PACKET_KIND_SHIFT ||
        header_size(header) != sizeof collective->head + size || packet_at(ring)->id != id)
        return false;
    const struct collective_head *head = (const void *)packet_at(ring)->body;
    if (head->team != key.team || !is_same_call(head->signature, collective->head.signature))
        return false;
    const char *data = (const char *)(head + 1);
    if (size && from)
        combine_with(collective, rank, into, from, data, size);
    else if (size)
        copy_bytes(into, data, size);
    consume_from_ring(ring, header);
    collective->just_read = ring;
    all->received++;
    return true;
}

__attribute__((noinline)) static void append_step(struct collective *collective, enum action action,
                                                  int rank, uint64_t id, const char *from,
                                                  char *into, size_t size)
{
    if (unlikely(collective->step_count == collective->step_capacity) && !grow(collective))
        return;
    struct step *step = &collective->steps[collective->step_count++];
    step->match.rank = rank;
    step->match.id = id;
    step->action = action;
    step->state = STEP_DONE; /* unless it has to wait when it begins */
    step->after = collective->fence;
    step->size = size;
    step->from = from;
    step->into = into;
    step->collective = collective;
    step->staging = NULL;
    step->offered_region = 0;
    step->fetched = false;
}

/* What can be done before anything has to wait needs no step, and others hear of it sooner. */
void ami_add_step(struct collective *collective, enum action action, int rank, int tag,
                  const char *from, char *into, size_t size)
{
    am_t *am = collective->team->am;
    uint64_t id = (uint64_t)collective->number << 32 | (uint32_t)tag;
    if (unlikely(collective->short_of_memory || collective->halted))
        return;
    if (collective->step_count == 0 && action == COPY) {
        copy_block(into, from, size);
        return;
    }
    if (collective->step_count == 0 && action == SEND && size <= am->settings.eager_size &&
        send_at_once(am, collective, rank, id, from, size))
        count_part(am, rank, size);
    else if (collective->step_count || action != RECEIVE ||
             !receive_at_once(am, collective, rank, id, from, into, size))
        append_step(collective, action, rank, id, from, into, size);
}

static inline void combine(struct step *step, const char *arrived, size_t size)
{
    combine_with(step->collective, step->match.rank, step->into + step->combined,
                 step->from + step->combined, arrived, size);
    step->combined += size;
}

void ami_combine(struct step *step, const char *operand)
{
    combine(step, operand + step->combined, step->size - step->combined);
}

static void combine_staged(struct step *step)
{
    ami_combine(step, step->staging);
    free(step->staging);
}

/* A network's buffer may put an operand anywhere. Elements need at most 8-byte alignment. */
static inline bool is_aligned(const struct step *step, const char *operand)
{
    size_t size = step->collective->reduction.element_size | 8;
    return (uintptr_t)operand % (size & -size) == 0;
}

/* Operands combine in the order of their steps, however they arrive, so that sums repeat. */
static inline int absorb(am_t *am, struct step *step, const struct fragment *fragment)
{
    const struct collective *collective = step->collective;
    if (unlikely(fragment->total != step->size))
        return ami_fail_sizes(am, step, fragment->total);
    if (!step->from || !fragment->size) {
        copy_bytes(step->into + fragment->offset, fragment->data, fragment->size);
    } else if (step == &collective->steps[collective->retired] && !step->staging &&
               fragment->offset == step->combined && is_aligned(step, fragment->data) &&
               (fragment->size == step->size ||
                fragment->size % collective->reduction.element_size == 0)) {
        combine(step, fragment->data, fragment->size);
    } else {
        if (!step->staging && !(step->staging = malloc(step->size)))
            return ami_fail_short(am);
        memcpy(step->staging + fragment->offset, fragment->data, fragment->size);
    }
    return AM_OK;
}

int ami_absorb(am_t *am, struct step *step, const struct fragment *fragment)
{
    return absorb(am, step, fragment);
}

/* Gives a step what it waits for, or a fragment of that. */
__attribute__((always_inline)) static inline int deliver(am_t *am, struct step *step,
                                                         const struct fragment *fragment)
{
    union signature *own = &step->collective->head.signature, theirs = call_in(fragment).signature;
    if (unlikely(own->bits != theirs.bits)) {
        if (!is_same_call(*own, theirs))
            return ami_fail_mismatch(own_call(step->collective), call_in(fragment));
        own->waits = true;
    }
    if (unlikely(step->action == SEND)) {
        int status = ami_answer_ready(am, step, fragment);
        if (status != AM_OK)
            return status == OFFERED ? AM_OK : status;
        unpost(am, step);
        return send(am, step);
    }
    if (fragment_is_last(fragment))
        unpost(am, step);
    return unlikely(step->fetched) ? AM_OK : absorb(am, step, fragment);
}

__attribute__((noinline)) static int deliver_early_fragments(am_t *am, struct step *step)
{
    int status = AM_OK;
    struct early_fragment *early;
    while (status == AM_OK && step->state == STEP_POSTED &&
           (early = (struct early_fragment *)match_take(&am->collectives->early, &step->match))) {
        status = deliver(am, step, &early->fragment);
        free(early);
    }
    return status;
}

static inline int begin(am_t *am, struct step *step)
{
    if (step->action == COPY) {
        copy_block(step->into, step->from, step->size);
        return AM_OK;
    }
    bool large = step->size > am->settings.eager_size;
    step->match.team = step->collective->head.team;
    step->match.kind = step->action == SEND ? KIND_READY : KIND_COLLECTIVE;
    if (step->action == SEND && likely(!large))
        return send(am, step);
    if (step->action == SEND && !*match_find(&am->collectives->early, &step->match) &&
        ami_use_credit(am, step))
        return send(am, step);
    step->state = STEP_POSTED;
    step->combined = 0;
    match_add(&am->collectives->posted, &step->match);
    int status = unlikely(large) && step->action == RECEIVE ? ami_say_ready(am, step) : AM_OK;
    return status == AM_OK && am->collectives->early.count ? deliver_early_fragments(am, step)
                                                           : status;
}

void ami_advance(am_t *am, struct collective *collective)
{
    struct step *steps = collective->steps;
    size_t retired = collective->retired, begun = collective->begun, count = collective->step_count;
    for (;;) {
        for (; retired < begun && steps[retired].state == STEP_DONE; retired++)
            if (unlikely(steps[retired].staging))
                combine_staged(&steps[retired]);
        collective->retired = retired;
        if (begun == count || steps[begun].after > retired)
            break;
        collective->begun = ++begun;
        int status = begin(am, &steps[begun - 1]);
        if (unlikely(status < 0)) {
            ami_collective_fail(am, collective, status);
            return;
        }
    }
    if (retired == count)
        ami_collective_finish(am, collective, AM_OK);
}

void ami_withdraw(am_t *am, struct collective *collective)
{
    for (size_t i = collective->retired; i < collective->begun; i++) {
        struct step *step = &collective->steps[i];
        if (step->state == STEP_POSTED)
            unpost(am, step);
        ami_end_offer(am, step);
        if (step->state == STEP_QUEUED) {
            step->queued->pending->cancelled = true;
            step->queued->context = NULL;
            am->collectives->sent--;
        }
        free(step->staging);
    }
    collective->retired = collective->begun = collective->step_count;
}

/* The team is not known yet if this rank is still in the am_team_split that makes it. */
__attribute__((noinline)) static void keep_early(am_t *am, const struct fragment *fragment,
                                                 enum kind kind)
{
    const struct collective_head *head = fragment->head;
    am_team_t *team = ami_team_find(am, head->team);
    if (team && !team->broken.status && note_caller(team, call_in(fragment)) < 0)
        ami_team_abort(am, team, AM_ERR_STATE);
    if (team ? team->broken.status : ami_team_has_failed(am, head->team))
        return;
    struct early_fragment *early = malloc(sizeof *early + fragment->size);
    if (!early) {
        ami_team_abort(am, team_or_world(am, team), ami_fail_short(am));
        return;
    }
    early->match = match_of(fragment, kind);
    early->head = *head;
    early->fragment = *fragment;
    early->fragment.head = &early->head;
    early->fragment.data = memcpy(early->data, fragment->data, fragment->size);
    match_add(&am->collectives->early, &early->match);
}

__attribute__((always_inline)) static inline void arrive(am_t *am, const struct fragment *fragment,
                                                         enum kind kind)
{
    am->collectives->received += fragment_is_last(fragment);
    struct step *step = ami_find_posted(am, fragment, kind);
    if (!step) {
        keep_early(am, fragment, kind);
        return;
    }
    int status = deliver(am, step, fragment);
    if (unlikely(status < 0))
        ami_collective_fail(am, step->collective, status);
    else if (step->state == STEP_DONE && step->collective->step_count == 1 && !step->staging)
        ami_collective_finish(am, step->collective, AM_OK);
    else if (step->state == STEP_DONE)
        ami_advance(am, step->collective);
}

static void collective_arrive(am_t *am, const struct fragment *fragment)
{
    arrive(am, fragment, KIND_COLLECTIVE);
}

static void ready_arrive(am_t *am, const struct fragment *fragment)
{
    struct match key = match_of(fragment, KIND_READY);
    if (ami_return_credit(am, &key))
        am->collectives->received++;
    else
        arrive(am, fragment, KIND_READY);
}

int ami_engine_create(am_t *am)
{
    struct collectives *all = am->collectives;
    return ami_match_table_create(&all->posted) && ami_match_table_create(&all->early) &&
                   ami_match_table_create(&all->credits_used)
               ? AM_OK
               : ami_fail_errno("allocating the table of collectives");
}

void ami_engine_destroy(am_t *am)
{
    struct collectives *all = am->collectives;
    free(all->posted.buckets);
    ami_match_table_destroy(&all->early);
    ami_match_table_destroy(&all->credits_used);
    for (struct collective *left = TAILQ_FIRST(&all->running), *next; left; left = next) {
        next = TAILQ_NEXT(left, siblings);
        for (size_t i = left->retired; i < left->begun; i++)
            free(left->steps[i].staging);
        ami_collective_destroy(left);
    }
    ami_collective_destroy(all->spare);
}

const struct protocol ami_collective_protocol = {sizeof(struct collective_head),
                                                 .arrive = collective_arrive};
const struct protocol ami_ready_protocol = {sizeof(struct collective_head), .arrive = ready_arrive};
