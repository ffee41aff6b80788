/*
 * A long queue pauses the ranks whose outside sends feed it, and no others. It
 * resumes them when it has halved, or when all that it then held has left: messages that circulate
 * may keep it long for ever.
 */
#include "am/msg/flow.h"

#include "am/msg/pending.h"

#include <stdlib.h>

static void queue_urgent(am_t *am, struct pending_send *pending)
{
    struct peer *peer = peer_of(am, pending->rank);
    pending->header = next_header(am, peer, pending->desc.kind);
    ami_pending_insert(am, peer, pending);
}

static void pause_origin(am_t *am, struct gauge *gauge, int origin)
{
    for (struct pending_send *resume = gauge->resumes; resume; resume = resume->next)
        if (resume->rank == origin)
            return;
    struct peer *peer = peer_of(am, origin);
    if (is_gone(peer) || am->flow.leaving_calls)
        return; /* Both now, so that a shortage of memory cannot leave the origin paused. */
    uint64_t queue = (uintptr_t)gauge;
    struct pending_send *pause =
        ami_pending_create(peer, &(struct send_desc){KIND_PAUSE, .id = queue}, POST_URGENT);
    struct pending_send *resume =
        ami_pending_create(peer, &(struct send_desc){KIND_RESUME, .id = queue}, POST_URGENT);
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

void ami_gauge_add(am_t *am, struct gauge *gauge, size_t bytes, int origin)
{
    gauge->bytes += bytes;
    /* The fast path passes on a packet's origin unchecked. */
    if (gauge->bytes > am->settings.window && (unsigned)origin < (unsigned)am->size)
        pause_origin(am, gauge, origin);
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

static void pause_arrive(am_t *am, const struct fragment *fragment)
{
    if (is_gone(peer_of(am, fragment->source)))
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
        (struct pause){fragment->source, fragment->id, am->flow.pause_serial++, traffic_of(am)};
    am->flow.brakes++;
    close_fast_paths(am);
}

/* A queue of 0 stands for all of the rank's. */
static void forget_pauses(am_t *am, int rank, uint64_t queue)
{
    size_t kept = 0;
    for (size_t i = 0; i < am->flow.pause_count; i++)
        if (am->flow.pauses[i].rank != rank || (queue && am->flow.pauses[i].queue != queue))
            am->flow.pauses[kept++] = am->flow.pauses[i];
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
