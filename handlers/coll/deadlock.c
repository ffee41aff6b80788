/*
 * Safra's token goes round the job while its ranks wait. When it proves that every rank is blocked
 * and nothing is in flight, those that can name a cause do so.
 */
#include "handlers/coll/collective.h"

#include "am/msg/names.h"
#include "am/msg/post.h"
#include "am/msg/receive.h"
#include "base/clock.h"

#if __has_include(<sys/single_threaded.h>)
#include <sys/single_threaded.h>
#define IS_SINGLE_THREADED __libc_single_threaded
#else
#define IS_SINGLE_THREADED false
#endif

#define REST_NS (10 * NS_PER_S)

/* As the id of a KIND_TOKEN. Any other is one more than the rank that began a report. */
#define THE_TOKEN 0

/* Any thread may register a held name, but a quiescence does not wait for that. */
static bool held_name_may_come(am_t *am)
{
    return am->attention & ATTEND_UNEXPECTED &&
           (ami_unexpected_are_due(am) || !(IS_SINGLE_THREADED || am->attention & ATTEND_QUIESCE));
}

/* Only a packet can make this rank do anything. */
static bool is_blocked(am_t *am)
{
    return am->progress.in_open_ended_wait && !am->lock.threaded && !am->progress.wait_hook &&
           !held_name_may_come(am) && !am->operations.count && !ami_deferred_is_due(am) &&
           !(am->attention & (ATTEND_BATCHES | ATTEND_BACKLOG | ATTEND_COUNTERS));
}

static void note_changes(am_t *am, uint64_t now)
{
    struct collectives *all = am->collectives;
    uint64_t changes =
        am->sent + all->sent + am->received + all->received + am->events + all->finished;
    if (changes != all->detector.changes || !is_blocked(am)) {
        all->detector.changes = changes;
        all->detector.since_ns = now;
        all->detector.dirty = true;
    }
}

static int tell_next(am_t *am, uint64_t id, const char *text)
{
    struct token_head *token = &am->collectives->detector.token;
    struct send_desc desc = {KIND_TOKEN, id, token, sizeof *token, text, strlen(text)};
    return ami_post(am, peer_of(am, am->addresses.ring_next), &desc, 0);
}

/* Any rank may be waiting for what a held message would cause, so the last error goes to all. */
static void report_held(am_t *am, uint64_t id)
{
    if (!am->collectives->detector.dirty)
        ami_interrupt_waits(am, AM_ERR_HANDLER);
    if ((uint64_t)am->addresses.ring_next + 1 != id)
        tell_next(am, id, am_last_error());
}

/*
 * After one lap among ranks that did nothing, the token's sum is that of one instant. A held
 * message is the likeliest cause, so it is reported first. A rank in one of the whole job's
 * collectives may only have gone ahead, so the others get a lap to complain and a lap to be heard.
 * After that there is nobody to name, and the token slows down.
 */
void ami_pass_token(am_t *am, uint64_t now)
{
    struct collectives *all = am->collectives;
    struct deadlock_detector *detector = &all->detector;
    struct token_head *token = &detector->token;
    if (am->size == 1 && !(am->attention & ATTEND_UNEXPECTED))
        return;
    note_changes(am, now);
    uint64_t laps = detector->dirty ? 0 : (token->idle_ranks + 1) / (uint64_t)am->size;
    if (!detector->has_token || now - detector->since_ns < (laps < 4 ? PATIENCE_NS : REST_NS))
        return;
    uint64_t in_flight = am->sent + all->sent - am->received - all->received;
    token->idle_ranks = detector->dirty ? 0 : token->idle_ranks + 1;
    token->in_flight += in_flight - detector->in_flight;
    detector->in_flight = in_flight;
    detector->dirty = false;
    detector->since_ns = now;
    if (!token->in_flight && laps == 1 && ami_unexpected_explain(am) < 0)
        report_held(am, (uint64_t)am->rank + 1);
    const struct collective *running;
    TAILQ_FOREACH (running, &all->running, siblings) {
        bool of_job = running->team == &all->world || running->team == &all->waves;
        if (!token->in_flight && laps >= (of_job ? 3 : 1))
            ami_remind(am, running, true);
    }
    detector->has_token = tell_next(am, THE_TOKEN, "") < 0;
}

static void token_arrive(am_t *am, const struct fragment *fragment)
{
    struct deadlock_detector *detector = &am->collectives->detector;
    if (fragment->id == THE_TOKEN) {
        detector->token = *(const struct token_head *)fragment->head;
        detector->has_token = true;
        ami_pass_token(am, coarse_now_ns());
        return;
    }
    note_changes(am, coarse_now_ns());
    ami_set_error("%.*s", (int)fragment->size, fragment->data);
    report_held(am, fragment->id);
}

const struct protocol ami_token_protocol = {sizeof(struct token_head), .arrive = token_arrive};
