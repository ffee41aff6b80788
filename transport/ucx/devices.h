/* Chooses the network devices that UCX may use. */
#ifndef TRANSPORT_UCX_DEVICES_H
#define TRANSPORT_UCX_DEVICES_H

#include <netinet/in.h>
#include <stdbool.h>

#define DEVICE_LIST_MAX 512 /* lists are separated by commas, as UCX takes them */

union ip_address {
    struct sockaddr any; /* AF_UNSPEC: there is none */
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

/* wanted is AM_UCX_DEVICES. If it and UCX_NET_DEVICES are empty: all RDMA ports, one interface. */
int ami_ucx_choose_devices(const char *wanted, char chosen[DEVICE_LIST_MAX]);
/* The address of the best IP interface among those chosen, or else among all. */
int ami_ucx_pick_address(const char *chosen, union ip_address *ip);
bool ami_ucx_is_listed(const char *list, const char *name);

#endif
