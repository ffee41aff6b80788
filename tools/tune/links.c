#include "tools/tune/links.h"

#include "cli/document.h"
#include "cli/job.h"

#include <ctype.h>
#include <stdlib.h>

#define FIGURE_MIN 1e-12
#define FIGURE_MAX 1e18

static const document_format_t format = {"libam links", .version = 1, .most_mib = 256,
                                         .description = "a file from 'am-tune --screen --output'"};

struct links links_create(int count)
{
    return (struct links){count, job_alloc((size_t)count, sizeof(struct host)),
                          job_alloc((size_t)count * (size_t)count, sizeof(struct link))};
}

void links_destroy(struct links *links)
{
    free(links->hosts);
    free(links->matrix);
    *links = (struct links){0};
}

struct reading {
    const char *path;
    char *problem;
};

#define fail(reading, ...) bad_file((reading)->problem, (reading)->path, __VA_ARGS__)

static bool is_figure(double value)
{
    return value >= FIGURE_MIN && value <= FIGURE_MAX;
}

static bool is_host_name(const char *name)
{
    size_t length = 0;
    while (isgraph((unsigned char)name[length]))
        length++;
    return length > 0 && length < HOST_NAME_ROOM && !name[length];
}

static bool read_host(const struct reading *reading, json_t *item, size_t index, struct host *host)
{
    json_error_t error;
    const char *name;
    if (json_unpack_ex(item, &error, 0, "{ss si sF sF}", "name", &name, "ranks", &host->ranks,
                       "flops", &host->flops, "cpu_share", &host->cpu_share) < 0)
        return fail(reading, "host %zu: %s", index, error.text);
    if (!is_host_name(name))
        return fail(reading, "host %zu: a name has 1 to %d ASCII characters, and no space", index,
                    HOST_NAME_ROOM - 1);
    if (host->ranks < 1 || !is_figure(host->flops) || !is_figure(host->cpu_share))
        return fail(reading, "host %zu: ranks, flops and cpu_share must be positive", index);
    snprintf(host->name, sizeof host->name, "%s", name);
    return true;
}

static bool read_link(const struct reading *reading, json_t *item, size_t index,
                      struct links *links)
{
    json_error_t error;
    int from, to;
    double latency, bandwidth;
    if (json_unpack_ex(item, &error, 0, "{si si sF sF}", "from", &from, "to", &to, "latency",
                       &latency, "bandwidth", &bandwidth) < 0)
        return fail(reading, "link %zu: %s", index, error.text);
    if (from < 0 || from >= links->count || to < 0 || to >= links->count)
        return fail(reading, "link %zu: the hosts are numbered 0 to %d", index, links->count - 1);
    if (!is_figure(latency) || !is_figure(bandwidth))
        return fail(reading, "link %zu: latency and bandwidth must be from %g to %g", index,
                    FIGURE_MIN, FIGURE_MAX);
    if (link_at(links, from, to)->bandwidth > 0)
        return fail(reading, "link %zu: the link from %d to %d is listed twice", index, from, to);
    *link_at(links, from, to) = (struct link){(float)latency, (float)bandwidth};
    return true;
}

static bool read_document(const struct reading *reading, json_t *root, struct links *links)
{
    json_t *hosts = json_object_get(root, "hosts"), *list = json_object_get(root, "links"), *item;
    if (json_array_size(hosts) < 1 || json_array_size(hosts) > HOSTS_MAX || !json_is_array(list))
        return fail(reading, "it needs a list of 1 to %d hosts, and a list of links", HOSTS_MAX);
    *links = links_create((int)json_array_size(hosts));
    size_t index;
    json_array_foreach (hosts, index, item)
        if (!read_host(reading, item, index, &links->hosts[index]))
            return false;
    json_array_foreach (list, index, item)
        if (!read_link(reading, item, index, links))
            return false;
    return true;
}

bool links_read(const char *path, struct links *links, char problem[PROBLEM_SIZE])
{
    *links = (struct links){0};
    json_t *root = document_load(&format, path, problem);
    bool ok = root && read_document(&(struct reading){path, problem}, root, links);
    json_decref(root);
    if (!ok)
        links_destroy(links);
    return ok;
}

void links_write(FILE *file, const struct links *links)
{
    document_writer_t writer = document_begin(file, &format);
    document_begin_list(&writer, "hosts");
    for (const struct host *host = links->hosts; host < links->hosts + links->count; host++)
        document_add(&writer, json_pack("{ss si sf sf}", "name", host->name, "ranks", host->ranks,
                                        "flops", host->flops, "cpu_share", host->cpu_share));
    document_begin_list(&writer, "links");
    for (int from = 0; from < links->count; from++)
        for (int to = 0; to < links->count; to++) {
            const struct link *link = link_at(links, from, to);
            if (link->bandwidth > 0)
                document_add(&writer, json_pack("{si si sf sf}", "from", from, "to", to, "latency",
                                                link->latency, "bandwidth", link->bandwidth));
        }
    document_end(&writer);
}
