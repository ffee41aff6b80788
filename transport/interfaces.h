/* This host's IP interfaces, and which of them is likeliest to reach the other hosts. */
#ifndef TRANSPORT_INTERFACES_H
#define TRANSPORT_INTERFACES_H

#include <ifaddrs.h>
#include <netinet/in.h>
#include <stdbool.h>

#define DEVICE_LIST_MAX 512 /* lists are separated by commas */

union ip_address {
    struct sockaddr any; /* AF_UNSPEC: there is none */
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

bool ami_is_listed(const char *list, const char *name);
/* From a file in sysfs; 0 if there is none. */
long ami_read_number(const char *path);
bool ami_interface_is_usable(const struct ifaddrs *interface);
/* The best usable interface in the list, or of all if that is NULL. NULL if there is none. */
const struct ifaddrs *ami_best_interface(const struct ifaddrs *all, const char *list);
/* The address of the best interface among those chosen, or else among all. */
int ami_pick_address(const char *chosen, union ip_address *ip);
const char *ami_ip_text(const union ip_address *ip, char text[INET6_ADDRSTRLEN]);

#endif
