/* One epoll descriptor stands for every transport, for the library's sleeps and the caller's. */
#include "am/progress/progress.h"

#include "am/msg/receive.h"
#include "base/clock.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

#define LONE_YIELD_NS 1500
#define YIELD_PATIENCE_MAX 255

/* A yield that comes straight back found nobody else to run, and only cost latency. */
void ami_yield(am_t *am)
{
    uint64_t start = now_ns();
    sched_yield();
    bool alone = now_ns() - start < LONE_YIELD_NS;
    am->progress.yielding = (struct backoff){
        alone ? (2 * am->progress.yielding.patience + 1) & YIELD_PATIENCE_MAX : 0, am->polls};
}

int ami_sleep_watch(am_t *am, int fd)
{
    if (fd >= 0 &&
        epoll_ctl(am->sleep.epoll_fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = EPOLLIN}))
        return ami_fail_errno("epoll_ctl");
    return AM_OK;
}

int ami_sleep_open(am_t *am)
{
    am->sleep.epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    am->sleep.wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    am->sleep.timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    if (am->sleep.epoll_fd < 0 || am->sleep.wake_fd < 0 || am->sleep.timer_fd < 0)
        return ami_fail_errno("creating the descriptors to sleep on");
    int status = ami_sleep_watch(am, am->sleep.wake_fd);
    return status < 0 ? status : ami_sleep_watch(am, am->sleep.timer_fd);
}

void ami_sleep_close(am_t *am)
{
    const int fds[] = {am->sleep.epoll_fd, am->sleep.wake_fd, am->sleep.timer_fd};
    for (size_t i = 0; i < sizeof fds / sizeof *fds; i++)
        if (fds[i] >= 0)
            close(fds[i]);
}

void ami_wake(am_t *am)
{
    eventfd_write(am->sleep.wake_fd, 1);
}

void ami_rouse(am_t *am)
{
    if ((am->sleep.asleep || am->sleep.delegated) && !am->sleep.roused)
        ami_wake(am);
    am->sleep.roused = true;
}

static int sooner(int a_ms, int b_ms)
{
    return a_ms < 0 || (b_ms >= 0 && b_ms < a_ms) ? b_ms : a_ms;
}

static void take_wake_ups(am_t *am)
{
    eventfd_t count;
    eventfd_read(am->sleep.wake_fd, &count);
}

int ami_arm(am_t *am)
{
    int limit_ms =
        am->liveness.gone_count || network_of(am) || am->upcalls->needs_ticks(am) ? TICK_MS : -1;
    am->attention |= ATTEND_ARMED;
    if (am->sleep.delegated && !am->sleep.asleep) {
        take_wake_ups(am);
        am->sleep.roused = false;
    }
    if (am->attention & ATTEND_UNEXPECTED)
        ami_names_are_due(am, true);
    FOR_EACH_TRANSPORT (am, transport)
        limit_ms = sooner(limit_ms, transport->ops.arm(transport));
    uint64_t header;
    bool held_are_due = ami_unexpected_are_due(am) && !(am->detour & DETOUR_CONGESTED);
    return ring_set_peek(&am->rings, &header) || held_are_due || am->attention & ATTEND_LOSSES
               ? 0
               : limit_ms;
}

void ami_set_timer(am_t *am, int ms)
{
    if (ms || am->sleep.timer_runs)
        timerfd_settime(am->sleep.timer_fd, 0,
                        &(struct itimerspec){.it_value = {ms / 1000, ms % 1000 * (long)NS_PER_MS}},
                        NULL);
    am->sleep.timer_runs = ms;
}

void ami_disarm(am_t *am)
{
    /* A thread that may be asleep must still find the wake-up that was meant for it. */
    if (!am->sleep.asleep && !am->sleep.delegated)
        take_wake_ups(am);
    if (!am->sleep.asleep)
        am->attention &= ~ATTEND_ARMED;
    ami_rouse(am); /* since this undoes the arming that it relies on */
    ami_set_timer(am, 0);
    poll_host(am);
    am->progress.network_patience = 0;
    tick_soon(am); /* a death may be what ended the sleep */
}

int ami_sleep_begin(am_t *am, int timeout_ms)
{
    timeout_ms = sooner(timeout_ms, ami_arm(am));
    am->sleep.asleep = timeout_ms;
    am->sleep.roused &= !timeout_ms;
    return timeout_ms;
}

void ami_sleep_on_descriptor(const am_t *am, int timeout_ms)
{
    poll(&(struct pollfd){.fd = am->sleep.epoll_fd, .events = POLLIN}, 1, timeout_ms);
}

void ami_sleep_end(am_t *am)
{
    am->sleep.asleep = false;
}

void ami_sleep(am_t *am, int timeout_ms)
{
    if ((timeout_ms = ami_sleep_begin(am, timeout_ms)))
        ami_sleep_on_descriptor(am, timeout_ms);
    ami_sleep_end(am);
}
