#include "tools/tune/place_files.h"

#include "cli/output.h"
#include "tools/amrun/map_format.h"

#include <ctype.h>
#include <string.h>

static const char *host_name(const struct placement *placement, int rank)
{
    return placement->cluster->links.hosts[host_of_rank(placement, rank)].name;
}

static int slot_on_host(const struct placement *placement, int rank)
{
    return placement->slot_of[rank] - placement->cluster->first_slot[host_of_rank(placement, rank)];
}

static void write_map(FILE *file, const struct placement *placement)
{
    document_writer_t writer = document_begin(file, &map_format);
    document_begin_list(&writer, "ranks");
    for (int rank = 0; rank < placement->traffic->ranks; rank++)
        document_add(&writer, json_pack("{ss si}", "host", host_name(placement, rank), "slot",
                                        slot_on_host(placement, rank)));
    document_end(&writer);
}

static void write_hosts(FILE *file, const struct placement *placement)
{
    for (int rank = 0; rank < placement->traffic->ranks; rank++)
        fprintf(file, "%s\n", host_name(placement, rank));
}

static void write_rankfile(FILE *file, const struct placement *placement)
{
    for (int rank = 0; rank < placement->traffic->ranks; rank++)
        fprintf(file, "rank %d=%s slot=%d\n", rank, host_name(placement, rank),
                slot_on_host(placement, rank));
}

static const struct form {
    const char *key, *suffix;
    void (*write)(FILE *file, const struct placement *placement);
} forms[] = {
    {"amrun_map", ".map", write_map},
    {"host_list", ".hosts", write_hosts},
    {"open_mpi_rankfile", ".rankfile", write_rankfile},
    {0},
};

/* Launchers have no quoting, read , : * [ = # and + as syntax, and hand names on to ssh. */
static bool is_plain(const char *name)
{
    if (!isalnum((unsigned char)*name))
        return false;
    while (isalnum((unsigned char)*name) || (*name && strchr("-._", *name)))
        name++;
    return !*name;
}

static void name_file(char path[PATH_MAX], const job_t *job, const char *prefix,
                      const struct form *form)
{
    if (snprintf(path, PATH_MAX, "%s%s", prefix, form->suffix) >= PATH_MAX)
        job_fail(job, EXIT_BAD_INPUT, "--output: the name is too long");
}

void place_files_probe(const job_t *job, const char *prefix, const char *input,
                       const struct links *links)
{
    for (const struct host *host = links->hosts; host < links->hosts + links->count; host++) {
        if (!is_plain(host->name))
            job_fail(job, EXIT_BAD_INPUT,
                     "%s: a launcher would not read '%s' as one host; a name starts with a letter "
                     "or digit, and has only those, '-', '.' and '_'",
                     input, host->name);
        for (const struct host *other = links->hosts; other < host; other++)
            if (strcasecmp(other->name, host->name) == 0)
                job_fail(job, EXIT_BAD_INPUT,
                         "%s: two hosts are called '%s', so a launcher cannot tell them apart",
                         input, host->name);
    }
    for (const struct form *form = forms; form->key; form++) {
        char path[PATH_MAX];
        name_file(path, job, prefix, form);
        output_probe(job, path, input);
    }
}

void place_files_write(const job_t *job, const char *prefix, const struct placement *placement,
                       json_t *results)
{
    for (const struct form *form = forms; form->key; form++) {
        char path[PATH_MAX];
        name_file(path, job, prefix, form);
        replacement_t output;
        output_open(job, &output, path);
        form->write(output.file, placement);
        output_commit(job, &output);
        json_object_set_new(results, form->key, json_string(path));
    }
}
