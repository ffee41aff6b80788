#include "transport/ucx/keepalive.h"

#include "base/common.h"
#include "base/error.h"

#include <am/am.h>
#include <errno.h>
#include <limits.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#define SPARE_DESCRIPTORS 32
#define KEEPALIVE_INTERVAL_MAX_S 32767 /* the kernel's limit */

static pthread_once_t fork_handlers_once = PTHREAD_ONCE_INIT;
static pthread_mutex_t listeners_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, listener) listeners;

static void close_sockets(struct listener *listener)
{
    while (listener->held_count > 0)
        close(listener->held[--listener->held_count]);
    close(listener->fd);
    listener->fd = -1;
    LIST_REMOVE(listener, open);
}

static void lock_listeners(void)
{
    pthread_mutex_lock(&listeners_lock);
}

static void unlock_listeners(void)
{
    pthread_mutex_unlock(&listeners_lock);
}

/* A forked child that kept a listener would hide its parent's death. */
static void drop_listeners_in_child(void)
{
    while (!LIST_EMPTY(&listeners))
        close_sockets(LIST_FIRST(&listeners));
    unlock_listeners();
}

static void add_fork_handlers(void)
{
    pthread_atfork(lock_listeners, unlock_listeners, drop_listeners_in_child);
}

/* UCX can abort when it gets no descriptor, so this fails a little before it would. */
static int open_socket(const union ip_address *ip)
{
    int fd = socket(ip->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    size_t limit = (size_t)getdtablesize();
    if (fd < 0 || (size_t)fd + smaller(8 + limit / 8, SPARE_DESCRIPTORS) < limit)
        return fd;
    close(fd);
    errno = EMFILE;
    return -1;
}

int ami_listener_open(struct listener *listener, union ip_address *ip)
{
    socklen_t size = sizeof *ip;
    int fd = open_socket(ip);
    if (fd < 0)
        return ami_fail_errno("ucx: socket");
    if (bind(fd, &ip->any, size) != 0 || listen(fd, INT_MAX) != 0 ||
        getsockname(fd, &ip->any, &size) != 0) {
        int status = ami_fail_errno("ucx: cannot listen on the interface (see AM_UCX_DEVICES)");
        close(fd);
        return status;
    }
    pthread_once(&fork_handlers_once, add_fork_handlers);
    lock_listeners();
    listener->fd = fd;
    LIST_INSERT_HEAD(&listeners, listener, open);
    unlock_listeners();
    return AM_OK;
}

/* Keep-alive sockets normally stay in the accept queue, where they need no descriptor. */
void ami_listener_tend(struct listener *listener)
{
    struct tcp_info info;
    socklen_t size = sizeof info;
    if (getsockopt(listener->fd, IPPROTO_TCP, TCP_INFO, &info, &size) != 0)
        return;
    size_t queued = info.tcpi_unacked, capacity = info.tcpi_sacked; /* as listeners report them */
    if (queued <= capacity / 2)
        return;
    lock_listeners();
    int *held = realloc(listener->held, (listener->held_count + queued) * sizeof *held);
    if (held)
        listener->held = held;
    for (; held && queued > capacity / 2; queued--) {
        int fd = accept4(listener->fd, NULL, NULL, SOCK_CLOEXEC);
        if (fd >= 0)
            held[listener->held_count++] = fd;
    }
    unlock_listeners();
}

void ami_listener_close(struct listener *listener)
{
    lock_listeners();
    if (listener->fd >= 0)
        close_sockets(listener);
    unlock_listeners();
    free(listener->held);
}

static bool set_option(int fd, int level, int name, size_t value)
{
    int number = value < INT_MAX ? (int)value : INT_MAX;
    return setsockopt(fd, level, name, &number, sizeof number) == 0;
}

int ami_keepalive_connect(const union ip_address *to, size_t timeout_s)
{
    /* The kernel gives up at the first probe after its time-out, and its timers run late. */
    size_t give_up_ms = timeout_s * 1000 * 5 / 8;
    size_t interval_s = timeout_s < 8 ? 1 : timeout_s / 8;
    if (interval_s > KEEPALIVE_INTERVAL_MAX_S)
        interval_s = KEEPALIVE_INTERVAL_MAX_S;
    /* Closing resets, so that no port is left waiting. */
    const struct linger reset = {.l_onoff = 1, .l_linger = 0};
    int fd = open_socket(to);
    if (fd < 0)
        return -1;
    if (set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1) &&
        set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, interval_s) &&
        set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, interval_s) &&
        set_option(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, give_up_ms) &&
        setsockopt(fd, SOL_SOCKET, SO_LINGER, &reset, sizeof reset) == 0 &&
        (connect(fd, &to->any, sizeof *to) == 0 || errno == EINPROGRESS))
        return fd;
    int error = errno;
    close(fd);
    errno = error;
    return -1;
}

int ami_keepalive_check(int fd)
{
    char byte;
    if (recv(fd, &byte, 1, 0) >= 0)
        return ECONNRESET;
    return errno == EAGAIN ? 0 : errno;
}
