#include "transport/verbs/port.h"

#include <arpa/inet.h>
#include <errno.h>
#include <hwloc.h>
#include <hwloc/linux.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define ANY (-1)

struct search {
    char name[SETTING_TEXT_MAX]; /* empty for any */
    int port_number, gid_index;
    struct port best;
    int best_score;
    char passed_over[256]; /* for the error, if nothing suits */
};

#define PASS_OVER(search, ...)                                                                     \
    ami_append((search)->passed_over, sizeof(search)->passed_over, ", ", __VA_ARGS__)

static bool parse_byte(const char *text, int least, int *value)
{
    char *end;
    long number = strtol(text, &end, 10);
    *value = (int)number;
    return end != text && !*end && number >= least && number <= UINT8_MAX;
}

static int parse_settings(const struct transport_settings *settings, struct search *search)
{
    memcpy(search->name, settings->verbs_device, sizeof search->name);
    char *colon = strchr(search->name, ':');
    if (colon) {
        *colon = '\0';
        if (!parse_byte(colon + 1, 1, &search->port_number))
            return ami_fail(AM_ERR_CONFIG,
                            "AM_VERBS_DEVICE=%s: expected NAME or NAME:PORT, such as mlx5_0:1",
                            settings->verbs_device);
    }
    if (*settings->verbs_gid && !parse_byte(settings->verbs_gid, 0, &search->gid_index))
        return ami_fail(AM_ERR_CONFIG, "AM_VERBS_GID=%s: expected an index from 0 to 255",
                        settings->verbs_gid);
    return AM_OK;
}

static struct in6_addr gid_as_ip(const struct ibv_gid_entry *entry)
{
    struct in6_addr ip;
    memcpy(&ip, entry->gid.raw, sizeof ip);
    return ip;
}

/* Higher for a GID that is likelier to reach other hosts. */
static int gid_score(const struct ibv_gid_entry *entry)
{
    if (entry->gid_type != IBV_GID_TYPE_ROCE_V2)
        return 1;
    struct in6_addr ip = gid_as_ip(entry);
    if (IN6_IS_ADDR_V4MAPPED(&ip))
        return ip.s6_addr[12] == 169 && ip.s6_addr[13] == 254 ? 3 : 5; /* link-local, or not */
    return IN6_IS_ADDR_LINKLOCAL(&ip) ? 2 : 4;
}

/* Returns the chosen GID's score, or 0 if there is none. */
static int choose_gid(struct port *port, int wanted)
{
    int best = 0;
    for (int index = 0; index < port->attributes.gid_tbl_len && index <= UINT8_MAX; index++) {
        struct ibv_gid_entry entry;
        if ((wanted != ANY && index != wanted) ||
            ami_ibv.query_gid_ex(port->context, port->number, index, &entry, 0, sizeof entry))
            continue;
        if (gid_score(&entry) > best) {
            best = gid_score(&entry);
            port->gid = entry;
        }
    }
    return best;
}

/* Whether this thread may run on a core that is local to the device. */
static bool is_near(const struct ibv_device *device)
{
    char path[sizeof device->ibdev_path + sizeof "/device/local_cpus"];
    snprintf(path, sizeof path, "%s/device/local_cpus", device->ibdev_path);
    cpu_set_t allowed;
    hwloc_bitmap_t local = hwloc_bitmap_alloc();
    bool near = false;
    if (local && hwloc_linux_read_path_as_cpumask(path, local) == 0 &&
        sched_getaffinity(0, sizeof allowed, &allowed) == 0)
        for (int cpu = 0; cpu < CPU_SETSIZE && !near; cpu++)
            near = CPU_ISSET(cpu, &allowed) && hwloc_bitmap_isset(local, cpu);
    hwloc_bitmap_free(local);
    return near;
}

