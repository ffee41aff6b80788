/*
 * A keep-alive socket is a TCP connection that never carries data. The peer's kernel completes it
 * and answers its keep-alive probes, so it holds while the peer computes or is stopped, and breaks
 * when the peer dies or is cut off. A connection with data cannot tell those apart: with data in
 * flight the kernel stops probing, and a time-out on sending would fail a peer that is not reading.
 */
#ifndef TRANSPORT_KEEPALIVE_H
#define TRANSPORT_KEEPALIVE_H

#include "transport/interfaces.h"

#include <stddef.h>
#include <stdint.h>
#include <sys/queue.h>

/* Where peers connect their keep-alive sockets to a rank. */
struct listener_address {
    uint64_t network_stack; /* equal for ranks that share interfaces */
    union ip_address ip;
};

struct listener {
    struct listener_address address;
    int fd; /* -1 if closed */
    int *held;
    size_t held_count;
    LIST_ENTRY(listener) open;
};

/* Listens on the best of these interfaces, or else of all. A host that has none gets no socket. */
int ami_listener_open(struct listener *listener, uint64_t network_stack, const char *interfaces);
/* Makes room for more keep-alive sockets, in jobs so large that the kernel's queue would fill. */
void ami_listener_tend(struct listener *listener);
void ami_listener_close(struct listener *listener);

struct keepalive {
    /* The socket is closed by now. ended: the peer's process has closed its end, or has died. */
    void (*broke)(void *peer, bool ended, const char *cause);
    void *peer;
    int epoll_fd; /* in which the transport's other descriptors have NULL as their data */
    int fd;       /* -1 if closed */
    bool connected;
    bool refused; /* it broke because the peer's host has nobody at that port, or no longer */
};

/* Starts to connect. A failure is reported through broke. */
void ami_keepalive_open(struct keepalive *keepalive, const struct listener_address *from,
                        const struct listener_address *to, size_t timeout_s);
void ami_keepalive_close(struct keepalive *keepalive);
void ami_keepalives_check(int epoll_fd);
/*
 * For a link that is lost: whether the socket is refused. A process that ends closes its sockets in
 * any order, so if the link itself failed, at failed_ns, this gives the listener a moment to
 * follow.
 */
bool ami_keepalive_is_refused(struct keepalive *keepalive, uint64_t failed_ns);

#endif
