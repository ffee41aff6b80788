/*
 * A lifeline is a TCP connection that never carries data. The peer's kernel completes it and
 * answers its keep-alive probes, so it holds while the peer computes or is stopped, and breaks when
 * the peer dies or is cut off. UCX's own connections cannot tell those apart: with data in flight
 * the kernel stops probing, and a time-out on sending would condemn a peer that is not reading.
 */
#ifndef TRANSPORT_UCX_LIFELINE_H
#define TRANSPORT_UCX_LIFELINE_H

#include "transport/ucx/devices.h"

#include <stddef.h>
#include <sys/queue.h>

/* Where peers tie their lifelines to this rank. */
struct anchor {
    int fd; /* -1 if closed */
    int *held;
    size_t held_count;
    LIST_ENTRY(anchor) open;
};

/* Listens on ip, and fills in its port. */
int ami_anchor_open(struct anchor *anchor, union ip_address *ip);
/* Makes room for more lifelines, in jobs so large that the kernel's queue would fill. */
void ami_anchor_tend(struct anchor *anchor);
void ami_anchor_close(struct anchor *anchor);

/* Starts to connect, and returns the socket: writable once it holds. -1 and errno on failure. */
int ami_lifeline_throw(const union ip_address *to, size_t timeout_s);
/* After an event on the socket: 0 if it holds, else the errno that broke it. */
int ami_lifeline_check(int fd);

#endif
