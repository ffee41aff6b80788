/* Threads as endpoints, threads that share one am_t, and the progress thread. */
#include "tests/conformance/cases/cases.h"
#include "tests/conformance/stream.h"

#include <pthread.h>
#include <unistd.h>

enum { THREADS = 3 };

struct worker {
    pthread_t thread;
    am_t *am;
    int index;
    void *shared;
};

static void start_workers(struct worker *workers, int count, void *(*run)(void *), am_t *am,
                          void *shared)
{
    for (int i = 0; i < count; i++) {
        workers[i] = (struct worker){.am = am, .index = i, .shared = shared};
        EQUAL(pthread_create(&workers[i].thread, NULL, run, &workers[i]), 0);
    }
}

static void join_workers(struct worker *workers, int count)
{
    for (int i = 0; i < count; i++)
        EQUAL(pthread_join(workers[i].thread, NULL), 0);
}

static size_t small_or_large(uint64_t number, uint64_t random)
{
    return random % (number % 50 ? 100 : 200 * KIB);
}

static void *be_an_endpoint(void *argument)
{
    struct worker *worker = argument;
    am_t *am = ((am_t **)worker->shared)[worker->index];
    struct stream stream = {.size_of = small_or_large};
    stream_open(am, &stream);
    for (long i = 0; i < scaled(200); i++)
        stream_send(&stream, (int)(i % am_size(am)), i % 3 ? BY_SEND : BY_RESERVE, i % 2);
    stream_close(&stream);
    int64_t sum = am_rank(am);
    OK(am_allreduce(am, NULL, &sum, &sum, 1, AM_INT64, AM_SUM, NULL));
    EQUAL(sum, am_size(am) * (am_size(am) - 1) / 2);
    OK(am_finalize(am));
    return NULL;
}

static void processes_have_different_numbers_of_endpoints(am_t *am)
{
    am = join_job(NULL);
    int process = am_rank(am), processes = am_size(am);
    OK(am_finalize(am));
    int count = process == 0 ? THREADS : process % 2 + 1, first = 0, total = THREADS;
    for (int other = 1; other < processes; other++) {
        first = other == process ? total : first;
        total += other % 2 + 1;
    }
    am_t *ams[THREADS];
    OK(am_init_endpoints(ams, count, NULL));
    for (int i = 0; i < count; i++) {
        EQUAL(am_rank(ams[i]), first + i);
        EQUAL(am_size(ams[i]), total);
    }
    struct worker workers[THREADS];
    start_workers(workers, count, be_an_endpoint, NULL, ams);
    join_workers(workers, count);
}

enum { NAMES = 200 };

static void *register_names(void *argument)
{
    struct worker *worker = argument;
    for (int i = worker->index; i < NAMES; i += THREADS) {
        char name[32];
        snprintf(name, sizeof name, "name %d", i);
        serve(worker->am, name, count_message, worker->shared);
        snprintf(name, sizeof name, "passing %d", i);
        serve(worker->am, name, count_message, NULL);
        OK(am_register(worker->am, name, NULL, NULL, NULL));
    }
    return NULL;
}

/* In the default mode. Held messages must wake the dispatching thread when their name comes. */
static void other_threads_register_while_one_dispatches(am_t *am)
{
    long arrived = 0;
    struct worker workers[THREADS];
    start_workers(workers, THREADS, register_names, am, &arrived);
    for (int i = 0; i < NAMES; i++) {
        char name[32];
        am_id_t id;
        snprintf(name, sizeof name, "name %d", i);
        OK(am_lookup(am, name, &id));
        OK(am_send(am, next_rank(am), id, NULL, 0, 0));
        OK(am_poll(am));
    }
    WAIT_UNTIL(am, arrived == NAMES);
    join_workers(workers, THREADS);
    OK(am_quiesce(am));
}

static void *register_after_a_while(void *argument)
{
    struct worker *worker = argument;
    pause_ms(30);
    serve(worker->am, "late", count_message, worker->shared);
    return NULL;
}

static void registering_wakes_a_sleeping_rank(am_t *am)
{
    long arrived = 0;
    am_id_t id;
    OK(am_lookup(am, "late", &id));
    OK(am_send(am, am_rank(am), id, NULL, 0, 0));
    struct worker worker;
    start_workers(&worker, 1, register_after_a_while, am, &arrived);
    WAIT_UNTIL(am, arrived == 1);
    join_workers(&worker, 1);
}

/* Only handlers touch received and inside, with no lock: they must run one at a time. */
struct crowd {
    am_id_t id;
    struct segment segment;
    long each, received[MAX_RANKS][THREADS];
    volatile bool inside;
};

struct numbered {
    long thread, number;
    char load[40 * KIB];
};

