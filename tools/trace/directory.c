#include "tools/trace/directory.h"

#include "am/trace/launcher_ranks.h"
#include "tools/trace/loading.h"
#include "tools/trace/records.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define JOB_PREFIX "job-"

static int is_trace(const struct dirent *entry)
{
    return fnmatch(JOB_PREFIX "*-rank-*" TRACE_SUFFIX, entry->d_name, 0) == 0;
}

static uint64_t job_of(const struct dirent *entry)
{
    return strtoull(entry->d_name + strlen(JOB_PREFIX), NULL, 16);
}

bool load_file(const char *directory, const char *name, size_t limit, struct trace_bytes *file,
               char *error)
{
    char *path;
    *file = (struct trace_bytes){
        must_have(asprintf(&path, "%s/%s", directory, name) < 0 ? NULL : path), NULL, 0};
    struct stat status;
    int fd = open(path, O_RDONLY | O_NONBLOCK);
    ssize_t got = fd < 0 ? -1 : fstat(fd, &status);
    if (got == 0) {
        size_t size = (size_t)status.st_size < limit ? (size_t)status.st_size : limit;
        char *data = new_array(size, 1);
        file->data = data;
        while (file->size < size && (got = read(fd, data + file->size, size - file->size)) > 0)
            file->size += (size_t)got;
    }
    if (got < 0)
        bad_file(error, path, "%s", strerror(errno));
    if (fd >= 0)
        close(fd);
    return got >= 0;
}

void file_free(struct trace_bytes *file)
{
    free((void *)file->path);
    free((void *)file->data);
}

static bool header_of(const char *directory, const char *name, struct trace_header *header,
                      char *error)
{
    struct trace_bytes file;
    bool known = load_file(directory, name, sizeof *header, &file, error) &&
                 read_header(&file, header, error);
    file_free(&file);
    return known;
}

/* A copy has lost its date, so ask the file. One that cannot say may be the latest. */
static uint64_t start_of(const char *directory, const char *name, char *error)
{
    struct trace_header header;
    return header_of(directory, name, &header, error) ? header.real_ns : UINT64_MAX;
}

static size_t end_of_job(const struct listing *listing, size_t first)
{
    size_t end = first;
    while (end < listing->count && job_of(listing->entries[end]) == job_of(listing->entries[first]))
        end++;
    return end;
}

bool list_job(const char *directory, const char *job, struct listing *listing, char *error)
{
    *listing = (struct listing){0};
    int count = scandir(directory, &listing->entries, is_trace, versionsort);
    if (count < 0)
        return bad_file(error, directory, "%s; give the directory that AM_TRACE named",
                        strerror(errno));
    listing->count = (size_t)count;
    char *rest = NULL;
    uint64_t wanted = job ? strtoull(job, &rest, 16) : 0, latest = 0;
    for (size_t first = 0, end = 0; first < listing->count; first = end) {
        const struct dirent *entry = listing->entries[first];
        end = end_of_job(listing, first);
        listing->jobs++;
        uint64_t start = job ? 0 : start_of(directory, entry->d_name, error);
        if (job ? !*rest && job_of(entry) == wanted : start >= latest) {
            latest = start;
            listing->first = first;
            listing->end = end;
        }
    }
    if (listing->end)
        return true;
    if (listing->count)
        return bad_file(error, directory, "no job has the id '%s'; 'am-trace --list' shows them",
                        job);
    return bad_file(error, directory,
                    "no file is named " JOB_PREFIX "ID-rank-N" TRACE_SUFFIX
                    "; run a job with AM_TRACE set to this directory");
}

void listing_free(struct listing *listing)
{
    for (size_t i = 0; i < listing->count; i++)
        free(listing->entries[i]);
    free(listing->entries);
}

static struct trace_job describe_job(const char *directory, const struct listing *listing,
                                     size_t first, size_t end)
{
    struct trace_job job = {job_of(listing->entries[first]), .start_ns = UINT64_MAX};
    int *launcher_ranks = NULL;
    char error[PROBLEM_SIZE];
    for (struct trace_header header; first < end; first++) {
        if (!header_of(directory, listing->entries[first]->d_name, &header, error) ||
            (job.files && header.size != (uint64_t)job.size))
            continue;
        if (job.files++ == 0) {
            job.size = (int)header.size;
            job.start_ns = header.real_ns;
            launcher_ranks = new_array(header.size, sizeof *launcher_ranks);
            for (int i = 0; i < job.size; i++)
                launcher_ranks[i] = NO_LAUNCHER_RANK;
        }
        launcher_ranks[header.rank] = (int)header.launcher_rank;
    }
    job.launcher_ranks = launcher_ranks_as_text(launcher_ranks, job.size);
    free(launcher_ranks);
    return job;
}

static int earlier_first(const void *one, const void *other)
{
    const struct trace_job *a = one, *b = other;
    return (a->start_ns > b->start_ns) - (a->start_ns < b->start_ns);
}

struct trace_job *trace_list(const char *directory, size_t *count, char error[PROBLEM_SIZE])
{
    struct listing listing;
    struct trace_job *jobs = NULL;
    if (list_job(directory, NULL, &listing, error)) {
        jobs = new_array(listing.jobs, sizeof *jobs);
        *count = 0;
        for (size_t first = 0, end; first < listing.count; first = end) {
            end = end_of_job(&listing, first);
            jobs[(*count)++] = describe_job(directory, &listing, first, end);
        }
        qsort(jobs, *count, sizeof *jobs, earlier_first);
    }
    listing_free(&listing);
    return jobs;
}
