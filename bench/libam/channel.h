/* What libam's methods share. */
#ifndef BENCH_LIBAM_CHANNEL_H
#define BENCH_LIBAM_CHANNEL_H

#include "bench/driver/support.h"
#include "cli/report.h"

#include <am/am.h>

struct link {
    am_t *am;
    unsigned long polls_before_waiting;
};

/* A handler and what it has received. Its bytes go to the buffer, whatever their size. */
struct port {
    struct trial *trial;
    char *buffer;
    uint64_t arrived;
    uint64_t awaited;
    am_id_t id;
};

enum { DATA, REVERSE, SIGNAL, PORTS };

struct channel {
    struct link link;
    struct port ports[PORTS];
    am_counter_t pending;
    am_mem_t *memory;
    am_remote_t **remotes; /* of trial->in, which trial->out follows at out_offset */
    size_t out_offset;
    _Atomic long slow_handlers_due;
};

extern const struct method message_methods[], one_sided_methods[], collective_methods[],
    hpcc_methods[], cost_methods[], thread_methods[];

static inline void must(int status)
{
    if (__builtin_expect(status < 0, 0))
        die("%s", am_last_error());
}

/* Large messages land in the port's buffer, if it has one. */
void port_listen(struct trial *trial, int port, am_handler_t *handler, unsigned flags);
/* A handler that only counts. */
void port_count(am_t *am, const am_msg_t *msg, void *user);

/* Lets the DATA port copy what arrives into trial->in. */
void listen_for_data(struct trial *trial);

/* Returns once count more messages have run. */
static inline void port_await(struct channel *channel, int index, uint64_t count)
{
    struct port *port = &channel->ports[index];
    am_t *am = channel->link.am;
    uint64_t awaited = port->awaited += count;
    for (unsigned long polls = channel->link.polls_before_waiting; port->arrived < awaited;) {
        int ran = polls ? am_poll(am) : am_wait(am, -1);
        must(ran);
        polls -= polls && !ran;
    }
}

/* One rank of the pair tells the other that it has finished. */
static inline void signal_end(struct trial *trial, bool tells)
{
    struct channel *channel = trial->channel;
    if (tells)
        must(am_send(channel->link.am, trial->peer, channel->ports[SIGNAL].id, NULL, 0, 0));
    else
        port_await(channel, SIGNAL, 1);
}

static inline void await_pending(struct channel *channel)
{
    if (channel->pending.pending || channel->pending.status)
        must(am_counter_wait(channel->link.am, &channel->pending));
}

/* Sends as the method says: a copy, or from registered memory until await_pending. */
static inline void send_block(struct trial *trial, int rank, int port, const char *data)
{
    struct channel *channel = trial->channel;
    am_t *am = channel->link.am;
    am_id_t id = channel->ports[port].id;
    if (trial->method->memory == REGISTERED)
        must(am_send_zc(am, rank, id, data, trial->size, 0, &channel->pending));
    else
        must(am_send(am, rank, id, data, trial->size, 0));
}

#endif
