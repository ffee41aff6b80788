/* What the MPI methods share. MPI's default error handler ends the job, so no call is checked. */
#ifndef BENCH_MPI_CHANNEL_H
#define BENCH_MPI_CHANNEL_H

#include "bench/driver/support.h"
#include "bench/driver/workloads.h"

#include <mpi.h>

#define WORLD MPI_COMM_WORLD

enum { DATA_TAG, REVERSE_TAG, SIGNAL_TAG };

struct link {
    MPI_Win window; /* the open trial's, or MPI_WIN_NULL */
};

struct channel {
    MPI_Win window;
    MPI_Aint out_offset; /* of trial->out in the window, which starts with trial->in */
    MPI_Datatype face;
    MPI_Request sends[WINDOW]; /* those that are still set at the end are persistent */
    MPI_Request receives[WINDOW];
    void *scratch;
};

extern const struct method message_methods[], one_sided_methods[], collective_methods[],
    hpcc_methods[], batch_methods[], thread_methods[];

/* Operations in flight. Without reading they share one buffer, as in OSU's tests. */
int window_of(const struct trial *trial);
char *slot_of(const struct trial *trial, int index);
/* As a method's prepare, it makes post_sends and post_receives use persistent requests. */
void create_persistent(struct trial *trial);
void post_sends(const struct trial *trial, int count);
void post_receives(const struct trial *trial, int count);
/* One rank of the pair tells the other that it has finished. */
void signal_end(const struct trial *trial, bool tells);
void wait_for_all(int count, MPI_Request *requests);

#endif
