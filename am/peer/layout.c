/*
 * The first exchange: versions, settings, who shares a host, and who shares processors. The
 * addresses within hosts go with it.
 */
#include "am/peer/bootstrap.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#define WIRE_VERSION 5

struct process_info {
    uint32_t wire_version; /* these two stay first in every version */
    char version[12];
    uint32_t endpoints;
    uint16_t near_is_open, claims;
    uint64_t nonce;
    uint64_t machine; /* one kernel */
    uint64_t host;    /* and one view of its names, processes and sockets */
    size_t shared_settings[SHARED_SETTINGS_MAX];
    char host_name[HOST_NAME_SIZE];
    cpu_set_t cpus;
};

struct process {
    struct process_info *info;
    struct process *next; /* whose machine has the same hash */
    struct process *hashed_here;
    int host;
};

/* A guess here would put this rank on a host of its own, so only a missing file is let pass. */
static int identify_host(struct group *group, struct process_info *self)
{
    char boot_id[40] = "";
    struct stat net = {0}, pid = {0};
    int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
    bool known =
        fd < 0 ? errno == ENOENT || errno == EACCES : read(fd, boot_id, sizeof boot_id) > 0;
    known = known && gethostname(self->host_name, sizeof self->host_name - 1) == 0 &&
            (stat("/proc/self/ns/net", &net) == 0 || errno == ENOENT) &&
            (stat("/proc/self/ns/pid", &pid) == 0 || errno == ENOENT);
    int status = known ? AM_OK : ami_fail_errno("reading this host's identity");
    if (fd >= 0)
        close(fd);
    uint64_t name = ami_hash(self->host_name, sizeof self->host_name);
    self->machine = *boot_id ? ami_hash(boot_id, sizeof boot_id) : name;
    const uint64_t view[] = {self->machine, net.st_ino, name, pid.st_ino};
    group->network_stack = ami_hash(view, 2 * sizeof *view);
    self->host = ami_hash(view, sizeof view);
    return status;
}

static int describe_self(struct group *group, struct process_info *self)
{
    memset(self, 0, sizeof *self);
    self->wire_version = WIRE_VERSION;
    snprintf(self->version, sizeof self->version, "%s", am_version());
    self->endpoints = (uint32_t)group->count;
    self->near_is_open = group->near_failure.status == AM_OK;
    self->claims = ami_claims_on_host();
    ami_config_list_shared(group->settings, self->shared_settings);
    if (sched_getaffinity(0, sizeof self->cpus, &self->cpus) != 0)
        memset(&self->cpus, 0xff, sizeof self->cpus);
    if (getrandom(&self->nonce, sizeof self->nonce, 0) < 0)
        return ami_fail_errno("drawing the job's number");
    return identify_host(group, self);
}

static int read_info(const struct group *group, int process, struct process_info **info)
{
    size_t size;
    int status = ami_read_value(&group->boot, process, (void **)info, &size);
    if (status < 0)
        return status;
    const struct process_info *other = *info;
    if (size < offsetof(struct process_info, endpoints))
        return ami_fail(AM_ERR_CONFIG, "rank %d is in another call of am_init", process);
    if (size < sizeof *other || other->wire_version != WIRE_VERSION)
        return ami_fail(AM_ERR_CONFIG,
                        "rank %d runs libam %.11s (wire format %u), and rank %d %s (%d); load the "
                        "same library on every host",
                        process, other->version, other->wire_version, group->boot.rank,
                        am_version(), WIRE_VERSION);
    return ami_config_check_shared(group->settings, group->boot.rank, other->shared_settings,
                                   process);
}

/* Numbers the process's host, and returns whether more ranks want its processors than there are. */
static bool place(struct layout *layout, struct process *process, const struct process *chain)
{
    const struct process_info *self = process->info;
    const struct process *first_on_host = process;
    cpu_set_t taken = {0}, common;
    size_t rivals = 0;
    for (; chain; chain = chain->next) {
        const struct process_info *other = chain->info;
        if (other->machine != self->machine)
            continue;
        first_on_host = other->host == self->host ? chain : first_on_host;
        CPU_OR(&taken, &taken, &other->cpus);
        CPU_AND(&common, &other->cpus, &self->cpus);
        rivals += CPU_COUNT(&common) ? other->endpoints : 0;
    }
    process->host = first_on_host == process ? layout->host_count++ : first_on_host->host;
    struct host *host = &layout->hosts[process->host];
    snprintf(host->name, sizeof host->name, "%.64s", self->host_name);
    host->taken_cpus = taken;
    return rivals > (size_t)CPU_COUNT(&self->cpus);
}

