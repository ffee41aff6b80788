/* One epoll descriptor stands for every transport, for the library's sleeps and the caller's. */
#include "am/progress.h"

#include "am/names.h"
#include "am/outbox.h"
#include "am/receive.h"
#include "transport/base/clock.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

int ami_sleep_watch(am_t *am, int fd)
{
    if (fd >= 0 &&
        epoll_ctl(am->epoll_fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = EPOLLIN}))
        return ami_fail_errno("epoll_ctl");
    return AM_OK;
}

int ami_sleep_open(am_t *am)
{
    am->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    am->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    am->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    if (am->epoll_fd < 0 || am->wake_fd < 0 || am->timer_fd < 0)
        return ami_fail_errno("creating the descriptors to sleep on");
    int status = ami_sleep_watch(am, am->wake_fd);
    return status < 0 ? status : ami_sleep_watch(am, am->timer_fd);
}

void ami_sleep_close(am_t *am)
{
    const int fds[] = {am->epoll_fd, am->wake_fd, am->timer_fd};
    for (size_t i = 0; i < sizeof fds / sizeof *fds; i++)
        if (fds[i] >= 0)
            close(fds[i]);
}

void ami_wake(am_t *am)
{
    eventfd_write(am->wake_fd, 1);
}

void ami_rouse(am_t *am)
{
    if (am->asleep && !am->roused)
        ami_wake(am);
    am->roused = true;
}

static int sooner(int a_ms, int b_ms)
{
    return a_ms < 0 || (b_ms >= 0 && b_ms < a_ms) ? b_ms : a_ms;
}

/* Returns the longest safe sleep in ms, or -1 for any. */
static int arm(am_t *am)
{
    int limit_ms = am->gone_count || am->network || am->needs_ticks ? TICK_MS : -1;
    am->attention |= ATTEND_ARMED;
    if (am->held)
        ami_names_generation(am, true);
    if (am->local)
        limit_ms = sooner(limit_ms, am->local->ops->arm(am->local));
    if (am->network)
        limit_ms = sooner(limit_ms, am->network->ops->arm(am->network));
    uint64_t header;
    bool held_are_due = ami_held_are_due(am) && !(am->detour & DETOUR_CONGESTED);
    return ring_set_peek(&am->rings, &header) || held_are_due || am->attention & ATTEND_LOSSES
               ? 0
               : limit_ms;
}

static void set_timer(am_t *am, int ms)
{
    if (ms || am->timer_runs)
        timerfd_settime(am->timer_fd, 0,
                        &(struct itimerspec){.it_value = {ms / 1000, ms % 1000 * (long)NS_PER_MS}},
                        NULL);
    am->timer_runs = ms;
}

void ami_disarm(am_t *am)
{
    eventfd_t wakes;
    /* A thread that is asleep must still find the wake-up that was meant for it. */
    if (!am->asleep) {
        eventfd_read(am->wake_fd, &wakes);
        am->attention &= ~ATTEND_ARMED;
    }
    ami_rouse(am); /* since this undoes the arming that it relies on */
    set_timer(am, 0);
    if (am->local)
        am->local->ops->poll(am->local);
    if (am->network)
        expect_network(am);
    am->next_tick_ns = 0; /* a death may be what ended the sleep */
}

void ami_sleep(am_t *am, int timeout_ms, pthread_mutex_t *lock)
{
    timeout_ms = sooner(timeout_ms, arm(am));
    if (timeout_ms == 0)
        return;
    am->asleep = true;
    am->roused = false;
    if (lock)
        pthread_mutex_unlock(lock);
    poll(&(struct pollfd){.fd = am->epoll_fd, .events = POLLIN}, 1, timeout_ms);
    if (lock)
        ami_lock(am);
    am->asleep = false;
}

int am_arm(am_t *am, int *fd)
{
    ENTER_TO_WAIT(am);
    if (!fd)
        return ami_fail(AM_ERR_ARG, "am_arm: fd is NULL");
    if (am->settings.threads == THREADS_PROGRESS)
        return ami_fail(AM_ERR_STATE, "am_arm: the progress thread is the one that sleeps here");
    *fd = am->epoll_fd;
    /* A poll that moved anything may have made the next step possible. */
    uint64_t before = activity(am);
    ami_batches_flush(am);
    ami_progress_without_handlers(am);
    bool busy = activity(am) != before || am->events != am->reported || ami_inbox_is_due(am) ||
                am->attention & (ATTEND_COUNTERS | ATTEND_DEATHS);
    int limit_ms = busy ? 0 : arm(am);
    if (limit_ms == 0)
        return ami_fail(AM_AGAIN, "am_arm: there is work; call am_poll, then arm again");
    set_timer(am, limit_ms < 0 ? 0 : limit_ms);
    return AM_OK;
}
