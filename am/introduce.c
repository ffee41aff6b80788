/* The first exchange: versions, settings, who shares a host, and who shares processors. */
#include "am/wiring.h"

#include "transport/base/clock.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define WIRE_VERSION 1

struct introduction {
    uint32_t wire_version; /* these two stay first in every version */
    char version[12];
    uint32_t endpoints;
    uint64_t nonce;
    uint64_t machine; /* one kernel */
    uint64_t host;    /* and one view of its names, processes and sockets */
    char shared_settings[72];
    char host_name[HOST_NAME_SIZE];
    cpu_set_t cpus;
};

static uint64_t inode_of(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 ? status.st_ino : 0;
}

static void describe_self(const struct group *group, struct introduction *self)
{
    memset(self, 0, sizeof *self);
    self->wire_version = WIRE_VERSION;
    snprintf(self->version, sizeof self->version, "%s", am_version());
    self->endpoints = (uint32_t)group->count;
    self->nonce = now_ns() ^ (uint64_t)getpid() << 40;
    ami_config_describe_shared(group->settings, self->shared_settings,
                               sizeof self->shared_settings);
    gethostname(self->host_name, sizeof self->host_name - 1);
    if (sched_getaffinity(0, sizeof self->cpus, &self->cpus) != 0)
        memset(&self->cpus, 0xff, sizeof self->cpus);

    char boot_id[40] = "";
    FILE *stream = fopen("/proc/sys/kernel/random/boot_id", "re");
    size_t length = stream ? fread(boot_id, 1, sizeof boot_id, stream) : 0;
    if (stream)
        fclose(stream);
    self->machine = ami_hash(boot_id, length);
    const uint64_t view[] = {self->machine, ami_hash(self->host_name, sizeof self->host_name),
                             inode_of("/proc/self/ns/net"), inode_of("/proc/self/ns/pid")};
    self->host = ami_hash(view, sizeof view);
}

/* Both sides of a mismatch fail, since each compares itself with all. */
static int check_compatible(const struct introduction *self, struct span theirs, int process)
{
    const struct introduction *other = theirs.data;
    if (theirs.size != sizeof *other || other->wire_version != WIRE_VERSION)
        return ami_fail(
            AM_ERR_CONFIG,
            "rank %d runs libam %.11s (wire format %u), and this rank %s (%d); load the "
            "same library on every host",
            process, other->version, other->wire_version, self->version, WIRE_VERSION);
    if (strncmp(other->shared_settings, self->shared_settings, sizeof self->shared_settings) != 0)
        return ami_fail(AM_ERR_CONFIG,
                        "rank %d has %.71s, and this rank has %s; these must be equal on all ranks",
                        process, other->shared_settings, self->shared_settings);
    return AM_OK;
}

static int number_hosts(struct group *group, const struct span *all)
{
    size_t count = (size_t)group->boot.size, capacity = 2 * count;
    int *first_process = calloc(capacity, sizeof *first_process); /* plus one, hashed by host */
    if (!first_process)
        return ami_fail_errno("allocating the table of hosts");
    for (size_t i = 0; i < count; i++) {
        const struct introduction *other = all[i].data;
        size_t at = other->host % capacity;
        while (first_process[at] &&
               ((const struct introduction *)all[first_process[at] - 1].data)->host != other->host)
            at = (at + 1) % capacity;
        if (first_process[at]) {
            group->host_of[i] = group->host_of[first_process[at] - 1];
            continue;
        }
        first_process[at] = (int)i + 1;
        snprintf(group->hosts[group->host_count], HOST_NAME_SIZE, "%.64s", other->host_name);
        group->host_of[i] = group->host_count++;
    }
    free(first_process);
    return AM_OK;
}

static int survey(struct group *group, const struct introduction *self, const struct span *all)
{
    size_t count = (size_t)group->boot.size;
    group->first_ranks = calloc(count + 1, sizeof *group->first_ranks);
    group->host_of = calloc(count, sizeof *group->host_of);
    group->hosts = calloc(count, HOST_NAME_SIZE);
    if (!group->first_ranks || !group->host_of || !group->hosts)
        return ami_fail_errno("allocating the table of ranks");
    size_t rivals = 0;
    for (size_t i = 0; i < count; i++) {
        const struct introduction *other = all[i].data;
        int status = check_compatible(self, all[i], (int)i);
        if (status < 0)
            return status;
        if (other->endpoints > (uint32_t)(RANKS_MAX - group->size))
            return ami_fail(AM_ERR_LIMIT, "a job has at most %d ranks", RANKS_MAX);
        group->size += (int)other->endpoints;
        group->first_ranks[i + 1] = group->size;
        if (other->machine != self->machine)
            continue;
        cpu_set_t common;
        CPU_AND(&common, &other->cpus, &self->cpus);
        CPU_OR(&group->taken_cpus, &group->taken_cpus, &other->cpus);
        rivals += CPU_COUNT(&common) ? other->endpoints : 0;
    }
    group->first_rank = group->first_ranks[group->boot.rank];
    group->crowded = rivals > (size_t)CPU_COUNT(&self->cpus);
    group->job = ((const struct introduction *)all[0].data)->nonce;
    return number_hosts(group, all);
}

int ami_introduce(struct group *group, int status)
{
    struct introduction self;
    struct exchanged all;
    describe_self(group, &self);
    status = ami_exchange(&group->boot, status, (struct span){&self, sizeof self}, &all);
    if (status == AM_OK)
        status = survey(group, &self, all.spans);
    ami_exchanged_free(&all);
    return status;
}