static bool extend(struct block *last, struct block next)
{
    if (last->processes == 1)
        last->host_step = next.first_host - last->first_host;
    bool alike = next.endpoints == last->endpoints && next.crowded == last->crowded &&
                 next.first_host == last->first_host + last->processes * last->host_step;
    last->processes += alike;
    return alike;
}

static int lay_out(struct layout *layout, struct process *all, size_t count)
{
    struct block *blocks = (struct block *)(layout->hosts + count), *end = blocks;
    layout->wire_version = WIRE_VERSION;
    layout->near_is_open = true;
    layout->claims = UINT16_MAX;
    for (struct process *process = all; process < all + count; process++) {
        const struct process_info *info = process->info;
        if (info->endpoints > (uint32_t)(RANKS_MAX - layout->size))
            return ami_fail(AM_ERR_LIMIT, "a job has at most %d ranks", RANKS_MAX);
        layout->size += (int)info->endpoints;
        layout->job ^= info->nonce;
        layout->near_is_open &= info->near_is_open != 0;
        layout->claims &= info->claims;
        bool crowded = place(layout, process, all[info->machine % count].hashed_here);
        struct block next = {1, (int)info->endpoints, process->host, 0, crowded};
        if (end == blocks || !extend(end - 1, next))
            *end++ = next;
    }
    layout->block_count = (int)(end - blocks);
    memmove(blocks_of(layout), blocks, (size_t)layout->block_count * sizeof *blocks);
    return AM_OK;
}

static size_t layout_size(size_t hosts, size_t blocks)
{
    return sizeof(struct layout) + hosts * sizeof(struct host) + blocks * sizeof(struct block);
}

static int make_layout(struct boot_summary *summary)
{
    const struct group *group = summary->user;
    size_t count = (size_t)group->boot.size;
    struct process *all = calloc(count, sizeof *all);
    struct layout *layout = summary->data = calloc(1, layout_size(count, count));
    int status = all && layout ? AM_OK : ami_fail_errno("allocating the table of ranks");
    for (size_t i = 0; i < count && status == AM_OK; i++) {
        status = read_info(group, (int)i, &all[i].info);
        if (status < 0)
            break;
        struct process **chain = &all[all[i].info->machine % count].hashed_here;
        all[i].next = *chain;
        *chain = &all[i];
    }
    if (status == AM_OK)
        status = lay_out(layout, all, count);
    if (status == AM_OK)
        summary->size = layout_size((size_t)layout->host_count, (size_t)layout->block_count);
    for (size_t i = 0; all && i < count; i++)
        free(all[i].info);
    free(all);
    return status;
}

int ami_exchange_layout(struct group *group, int status, int *own_status)
{
    struct process_info self;
    void *value = NULL;
    size_t size = 0;
    group->header_size = sizeof self;
    if (status == AM_OK && (status = describe_self(group, &self)) == AM_OK)
        status =
            ami_pack_addresses(group, (struct span){&self, sizeof self}, REACH_HOST, &value, &size);
    struct boot_summary summary = {.make = make_layout, .user = group};
    status = ami_exchange_summary(&group->boot, status, value, size, &summary);
    free(value);
    group->layout = summary.data;
    *own_status = summary.status;
    /* Every process sees a mismatch, and another version might not understand a second exchange. */
    if (status < 0 || summary.status == AM_ERR_CONFIG)
        return status < 0 ? status : AM_ERR_CONFIG;
    if (summary.status == AM_OK &&
        (summary.size < sizeof *group->layout || group->layout->wire_version != WIRE_VERSION))
        return ami_fail(
            AM_ERR_CONFIG,
            "rank 0 runs another version of libam; load the same library on every host");
    return AM_OK;
}
