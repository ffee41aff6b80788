#include "transport/verbs/port.h"

#include <arpa/inet.h>
#include <endian.h>
#include <errno.h>
#include <hwloc.h>
#include <hwloc/linux.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define ANY (-1)
#define PORTS_MAX 32
#define FULL_MEMBER 0x8000 /* in a partition key. Two limited members cannot talk. */

struct wish {
    const char *name;
    int port_number;
};

struct search {
    char names[SETTING_TEXT_MAX];
    struct wish wishes[SETTING_TEXT_MAX / 2]; /* none: any port */
    int wish_count, gid_index, pkey;
    struct port best[PORTS_MAX]; /* all that have the best score */
    int best_count, best_score;
    char passed_over[256]; /* for the error, if nothing suits */
};

#define PASS_OVER(search, ...)                                                                     \
    ami_append((search)->passed_over, sizeof(search)->passed_over, ", ", __VA_ARGS__)

static bool parse_number(const char *text, int least, int most, int *value)
{
    char *end;
    long number = strtol(text, &end, strncasecmp(text, "0x", 2) == 0 ? 16 : 10);
    *value = (int)number;
    return end != text && !*end && number >= least && number <= most;
}

static bool parse_wishes(struct search *search)
{
    for (char *rest = *search->names ? search->names : NULL; rest;) {
        char *number = strsep(&rest, ",");
        struct wish *wish = &search->wishes[search->wish_count++];
        *wish = (struct wish){strsep(&number, ":"), ANY};
        if (!*wish->name || (number && !parse_number(number, 1, UINT8_MAX, &wish->port_number)))
            return false;
    }
    return true;
}

static int parse_settings(const struct transport_settings *settings, struct search *search)
{
    memcpy(search->names, settings->verbs_device, sizeof search->names);
    if (!parse_wishes(search))
        return ami_fail(AM_ERR_CONFIG,
                        "AM_VERBS_DEVICE=%s: expected a list of NAME or NAME:PORT, such as "
                        "mlx5_0:1,mlx5_1:1",
                        settings->verbs_device);
    if (*settings->verbs_gid &&
        !parse_number(settings->verbs_gid, 0, UINT8_MAX, &search->gid_index))
        return ami_fail(AM_ERR_CONFIG, "AM_VERBS_GID=%s: expected an index from 0 to 255",
                        settings->verbs_gid);
    if (*settings->verbs_pkey &&
        (!parse_number(settings->verbs_pkey, 1, UINT16_MAX, &search->pkey) ||
         search->pkey == FULL_MEMBER))
        return ami_fail(AM_ERR_CONFIG,
                        "AM_VERBS_PKEY=%s: expected a partition key from 0x1 to 0x7fff, or from "
                        "0x8001 to 0xffff",
                        settings->verbs_pkey);
    return AM_OK;
}

