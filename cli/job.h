/* What a program that runs as a job needs around libam: start, end, errors, memory and sums. */
#ifndef CLI_JOB_H
#define CLI_JOB_H

#include <am/am.h>
#include <stdbool.h>

#include "cli/command_line.h"
#include "cli/report.h"

typedef struct job {
    am_t *am;
    int rank;
    int ranks;
} job_t;

job_t job_start(void);
/* Collective: ends the job after --help, --version or a mistake. Only rank 0 speaks. */
void job_parse_options(const job_t *job, int argc, char **argv, const option_spec_t *specs,
                       const char *usage);
/* Collective: ends the process on every rank. */
_Noreturn void job_exit(const job_t *job, int status);
/* Collective: the same, after one message, which is rank 0's. */
_Noreturn void job_fail(const job_t *job, int status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
/* Collective: returns only if ok was true on rank 0, which alone touches files. */
void job_require(const job_t *job, bool ok, int status, const char *message);

/* Ends this rank with libam's explanation. The other ranks then get AM_ERR_PEER. */
_Noreturn void job_abort(void);
static inline int must(int status)
{
    if (status < 0)
        job_abort();
    return status;
}

/* am_rank_info, for a rank that is in the job. */
am_rank_info_t job_rank_info(const job_t *job, int rank);

static inline size_t size_min(size_t a, size_t b)
{
    return a < b ? a : b;
}

/* Zeroed, on huge pages if it is large. Both end the rank rather than return NULL. */
void *job_alloc(size_t count, size_t size);
void *job_resize(void *memory, size_t count, size_t size);
/* Collective: the bytes that each rank can have, if the ranks of a host share it equally. */
double job_memory_per_rank(const job_t *job);
/* The most that this rank has had resident, in bytes. */
uint64_t job_peak_memory(void);

/* Collective. */
uint64_t job_reduce(const job_t *job, uint64_t value, am_op_t op);
double job_reduce_real(const job_t *job, double value, am_op_t op);

/* Registers a handler that takes whole runs of batched messages. */
am_id_t job_serve(const job_t *job, const char *name, am_handler_t *handler, void *user);
void job_unserve(const job_t *job, const char *name);

double job_seconds(void);
/* Collective: the time at which the ranks set out together. */
double job_start_clock(const job_t *job);

#define job_progress(job, ...) ((job)->rank == 0 ? report_progress(__VA_ARGS__) : (void)0)
/* Collective: rank 0 prints the results. Releases them, and ends the job. */
_Noreturn void job_report(const job_t *job, json_t *results, bool as_json);

#endif
