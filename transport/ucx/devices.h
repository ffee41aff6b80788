/* Chooses the network devices that UCX may use. */
#ifndef TRANSPORT_UCX_DEVICES_H
#define TRANSPORT_UCX_DEVICES_H

#include "transport/interfaces.h"

/* wanted is AM_UCX_DEVICES. If it and UCX_NET_DEVICES are empty: all RDMA ports, one interface. */
int ami_ucx_choose_devices(const char *wanted, char chosen[DEVICE_LIST_MAX]);

#endif