/* Returns 0 if the port cannot be used. */
static int port_score(struct search *search, struct port *port)
{
    const char *name = port->context->device->name;
    /* The exported call is the old one, which fills in the fields as far as flags. */
    errno = ami_ibv.query_port(port->context, port->number, (void *)&port->attributes);
    if (errno) {
        PASS_OVER(search, "%s:%d cannot be queried (%m)", name, port->number);
        return 0;
    }
    if (port->attributes.state != IBV_PORT_ACTIVE) {
        PASS_OVER(search, "%s:%d is %s", name, port->number,
                  ami_ibv.port_state_str(port->attributes.state));
        return 0;
    }
    int reach = choose_gid(port, search->gid_index);
    if (!reach) {
        if (search->gid_index == ANY)
            PASS_OVER(search, "%s:%d has no GID", name, port->number);
        else
            PASS_OVER(search, "%s:%d has no GID %d", name, port->number, search->gid_index);
        return 0;
    }
    /* The kind of network outweighs nearness, so that ranks on all sockets choose the same one. */
    if (!port_is_roce(port))
        reach = 6;
    return 2 * reach + is_near(port->context->device);
}

static void consider_device(struct search *search, struct ibv_device *device)
{
    if (*search->name && strcmp(search->name, device->name) != 0) {
        PASS_OVER(search, "%s is not %s", device->name, search->name);
        return;
    }
    if (device->transport_type != IBV_TRANSPORT_IB) {
        PASS_OVER(search, "%s is neither InfiniBand nor RoCE", device->name);
        return;
    }
    struct ibv_context *context = ami_ibv.open_device(device);
    if (!context) {
        PASS_OVER(search, "%s cannot be opened (%m)", device->name);
        return;
    }
    struct ibv_device_attr limits = {0};
    if (ami_ibv.query_device(context, &limits) || !limits.max_srq)
        PASS_OVER(search, "%s has no shared receive queues", device->name);
    else if (search->port_number > limits.phys_port_cnt)
        PASS_OVER(search, "%s has no port %d", device->name, search->port_number);
    for (int number = 1; limits.max_srq && number <= limits.phys_port_cnt; number++) {
        if (search->port_number != ANY && number != search->port_number)
            continue;
        struct port port = {.context = context, .limits = limits, .number = (uint8_t)number};
        int score = port_score(search, &port);
        if (score <= search->best_score)
            continue;
        if (search->best.context && search->best.context != context)
            ami_ibv.close_device(search->best.context);
        search->best = port;
        search->best_score = score;
    }
    if (search->best.context != context)
        ami_ibv.close_device(context);
}

int ami_verbs_open_port(const struct transport_settings *settings, struct port *port)
{
    struct search search = {.port_number = ANY, .gid_index = ANY};
    int status = parse_settings(settings, &search);
    if (status != AM_OK)
        return status;
    int count = 0;
    struct ibv_device **devices = ami_ibv.get_device_list(&count);
    if (!devices && (errno == ENOMEM || errno == EMFILE))
        return ami_fail_errno("verbs: listing RDMA devices");
    if (devices) {
        for (int i = 0; i < count; i++)
            consider_device(&search, devices[i]);
        ami_ibv.free_device_list(devices);
    }
    if (!devices || !count)
        return ami_fail(AM_ERR_CONFIG, "verbs: this host has no RDMA device; check 'ibv_devices', "
                                       "or choose another transport with AM_TRANSPORT");
    if (!search.best.context)
        return ami_fail(AM_ERR_CONFIG,
                        "verbs: no active port can be used: %s; check 'ibv_devinfo -v', "
                        "AM_VERBS_DEVICE and AM_VERBS_GID",
                        search.passed_over);
    *port = search.best;
    return AM_OK;
}

void ami_verbs_describe_port(const struct port *port, char *text, size_t size)
{
    const char *name = port->context->device->name;
    if (!port_is_roce(port)) {
        snprintf(text, size, "%s:%d, InfiniBand, LID %d", name, port->number, port->attributes.lid);
        return;
    }
    struct in6_addr ip = gid_as_ip(&port->gid);
    char address[INET6_ADDRSTRLEN];
    inet_ntop(AF_INET6, &ip, address, sizeof address);
    snprintf(text, size, "%s:%d, RoCE v%d, GID %u (%s)", name, port->number,
             port->gid.gid_type == IBV_GID_TYPE_ROCE_V2 ? 2 : 1, port->gid.gid_index, address);
}
