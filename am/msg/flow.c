/*
 * A long queue pauses the ranks whose outside sends feed it, and no others. It
 * resumes them when it has halved, or when all that it then held has left: messages that circulate
 * may keep it long for ever.
 */
#include "am/msg/flow.h"

#include "am/msg/pending.h"
#include "am/peer/grid.h"

#include <stdlib.h>

static void queue_urgent(am_t *am, struct pending_send *pending)
{
    struct peer *peer = peer_of(am, pending->rank);
    pending->header = next_header(am, peer, pending->desc.kind);
    ami_pending_insert(am, peer, pending);
}

static int addressee(const struct pending_send *pending)
{
    const struct indirect_head *head = pending->desc.head;
    return pending->desc.kind == KIND_INDIRECT ? (int)head->destination : pending->rank;
}

static struct pending_send *create_request(am_t *am, int hop, int origin, enum kind kind,
                                           const struct gauge *gauge)
{
    struct indirect_head head;
    struct send_desc desc = {kind, .id = (uintptr_t)gauge};
    address_by_hop(am, hop, origin, &desc, &head);
    return ami_pending_create(peer_of(am, hop), &desc, POST_URGENT);
}

static void pause_origin(am_t *am, struct gauge *gauge, int origin, bool relayed)
{
    for (struct pending_send *resume = gauge->resumes; resume; resume = resume->next)
        if (addressee(resume) == origin)
            return;
    if (is_gone(peer_at(am, origin)) || am->flow.leaving_calls)
        return;
    int hop = relayed ? ami_first_hop_to(am, origin) : origin;
    /* Both now, so that a shortage of memory cannot leave the origin paused. */
    struct pending_send *pause = create_request(am, hop, origin, KIND_PAUSE, gauge);
    struct pending_send *resume = create_request(am, hop, origin, KIND_RESUME, gauge);
    if (!pause || !resume) {
        free(pause);
        free(resume);
        return;
    }
    if (!gauge->resumes) {
        gauge->resume_when_left = gauge->left + gauge->bytes;
        gauge->resume_below = gauge->bytes / 2;
    }
    resume->next = gauge->resumes;
    gauge->resumes = resume;
    am->flow.resumes_owed++;
    queue_urgent(am, pause);
}

void ami_gauge_add(am_t *am, struct gauge *gauge, size_t bytes, int origin, bool relayed)
{
    gauge->bytes += bytes;
    /* The fast path passes on a packet's origin unchecked. */
    if (gauge->bytes > am->settings.window && (unsigned)origin < (unsigned)am->size)
        pause_origin(am, gauge, origin, relayed);
}

static void resume_origins(am_t *am, struct gauge *gauge)
{
    for (struct pending_send *resume; (resume = gauge->resumes); am->flow.resumes_owed--) {
        gauge->resumes = resume->next;
        queue_urgent(am, resume);
    }
}

void ami_gauge_remove(am_t *am, struct gauge *gauge, size_t bytes)
{
    gauge->bytes -= bytes;
    gauge->left += bytes;
    if (gauge->resumes &&
        (gauge->bytes <= gauge->resume_below || gauge->left >= gauge->resume_when_left))
        resume_origins(am, gauge);
}

void ami_suspend_pausing(am_t *am)
{
    am->flow.leaving_calls++;
    FOR_EACH_PEER (am, peer) {
        resume_origins(am, &peer->backlog);
        resume_origins(am, &peer->operations);
        resume_origins(am, &peer->deferred.gauge);
    }
}

void ami_restore_pausing(am_t *am)
{
    am->flow.leaving_calls--;
}

void ami_pause_sends(am_t *am, int rank, int hop, uint64_t queue)
{
    if (is_gone(peer_at(am, rank)) || is_gone(peer_at(am, hop)))
        return;
    if (am->flow.pause_count == am->flow.pause_capacity) {
        struct pause *pauses =
            realloc(am->flow.pauses, (2 * am->flow.pause_capacity + 8) * sizeof *pauses);
        if (!pauses)
            return;
        am->flow.pauses = pauses;
        am->flow.pause_capacity = 2 * am->flow.pause_capacity + 8;
    }
    am->flow.pauses[am->flow.pause_count++] =
        (struct pause){rank, hop, queue, am->flow.pause_serial++, traffic_of(am)};
    am->flow.brakes++;
    close_fast_paths(am);
}

static void pause_arrive(am_t *am, const struct fragment *fragment)
{
    ami_pause_sends(am, fragment->source, fragment->source, fragment->id);
}

/* A queue of 0 stands for all whose resumes depend on the rank. */
static void forget_pauses(am_t *am, int rank, uint64_t queue)
{
    size_t kept = 0;
    for (size_t i = 0; i < am->flow.pause_count; i++) {
        struct pause pause = am->flow.pauses[i];
        bool ends = queue ? pause.rank == rank && pause.queue == queue
                          : pause.rank == rank || pause.hop == rank;
        if (!ends)
            am->flow.pauses[kept++] = pause;
    }
    am->flow.brakes -= am->flow.pause_count - kept;
    am->flow.pause_count = kept;
}

static void resume_arrive(am_t *am, const struct fragment *fragment)
{
    forget_pauses(am, fragment->source, fragment->id);
}

void ami_forget_pauses_from(am_t *am, int rank)
{
    forget_pauses(am, rank, 0);
}

/* Only pauses older than the last send count, or one that follows each resume would starve it. */
bool ami_is_paused(const am_t *am)
{
    return am->flow.pause_count && am->flow.pauses[0].serial < am->flow.pause_mark;
}

const struct protocol ami_pause_protocol = {.arrive = pause_arrive};
const struct protocol ami_resume_protocol = {.arrive = resume_arrive};
