#include "transport/ucx/devices.h"

#include "base/error.h"

#include <am/am.h>
#include <ctype.h>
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

bool ami_ucx_is_listed(const char *list, const char *name)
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
        char device[64], port[8];
        if (read_number(states.gl_pathv[i]) == PORT_ACTIVE &&
            sscanf(states.gl_pathv[i], RDMA_DIRECTORY "%63[^/]/ports/%7[^/]", device, port) == 2) {

            ami_append(list, size, ",", "%s:%s", device, port);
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

/* The best usable interface in the list, or NULL. */
static const struct ifaddrs *best_interface(const struct ifaddrs *all, const char *list)
{
    const struct ifaddrs *best = NULL;
    long long best_merit = -1;
    for (const struct ifaddrs *each = all; each; each = each->ifa_next) {
        if (!is_usable(each) || (list && !ami_ucx_is_listed(list, each->ifa_name)))
            continue;
        long long its_merit = merit(each);
        if (its_merit > best_merit) {
            best = each;
            best_merit = its_merit;
        }
    }
    return best;
}

/* As in UCX, a word may have a range of numbers, as mlx5_[0-3]:1 does. Port 1 may be left out. */
static bool word_names(const char *word, const char *device)
{
    while (*word && *word == *device)
        word++, device++;
    if (*word != '[' || !isdigit((unsigned char)*device))
        return !*word && (!*device || strcmp(device, ":1") == 0);
    char *dash, *bracket, *suffix;
    unsigned long number = strtoul(device, &suffix, 10), first = strtoul(word + 1, &dash, 10);
    if (*dash != '-' || number < first || number > strtoul(dash + 1, &bracket, 10) ||
        *bracket != ']')
        return false;
    return strcmp(bracket + 1, suffix) == 0 || (!bracket[1] && strcmp(suffix, ":1") == 0);
}

static bool words_name(const char *words, const char *device)
{
    char copy[DEVICE_LIST_MAX], *rest;
    snprintf(copy, sizeof copy, "%s", words);
    for (char *word = strtok_r(copy, SEPARATORS, &rest); word;
         word = strtok_r(NULL, SEPARATORS, &rest))
        if (word_names(word, device))
            return true;
    return false;
}

/*
 * Takes the devices that the words name, or after a ^ the others. A list may name what only some
 * hosts have. Unless they are named, only the best of the interfaces is taken.
 */
static void take_devices(const char *words, const char *present, const struct ifaddrs *interfaces,
                         char chosen[DEVICE_LIST_MAX])
{
    bool negated = *words == '^';
    char copy[DEVICE_LIST_MAX], candidates[DEVICE_LIST_MAX] = "", *rest;
    snprintf(copy, sizeof copy, "%s", present);
    for (char *device = strtok_r(copy, ",", &rest); device; device = strtok_r(NULL, ",", &rest))
        if (words_name(words + negated, device) != negated)
            ami_append(negated && !strchr(device, ':') ? candidates : chosen, DEVICE_LIST_MAX, ",",
                       "%s", device);
    const struct ifaddrs *best = best_interface(interfaces, candidates);
    if (best)
        ami_append(chosen, DEVICE_LIST_MAX, ",", "%s", best->ifa_name);
}

int ami_ucx_choose_devices(const char *wanted, char chosen[DEVICE_LIST_MAX])
{
    const char *variable = *wanted ? "AM_UCX_DEVICES" : "UCX_NET_DEVICES";
    if (!*wanted)
        wanted = getenv(variable);
    bool any = !wanted || !*wanted || strcmp(wanted, "all") == 0;
    struct ifaddrs *interfaces;
    if (getifaddrs(&interfaces) != 0)
        return ami_fail_errno("ucx: cannot list the network interfaces");
    char present[DEVICE_LIST_MAX] = "";
    list_rdma_ports(present, sizeof present);
    for (const struct ifaddrs *each = interfaces; each; each = each->ifa_next)
        if (is_usable(each) && !ami_ucx_is_listed(present, each->ifa_name))
            ami_append(present, sizeof present, ",", "%s", each->ifa_name);
    *chosen = '\0';
    take_devices(any ? "^" : wanted + strspn(wanted, SEPARATORS), present, interfaces, chosen);
    freeifaddrs(interfaces);
    if (*chosen)
        return AM_OK;
    if (any)
        return ami_fail(AM_ERR_CONFIG, "ucx: this host has no active network device; "
                                       "bring one up, if only with 'ip link set lo up'");
    return ami_fail(AM_ERR_CONFIG, "%s=%s names no active device; this host has: %s", variable,
                    wanted, *present ? present : "none");
}

int ami_ucx_pick_address(const char *chosen, union ip_address *ip)
{
    struct ifaddrs *interfaces;
    if (getifaddrs(&interfaces) != 0)
        return ami_fail_errno("ucx: cannot list the network interfaces");
    const struct ifaddrs *best = best_interface(interfaces, chosen);
    if (best || (best = best_interface(interfaces, NULL)))
        memcpy(ip, best->ifa_addr,
               best->ifa_addr->sa_family == AF_INET ? sizeof ip->v4 : sizeof ip->v6);
    freeifaddrs(interfaces);
    return AM_OK;
}
