#include "tools/tune/probe.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define LATENCY_SAMPLES 8
#define STREAM_SIZE (256 * KIB)
#define STREAM_COUNT_MAX 64

static void take_plan(am_t *am, const am_msg_t *msg, void *user)
{
    struct probe *probe = user;
    memcpy(&probe->plan, msg->data, sizeof probe->plan);
    const void *key;
    size_t key_size;
    must(am_mem_export(probe->in_memory, &key, &key_size));
    must(am_send(am, msg->source, probe->answer_id, key, key_size, 0));
}

static void *place_data(am_t *am, int source, size_t size, void *user)
{
    (void)am, (void)source, (void)size;
    return ((struct probe *)user)->in;
}

static void take_data(am_t *am, const am_msg_t *msg, void *user)
{
    struct probe *probe = user;
    if (msg->data != probe->in)
        memcpy(probe->in, msg->data, msg->size);
    if (++probe->arrived < probe->plan.count)
        return;
    probe->arrived = 0;
    if (probe->plan.delay > 0)
        for (double end = job_seconds() + probe->plan.delay; job_seconds() < end;)
            ;
    must(am_send(am, msg->source, probe->answer_id, NULL, 0, 0));
}

static bool is_one_sided(const struct burst *burst)
{
    return burst->call == CALL_PUT || burst->call == CALL_GET;
}

/* The answer to a plan has a key, and the answer to a burst is empty. */
static void take_answer(am_t *am, const am_msg_t *msg, void *user)
{
    struct probe *probe = user;
    if (msg->size && probe->remote_rank == msg->source && !probe->remote)
        must(am_mem_import(am, msg->data, msg->size, &probe->remote));
    must(am_counter_add(am, &probe->pending, -1));
}

static char *allocate(am_t *am, am_mem_t **memory)
{
    void *base;
    must(am_mem_alloc(am, PROBE_BUFFER_SIZE, &base, memory));
    return base;
}

struct probe *probe_open(const am_config_t *config)
{
    struct probe *probe = job_alloc(1, sizeof *probe);
    am_t *am;
    must(am_init(&am, config));
    probe->job = (job_t){am, am_rank(am), am_size(am)};
    probe->out = allocate(am, &probe->out_memory);
    probe->in = allocate(am, &probe->in_memory);
    probe->remote_rank = -1;
    must(am_register(am, "am-tune.plan", take_plan, probe, &probe->plan_id));
    must(am_register(am, "am-tune.answer", take_answer, probe, &probe->answer_id));
    must(am_register_with(am, "am-tune.data", take_data, place_data, probe, 0, &probe->data_id));
    probe_rest(probe);
    return probe;
}

void probe_rest(const struct probe *probe)
{
    must(am_barrier(probe->job.am));
    must(am_flush(probe->job.am));
}

void probe_close(struct probe *probe)
{
    must(am_finalize(probe->job.am));
    free(probe->registered);
    free(probe);
}

static void prepare(struct probe *probe, const struct burst *burst)
{
    am_t *am = probe->job.am;
    if (burst->call == CALL_LEND_REGISTERED && !probe->registered) {
        probe->registered = job_alloc(PROBE_BUFFER_SIZE, 1);
        must(am_mem_register(am, probe->registered, PROBE_BUFFER_SIZE, &probe->registered_memory));
    }
    if (is_one_sided(burst) && probe->remote_rank != burst->to) {
        if (probe->remote)
            must(am_remote_release(am, probe->remote));
        probe->remote = NULL;
        probe->remote_rank = burst->to;
    }
    must(am_counter_add(am, &probe->pending, 1));
    must(am_send(am, burst->to, probe->plan_id, burst, sizeof *burst, 0));
    must(am_counter_wait(am, &probe->pending));
}

static int start_call(struct probe *probe, const struct burst *burst, char *data)
{
    am_t *am = probe->job.am;
    switch (burst->call) {
    case CALL_SEND:
        return am_send(am, burst->to, probe->data_id, data, burst->size, 0);
    case CALL_BATCH:
        return am_send(am, burst->to, probe->data_id, data, burst->size, AM_BATCH);
    case CALL_PUT:
        return am_put(am, probe->remote, 0, data, burst->size, 0, &probe->pending);
    case CALL_GET:
        return am_get(am, data, probe->remote, 0, burst->size, 0, &probe->pending);
    default:
        return am_send_zc(am, burst->to, probe->data_id, data, burst->size, 0, &probe->pending);
    }
}

static void run_burst(struct probe *probe, const struct burst *burst)
{
    char *buffer = burst->call == CALL_LEND_REGISTERED ? probe->registered : probe->out;
    if (!is_one_sided(burst))
        must(am_counter_add(probe->job.am, &probe->pending, 1));
    for (size_t i = 0, offset = 0; i < burst->count; i++) {
        if (burst->fresh) {
            offset = offset + 2 * burst->size <= PROBE_BUFFER_SIZE ? offset + burst->size : 0;
            memset(buffer + offset, (int)i, burst->size);
        }
        must(start_call(probe, burst, buffer + offset));
    }
    must(am_counter_wait(probe->job.am, &probe->pending));
}

double probe_time(struct probe *probe, const struct burst *burst, double seconds)
{
    prepare(probe, burst);
    run_burst(probe, burst); /* warms caches, and spends what an idle link has saved up */
    double start = job_seconds(), elapsed;
    size_t done = 0;
    do {
        /* The clock is read ever more rarely, since it costs as much as a small burst. */
        for (size_t goal = done + 1 + done / 4; done < goal; done++)
            run_burst(probe, burst);
        elapsed = job_seconds() - start;
    } while (elapsed < seconds);
    return elapsed / (double)done;
}

double probe_latency(struct probe *probe, int to, double seconds)
{
    const struct burst ping = {CALL_SEND, to, .size = sizeof(uint64_t), .count = 1};
    double best = INFINITY;
    for (int i = 0; i < LATENCY_SAMPLES; i++)
        best = fmin(best, probe_time(probe, &ping, seconds / LATENCY_SAMPLES));
    return best / 2;
}

/* The burst grows until the wait at its end no longer matters, or it fills the time. */
double probe_bandwidth(struct probe *probe, int to, double seconds)
{
    struct burst stream = {CALL_LEND, to, .size = STREAM_SIZE, .count = 1};
    double one = probe_time(probe, &stream, 0);
    stream.count = (size_t)fmin(ceil(seconds / 4 / one), STREAM_COUNT_MAX);
    return (double)(stream.size * stream.count) / probe_time(probe, &stream, seconds);
}
