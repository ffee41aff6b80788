/*
 * Puts the hosts on one clock. Each starts on its real-time clock. But a handler runs after its
 * message was sent, and nobody leaves a barrier before all have come. A host that contradicts
 * those facts is moved, and if that is not enough its clock's rate is changed, as little as will
 * do.
 */
#include "tools/trace/loading.h"

#include <math.h>
#include <stdlib.h>

#define DRIFT_MAX 1e-3
#define DRIFT_STEPS 32
#define LATENCY_MAX_NS 50e3 /* assumed where the facts leave more room than this */

/* Of two instants on different hosts, which came first. */
struct fact {
    const int64_t *own, *other;
    int other_host;
    bool own_is_later;
};

struct host {
    struct fact *facts;
    size_t fact_count;
    int first_rank; /* and on through next_rank; plus one, so that 0 ends the chain */
    bool queued, aligned;
};

struct instant {
    int host;
    const int64_t *time;
};

static void add_fact(struct host *hosts, struct instant own, struct instant other, bool later)
{
    struct host *host = &hosts[own.host];
    host->facts = with_room(host->facts, host->fact_count, sizeof *host->facts);
    host->facts[host->fact_count++] = (struct fact){own.time, other.time, other.host, later};
}

static void note_order(struct host *hosts, struct instant earlier, struct instant later)
{
    if (earlier.host == later.host)
        return;
    add_fact(hosts, earlier, later, false);
    add_fact(hosts, later, earlier, true);
}

static struct instant instant_of(const struct loading *loading, uint32_t rank, int64_t index)
{
    return (struct instant){loading->trace->ranks[rank].host, &loading->tracks[rank].times[index]};
}

static void gather_facts(const struct loading *loading, struct host *hosts)
{
    const struct trace *trace = loading->trace;
    struct member {
        struct instant start, end;
    } *firsts = new_array(trace->collective_count, sizeof *firsts);
    for (uint32_t rank = 0; rank < (uint32_t)trace->size; rank++) {
        for (size_t i = 0; i < trace->ranks[rank].event_count; i++) {
            const struct trace_event *event = &trace->ranks[rank].events[i];
            struct member own = {instant_of(loading, rank, event->start),
                                 instant_of(loading, rank, event->end)};
            if (event->kind == TRACE_HANDLER && event->match != TRACE_NONE) {
                const struct trace_event *message = &trace->ranks[event->peer].events[event->match];
                note_order(hosts, instant_of(loading, event->peer, message->start), own.start);
            }
            if (event->kind != TRACE_COLLECTIVE || event->unfinished)
                continue;
            const struct trace_collective *collective = &trace->collectives[event->peer];
            struct member *first = &firsts[event->peer];
            if (!first->start.time)
                *first = own;
            if (collective->synchronises && collective->seen == collective->members) {
                note_order(hosts, own.start, first->end);
                note_order(hosts, first->start, own.end);
            }
        }
    }
    free(firsts);
}

/* The shifts that the facts allow at a given drift, and when the two that limit them happened. */
struct room {
    double least, most, least_at, most_at;
};

static struct room room_at(const struct host *hosts, const struct host *host, double drift,
                           int64_t origin)
{
    struct room room = {-INFINITY, INFINITY, 0, 0};
    for (size_t i = 0; i < host->fact_count; i++) {
        const struct fact *fact = &host->facts[i];
        if (!hosts[fact->other_host].aligned)
            continue;
        double at = (double)(*fact->own - origin);
        double shift = (double)(*fact->other - *fact->own) - drift * at;
        if (fact->own_is_later && shift > room.least) {
            room.least = shift;
            room.least_at = at;
        } else if (!fact->own_is_later && shift < room.most) {
            room.most = shift;
            room.most_at = at;
        }
    }
    return room;
}

/* The room is concave in the drift, so bisection finds the least that leaves some, or the best. */
static double find_drift(const struct host *hosts, const struct host *host, int64_t origin)
{
    double low = -DRIFT_MAX, high = DRIFT_MAX, drift = 0;
    for (int step = 0; step < DRIFT_STEPS; step++) {
        struct room room = room_at(hosts, host, drift, origin);
        bool fits = room.least <= room.most;
        if (fits && step == 0)
            break;
        if (fits ? drift < 0 : room.least_at > room.most_at)
            low = drift;
        else
            high = drift;
        drift = (low + high) / 2;
    }
    return drift;
}

static void align_host(const struct loading *loading, const struct host *hosts,
                       const struct host *host, const int *next_rank)
{
    int64_t origin = loading->tracks[host->first_rank - 1].times[0];
    double drift = find_drift(hosts, host, origin);
    struct room room = room_at(hosts, host, drift, origin);
    if (room.least <= 0 && room.most >= 0 && drift == 0)
        return;
    double latency = fmin((room.most - room.least) / 2, LATENCY_MAX_NS);
    double shift = room.least > 0 ? room.least + latency : room.most - latency;
    for (int rank = host->first_rank; rank; rank = next_rank[rank - 1]) {
        const struct track *track = &loading->tracks[rank - 1];
        for (int64_t *time = track->times; time < track->times + track->count; time++)
            *time = bounded_time((double)*time + shift + drift * (double)(*time - origin));
    }
}

void align_hosts(const struct loading *loading)
{
    const struct trace *trace = loading->trace;
    size_t size = (size_t)trace->size, queued = 0, done = 0;
    struct host *hosts = new_array(size, sizeof *hosts);
    int *next_rank = new_array(size, sizeof *next_rank), *queue = new_array(size, sizeof *queue);
    for (int rank = 0; rank < trace->size; rank++) {
        if (trace->ranks[rank].state == TRACE_MISSING)
            continue;
        next_rank[rank] = hosts[trace->ranks[rank].host].first_rank;
        hosts[trace->ranks[rank].host].first_rank = rank + 1;
    }
    gather_facts(loading, hosts);
    /* Breadth first, so that each host is aligned with others that it has heard from. */
    for (int root = 0; root < trace->size; root++) {
        if (hosts[root].first_rank && !hosts[root].queued) {
            hosts[root].queued = true;
            queue[queued++] = root;
        }
        for (; done < queued; done++) {
            struct host *host = &hosts[queue[done]];
            align_host(loading, hosts, host, next_rank);
            host->aligned = true;
            for (size_t i = 0; i < host->fact_count; i++) {
                int other = host->facts[i].other_host;
                if (!hosts[other].queued)
                    queue[queued++] = other;
                hosts[other].queued = true;
            }
            free(host->facts);
        }
    }
    free(queue);
    free(next_rank);
    free(hosts);
}