static void take_numbered(am_t *am, const am_msg_t *msg, void *user)
{
    struct crowd *crowd = user;
    CHECK(!crowd->inside);
    crowd->inside = true;
    const long *words = msg->data;
    EQUAL(words[1], crowd->received[msg->source][words[0]]++);
    if (words[1] % 100 == 0)
        FAILS(am_wait(am, 0), AM_ERR_STATE);
    crowd->inside = false;
}

static void *call_in_every_way(void *argument)
{
    struct worker *worker = argument;
    struct crowd *crowd = worker->shared;
    am_t *am = worker->am;
    struct numbered message = {.thread = worker->index};
    for (; message.number < crowd->each; message.number++) {
        size_t size = message.number % 200 ? 2 * sizeof(long) : sizeof message;
        void *buffer;
        if (message.number % 3) {
            OK(am_send(am, next_rank(am), crowd->id, &message, size, message.number % 2));
        } else {
            OK(am_reserve(am, next_rank(am), crowd->id, size, 0, &buffer));
            memcpy(buffer, &message, size);
            OK(am_commit(am, size));
        }
        if (message.number % 50 == 0) {
            am_counter_t done = AM_COUNTER_INIT;
            uint64_t old;
            OK(am_atomic(am, crowd->segment.of[next_rank(am)], 8 * (size_t)worker->index, 8,
                         AM_ATOMIC_ADD, 50, 0, &old, 0, &done));
            OK(am_counter_wait(am, &done));
            EQUAL(old, message.number);
            OK(am_poll(am));
        }
    }
    FAILS(am_send(am, -1 - worker->index, crowd->id, NULL, 0, 0), AM_ERR_ARG);
    pause_ms(2);
    ERROR_SAYS("%d", -1 - worker->index);
    return NULL;
}

static void threads_share_one_context(am_t *am)
{
    struct crowd crowd = {.each = scaled(8000 / am_size(am))};
    crowd.id = serve(am, "numbered", take_numbered, &crowd);
    segment_open(am, &crowd.segment, 8 * THREADS, REGISTERED);
    struct worker workers[THREADS];
    start_workers(workers, THREADS, call_in_every_way, am, &crowd);
    join_workers(workers, THREADS);
    segment_close(am, &crowd.segment);
    for (int thread = 0; thread < THREADS; thread++)
        EQUAL(crowd.received[previous_rank(am)][thread], crowd.each);
}

static void *release_after_a_while(void *argument)
{
    struct worker *worker = argument;
    pause_ms(20);
    OK(am_counter_add(worker->am, worker->shared, -1));
    return NULL;
}

static void a_waiting_thread_lets_others_in(am_t *am)
{
    am_counter_t work = AM_COUNTER_INIT;
    OK(am_counter_add(am, &work, THREADS));
    struct worker workers[THREADS];
    start_workers(workers, THREADS, release_after_a_while, am, &work);
    OK(am_counter_wait(am, &work));
    join_workers(workers, THREADS);
}

struct echo {
    am_id_t reply;
    atomic_long replies;
};

static void echo_back(am_t *am, const am_msg_t *msg, void *user)
{
    OK(am_send(am, msg->source, ((struct echo *)user)->reply, msg->data, msg->size, AM_BATCH));
}

static void count_reply(am_t *am, const am_msg_t *msg, void *user)
{
    (void)am;
    CHECK(is_filled(msg->data, msg->size, 1));
    ((struct echo *)user)->replies++;
}

/* As when ranks block in MPI: after their sends, they make no call until all is done. */
static void the_progress_thread_works_while_callers_block(am_t *am)
{
    struct board *board = board_open(am);
    struct echo echo = {0};
    echo.reply = serve(am, "reply", count_reply, &echo);
    am_id_t id = serve(am, "echo", echo_back, &echo);
    struct segment segment;
    segment_open(am, &segment, MIB, REGISTERED);
    fill(segment.base, MIB, 1);
    OK(am_send(am, next_rank(am), id, segment.base, MIB, 0));
    OK(am_send(am, next_rank(am), id, segment.base, 8, AM_BATCH));
    while (echo.replies < 2)
        usleep(200);
    board_add(board, 0);
    board_await(board, 0, am_size(am), NULL);
    segment_close(am, &segment);
    board_close(board);
}

const struct test_case thread_cases[] = {
    CASE(processes_have_different_numbers_of_endpoints, .traits = OWN_INIT),
    CASE(other_threads_register_while_one_dispatches),
    CASE(registering_wakes_a_sleeping_rank),
    CASE(threads_share_one_context, .traits = CORE, .settings = "threads=shared"),
    {"threads_share_with_the_progress_thread", threads_share_one_context,
     .settings = "threads=progress"},
    CASE(a_waiting_thread_lets_others_in, .settings = "threads=shared"),
    CASE(the_progress_thread_works_while_callers_block, .settings = "threads=progress"),
    END_OF_CASES,
};
