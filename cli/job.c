#include "cli/job.h"

#include "cli/clock.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#define HUGE_PAGE ((size_t)2 << 20)

static double mapped_at_start; /* in bytes, which count against ulimit -v */

/* 0 if there is none. */
static double number_in_file(const char *path)
{
    char text[32] = "";
    FILE *file = fopen(path, "r");
    if (!file)
        return 0;
    double number = fgets(text, sizeof text, file) ? strtod(text, NULL) : 0;
    fclose(file);
    return number;
}

job_t job_start(void)
{
    am_t *am;
    must(am_init(&am, NULL));
    mapped_at_start = number_in_file("/proc/self/statm") * (double)sysconf(_SC_PAGESIZE);
    return (job_t){am, am_rank(am), am_size(am)};
}

void job_parse_options(const job_t *job, int argc, char **argv, const option_spec_t *specs,
                       const char *usage)
{
    command_line_t line = command_line_parse(argc, argv, specs, NO_OPERANDS);
    if (*line.mistake)
        job_fail(job, EXIT_BAD_INPUT, "%s", line.mistake);
    if (line.help && job->rank == 0)
        fputs(usage, stdout);
    if (line.version && job->rank == 0)
        printf("%s (libam) %s\n", program_invocation_short_name, am_version());
    if (line.help || line.version)
        job_exit(job, 0);
}

void job_exit(const job_t *job, int status)
{
    /* A launcher may end the job as soon as one rank has left. */
    fflush(stdout);
    if (am_finalize(job->am) < 0 && status == 0)
        job_abort();
    exit(status);
}

void job_fail(const job_t *job, int status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (job->rank == 0)
        vcomplain(format, arguments);
    va_end(arguments);
    job_exit(job, status);
}

void job_require(const job_t *job, bool ok, int status, const char *message)
{
    must(am_broadcast(job->am, NULL, &ok, sizeof ok, 0, NULL));
    if (!ok)
        job_fail(job, status, "%s", message);
}

void job_abort(void)
{
    die("%s", am_last_error());
}

am_rank_info_t job_rank_info(const job_t *job, int rank)
{
    am_rank_info_t info;
    must(am_rank_info(job->am, rank, &info));
    return info;
}

static void *allocated(void *memory)
{
    if (!memory)
        die("out of memory; use more hosts or a smaller problem");
    return memory;
}

void *job_alloc(size_t count, size_t size)
{
    char *memory = allocated(calloc(count ? count : 1, size));
    size_t bytes = count * size;
    if (bytes >= 2 * HUGE_PAGE) { /* only advice, so a refusal does not matter */
        size_t skip = -(uintptr_t)memory % HUGE_PAGE;
        madvise(memory + skip, (bytes - skip) / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
    }
    return memory;
}

void *job_resize(void *memory, size_t count, size_t size)
{
    return allocated(reallocarray(memory, count ? count : 1, size));
}

static double limit_in_file(const char *path)
{
    double limit = number_in_file(path);
    return limit > 0 ? limit : INFINITY;
}

static int ranks_on_my_host(const job_t *job)
{
    int host = job_rank_info(job, job->rank).host_index, count = 0;
    for (int rank = 0; rank < job->ranks; rank++)
        count += job_rank_info(job, rank).host_index == host;
    return count;
}

double job_memory_per_rank(const job_t *job)
{
    double host = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
    host = fmin(host, limit_in_file("/sys/fs/cgroup/memory.max"));
    host = fmin(host, limit_in_file("/sys/fs/cgroup/memory/memory.limit_in_bytes"));
    double mine = host / ranks_on_my_host(job);
    struct rlimit address_space;
    if (getrlimit(RLIMIT_AS, &address_space) == 0)
        mine = fmin(mine, (double)address_space.rlim_cur - mapped_at_start);
    return job_reduce_real(job, mine, AM_MIN);
}

uint64_t job_peak_memory(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return (uint64_t)usage.ru_maxrss * 1024;
}

uint64_t job_reduce(const job_t *job, uint64_t value, am_op_t op)
{
    must(am_allreduce(job->am, NULL, &value, &value, 1, AM_UINT64, op, NULL));
    return value;
}

double job_reduce_real(const job_t *job, double value, am_op_t op)
{
    must(am_allreduce(job->am, NULL, &value, &value, 1, AM_DOUBLE, op, NULL));
    return value;
}

am_id_t job_serve(const job_t *job, const char *name, am_handler_t *handler, void *user)
{
    am_id_t id;
    must(am_register_with(job->am, name, handler, NULL, user, AM_RUNS, &id));
    return id;
}

void job_unserve(const job_t *job, const char *name)
{
    must(am_register(job->am, name, NULL, NULL, NULL));
}

double job_seconds(void)
{
    return clock_seconds(CLOCK_MONOTONIC);
}

double job_start_clock(const job_t *job)
{
    must(am_barrier(job->am));
    return job_seconds();
}

void job_report(const job_t *job, json_t *results, bool as_json)
{
    if (job->rank == 0)
        job_exit(job, report_print(results, as_json));
    json_decref(results);
    job_exit(job, 0);
}
