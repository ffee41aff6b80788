/* libam inside a runtime: remote calls from many threads, and how long one call can hold its own.
 */
#include "bench/driver/workloads.h"
#include "bench/libam/channel.h"

#include <math.h>
#include <stdatomic.h>

#define SLOW_HANDLER_SECONDS 100e-6
#define TRY_EVERY_MS 2

/* On the stack of the thread that waits for it. */
struct reply {
    am_counter_t due;
    uint64_t sum;
};

struct request {
    struct reply *reply;
    uint64_t word;
};

static void serve(am_t *am, const am_msg_t *msg, void *user)
{
    struct port *port = user;
    port->arrived++;
    must(
        am_send(am, msg->source, port->trial->channel->ports[REVERSE].id, msg->data, msg->size, 0));
}

static void take_reply(am_t *am, const am_msg_t *msg, void *user)
{
    (void)user;
    const struct request *request = msg->data;
    request->reply->sum += request->word;
    must(am_counter_add(am, &request->reply->due, -1));
}

static void listen_for_calls(struct trial *trial)
{
    port_listen(trial, REVERSE, take_reply, 0);
    port_listen(trial, DATA, serve, 0);
}

static uint64_t make_calls(struct trial *trial, int thread, uint64_t calls)
{
    (void)thread;
    am_t *am = trial->channel->link.am;
    am_id_t id = trial->channel->ports[DATA].id;
    struct reply reply = {AM_COUNTER_INIT, 0};
    struct request request = {&reply, load_word(trial->out)};
    for (; calls; calls--) {
        must(am_counter_add(am, &reply.due, 1));
        must(am_send(am, trial->peer, id, &request, sizeof request, 0));
        must(am_counter_wait(am, &reply.due));
    }
    return reply.sum;
}

static void run_calls(struct trial *trial, uint64_t iterations)
{
    if (trial->leads)
        run_callers(trial, make_calls, iterations);
    else
        port_await(trial->channel, DATA, iterations * (uint64_t)trial->test->threads);
}

static void handle_slowly(am_t *am, const am_msg_t *msg, void *user)
{
    (void)am;
    struct trial *trial = ((struct port *)user)->trial;
    for (double end = seconds_now() + SLOW_HANDLER_SECONDS; seconds_now() < end;)
        continue;
    trial->sum += load_word(msg->data);
    /* Release: publishes the sum to run_slow_flood, which may be on another thread. */
    atomic_fetch_sub_explicit(&trial->channel->slow_handlers_due, 1, memory_order_release);
}

static void listen_slowly(struct trial *trial)
{
    port_listen(trial, DATA, handle_slowly, 0);
    port_listen(trial, REVERSE, port_count, 0);
}

/* A poll, or where the progress thread does the polling, a send that must not wait. */
static double time_one_call(struct trial *trial)
{
    am_t *am = trial->channel->link.am;
    bool tries = trial->test->threading == PROGRESS_THREAD;
    if (tries)
        sleep_ms(TRY_EVERY_MS);
    double start = seconds_now();
    int status = tries ? am_send(am, trial->peer, trial->channel->ports[REVERSE].id, trial->out,
                                 trial->size, AM_TRY)
                       : am_poll(am);
    double seconds = seconds_now() - start;
    if (status != AM_AGAIN)
        must(status);
    return seconds;
}

static void run_slow_flood(struct trial *trial, uint64_t iterations)
{
    _Atomic long *due = &trial->channel->slow_handlers_due;
    long messages = (long)iterations * SLOW_MESSAGES;
    if (trial->leads) {
        for (; messages; messages--)
            send_block(trial, trial->peer, DATA, trial->out);
        return;
    }
    /* Acquire: pairs with the release in handle_slowly. */
    atomic_fetch_add_explicit(due, messages, memory_order_acquire);
    while (atomic_load_explicit(due, memory_order_acquire) > 0)
        trial->longest_call = fmax(trial->longest_call, time_one_call(trial));
}

const struct method thread_methods[] = {
    {&remote_calls, "counter", run_calls, listen_for_calls, PRIVATE},
    {&slow_flood, "send", run_slow_flood, listen_slowly, PRIVATE},
    {0},
};
