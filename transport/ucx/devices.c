#include "transport/ucx/devices.h"

#include "base/error.h"

#include <am/am.h>
#include <glob.h>
#include <ifaddrs.h>
#include <limits.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define RDMA_DIRECTORY "/sys/class/infiniband/"
#define SEPARATORS ", \t\r\n"

static void append_name(char *list, size_t size, const char *name)
{
    size_t used = strlen(list);
    if (used + strlen(name) + 2 <= size)
        snprintf(list + used, size - used, "%s%s", used ? "," : "", name);
}

static bool is_listed(const char *list, const char *name)
{
    size_t length = strlen(name);
    for (const char *at = list; (at = strstr(at, name)); at++)
        if ((at == list || at[-1] == ',') && (at[length] == ',' || !at[length]))
            return true;
    return false;
}

static long read_number(const char *path)
{
    char line[32] = "";
    FILE *file = fopen(path, "re");
    if (!file)
        return 0;
    long number = fgets(line, sizeof line, file) ? strtol(line, NULL, 10) : 0;
    fclose(file);
    return number;
}

static void list_rdma_ports(char *list, size_t size)
{
    enum { PORT_ACTIVE = 4 };
    glob_t states;
    if (glob(RDMA_DIRECTORY "*/ports/*/state", 0, NULL, &states) != 0)
        return;
    for (size_t i = 0; i < states.gl_pathc; i++) {
        char device[64], port[8], name[80];
        if (read_number(states.gl_pathv[i]) == PORT_ACTIVE &&
            sscanf(states.gl_pathv[i], RDMA_DIRECTORY "%63[^/]/ports/%7[^/]", device, port) == 2) {
            snprintf(name, sizeof name, "%s:%s", device, port);
            append_name(list, size, name);
        }
    }
    globfree(&states);
}

static bool is_usable(const struct ifaddrs *interface)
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
    long megabits = read_number(path);
    long long merit = way_out || !inward ? 2 : 1;
    merit = merit * 2 + (interface->ifa_addr->sa_family == AF_INET);
    merit = merit * INT_MAX + (megabits > 0 ? megabits : 0);
    return merit * 2 + way_out;
}

/* The best usable interface, or with a name, that one's best address. NULL if there is none. */
static const struct ifaddrs *best_interface(const struct ifaddrs *all, const char *name)
{
    const struct ifaddrs *best = NULL;
    long long best_merit = -1;
    for (const struct ifaddrs *each = all; each; each = each->ifa_next) {
        if (!is_usable(each) || (name && strcmp(name, each->ifa_name) != 0))
            continue;
        long long its_merit = merit(each);
        if (its_merit > best_merit) {
            best = each;
            best_merit = its_merit;
        }
    }
    return best;
}

static void take_address(const struct ifaddrs *interface, union ip_address *ip)
{
    if (interface && ip->any.sa_family == AF_UNSPEC)
        memcpy(ip, interface->ifa_addr,
               interface->ifa_addr->sa_family == AF_INET ? sizeof ip->v4 : sizeof ip->v6);
}

static int take_listed(const char *variable, const char *wanted, const struct ifaddrs *interfaces,
                       const char *ports, struct devices *devices)
{
    char list[sizeof devices->names], *rest;
    snprintf(list, sizeof list, "%s", wanted);
    for (char *word = strtok_r(list, SEPARATORS, &rest); word;
         word = strtok_r(NULL, SEPARATORS, &rest)) {
        char port[sizeof list + 2];
        snprintf(port, sizeof port, "%s%s", word, strchr(word, ':') ? "" : ":1");
        const struct ifaddrs *interface = best_interface(interfaces, word);
        if (interface || is_listed(ports, port))
            append_name(devices->names, sizeof devices->names, interface ? word : port);
        devices->rdma |= !interface && is_listed(ports, port);
        take_address(interface, &devices->ip);
    }
    /* A list may name what only some hosts have. */
    if (devices->names[0])
        return AM_OK;
    snprintf(list, sizeof list, "%s", ports);
    for (const struct ifaddrs *each = interfaces; each; each = each->ifa_next)
        if (is_usable(each) && !is_listed(list, each->ifa_name))
            append_name(list, sizeof list, each->ifa_name);
    return ami_fail(AM_ERR_CONFIG, "%s=%s names no active device; this host has: %s", variable,
                    wanted, *list ? list : "none");
}

int ami_ucx_choose_devices(const char *wanted, struct devices *devices)
{
    const char *variable = *wanted ? "AM_UCX_DEVICES" : "UCX_NET_DEVICES";
    if (!*wanted)
        wanted = getenv(variable);
    struct ifaddrs *interfaces;
    if (getifaddrs(&interfaces) != 0)
        return ami_fail_errno("ucx: cannot list the network interfaces");
    char ports[sizeof devices->names] = "";
    list_rdma_ports(ports, sizeof ports);

    *devices = (struct devices){0};
    int status = AM_OK;
    if (wanted && *wanted && strcmp(wanted, "all") != 0) {
        status = take_listed(variable, wanted, interfaces, ports, devices);
    } else {
        const struct ifaddrs *best = best_interface(interfaces, NULL);
        memcpy(devices->names, ports, sizeof ports);
        devices->rdma = *ports;
        if (best)
            append_name(devices->names, sizeof devices->names, best->ifa_name);
        take_address(best, &devices->ip);
        if (!devices->names[0])
            status = ami_fail(AM_ERR_CONFIG, "ucx: this host has no active network device; "
                                             "bring one up, if only with 'ip link set lo up'");
    }
    take_address(best_interface(interfaces, "lo"), &devices->ip);
    freeifaddrs(interfaces);
    return status;
}
