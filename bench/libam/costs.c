/* What libam costs besides time: memory under a flood, CPU while asleep, and instructions. */
#include "bench/driver/bare.h"
#include "bench/libam/channel.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>

enum { RECEIVER_BUSY_MS = 50, IDLE_MS = 250, BURST = 32, WARM_UP_MESSAGES = 4096 };

/* Earlier tests may have used more memory than the flood will. */
static void forget_peak_memory(struct trial *trial)
{
    FILE *control = fopen("/proc/self/clear_refs", "w");
    if (control) {
        fputs("5", control);
        fclose(control);
    }
    listen_for_data(trial);
}

/* Rank 0 is busy elsewhere at first, so every queue on the way to it fills. */
static void run_flood(struct trial *trial, uint64_t iterations)
{
    if (trial->leads) {
        sleep_ms(RECEIVER_BUSY_MS);
        port_await(trial->channel, DATA, iterations * (uint64_t)(trial->job->ranks - 1));
        return;
    }
    for (; iterations; iterations--)
        send_block(trial, 0, DATA, trial->out);
}

static void run_idle(struct trial *trial, uint64_t iterations)
{
    (void)iterations;
    am_t *am = trial->channel->link.am;
    struct port *port = &trial->channel->ports[DATA];
    if (!trial->leads) {
        sleep_ms(IDLE_MS);
        send_block(trial, 0, DATA, trial->out);
        return;
    }
    for (port->awaited++; port->arrived < port->awaited; must(am_poll(am))) {
        struct pollfd event = {.events = POLLIN};
        int status = am_arm(am, &event.fd);
        if (status == AM_AGAIN)
            continue;
        must(status);
        if (poll(&event, 1, -1) < 0 && errno != EINTR)
            die("poll: %s", strerror(errno));
    }
}

/* Callgrind collects only inside these two, which it finds by name. */
__attribute__((noinline)) static void counted_sends(struct trial *trial, uint64_t count)
{
    for (; count; count--)
        send_block(trial, trial->peer, DATA, trial->out);
}

__attribute__((noinline)) static void counted_polls(struct trial *trial, uint64_t count)
{
    port_await(trial->channel, DATA, count);
}

/* The bare ring says when messages are there, so that no poll is wasted on waiting for them. */
static void send_in_lock_step(struct trial *trial, uint64_t iterations, uint64_t burst)
{
    struct bare *bare = trial->job->bare;
    for (uint64_t count; (count = least(iterations, burst)); iterations -= count) {
        if (trial->leads) {
            counted_sends(trial, count);
            bare_send(bare, 0);
            bare_receive(bare);
        } else {
            bare_receive(bare);
            counted_polls(trial, count);
            bare_send(bare, 0);
        }
    }
}

static void run_singly(struct trial *trial, uint64_t iterations)
{
    send_in_lock_step(trial, iterations, 1);
}

static void run_in_bursts(struct trial *trial, uint64_t iterations)
{
    send_in_lock_step(trial, iterations, BURST);
}

/* Keeps connecting and the first look-up of the name out of the count. */
static void warm_up(struct trial *trial)
{
    listen_for_data(trial);
    for (int i = 0; trial->leads && i < WARM_UP_MESSAGES; i++)
        send_block(trial, trial->peer, DATA, trial->out);
    if (trial->peer == 0)
        port_await(trial->channel, DATA, WARM_UP_MESSAGES);
    must(am_quiesce(trial->channel->link.am));
}

const struct method cost_methods[] = {
    {&flood, "send", run_flood, forget_peak_memory, PRIVATE},
    {&idle_wait, "descriptor", run_idle, listen_for_data, PRIVATE},
    {&counted_send, "single", run_singly, warm_up, PRIVATE},
    {&counted_send, "burst", run_in_bursts, warm_up, PRIVATE},
    {0},
};
