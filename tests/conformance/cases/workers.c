/* Worker threads as a task runtime has them: with mutexes of their own, and perhaps no setting. */
#include "tests/conformance/cases/cases.h"

#include <pthread.h>
#include <semaphore.h>

enum { WORKERS = 4 };

struct pool {
    am_t *am;
    am_id_t id;
    pthread_mutex_t mutex;
    bool sends_under_mutex;
    long each, received[WORKERS];
    atomic_long next_worker;
    am_counter_t due;
};

static void take_task(am_t *am, const am_msg_t *msg, void *user)
{
    struct pool *pool = user;
    const long *task = msg->data;
    pthread_mutex_lock(&pool->mutex);
    EQUAL(task[1], pool->received[task[0]]++);
    pthread_mutex_unlock(&pool->mutex);
    OK(am_counter_add(am, &pool->due, -1));
}

static void *send_tasks(void *argument)
{
    struct pool *pool = argument;
    am_t *am = pool->am;
    long task[12] = {pool->next_worker++};
    for (; task[1] < pool->each; task[1]++) {
        if (pool->sends_under_mutex)
            pthread_mutex_lock(&pool->mutex);
        OK(am_send(am, next_rank(am), pool->id, task, task[1] % 7 ? 2 * sizeof(long) : sizeof task,
                   task[1] % 64 < 48 ? 0 : AM_BATCH));
        if (pool->sends_under_mutex)
            pthread_mutex_unlock(&pool->mutex);
        if (task[1] % 1000 == task[0])
            OK(am_poll(am));
    }
    return NULL;
}

static void run_pool(am_t *am, bool sends_under_mutex)
{
    struct pool pool = {am, .mutex = PTHREAD_MUTEX_INITIALIZER, sends_under_mutex, scaled(8000)};
    pool.id = serve(am, "task", take_task, &pool);
    OK(am_counter_add(am, &pool.due, WORKERS * pool.each));
    OK(am_barrier(am));
    pthread_t workers[WORKERS];
    for (int i = 0; i < WORKERS; i++)
        EQUAL(pthread_create(&workers[i], NULL, send_tasks, &pool), 0);
    OK(am_counter_wait(am, &pool.due));
    for (int i = 0; i < WORKERS; i++)
        EQUAL(pthread_join(workers[i], NULL), 0);
    OK(am_quiesce(am));
    for (int i = 0; i < WORKERS; i++)
        EQUAL(pool.received[i], pool.each);
}

static void workers_send_under_a_mutex_that_handlers_take(am_t *am)
{
    run_pool(am, true);
}

static void workers_that_were_never_announced_lose_nothing(am_t *am)
{
    run_pool(am, false);
}

/* A handler that does not return until it is told to. */
struct gate {
    am_t *am;
    sem_t entered, open;
    am_counter_t work;
    long arrived;
    bool returned;
};

static void stay_inside(am_t *am, const am_msg_t *msg, void *user)
{
    (void)msg;
    struct gate *gate = user;
    OK(am_counter_add(am, &gate->work, -1));
    sem_post(&gate->entered);
    sem_wait(&gate->open);
    pause_ms(10);
    FAILS(am_poll(am), AM_ERR_STATE);
    gate->returned = true;
}

static void *enter_the_handler(void *argument)
{
    struct gate *gate = argument;
    am_id_t id = serve(gate->am, "stay", stay_inside, gate);
    OK(am_counter_add(gate->am, &gate->work, 1));
    OK(am_send(gate->am, am_rank(gate->am), id, NULL, 0, 0));
    OK(am_counter_wait(gate->am, &gate->work));
    return NULL;
}

static pthread_t close_gate(struct gate *gate)
{
    pthread_t thread;
    sem_init(&gate->entered, 0, 0);
    sem_init(&gate->open, 0, 0);
    EQUAL(pthread_create(&thread, NULL, enter_the_handler, gate), 0);
    sem_wait(&gate->entered);
    return thread;
}

static void calls_do_not_wait_for_another_threads_handler(am_t *am)
{
    struct gate gate = {.am = am};
    am_id_t id = serve(am, "count", count_message, &gate.arrived);
    OK(am_barrier(am));
    pthread_t thread = close_gate(&gate);
    static const char large[MIB];
    long sent = 0;
    for (; sent < 20000; sent++) /* more than any route holds */
        OK(am_send(am, next_rank(am), id, large, sent == 100 ? sizeof large : 64, 0));
    int status = am_send(am, am_rank(am), id, NULL, 0, AM_TRY);
    CHECK(status == AM_OK || status == AM_AGAIN);
    EQUAL(am_poll(am), 0);
    sem_post(&gate.open);
    /* The handler has lowered it already, but what it does afterwards may matter too. */
    OK(am_counter_wait(am, &gate.work));
    CHECK(gate.returned);
    EQUAL(pthread_join(thread, NULL), 0);
    OK(am_quiesce(am));
    EQUAL(gate.arrived, sent + (status == AM_OK));
}

static void an_unannounced_thread_is_refused_rather_than_hung(am_t *am)
{
    am = join_job("threads=single");
    struct gate gate = {.am = am};
    am_id_t id = serve(am, "count", count_message, &gate.arrived);
    pthread_t thread = close_gate(&gate);
    FAILS(am_send(am, am_rank(am), id, NULL, 0, 0), AM_ERR_STATE);
    ERROR_SAYS("AM_THREADS=shared");
    sem_post(&gate.open);
    EQUAL(pthread_join(thread, NULL), 0);
    OK(am_send(am, am_rank(am), id, NULL, 0, 0));
    OK(am_finalize(am));
    EQUAL(gate.arrived, 1);
}

const struct test_case worker_cases[] = {
    CASE(workers_send_under_a_mutex_that_handlers_take, .settings = "threads=shared"),
    {"workers_send_under_a_mutex_beside_the_progress_thread",
     workers_send_under_a_mutex_that_handlers_take, .settings = "threads=progress"},
    CASE(workers_that_were_never_announced_lose_nothing, .traits = CORE),
    CASE(calls_do_not_wait_for_another_threads_handler, .settings = "threads=shared"),
    END_OF_CASES,
};

const struct test_case refused_worker_cases[] = {
    CASE(an_unannounced_thread_is_refused_rather_than_hung, .traits = OWN_INIT),
    END_OF_CASES,
};
