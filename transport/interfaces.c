#include "transport/interfaces.h"

#include "base/error.h"

#include <am/am.h>
#include <arpa/inet.h>
#include <limits.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

bool ami_is_listed(const char *list, const char *name)
{
    size_t length = strlen(name);
    for (const char *at = list; (at = strstr(at, name)); at++)
        if ((at == list || at[-1] == ',') && (at[length] == ',' || !at[length]))
            return true;
    return false;
}

long ami_read_number(const char *path)
{
    char line[32] = "";
    FILE *file = fopen(path, "re");
    if (!file)
        return 0;
    long number = fgets(line, sizeof line, file) ? strtol(line, NULL, 10) : 0;
    fclose(file);
    return number;
}

bool ami_interface_is_usable(const struct ifaddrs *interface)
{
    const union ip_address *ip = (const union ip_address *)(const void *)interface->ifa_addr;
    if (!ip || !(interface->ifa_flags & IFF_RUNNING) || strchr(interface->ifa_name, ':'))
        return false;
    return ip->any.sa_family == AF_INET ||
           (ip->any.sa_family == AF_INET6 && !IN6_IS_ADDR_LINKLOCAL(&ip->v6.sin6_addr));
}

static bool has_default_route(const char *name)
{
    char line[256], start[IF_NAMESIZE + 16];
    snprintf(start, sizeof start, "%s\t00000000\t", name);
    FILE *routes = fopen("/proc/self/net/route", "re");
    if (!routes)
        return false;
    bool found = false;
    while (!found && fgets(line, sizeof line, routes))
        found = strncmp(line, start, strlen(start)) == 0;
    fclose(routes);
    return found;
}

/*
 * A bridge that is not the way out of the host serves containers or virtual machines, and tends to
 * have the same private address on every host. After that, speed decides.
 */
static long long merit(const struct ifaddrs *interface)
{
    char path[PATH_MAX];
    if (interface->ifa_flags & IFF_LOOPBACK)
        return interface->ifa_addr->sa_family == AF_INET;
    bool way_out = has_default_route(interface->ifa_name);
    snprintf(path, sizeof path, "/sys/class/net/%s/bridge", interface->ifa_name);
    bool inward = access(path, F_OK) == 0 || (interface->ifa_flags & IFF_POINTOPOINT);
    snprintf(path, sizeof path, "/sys/class/net/%s/speed", interface->ifa_name);
    long megabits = ami_read_number(path);
    long long merit = way_out || !inward ? 2 : 1;
    merit = merit * 2 + (interface->ifa_addr->sa_family == AF_INET);
    merit = merit * INT_MAX + (megabits > 0 ? megabits : 0);
    return merit * 2 + way_out;
}

const struct ifaddrs *ami_best_interface(const struct ifaddrs *all, const char *list)
{
    const struct ifaddrs *best = NULL;
    long long best_merit = -1;
    for (const struct ifaddrs *each = all; each; each = each->ifa_next) {
        if (!ami_interface_is_usable(each) || (list && !ami_is_listed(list, each->ifa_name)))
            continue;
        long long its_merit = merit(each);
        if (its_merit > best_merit) {
            best = each;
            best_merit = its_merit;
        }
    }
    return best;
}

int ami_pick_address(const char *chosen, union ip_address *ip)
{
    struct ifaddrs *interfaces;
    if (getifaddrs(&interfaces) != 0)
        return ami_fail_errno("cannot list the network interfaces");
    const struct ifaddrs *best = ami_best_interface(interfaces, chosen);
    if (best || (best = ami_best_interface(interfaces, NULL)))
        memcpy(ip, best->ifa_addr,
               best->ifa_addr->sa_family == AF_INET ? sizeof ip->v4 : sizeof ip->v6);
    freeifaddrs(interfaces);
    return AM_OK;
}

const char *ami_ip_text(const union ip_address *ip, char text[INET6_ADDRSTRLEN])
{
    const void *bytes =
        ip->any.sa_family == AF_INET ? (const void *)&ip->v4.sin_addr : &ip->v6.sin6_addr;
    return inet_ntop(ip->any.sa_family, bytes, text, INET6_ADDRSTRLEN) ? text : "no IP address";
}
