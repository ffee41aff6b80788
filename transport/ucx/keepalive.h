/*
 * A keep-alive socket is a TCP connection that never carries data. The peer's kernel completes it
 * and answers its keep-alive probes, so it holds while the peer computes or is stopped, and breaks
 * when the peer dies or is cut off. UCX's own connections cannot tell those apart: with data in
 * flight the kernel stops probing, and a time-out on sending would fail a peer that is not reading.
 */
#ifndef TRANSPORT_UCX_KEEPALIVE_H
#define TRANSPORT_UCX_KEEPALIVE_H

#include "transport/ucx/devices.h"

#include <stddef.h>
#include <sys/queue.h>

/* Where peers connect their keep-alive sockets to this rank. */
struct listener {
    int fd; /* -1 if closed */
    int *held;
    size_t held_count;
    LIST_ENTRY(listener) open;
};

/* Listens on ip, and fills in its port. */
int ami_listener_open(struct listener *listener, union ip_address *ip);
/* Makes room for more keep-alive sockets, in jobs so large that the kernel's queue would fill. */
void ami_listener_tend(struct listener *listener);
void ami_listener_close(struct listener *listener);

/* Starts to connect, and returns the socket: writable once it holds. -1 and errno on failure. */
int ami_keepalive_connect(const union ip_address *to, size_t timeout_s);
/* After an event on the socket: 0 if it holds, else the errno that broke it. */
int ami_keepalive_check(int fd);

#endif
