#include "transport/ucx/devices.h"

#include "base/error.h"

#include <am/am.h>
#include <ctype.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define RDMA_DIRECTORY "/sys/class/infiniband/"
#define SEPARATORS ", \t\r\n"

static void list_rdma_ports(char *list, size_t size)
{
    enum { PORT_ACTIVE = 4 };
    glob_t states;
    if (glob(RDMA_DIRECTORY "*/ports/*/state", 0, NULL, &states) != 0)
        return;
    for (size_t i = 0; i < states.gl_pathc; i++) {
        char device[64], port[8];
        if (ami_read_number(states.gl_pathv[i]) == PORT_ACTIVE &&
            sscanf(states.gl_pathv[i], RDMA_DIRECTORY "%63[^/]/ports/%7[^/]", device, port) == 2)
            ami_append(list, size, ",", "%s:%s", device, port);
    }
    globfree(&states);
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
    const struct ifaddrs *best = ami_best_interface(interfaces, candidates);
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
        if (ami_interface_is_usable(each) && !ami_is_listed(present, each->ifa_name))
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
