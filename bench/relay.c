/* Random 8-byte updates to all ranks, and the links, packets and memory that they take. */
#include "cli/job.h"
#include "cli/random.h"

#include <dirent.h>
#include <malloc.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char usage[] =
    "usage: relay [--batch] [--updates N] [--interface NAME] [--json]\n"
    "Each rank sends N updates (default 1000000) to random ranks, with AM_RELAY or else AM_BATCH.\n"
    "Links are counted as TCP connections over IPv4, and packets on the interface (default "
    "eth0).\n";

enum { TABLE_WORDS = 1024, SOCKETS_MAX = 1024 };

struct connection {
    struct sockaddr_in own, far;
};

static uint64_t table[TABLE_WORDS];

static void apply(am_t *am, const am_msg_t *msg, void *user)
{
    (void)am, (void)user;
    for (const uint64_t *update = msg->data, *end = update + msg->count; update < end; update++)
        table[*update % TABLE_WORDS] += *update;
}

static void list_connections(struct connection *connections)
{
    DIR *descriptors = opendir("/proc/self/fd");
    if (!descriptors)
        die("cannot list /proc/self/fd");
    size_t count = 0;
    for (struct dirent *entry; count < SOCKETS_MAX && (entry = readdir(descriptors));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);
        struct connection found = {0};
        socklen_t own_size = sizeof found.own, far_size = sizeof found.far;
        if (getsockname(fd, (struct sockaddr *)&found.own, &own_size) == 0 &&
            getpeername(fd, (struct sockaddr *)&found.far, &far_size) == 0 &&
            found.own.sin_family == AF_INET &&
            found.own.sin_addr.s_addr != found.far.sin_addr.s_addr)
            connections[count++] = found;
    }
    closedir(descriptors);
}

static bool share_a_connection(const struct connection *mine, const struct connection *theirs)
{
    for (size_t i = 0; i < SOCKETS_MAX && mine[i].own.sin_family; i++)
        for (size_t j = 0; j < SOCKETS_MAX && theirs[j].own.sin_family; j++)
            if (memcmp(&mine[i], &(struct connection){theirs[j].far, theirs[j].own},
                       sizeof *mine) == 0)
                return true;
    return false;
}

/* The ranks on other hosts to which this one has a socket, before it asks them. */
static uint64_t count_links(const job_t *job)
{
    struct connection *all = job_alloc((size_t)job->ranks * SOCKETS_MAX, sizeof *all);
    struct connection *mine = all + (size_t)job->rank * SOCKETS_MAX;
    list_connections(mine);
    must(am_barrier(job->am));
    must(am_allgather(job->am, NULL, mine, all, SOCKETS_MAX * sizeof *all, NULL));
    uint64_t links = 0;
    for (size_t rank = 0; rank < (size_t)job->ranks; rank++)
        links += share_a_connection(mine, all + rank * SOCKETS_MAX);
    free(all);
    return links;
}

static uint64_t count_sent(const char *interface, const char *what)
{
    char path[256], number[32] = "0";
    snprintf(path, sizeof path, "/sys/class/net/%s/statistics/tx_%s", interface, what);
    FILE *file = fopen(path, "r");
    if (!file || !fgets(number, sizeof number, file))
        die("cannot read %s; name the network's interface with --interface", path);
    fclose(file);
    return strtoull(number, NULL, 10);
}

static bool is_first_on_its_host(const job_t *job)
{
    int rank = 0, host = job_rank_info(job, job->rank).host_index;
    while (job_rank_info(job, rank).host_index != host)
        rank++;
    return rank == job->rank;
}

/* The library's tables and one buffer: what a rank has before any link but the ring's is made. */
static uint64_t heap_after_one_send(const job_t *job, am_id_t id, unsigned flags)
{
    must(am_send(job->am, job->ranks - 1, id, &(uint64_t){0}, sizeof(uint64_t), flags));
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

/* Returns the sum of the updates. */
static uint64_t send_updates(const job_t *job, am_id_t id, uint64_t count, unsigned flags)
{
    uint64_t sum = 0, stream = random_mix((uint64_t)job->rank + count);
    for (uint64_t i = 0; i < count; i++) {
        uint64_t update = random_at(stream, i);
        int rank = (int)((update >> 32) * (uint64_t)job->ranks >> 32);
        must(am_send(job->am, rank, id, &update, sizeof update, flags));
        sum += update;
    }
    must(am_quiesce(job->am));
    return sum;
}

int main(int argc, char **argv)
{
    job_t job = job_start();
    bool batch = false, as_json = false;
    uint64_t updates = 1000000;
    const char *interface = "eth0";
    job_parse_options(&job, argc, argv,
                      (option_spec_t[]){{"batch", .flag = &batch},
                                        {"updates", .number = &updates, 1, INT64_MAX},
                                        {"interface", .text = &interface},
                                        {"json", .flag = &as_json},
                                        {0}},
                      usage);
    unsigned flags = batch ? AM_BATCH : AM_RELAY;
    am_id_t id = job_serve(&job, "update", apply, NULL);
    json_int_t first_heap = (json_int_t)heap_after_one_send(&job, id, flags);
    uint64_t balance = send_updates(&job, id, 100 * (uint64_t)job.ranks, flags); /* connects */
    uint64_t packets = -count_sent(interface, "packets"), bytes = -count_sent(interface, "bytes");
    double start = job_start_clock(&job);
    balance += send_updates(&job, id, updates, flags);
    double seconds = job_seconds() - start;
    packets += count_sent(interface, "packets");
    bytes += count_sent(interface, "bytes");
    uint64_t resident = job_peak_memory(), links = count_links(&job);
    for (size_t i = 0; i < TABLE_WORDS; i++)
        balance -= table[i];
    if (job_reduce(&job, balance, AM_SUM) != 0)
        job_fail(&job, EXIT_RUN_FAILED, "the updates that arrived are not those that were sent");
    bool counts = is_first_on_its_host(&job);
    json_int_t most_links = (json_int_t)job_reduce(&job, links, AM_MAX);
    json_int_t all_packets = (json_int_t)job_reduce(&job, counts ? packets : 0, AM_SUM);
    json_int_t all_bytes = (json_int_t)job_reduce(&job, counts ? bytes : 0, AM_SUM);
    json_int_t most_resident = (json_int_t)job_reduce(&job, resident, AM_MAX);
    job_report(&job,
               json_pack("{sisIsIsIsIsIsf}", "ranks", job.ranks, "network_links", most_links,
                         "packets", all_packets, "network_bytes", all_bytes, "first_heap_bytes",
                         first_heap, "resident_bytes", most_resident, "updates_per_second",
                         (double)updates * job.ranks / seconds),
               as_json);
}
