/* AM_WATCHDOG: a rank that has waited long says what for, and so does one in a long handler. */
#include "am/progress/threads.h"

#include "am/msg/names.h"
#include "am/msg/operation.h"
#include "am/peer/connection.h"

#include <limits.h>
#include <stdio.h>

#define PEERS_LISTED 8
#define LOOKS_PER_SECOND 4
#define ABSENCE_NS NS_PER_S /* a caller that was away for longer was not waiting */

static void describe_queue(FILE *out, const char *what, int rank, size_t amount, const char *unit)
{
    if (amount)
        fprintf(out, "  %s rank %d: %zu %s\n", what, rank, amount, unit);
}

static void describe_peers(const am_t *am, FILE *out)
{
    int busy = 0;
    for (int rank = 0; rank < am->size; rank++) {
        const struct peer *peer = peer_at(am, rank);
        bool dead = is_dead(peer);
        if (!(dead || peer->backlog.bytes || peer->operations.bytes ||
              peer->deferred.gauge.bytes) ||
            ++busy > PEERS_LISTED)
            continue;
        if (dead)
            fprintf(out, "  rank %d is dead\n", rank);
        describe_queue(out, "backlog for", rank, peer->backlog.bytes, "bytes");
        describe_queue(out, "operations on", rank,
                       peer->operations.bytes / sizeof(struct operation), "unfinished");
        describe_queue(out, "not yet run, from", rank, peer->deferred.gauge.bytes, "bytes");
    }
    if (busy > PEERS_LISTED)
        fprintf(out, "  and the like for %d more ranks\n", busy - PEERS_LISTED);
    fprintf(out, "  backlog in all: %zu bytes\n", am->send.backlog_bytes);
}

static void describe_callback(const struct callback *callback, FILE *out)
{
    const char *name = callback->name;
    if (name)
        fprintf(out, "the handler of %s, for a message from rank %d\n",
                ami_name_label(name, 0).text, callback->source);
    else
        fputs("a counter's done\n", out);
}

/* In one write that a pipe keeps whole, so that ranks' reports do not mix. */
static void report(am_t *am, const struct wait *wait, size_t seconds)
{
    char text[PIPE_BUF] = "";
    FILE *out = fmemopen(text, sizeof text - 1, "w");
    if (!out)
        return;
    fprintf(out, "libam: rank %d on %s has waited %zu s in %s for %s", am->rank,
            host_name_of(am, am->rank), seconds, am->call ? am->call : "am_init",
            wait->for_what ? wait->for_what : "other ranks");
    if (wait->on_whom)
        fprintf(out, " rank %d", wait->on_whom->link.rank);
    fputc('\n', out);
    if (am->flow.pause_count)
        fprintf(out, "  told to pause by rank %d, whose queues are full\n",
                am->flow.pauses[0].rank);
    if (handler_runs_elsewhere(am)) {
        fputs("  another thread keeps this one from polling, in ", out);
        describe_callback(&am->threads->callback, out);
    }
    am->upcalls->describe(am, out);
    describe_peers(am, out);
    ami_unexpected_describe(am, out);
    fclose(out);
    fputs(text, stderr);
}

void ami_watch(am_t *am, struct wait *wait)
{
    struct watch *watch = wait->for_events ? &am->progress.watch_on_events : &wait->watch;
    uint64_t now = coarse_now_ns(), traffic = wait->for_events ? am->events + am->sent : 0;
    if (wait->call) /* other threads and the wait hook have made calls since */
        name_call(am, wait->call);
    wait->call = am->call;
    if (!watch->seconds || traffic != watch->traffic || now - watch->seen_ns > ABSENCE_NS)
        *watch = (struct watch){now, now, traffic, am->settings.watchdog_s};
    watch->seen_ns = now;
    if (now - watch->since_ns < watch->seconds * NS_PER_S)
        return;
    report(am, wait, watch->seconds);
    watch->seconds *= 2;
}

static void report_callback(const am_t *am, size_t seconds)
{
    char text[PIPE_BUF] = "";
    FILE *out = fmemopen(text, sizeof text - 1, "w");
    if (!out)
        return;
    fprintf(out, "libam: rank %d on %s has spent %zu s in ", am->rank, host_name_of(am, am->rank),
            seconds);
    describe_callback(&am->threads->callback, out);
    fclose(out);
    fputs(text, stderr);
}

static bool pause_unless_stopped(struct threads *threads)
{
    struct timespec next = timespec_of(now_ns() + NS_PER_S / LOOKS_PER_SECOND);
    return sem_clockwait(&threads->watchdog_stop, CLOCK_MONOTONIC, &next) != 0;
}

void *ami_watch_callbacks(void *argument)
{
    const am_t *am = argument;
    uint64_t seen = 0;
    size_t looks = 0, seconds = 0;
    while (pause_unless_stopped(am->threads)) {
        /* Acquire: pairs with advance_serial. */
        uint64_t serial = atomic_load_explicit(&am->threads->callback.serial, memory_order_acquire);
        if (serial != seen || serial % 2 == 0) {
            seen = serial;
            looks = 0;
            seconds = am->settings.watchdog_s;
        } else if (++looks >= seconds * LOOKS_PER_SECOND) {
            report_callback(am, seconds);
            seconds *= 2;
        }
    }
    return NULL;
}