/* A number of ANY asks about any of the device's ports. */
static bool is_wished(const struct search *search, const char *name, int number)
{
    for (const struct wish *wish = search->wishes; wish < search->wishes + search->wish_count;
         wish++)
        if (strcmp(wish->name, name) == 0 &&
            (number == ANY || wish->port_number == ANY || wish->port_number == number))
            return true;
    return !search->wish_count;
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

/* Finds the partition in the port's table, as a full member if it is there as one. */
static bool choose_pkey(struct port *port, int wanted)
{
    bool found = wanted == ANY;
    for (int index = 0; wanted != ANY && index < port->attributes.pkey_tbl_len; index++) {
        __be16 entry;
        if (ami_ibv.query_pkey(port->context, port->number, index, &entry) ||
            (be16toh(entry) | FULL_MEMBER) != (wanted | FULL_MEMBER))
            continue;
        port->pkey_index = (uint16_t)index;
        found = true;
        if (be16toh(entry) & FULL_MEMBER)
            break;
    }
    return found;
}

/* In Gb/s, roughly. Both attributes have one bit set, which these tables translate. */
static int port_rate(const struct port *port)
{
    static const int lanes[9] = {1, 1, 4, 8, 12, 2, 1, 1, 1};
    static const int lane_rates[9] = {1, 2, 5, 10, 10, 14, 25, 50, 100};
    return lanes[ffs(port->attributes.active_width)] *
           lane_rates[ffs(port->attributes.active_speed)];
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
    if (!choose_pkey(port, search->pkey)) {
        PASS_OVER(search, "%s:%d is not in partition %#x", name, port->number, search->pkey);
        return 0;
    }
    /* Kind and rate outweigh nearness, so that ranks on all sockets choose the same network. */
    if (!port_is_roce(port))
        reach = 6;
    return reach << 16 | port_rate(port) << 1 | is_near(port->context->device);
}

static void consider_port(struct search *search, struct port port)
{
    int score = port_score(search, &port);
    if (score > search->best_score) {
        search->best_score = score;
        search->best_count = 0;
    }
    if (score && score == search->best_score && search->best_count < PORTS_MAX)
        search->best[search->best_count++] = port;
}

/* Returns the device's context, if it was opened. */
static struct ibv_context *consider_device(struct search *search, struct ibv_device *device)
{
    if (!is_wished(search, device->name, ANY)) {
        PASS_OVER(search, "%s is not %s", device->name, search->wishes[0].name);
        return NULL;
    }
    if (device->transport_type != IBV_TRANSPORT_IB) {
        PASS_OVER(search, "%s is neither InfiniBand nor RoCE", device->name);
        return NULL;
    }
    struct ibv_context *context = ami_ibv.open_device(device);
    if (!context) {
        PASS_OVER(search, "%s cannot be opened (%m)", device->name);
        return NULL;
    }
    struct ibv_device_attr limits = {0};
    if (ami_ibv.query_device(context, &limits) || !limits.max_srq) {
        PASS_OVER(search, "%s has no shared receive queues", device->name);
        return context;
    }
    for (const struct wish *wish = search->wishes; wish < search->wishes + search->wish_count;
         wish++)
        if (strcmp(wish->name, device->name) == 0 && wish->port_number > limits.phys_port_cnt)
            PASS_OVER(search, "%s has no port %d", device->name, wish->port_number);
    for (int number = 1; number <= limits.phys_port_cnt; number++)
        if (is_wished(search, device->name, number))
            consider_port(search, (struct port){context, limits, .number = (uint8_t)number});
    return context;
}

/*
 * Which of so many equal ports this rank takes. The sum of the digits of its place on the host is
 * even-handed for neighbours, and also for every second rank, as when they alternate on sockets.
 */
static int choose_among(const struct transport_env *env, int count)
{
    int place = 0, sum = 0;
    for (int rank = 0; count > 1 && rank < env->rank; rank++)
        place += env->hosts[rank] == env->hosts[env->rank];
    for (; place; place /= count)
        sum += place % count;
    return sum % count;
}

static int choose_port(const struct transport_env *env, struct search *search,
                       struct ibv_device **devices, int count, struct port *port)
{
    struct ibv_context **contexts = calloc(count, sizeof(struct ibv_context *));
    if (!contexts)
        return ami_fail_errno("verbs: listing RDMA devices");
    for (int i = 0; i < count; i++)
        contexts[i] = consider_device(search, devices[i]);
    if (search->best_count)
        *port = search->best[choose_among(env, search->best_count)];
    for (int i = 0; i < count; i++)
        if (contexts[i] && contexts[i] != port->context)
            ami_ibv.close_device(contexts[i]);
    free(contexts);
    if (!search->best_count)
        return ami_fail(AM_ERR_CONFIG,
                        "verbs: no active port can be used: %s; check 'ibv_devinfo -v', "
                        "AM_VERBS_DEVICE, AM_VERBS_GID and AM_VERBS_PKEY",
                        search->passed_over);
    return AM_OK;
}

int ami_verbs_open_port(const struct transport_env *env, struct port *port)
{
    struct search search = {.gid_index = ANY, .pkey = ANY};
    int status = parse_settings(env->settings, &search);
    if (status != AM_OK)
        return status;
    int count = 0;
    struct ibv_device **devices = ami_ibv.get_device_list(&count);
    if (!devices && (errno == ENOMEM || errno == EMFILE))
        return ami_fail_errno("verbs: listing RDMA devices");
    if (devices && count)
        status = choose_port(env, &search, devices, count, port);
    else
        status =
            ami_fail(AM_ERR_CONFIG, "verbs: this host has no RDMA device; check 'ibv_devices', "
                                    "or choose another transport with AM_TRANSPORT");
    if (devices)
        ami_ibv.free_device_list(devices);
    return status;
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
