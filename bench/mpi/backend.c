/* The MPI back end: ranks, their buffers and their windows. */
#include "bench/mpi/channel.h"
#include "cli/report.h"

#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

/*
 * On one host, Open MPI 4.1 uses plain loads, stores and atomics only for a shared window; on any
 * other its compare-and-swap crashes. MPICH 4.0 puts fifteen times slower into a shared one.
 */
#ifdef OPEN_MPI
#define SHARED_WINDOW_IS_FASTER true
#else
#define SHARED_WINDOW_IS_FASTER false
#endif

const char backend_summary[] = "Does am-bench's work in MPI, in each way that may be the fastest.";

const struct method *const backend_methods[] = {
    message_methods, batch_methods, one_sided_methods, collective_methods, hpcc_methods,
    thread_methods,  NULL};

/* The launcher takes network namespaces for one host, but their names tell them apart. */
static int ranks_with_this_host_name(struct job *job)
{
    char mine[HOST_NAME_MAX + 1] = "";
    char(*all)[sizeof mine] = allocate((size_t)job->ranks * sizeof mine);
    gethostname(mine, sizeof mine - 1);
    backend_allgather(job, mine, all, sizeof mine);
    int count = 0;
    for (int rank = 0; rank < job->ranks; rank++)
        count += strcmp(all[rank], mine) == 0;
    free(all);
    return count;
}

int backend_run(int threads, enum threading threading, rank_main_t *rank_main, void *argument)
{
    if (threads > 1) {
        complain("--threads is for libam only: an MPI rank is a process");
        return EXIT_BAD_INPUT;
    }
    struct link link = {MPI_WIN_NULL};
    struct job job = {.link = &link};
    int wanted = threading == ONE_THREAD ? MPI_THREAD_SINGLE : MPI_THREAD_MULTIPLE;
    int provided;
    MPI_Init_thread(NULL, NULL, wanted, &provided);
    if (provided < wanted)
        die("this MPI lacks MPI_THREAD_MULTIPLE");
    MPI_Comm_rank(WORLD, &job.rank);
    MPI_Comm_size(WORLD, &job.ranks);
    job.ranks_on_host = ranks_with_this_host_name(&job);
    int status = rank_main(&job, argument);
    MPI_Barrier(WORLD);
    MPI_Finalize();
    return status;
}

const char *backend_library(void)
{
    static char name[MPI_MAX_LIBRARY_VERSION_STRING];
    int length;
    MPI_Get_library_version(name, &length);
    name[strcspn(name, ",\n")] = '\0';
    for (char *tab; (tab = strchr(name, '\t'));)
        *tab = ' ';
    return name;
}

const char *backend_route(const struct job *job, int rank)
{
    (void)job;
    (void)rank;
    return NULL;
}

void backend_barrier(struct job *job)
{
    MPI_Win window = job->link->window;
    if (window != MPI_WIN_NULL)
        MPI_Win_sync(window);
    MPI_Barrier(WORLD);
    if (window != MPI_WIN_NULL)
        MPI_Win_sync(window);
}

void backend_allgather(struct job *job, const void *mine, void *all, size_t size)
{
    (void)job;
    MPI_Allgather(mine, (int)size, MPI_BYTE, all, (int)size, MPI_BYTE, WORLD);
}

/* One passive epoch for the whole trial, with every hint that allows a faster implementation. */
static void *allocate_window(const struct job *job, size_t size, MPI_Win *window)
{
    MPI_Info hints;
    MPI_Info_create(&hints);
    MPI_Info_set(hints, "accumulate_ordering", "none");
    MPI_Info_set(hints, "accumulate_ops", "same_op");
    MPI_Info_set(hints, "same_disp_unit", "true");
    MPI_Info_set(hints, "alloc_shm", "true");
    MPI_Info_set(hints, "alloc_shared_noncontig", "true");
    MPI_Info_set(hints, "acc_single_intrinsic", "true");
    void *base;
    if (SHARED_WINDOW_IS_FASTER && job->ranks_on_host == job->ranks)
        MPI_Win_allocate_shared((MPI_Aint)size, 1, hints, WORLD, &base, window);
    else
        MPI_Win_allocate((MPI_Aint)size, 1, hints, WORLD, &base, window);
    MPI_Info_free(&hints);
    MPI_Win_lock_all(MPI_MODE_NOCHECK, *window);
    return base;
}

void backend_open(struct trial *trial)
{
    struct channel *channel = trial->channel = allocate(sizeof *channel);
    channel->window = MPI_WIN_NULL;
    channel->face = MPI_DATATYPE_NULL;
    for (int i = 0; i < WINDOW; i++)
        channel->sends[i] = channel->receives[i] = MPI_REQUEST_NULL;
    channel->out_offset = (MPI_Aint)whole_pages(trial->in_size);
    size_t size = whole_pages(trial->in_size) + whole_pages(trial->out_size);
    if (trial->method->memory == REGISTERED)
        trial->in = allocate_window(trial->job, size, &channel->window);
    else
        trial->in = allocate(size);
    trial->out = trial->in + channel->out_offset;
    trial->job->link->window = channel->window;
}

void backend_close(struct trial *trial)
{
    struct channel *channel = trial->channel;
    for (int i = 0; i < WINDOW; i++) {
        if (channel->sends[i] != MPI_REQUEST_NULL)
            MPI_Request_free(&channel->sends[i]);
        if (channel->receives[i] != MPI_REQUEST_NULL)
            MPI_Request_free(&channel->receives[i]);
    }
    if (channel->face != MPI_DATATYPE_NULL)
        MPI_Type_free(&channel->face);
    if (channel->window != MPI_WIN_NULL) {
        MPI_Win_unlock_all(channel->window);
        MPI_Win_free(&channel->window);
    } else {
        free(trial->in);
    }
    trial->job->link->window = MPI_WIN_NULL;
    free(channel->scratch);
    free(channel);
}
