/* Latency, rate, bandwidth, overlap and rings. Every message ends in the receiver's own buffer. */
#include "bench/driver/workloads.h"
#include "bench/libam/channel.h"

enum { PACKED_WORDS = 2000 }; /* about what AM_BATCH gathers */

/* What a program that sends 8 bytes would write. */
static void store_word(am_t *am, const am_msg_t *msg, void *user)
{
    (void)am;
    struct port *port = user;
    port->arrived++;
    memcpy(port->buffer, msg->data, sizeof(uint64_t));
}

static void store_bytes(am_t *am, const am_msg_t *msg, void *user)
{
    (void)am;
    struct port *port = user;
    port->arrived++;
    if (msg->data != port->buffer && msg->size)
        memcpy(port->buffer, msg->data, msg->size);
}

static void store_and_read_bytes(am_t *am, const am_msg_t *msg, void *user)
{
    struct port *port = user;
    store_bytes(am, msg, user);
    port->trial->sum += read_every_byte(port->buffer, msg->size);
}

static void store_and_read_word(am_t *am, const am_msg_t *msg, void *user)
{
    struct port *port = user;
    port->trial->sum += load_word(msg->data);
    store_word(am, msg, user);
}

static void store_and_read_run(am_t *am, const am_msg_t *msg, void *user)
{
    struct port *port = user;
    if (msg->size == sizeof(uint64_t)) {
        port->trial->sum += unpack_words(msg->data, msg->count, port->buffer);
        port->arrived += msg->count;
        return;
    }
    am_msg_t one = *msg;
    for (size_t i = 0; i < msg->count; i++) {
        one.data = (const char *)msg->data + i * ((msg->size + 7) & ~(size_t)7);
        store_and_read_bytes(am, &one, user);
    }
}

static void store_and_read_packed(am_t *am, const am_msg_t *msg, void *user)
{
    (void)am;
    struct port *port = user;
    size_t count = msg->size / sizeof(uint64_t);
    port->trial->sum += unpack_words(msg->data, count, port->trial->in);
    port->arrived += count;
}

static void listen_into(struct trial *trial, int port, char *buffer)
{
    bool is_word = trial->size == sizeof(uint64_t);
    trial->channel->ports[port].buffer = buffer;
    if (trial->test->reads)
        port_listen(trial, port, is_word ? store_and_read_word : store_and_read_bytes, 0);
    else
        port_listen(trial, port, is_word ? store_word : store_bytes, 0);
}

void listen_for_data(struct trial *trial)
{
    listen_into(trial, DATA, trial->in);
}

static void listen_for_runs(struct trial *trial)
{
    trial->channel->ports[DATA].buffer = trial->in;
    port_listen(trial, DATA, store_and_read_run, AM_RUNS);
}

static void listen_for_packed(struct trial *trial)
{
    port_listen(trial, DATA, store_and_read_packed, 0);
}

static void listen_both_ways(struct trial *trial)
{
    listen_into(trial, DATA, trial->in);
    listen_into(trial, REVERSE, trial->in + trial->size);
}

static void run_ping_pong(struct trial *trial, uint64_t iterations)
{
    struct channel *channel = trial->channel;
    const char *reply = reply_buffer(trial);
    if (trial->leads) {
        for (uint64_t i = 0; i < iterations; i++) {
            send_block(trial, trial->peer, DATA, i ? reply : trial->out);
            port_await(channel, DATA, 1);
        }
    } else {
        for (uint64_t i = 0; i < iterations; i++) {
            port_await(channel, DATA, 1);
            send_block(trial, trial->peer, DATA, reply);
        }
    }
    await_pending(channel);
}

static void send_copies(const struct trial *trial, uint64_t count, unsigned flags)
{
    am_t *am = trial->channel->link.am;
    am_id_t id = trial->channel->ports[DATA].id;
    int peer = trial->peer;
    const char *data = trial->out;
    size_t size = trial->size;
    for (; trial->test->works && count; count--) {
        work_between_sends(count);
        must(am_send(am, peer, id, data, size, flags));
    }
    for (; count; count--)
        must(am_send(am, peer, id, data, size, flags));
}

