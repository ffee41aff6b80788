/* Alternates MPI and libam. The tests compile it with each MPI's wrapper, as C and as C++. */
#include <am/am_mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXPECT(condition) expect(condition, #condition)

static void expect(int holds, const char *condition)
{
    if (holds)
        return;
    fprintf(stderr, "not true: %s (%s)\n", condition, am_last_error());
    exit(1);
}

static void add(am_t *am, const am_msg_t *msg, void *total)
{
    (void)am;
    *(int *)total += *(const int *)msg->data;
}

/* Each round's sum goes by libam, is checked by MPI, and feeds the next round. */
static void alternate(am_t *am, MPI_Comm comm)
{
    int rank;
    int size;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    EXPECT(am_rank(am) == rank && am_size(am) == size);
    int total = 0;
    am_id_t id;
    EXPECT(am_register(am, "add", add, &total, &id) == AM_OK);
    for (int round = 0, value = rank + 1; round < 5; round++) {
        total = 0;
        for (int peer = 0; peer < size; peer++)
            EXPECT(am_send(am, peer, id, &value, sizeof value, AM_BATCH) == AM_OK);
        EXPECT(am_quiesce(am) == AM_OK && am_flush(am) == AM_OK);
        int expected;
        MPI_Allreduce(&value, &expected, 1, MPI_INT, MPI_SUM, comm);
        EXPECT(total == expected);
        value = total + rank;
    }
}

/* Rank 1 waits in libam for a message that rank 0 sends before it blocks in MPI. */
static void send_then_block(am_t *am, int flush)
{
    static int received;
    int one = 1;
    am_id_t id;
    EXPECT(am_register(am, "one", add, &received, &id) == AM_OK);
    if (am_rank(am) == 0) {
        EXPECT(am_send(am, 1, id, &one, sizeof one, AM_BATCH) == AM_OK);
        EXPECT(!flush || am_flush(am) == AM_OK);
    }
    while (am_rank(am) == 1 && !__atomic_load_n(&received, __ATOMIC_RELAXED))
        EXPECT(am_wait(am, 10) >= 0);
    MPI_Barrier(MPI_COMM_WORLD);
}

static void finish(am_t *am)
{
    printf("joined as %d of %d\n", am_rank(am), am_size(am));
    fflush(stdout);
    EXPECT(am_finalize(am) == AM_OK);
}

static void use_communicators(void)
{
    int rank;
    MPI_Comm half;
    am_t *whole;
    am_t *part;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_split(MPI_COMM_WORLD, rank % 2, -rank, &half);
    EXPECT(am_init_mpi(&whole, MPI_COMM_NULL, NULL) == AM_ERR_ARG);
    EXPECT(am_init_mpi(&whole, MPI_COMM_WORLD, NULL) == AM_OK);
    EXPECT(am_init_mpi(&part, half, NULL) == AM_OK);
    alternate(part, half);
    alternate(whole, MPI_COMM_WORLD);
    EXPECT(am_finalize(part) == AM_OK);
    MPI_Comm_free(&half);
    send_then_block(whole, 1);
    MPI_Finalize();
    finish(whole);
}

static void share_the_launcher(void)
{
    am_t *am;
    EXPECT(am_init(&am, NULL) == AM_OK);
    alternate(am, MPI_COMM_WORLD);
    finish(am);
    MPI_Finalize();
}

static void finalize_mpi_first(void)
{
    am_t *am;
    EXPECT(am_init(&am, NULL) == AM_OK);
    MPI_Finalize();
    int total = 0, one = 1;
    am_id_t id;
    EXPECT(am_register(am, "add", add, &total, &id) == AM_OK);
    for (int peer = 0; peer < am_size(am); peer++)
        EXPECT(am_send(am, peer, id, &one, sizeof one, 0) == AM_OK);
    EXPECT(am_quiesce(am) == AM_OK && total == am_size(am));
    finish(am);
}

static void run_helper(void)
{
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0)
        EXPECT(system(getenv("HELPER")) != -1); // NOLINT(cert-env33-c)
    MPI_Finalize();
}

static void abort_job(void)
{
    am_t *am;
    EXPECT(am_init_mpi(&am, MPI_COMM_WORLD, NULL) == AM_OK);
    if (am_rank(am) == 1)
        am_abort(am, 7);
    MPI_Barrier(MPI_COMM_WORLD);
}

static void use_progress_thread(void)
{
    am_config_t *config;
    am_t *am;
    EXPECT(am_config_create(&config, NULL) == AM_OK);
    EXPECT(am_config_set(config, "threads", "progress") == AM_OK);
    EXPECT(am_init_mpi(&am, MPI_COMM_WORLD, config) == AM_OK);
    am_config_destroy(config);
    send_then_block(am, 0);
    finish(am);
    MPI_Finalize();
}

static void start_with_one_bad_setting(void)
{
    int rank;
    am_t *am;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 1)
        putenv((char *)"AM_THREADS=plenty");
    EXPECT(am_init_mpi(&am, MPI_COMM_WORLD, NULL) == (rank == 1 ? AM_ERR_CONFIG : AM_ERR_PEER));
    printf("refused: %s\n", am_last_error());
    MPI_Finalize();
}

int main(int argc, char **argv)
{
    am_t *early;
    int provided;
    EXPECT(am_init_mpi(&early, MPI_COMM_WORLD, NULL) == AM_ERR_ARG);
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
    const char *way = argc > 1 ? argv[1] : "";
    if (strcmp(way, "share-launcher") == 0)
        share_the_launcher();
    else if (strcmp(way, "progress-thread") == 0)
        use_progress_thread();
    else if (strcmp(way, "mpi-first") == 0)
        finalize_mpi_first();
    else if (strcmp(way, "abort") == 0)
        abort_job();
    else if (strcmp(way, "helper") == 0)
        run_helper();
    else if (strcmp(way, "bad-setting") == 0)
        start_with_one_bad_setting();
    else
        use_communicators();
    return 0;
}
