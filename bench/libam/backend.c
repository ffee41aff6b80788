/* The libam back end: ranks, their buffers and their handlers. */
#include "bench/libam/channel.h"

#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define POLLS_WITH_A_CORE_EACH (1UL << 22)

const char backend_summary[] = "Measures libam, and checks the data that it moves.";

const struct method *const backend_methods[] = {message_methods,
                                                one_sided_methods,
                                                collective_methods,
                                                hpcc_methods,
                                                cost_methods,
                                                thread_methods,
                                                NULL};

static const char *const port_names[PORTS] = {"bench.data", "bench.reverse", "bench.signal"};

struct endpoint {
    am_t *am;
    rank_main_t *rank_main;
    void *argument;
    int status;
    pthread_t thread;
};

static am_rank_info_t rank_info(am_t *am, int rank)
{
    am_rank_info_t info;
    must(am_rank_info(am, rank, &info));
    return info;
}

static void *run_endpoint(void *argument)
{
    struct endpoint *endpoint = argument;
    am_t *am = endpoint->am;
    struct link link = {.am = am};
    struct job job = {.rank = am_rank(am), .ranks = am_size(am), .link = &link};
    for (int rank = 0; rank < job.ranks; rank++)
        job.ranks_on_host += rank_info(am, rank).host_index == rank_info(am, job.rank).host_index;
    if (job.ranks_on_host <= sysconf(_SC_NPROCESSORS_ONLN))
        link.polls_before_waiting = POLLS_WITH_A_CORE_EACH;
    endpoint->status = endpoint->rank_main(&job, endpoint->argument);
    must(am_finalize(am));
    return NULL;
}

/* Gives the thread a CPU of its own, if the process has enough for all. */
static void place_thread(pthread_attr_t *attributes, int index, int threads)
{
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0 || CPU_COUNT(&allowed) < threads)
        return;
    for (int cpu = 0, seen = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &allowed) && seen++ != index)
            CPU_CLR(cpu, &allowed);
    pthread_attr_setaffinity_np(attributes, sizeof allowed, &allowed);
}

static int run_threads(int threads, const am_config_t *config, struct endpoint model)
{
    am_t *ams[threads];
    struct endpoint endpoints[threads];
    must(am_init_endpoints(ams, threads, config));
    for (int i = 0; i < threads; i++) {
        endpoints[i] = model;
        endpoints[i].am = ams[i];
        pthread_attr_t attributes;
        pthread_attr_init(&attributes);
        place_thread(&attributes, i, threads);
        int error = pthread_create(&endpoints[i].thread, &attributes, run_endpoint, &endpoints[i]);
        if (error)
            die("cannot start a thread: %s", strerror(error));
        pthread_attr_destroy(&attributes);
    }
    int status = 0;
    for (int i = 0; i < threads; i++) {
        pthread_join(endpoints[i].thread, NULL);
        status = status ? status : endpoints[i].status;
    }
    return status;
}

int backend_run(int threads, enum threading threading, rank_main_t *rank_main, void *argument)
{
    struct endpoint endpoint = {.rank_main = rank_main, .argument = argument};
    am_config_t *config = NULL;
    if (threading != ONE_THREAD) {
        must(am_config_create(&config, NULL));
        must(am_config_set(config, "threads", threading == MANY_THREADS ? "shared" : "progress"));
    }
    if (threads > 1) {
        endpoint.status = run_threads(threads, config, endpoint);
    } else {
        must(am_init(&endpoint.am, config));
        run_endpoint(&endpoint);
    }
    am_config_destroy(config);
    return endpoint.status;
}

const char *backend_library(void)
{
    static char name[64];
    snprintf(name, sizeof name, "libam %s", am_version());
    return name;
}

const char *backend_route(const struct job *job, int rank)
{
    return rank_info(job->link->am, rank).route;
}

void backend_barrier(struct job *job)
{
    must(am_barrier(job->link->am));
    must(am_flush(job->link->am));
}

void backend_allgather(struct job *job, const void *mine, void *all, size_t size)
{
    must(am_allgather(job->link->am, NULL, mine, all, size, NULL));
}

void port_count(am_t *am, const am_msg_t *msg, void *user)
{
    (void)am;
    (void)msg;
    struct port *port = user;
    port->arrived++;
}

static void *place_in_buffer(am_t *am, int source, size_t size, void *user)
{
    (void)am;
    (void)source;
    (void)size;
    const struct port *port = user;
    return (uintptr_t)port->buffer % sizeof(uint64_t) ? NULL : port->buffer;
}

void port_listen(struct trial *trial, int index, am_handler_t *handler, unsigned flags)
{
    struct channel *channel = trial->channel;
    struct port *port = &channel->ports[index];
    port->trial = trial;
    must(am_register_with(channel->link.am, port_names[index], handler,
                          port->buffer ? place_in_buffer : NULL, port, flags, &port->id));
}

void backend_open(struct trial *trial)
{
    struct channel *channel = trial->channel = allocate(sizeof *channel);
    channel->link = *trial->job->link;
    channel->out_offset = whole_pages(trial->in_size);
    size_t size = channel->out_offset + whole_pages(trial->out_size);
    void *base = NULL;
    if (trial->method->memory == REGISTERED) {
        channel->remotes = allocate((size_t)trial->job->ranks * sizeof(am_remote_t *));
        must(am_mem_alloc(channel->link.am, size, &base, &channel->memory));
        must(am_mem_share(channel->link.am, channel->memory, channel->remotes));
    } else {
        base = allocate(size);
    }
    trial->in = base;
    trial->out = trial->in + channel->out_offset;
    port_listen(trial, SIGNAL, port_count, 0);
}

void backend_close(struct trial *trial)
{
    struct channel *channel = trial->channel;
    am_t *am = channel->link.am;
    must(am_quiesce(am));
    for (int port = 0; port < PORTS; port++)
        if (channel->ports[port].id)
            must(am_register(am, port_names[port], NULL, NULL, NULL));
    if (channel->memory) {
        for (int rank = 0; rank < trial->job->ranks; rank++)
            must(am_remote_release(am, channel->remotes[rank]));
        must(am_barrier(am));
        must(am_mem_release(am, channel->memory));
    } else {
        free(trial->in);
    }
    free(channel->remotes);
    free(channel);
}
