#include "transport/keepalive.h"

#include "base/clock.h"
#include "base/common.h"
#include "base/error.h"

#include <am/am.h>
#include <errno.h>
#include <limits.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#define EVENTS_MAX 64
#define LISTENER_LAG_NS (500 * NS_PER_MS)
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

/* A network library can abort when it gets no descriptor, so this fails a little before. */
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

int ami_listener_open(struct listener *listener, uint64_t network_stack, const char *interfaces)
{
    union ip_address *ip = &listener->address.ip;
    listener->address.network_stack = network_stack;
    int status = ami_pick_address(interfaces, ip);
    if (status < 0 || ip->any.sa_family == AF_UNSPEC)
        return status;
    socklen_t size = sizeof *ip;
    int fd = open_socket(ip);
    if (fd < 0)
        return ami_fail_errno("opening a socket for keep-alives");
    if (bind(fd, &ip->any, size) != 0 || listen(fd, INT_MAX) != 0 ||
        getsockname(fd, &ip->any, &size) != 0) {
        status = ami_fail_errno("listening for keep-alives");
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

/* The socket is writable once it holds. */
static int start_connecting(const union ip_address *to, size_t timeout_s)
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

void ami_keepalive_close(struct keepalive *keepalive)
{
    if (keepalive->fd < 0)
        return;
    /* Closing alone would leave it in the set while a forked child has it open. */
    epoll_ctl(keepalive->epoll_fd, EPOLL_CTL_DEL, keepalive->fd, NULL);
    close(keepalive->fd);
    keepalive->fd = -1;
}

static void report(struct keepalive *keepalive, int error)
{
    ami_keepalive_close(keepalive);
    keepalive->refused = error == ECONNRESET || error == ECONNREFUSED;
    keepalive->broke(keepalive->peer, keepalive->connected && error == ECONNRESET,
                     error == EMFILE ? "this rank has too many open files; see 'ulimit -n'"
                                     : strerror(error));
}

/* Whether connecting to the peer's address would in fact reach this host. */
static bool leads_back_here(const struct listener_address *from, const struct listener_address *to)
{
    char theirs[INET6_ADDRSTRLEN], ours[INET6_ADDRSTRLEN];
    const char *text = ami_ip_text(&to->ip, theirs);
    return to->network_stack != from->network_stack &&
           (strcmp(text, ami_ip_text(&from->ip, ours)) == 0 || strcmp(text, "::1") == 0 ||
            strncmp(text, "127.", 4) == 0);
}

void ami_keepalive_open(struct keepalive *keepalive, const struct listener_address *from,
                        const struct listener_address *to, size_t timeout_s)
{
    struct epoll_event event = {.events = EPOLLOUT, .data.ptr = keepalive};
    if (leads_back_here(from, to))
        keepalive->broke(keepalive->peer, false, "this host has that address too");
    else if ((keepalive->fd = start_connecting(&to->ip, timeout_s)) < 0 ||
             epoll_ctl(keepalive->epoll_fd, EPOLL_CTL_ADD, keepalive->fd, &event) != 0)
        report(keepalive, errno);
}

/* EAGAIN while it holds, or is still connecting. */
static int error_of(const struct keepalive *keepalive)
{
    char byte;
    return recv(keepalive->fd, &byte, 1, 0) >= 0 ? ECONNRESET : errno;
}

bool ami_keepalive_is_refused(struct keepalive *keepalive, uint64_t failed_ns)
{
    while (keepalive->fd >= 0) {
        int error = error_of(keepalive);
        if (error != EAGAIN)
            report(keepalive, error);
        else if (failed_ns && coarse_now_ns() - failed_ns < LISTENER_LAG_NS)
            poll(&(struct pollfd){.fd = keepalive->fd, .events = POLLIN}, 1, 10);
        else
            break;
    }
    return keepalive->refused;
}

void ami_keepalives_check(int epoll_fd)
{
    struct epoll_event events[EVENTS_MAX];
    int count = epoll_wait(epoll_fd, events, EVENTS_MAX, 0);
    for (int i = 0; i < count; i++) {
        struct keepalive *keepalive = events[i].data.ptr;
        if (!keepalive)
            continue;
        int error = error_of(keepalive);
        if (error != EAGAIN) {
            report(keepalive, error);
        } else {
            keepalive->connected = true;
            events[i].events = EPOLLIN;
            epoll_ctl(epoll_fd, EPOLL_CTL_MOD, keepalive->fd, &events[i]);
        }
    }
}