static void send_windows(struct trial *trial, uint64_t count)
{
    for (uint64_t i = 1; i <= count; i++) {
        if (trial->test->works)
            work_between_sends(i);
        send_block(trial, trial->peer, DATA, trial->out);
        if (i % WINDOW == 0 || i == count)
            await_pending(trial->channel);
    }
}

static void run_stream(struct trial *trial, uint64_t iterations)
{
    bool two_way = trial->test->two_way;
    if ((trial->leads || two_way) && trial->method->memory == REGISTERED)
        send_windows(trial, iterations);
    else if (trial->leads || two_way)
        send_copies(trial, iterations, 0);
    if (!trial->leads || two_way)
        port_await(trial->channel, DATA, iterations);
    signal_end(trial, !trial->leads);
}

static void run_batched(struct trial *trial, uint64_t iterations)
{
    if (trial->leads) {
        send_copies(trial, iterations, AM_BATCH);
        must(am_flush(trial->channel->link.am));
    } else {
        port_await(trial->channel, DATA, iterations);
    }
    signal_end(trial, !trial->leads);
}

static void run_packed(struct trial *trial, uint64_t iterations)
{
    am_t *am = trial->channel->link.am;
    am_id_t id = trial->channel->ports[DATA].id;
    if (!trial->leads)
        port_await(trial->channel, DATA, iterations);
    for (size_t count; trial->leads && (count = least(iterations, PACKED_WORDS));
         iterations -= count) {
        void *words;
        must(am_reserve(am, trial->peer, id, count * sizeof(uint64_t), 0, &words));
        pack_words(words, count, trial->out);
        must(am_commit(am, count * sizeof(uint64_t)));
    }
    signal_end(trial, !trial->leads);
}

static void run_overlapped(struct trial *trial, uint64_t iterations)
{
    struct channel *channel = trial->channel;
    am_t *am = channel->link.am;
    for (uint64_t i = 0; i < iterations; i++) {
        if (trial->leads) {
            must(am_send_zc(am, trial->peer, channel->ports[DATA].id, trial->out, trial->size, 0,
                            &channel->pending));
            for (uint64_t slice = 0; slice < trial->slices; slice++) {
                compute_slice();
                must(am_poll(am));
            }
        } else {
            port_await(channel, DATA, 1);
        }
        signal_end(trial, !trial->leads);
        await_pending(channel);
    }
}

static void run_ring(struct trial *trial, uint64_t iterations)
{
    for (uint64_t i = 0; i < iterations; i++) {
        send_block(trial, trial->right, DATA, trial->out);
        send_block(trial, trial->left, REVERSE, trial->out + trial->size);
        port_await(trial->channel, DATA, 1);
        port_await(trial->channel, REVERSE, 1);
        await_pending(trial->channel);
    }
}

const struct method message_methods[] = {
    {&ping_pong, "send", run_ping_pong, listen_for_data, PRIVATE},
    {&ping_pong, "registered", run_ping_pong, listen_for_data, REGISTERED},
    {&stream, "send", run_stream, listen_for_data, PRIVATE},
    {&stream, "registered", run_stream, listen_for_data, REGISTERED},
    {&batched_stream, "runs", run_batched, listen_for_runs, PRIVATE},
    {&batched_stream, "each", run_batched, listen_for_data, PRIVATE},
    {&packed_stream, "reserve", run_packed, listen_for_packed, PRIVATE},
    {&overlapped_send, "borrowed", run_overlapped, listen_for_data, PRIVATE},
    {&overlapped_send, "registered", run_overlapped, listen_for_data, REGISTERED},
    {&ring_exchange, "send", run_ring, listen_both_ways, PRIVATE},
    {&ring_exchange, "registered", run_ring, listen_both_ways, REGISTERED},
    {0},
};
