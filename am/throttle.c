/*
 * Back-pressure. A long queue stops the ranks whose outside sends feed it, and no others. It
 * resumes them when it has halved, or when all that it then held has left: messages that circulate
 * may keep it long for ever.
 */
#include "am/outbox.h"

#include <stdlib.h>

static void stop_origin(am_t *am, struct throttle *throttle, int origin)
{
    for (struct parcel *resume = throttle->resumes; resume; resume = resume->next)
        if (resume->rank == origin)
            return;
    struct peer *peer = &am->peers[origin];
    if (is_gone(peer))
        return;
    /* Both now, so that a shortage of memory cannot leave the origin stopped. */
    uint64_t queue = (uintptr_t)throttle;
    struct parcel *stop =
        ami_parcel_create(peer, &(struct letter){KIND_STOP, .id = queue}, POST_URGENT);
    struct parcel *resume =
        ami_parcel_create(peer, &(struct letter){KIND_RESUME, .id = queue}, POST_URGENT);
    if (!stop || !resume) {
        free(stop);
        free(resume);
        return;
    }
    if (!throttle->resumes) {
        throttle->resume_when_left = throttle->left + throttle->bytes;
        throttle->resume_below = throttle->bytes / 2;
    }
    resume->next = throttle->resumes;
    throttle->resumes = resume;
    ami_parcel_queue(am, stop);
}

void ami_throttle_add(am_t *am, struct throttle *throttle, size_t bytes, int origin)
{
    throttle->bytes += bytes;
    /* The fast path passes on a packet's origin unchecked. */
    if (throttle->bytes > am->settings.window && (unsigned)origin < (unsigned)am->size)
        stop_origin(am, throttle, origin);
}

void ami_throttle_remove(am_t *am, struct throttle *throttle, size_t bytes)
{
    throttle->bytes -= bytes;
    throttle->left += bytes;
    while (throttle->resumes && (throttle->bytes <= throttle->resume_below ||
                                 throttle->left >= throttle->resume_when_left)) {
        struct parcel *resume = throttle->resumes;
        throttle->resumes = resume->next;
        ami_parcel_queue(am, resume);
    }
}

static void stop_arrive(am_t *am, const struct piece *piece)
{
    if (is_gone(&am->peers[piece->source]))
        return;
    if (am->stop_count == am->stop_capacity) {
        struct stop *stops = realloc(am->stops, (2 * am->stop_capacity + 8) * sizeof *stops);
        if (!stops)
            return;
        am->stops = stops;
        am->stop_capacity = 2 * am->stop_capacity + 8;
    }
    am->stops[am->stop_count++] = (struct stop){piece->source, piece->id, am->stop_serial++};
    ami_close_fast_paths(am);
}

/* A queue of 0 stands for all of the rank's. */
static void forget_stops(am_t *am, int rank, uint64_t queue)
{
    size_t kept = 0;
    for (size_t i = 0; i < am->stop_count; i++)
        if (am->stops[i].rank != rank || (queue && am->stops[i].queue != queue))
            am->stops[kept++] = am->stops[i];
    am->stop_count = kept;
}

static void resume_arrive(am_t *am, const struct piece *piece)
{
    forget_stops(am, piece->source, piece->id);
}

void ami_forget_stops_from(am_t *am, int rank)
{
    forget_stops(am, rank, 0);
}

/* Only stops older than the last send count, or one that follows each resume would starve it. */
bool ami_is_stopped(const am_t *am)
{
    return am->stop_count && am->stops[0].serial < am->stop_mark;
}

const struct protocol ami_stop_protocol = {.arrive = stop_arrive};
const struct protocol ami_resume_protocol = {.arrive = resume_arrive};
