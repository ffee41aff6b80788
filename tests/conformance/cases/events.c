/* Other people's event loops: the descriptor and the wait hook. */
#include "tests/conformance/cases/cases.h"
#include "tests/conformance/stream.h"

#include <errno.h>
#include <sched.h>
#include <sys/epoll.h>
#include <ucontext.h>
#include <unistd.h>

struct loop {
    am_t *am;
    int epoll, fd;
};

static struct loop open_loop(am_t *am)
{
    struct loop loop = {am, epoll_create1(EPOLL_CLOEXEC), -1};
    int status;
    while ((status = am_arm(am, &loop.fd)) == AM_AGAIN)
        OK(am_poll(am));
    OK(status);
    struct epoll_event event = {.events = EPOLLIN};
    CHECK(epoll_ctl(loop.epoll, EPOLL_CTL_ADD, loop.fd, &event) == 0);
    return loop;
}

static void turn(const struct loop *loop, int timeout_ms)
{
    int fd, status = am_arm(loop->am, &fd);
    if (status != AM_AGAIN) {
        OK(status);
        EQUAL(fd, loop->fd);
        CHECK(epoll_wait(loop->epoll, &(struct epoll_event){0}, 1, timeout_ms) >= 0 ||
              errno == EINTR);
    }
    OK(am_poll(loop->am));
}

static void the_descriptor_misses_no_message(am_t *am)
{
    long arrived = 0;
    am_id_t id = serve(am, "ball", count_message, &arrived);
    struct loop loop = open_loop(am);
    uint64_t state = options.seed + (uint64_t)am_rank(am);
    for (long lap = 1; lap <= scaled(2000 / am_size(am)); lap++) {
        while (arrived < lap - (am_rank(am) == 0))
            turn(&loop, -1);
        compute_us((int)draw(&state, 20));
        OK(am_send(am, next_rank(am), id, NULL, 0, lap % 2 ? AM_BATCH : 0));
    }
    OK(am_quiesce(am));
    close(loop.epoll);
}

static void send_it_all(am_t *am, const am_msg_t *msg, void *user)
{
    (void)msg;
    for (long i = 0; i < scaled(200); i++)
        stream_send(user, next_rank(am), i % CALLS, 0);
}

static void the_descriptor_drives_backlogs_and_collectives(am_t *am)
{
    struct stream stream = {.size = 50 * KIB};
    stream_open(am, &stream);
    struct loop loop = open_loop(am);
    OK(am_send(am, am_rank(am), serve(am, "start", send_it_all, &stream), NULL, 0, 0));
    am_counter_t done = AM_COUNTER_INIT;
    OK(am_quiesce_start(am, NULL, &done));
    while (done.pending)
        turn(&loop, -1);
    EQUAL(stream.arrived, scaled(200));
    stream_close(&stream);
    close(loop.epoll);
}

/* Counts wake-ups, not time, so that a busy machine makes no difference. */
static void an_idle_descriptor_stays_quiet(am_t *am)
{
    struct loop loop = open_loop(am);
    OK(am_quiesce(am));
    long turns = 0;
    for (double end = now() + 0.1; now() < end; turns++)
        turn(&loop, 100);
    BELOW(turns, 100);
    close(loop.epoll);
}

struct hook {
    am_counter_t *work;
    long calls;
};

static int finish_on_the_thousandth_call(am_t *am, void *user)
{
    struct hook *hook = user;
    if (++hook->calls == 1000)
        OK(am_counter_add(am, hook->work, -1));
    return hook->calls < 1000;
}

static void a_busy_hook_keeps_a_wait_awake(am_t *am)
{
    am_counter_t work = AM_COUNTER_INIT;
    struct hook hook = {&work, 0};
    OK(am_counter_add(am, &work, 1));
    OK(am_set_wait_hook(am, finish_on_the_thousandth_call, &hook));
    OK(am_poll(am));
    EQUAL(hook.calls, 0);
    OK(am_counter_wait(am, &work));
    OK(am_set_wait_hook(am, NULL, NULL));
    long calls = hook.calls;
    OK(am_wait(am, 2));
    EQUAL(hook.calls, calls);
}

enum { FIBRES = 4, STACK_SIZE = 256 * 1024 };

static _Thread_local struct scheduler {
    ucontext_t home, fibres[FIBRES];
    bool finished[FIBRES];
    int current;
    am_counter_t turns[FIBRES];
    struct stream *stream;
} scheduler;

static int yield_to_scheduler(am_t *am, void *user)
{
    (void)am, (void)user;
    CHECK(swapcontext(&scheduler.fibres[scheduler.current], &scheduler.home) == 0);
    return 1;
}

/* Each waits for the fibre after it, so none ends unless waiting calls yield. */
static void run_fibre(void)
{
    int me = scheduler.current;
    struct stream *stream = scheduler.stream;
    am_t *am = stream->am;
    for (long i = 0; i < scaled(40); i++) {
        am_counter_t done = AM_COUNTER_INIT;
        uint64_t old;
        OK(am_atomic(am, stream->segment.of[next_rank(am)], 8 * (size_t)me, 8, AM_ATOMIC_ADD, 1, 0,
                     &old, 0, &done));
        OK(am_counter_wait(am, &done));
        EQUAL(old, i);
        stream_send(stream, next_rank(am), BY_SEND, 0);
    }
    if (me < FIBRES - 1)
        OK(am_counter_wait(am, &scheduler.turns[me + 1]));
    OK(am_counter_add(am, &scheduler.turns[me], -1));
    scheduler.finished[me] = true;
}

static void make_fibre(ucontext_t *fibre, void *stack)
{
    CHECK(getcontext(fibre) == 0);
    fibre->uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK_SIZE};
    fibre->uc_link = &scheduler.home;
    makecontext(fibre, run_fibre, 0);
}

static void user_level_threads_yield_in_the_hook(am_t *am)
{
    struct stream stream = {.size = 20 * KIB};
    stream_open(am, &stream);
    scheduler = (struct scheduler){.stream = &stream};
    char *stacks = allocate(FIBRES * STACK_SIZE);
    for (int i = 0; i < FIBRES; i++) {
        OK(am_counter_add(am, &scheduler.turns[i], 1));
        make_fibre(&scheduler.fibres[i], stacks + i * STACK_SIZE);
    }
    OK(am_set_wait_hook(am, yield_to_scheduler, NULL));
    while (!scheduler.finished[0]) {
        scheduler.current = (scheduler.current + 1) % FIBRES;
        if (!scheduler.finished[scheduler.current])
            CHECK(swapcontext(&scheduler.home, &scheduler.fibres[scheduler.current]) == 0);
        if (scheduler.current == 0)
            sched_yield();
    }
    OK(am_set_wait_hook(am, NULL, NULL));
    stream_close(&stream);
    scheduler.stream = NULL;
    free(stacks);
}

const struct test_case event_cases[] = {
    CASE(the_descriptor_misses_no_message, .traits = CORE),
    CASE(the_descriptor_drives_backlogs_and_collectives),
    CASE(an_idle_descriptor_stays_quiet),
    CASE(a_busy_hook_keeps_a_wait_awake),
    CASE(user_level_threads_yield_in_the_hook, .settings = "window=32K"),
    END_OF_CASES,
};
