/* How a job ends, other than by shmem_finalize: by an error, by shmem_global_exit, or by exit. */
#include "shmem/runtime.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define MESSAGE_SIZE 1024
#define FLUSH_PATIENCE_MS 500

static am_id_t flush_id, flushed_id;
static _Atomic int unflushed;
static _Atomic bool job_is_ending; /* so deaths are no news */
static _Atomic bool is_ending_the_job;
static pid_t own_pid;

void amsh_fail(const char *call, const char *format, ...)
{
    char message[MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    fflush(NULL);
    if (job_is_ending)
        sleep(1); /* the status that shmem_global_exit gave should reach the launcher first */
    if (amsh_job.am)
        fprintf(stderr, "libam-shmem: PE %d: %s: %s\n", amsh_job.me, call, message);
    else
        fprintf(stderr, "libam-shmem: %s: %s\n", call, message);
    am_abort(amsh_job.am, EXIT_FAILURE);
}

void amsh_fail_uninitialised(const char *call)
{
    amsh_fail(call, "the library is not initialised; call shmem_init first");
}

void amsh_fail_pe(const char *call, int pe, int count)
{
    require_initialised(call);
    amsh_fail(call, "there is no PE %d; the PEs are 0 to %d", pe, count - 1);
}

void *amsh_allocate(const char *call, size_t count, size_t size)
{
    void *memory = calloc(larger(count, 1), size);
    if (!memory)
        amsh_fail(call, "out of private memory for %zu items of %zu bytes", count, size);
    return memory;
}

static void flush_output(am_t *am, const am_msg_t *msg, void *unused)
{
    (void)unused;
    job_is_ending = true;
    fflush(NULL);
    am_send(am, msg->source, flushed_id, NULL, 0, 0);
}

static void count_flushed(am_t *am, const am_msg_t *msg, void *unused)
{
    (void)am, (void)msg, (void)unused;
    unflushed--;
}

static int all_have_flushed(void *unused)
{
    (void)unused;
    return unflushed <= 0;
}

/* Runs after the program's own exit handlers, if those were registered since shmem_init. */
static void at_exit(int status, void *unused)
{
    (void)unused;
    if (getpid() != own_pid || !amsh_job.size)
        return;
    if (is_ending_the_job) {
        fflush(NULL);
        am_abort(amsh_job.am, status);
    }
    /* A PE that fails must not wait for the others, which may be waiting for it. */
    while (status == EXIT_SUCCESS && amsh_job.size)
        pshmem_finalize();
    if (amsh_job.size)
        amsh_service_stop();
}

void amsh_exits_open(const char *call)
{
    require_ok(call, am_register(amsh_job.am, "shmem.flush", flush_output, NULL, &flush_id));
    require_ok(call, am_register(amsh_job.am, "shmem.flushed", count_flushed, NULL, &flushed_id));
    if (!own_pid && on_exit(at_exit, NULL) != 0)
        amsh_fail(call, "cannot register an exit handler");
    own_pid = getpid();
}

ROUTINE(void, shmem_global_exit, int status)
{
    job_is_ending = true;
    if (atomic_exchange(&is_ending_the_job, true)) { /* again, from a thread or an exit handler */
        fflush(NULL);
        am_abort(amsh_job.am, status);
    }
    for (int pe = 0; pe < amsh_job.size; pe++)
        if (pe != amsh_job.me && am_send(amsh_job.am, pe, flush_id, NULL, 0, AM_TRY) == AM_OK)
            unflushed++;
    if (amsh_job.size)
        am_wait_until(amsh_job.am, all_have_flushed, NULL, FLUSH_PATIENCE_MS);
    exit(status);
}
