/* Chooses the network devices that UCX may use. */
#ifndef TRANSPORT_UCX_DEVICES_H
#define TRANSPORT_UCX_DEVICES_H

#include <netinet/in.h>
#include <stdbool.h>

union ip_address {
    struct sockaddr any; /* AF_UNSPEC: there is none */
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

struct devices {
    char names[512];     /* separated by commas, as UCX takes them */
    union ip_address ip; /* of the first IP interface among them, or else loopback's */
    bool rdma;           /* there is an RDMA port among them */
};

/* wanted is AM_UCX_DEVICES. If it and UCX_NET_DEVICES are empty: all RDMA ports, one interface. */
int ami_ucx_choose_devices(const char *wanted, struct devices *devices);

#endif
