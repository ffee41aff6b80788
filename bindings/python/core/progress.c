/* A wait polls, then yields without the GIL, then sleeps. It looks for signals all the while. */
#include "progress.h"

#include "future.h"
#include "phases.h"

#include <poll.h>
#include <sched.h>
#include <sys/eventfd.h>

#define NS_PER_MS UINT64_C(1000000)
#define STEPS_PER_CLOCK 64
#define KEEP_GIL_NS UINT64_C(20000) /* getting it back from a busy thread takes milliseconds */
#define SLEEP_MS 50                 /* a signal may go to another thread, and not end the sleep */
/* A handler's exception lets a wait finish, unless it may be the reason why the wait does not. */
#define PATIENCE_NS (1000 * NS_PER_MS)

struct sleeper {
    LIST_ENTRY(sleeper) others;
    int bell;
};

struct waiting {
    uint64_t began, idle_since, held_gil_since, error_seen;
};

static uint64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000 * NS_PER_MS + (uint64_t)now.tv_nsec;
}

static void wake_sleepers(struct job *job)
{
    struct sleeper *sleeper;
    LIST_FOREACH (sleeper, &job->sleepers, others)
        eventfd_write(sleeper->bell, 1);
}

static bool is_urgent(PyObject *exception)
{
    return !PyErr_GivenExceptionMatches(exception, PyExc_Exception);
}

void keep_error(struct job *job)
{
    PyObject *exception = take_exception();
    if (PyList_Insert(job->errors, is_urgent(exception) ? 0 : PY_SSIZE_T_MAX, exception) < 0)
        PyErr_WriteUnraisable(exception);
    Py_DECREF(exception);
}

int raise_kept(PyObject *exceptions)
{
    if (likely(!PyList_GET_SIZE(exceptions)))
        return 0;
    PyObject *first = new_reference(PyList_GET_ITEM(exceptions, 0));
    if (PySequence_DelItem(exceptions, 0) == 0)
        raise_again(first);
    Py_DECREF(first);
    return -1;
}

static int note_death(struct job *job)
{
    raise_status(job, AM_ERR_PEER);
    if (++job->death_count >= job->size) /* it is this rank that has left the job */
        return -1;
    PyObject *death = take_exception();
    int outcome = PyList_Append(job->deaths, death);
    Py_DECREF(death);
    job->events++;
    lose_phases(job);
    return outcome < 0 ? -1 : fail_calls(job);
}

/* It never waits, and am_arm is the one call that sends batches without running a handler. */
static int poll_and_send_batches(struct job *job)
{
    int status, unused;
    if (job->has_batches || job->handlers_batch) {
        status = am_wait(job->am, 0);
    } else {
        status = am_poll(job->am); /* which is faster */
        if (unlikely(job->has_batches) && status >= 0) {
            job->handlers_batch = true;
            am_arm(job->am, &unused);
        }
    }
    job->has_batches = false;
    return status;
}

static inline int step(struct job *job, bool waits)
{
    job->starts_since_poll = 0;
    if (unlikely(job->poller))
        return 0;
    uint64_t before = job->events;
    job->poller = PyThread_get_thread_ident();
    int status = waits ? poll_and_send_batches(job) : am_poll(job->am);
    if (unlikely(status < 0))
        status = status == AM_ERR_PEER ? note_death(job) : (raise_status(job, status), -1);
    job->poller = 0;
    if (job->events != before)
        wake_sleepers(job);
    return status < 0 ? -1 : 0;
}

int poll_once(struct job *job)
{
    return step(job, false);
}

int wait_once(struct job *job)
{
    return step(job, true);
}

/* Returns false if there is work. */
static bool doze(struct job *job, int limit_ms)
{
    int descriptor = -1;
    if (!job->poller && am_arm(job->am, &descriptor) != AM_OK)
        return false;
    struct sleeper self = {.bell = eventfd(0, EFD_CLOEXEC)};
    struct pollfd watched[] = {{descriptor, POLLIN, 0}, {self.bell, POLLIN, 0}};
    LIST_INSERT_HEAD(&job->sleepers, &self, others);
    PyThreadState *thread = PyEval_SaveThread();
    poll(watched, 2, descriptor < 0 || self.bell < 0 ? 1 : limit_ms);
    PyEval_RestoreThread(thread);
    LIST_REMOVE(&self, others);
    if (self.bell >= 0)
        close(self.bell);
    return !watched[0].revents;
}

static void yield_processor(void)
{
    PyThreadState *thread = PyEval_SaveThread();
    sched_yield();
    PyEval_RestoreThread(thread);
}

static bool must_raise(const struct job *job, struct waiting *waiting, uint64_t now)
{
    if (!PyList_GET_SIZE(job->errors))
        return false;
    if (!waiting->error_seen)
        waiting->error_seen = now;
    return is_urgent(PyList_GET_ITEM(job->errors, 0)) || now - waiting->error_seen > PATIENCE_NS;
}

enum pause { FAILED = -1, TIMED_OUT, AWAKE, DROWSY };

static enum pause pause_wait(struct job *job, const struct goal *goal, struct waiting *waiting)
{
    uint64_t now = now_ns();
    if (!waiting->began)
        waiting->began = waiting->held_gil_since = now;
    if (!waiting->idle_since)
        waiting->idle_since = now;
    if (must_raise(job, waiting, now))
        return raise_kept(job->errors);
    double left_ms = goal->timeout * 1e3 - (double)(now - waiting->began) / NS_PER_MS;
    if (goal->timeout >= 0 && left_ms <= 0)
        return TIMED_OUT;
    enum pause how = AWAKE;
    uint64_t idle_ns = now - waiting->idle_since;
    if (idle_ns >= job->spin_ns) {
        int limit_ms = goal->timeout >= 0 && left_ms < SLEEP_MS ? (int)left_ms + 1 : SLEEP_MS;
        if (doze(job, goal->on_memory ? 1 : limit_ms))
            how = DROWSY;
        else
            waiting->idle_since = 0;
    } else if (idle_ns >= KEEP_GIL_NS || job->poller || now - waiting->held_gil_since > NS_PER_MS) {
        yield_processor();
        waiting->held_gil_since = now_ns();
    }
    return PyErr_CheckSignals() < 0 ? FAILED : how;
}

int check_may_wait(const struct job *job)
{
    if (likely(!in_handler(job)))
        return 0;
    raise_error(AM_ERR_STATE, "a handler cannot poll or wait; use a call that gives a future, "
                              "and its add_done_callback");
    return -1;
}

int wait_for(struct job *job, const struct goal *goal)
{
    struct waiting waiting = {0};
    int held = goal->holds(job, goal->what);
    if (!held && check_may_wait(job) < 0)
        return -1;
    for (int steps_left = goal->timeout == 0 ? 1 : STEPS_PER_CLOCK; !held;) {
        uint64_t before = job->events;
        if (unlikely(!job->am && !job->closing))
            return raise_status(job, AM_ERR_STATE), -1;
        if (step(job, true) < 0)
            return -1;
        if ((held = goal->holds(job, goal->what)) || (job->events == before && --steps_left))
            continue;
        if (job->events != before)
            waiting.idle_since = 0;
        enum pause how = pause_wait(job, goal, &waiting);
        if (how < AWAKE)
            return how;
        steps_left = how == DROWSY ? 1 : STEPS_PER_CLOCK;
        held = goal->holds(job, goal->what); /* another thread may have polled */
    }
    return held;
}

int parse_timeout(PyObject *seconds, void *timeout)
{
    double *parsed = timeout;
    *parsed = seconds == Py_None ? FOR_EVER : PyFloat_AsDouble(seconds);
    if (seconds != Py_None && !(*parsed >= 0) && !PyErr_Occurred())
        PyErr_Format(PyExc_ValueError, "a timeout of %R; None means for ever", seconds);
    return !PyErr_Occurred();
}

struct retry {
    attempt_t *attempt;
    void *what;
    int status;
};

static int is_started(struct job *job, void *what)
{
    struct retry *retry = what;
    retry->status = retry->attempt(job, retry->what, AM_TRY);
    return retry->status != AM_AGAIN;
}

int start_after_waiting(struct job *job, attempt_t *attempt, void *what, int status)
{
    struct retry retry = {attempt, what, status};
    if (status == AM_AGAIN && wait_for(job, &(struct goal){is_started, &retry, FOR_EVER, 0}) < 0)
        return -1;
    return retry.status < 0 ? (raise_status(job, retry.status), -1) : 0;
}

static int has_no_poller(struct job *job, void *unused)
{
    (void)unused;
    return !job->poller;
}

int become_poller(struct job *job)
{
    if (wait_for(job, &(struct goal){.holds = has_no_poller, .timeout = FOR_EVER}) < 0)
        return -1;
    if (!job->am)
        return raise_status(job, AM_ERR_STATE), -1;
    job->poller = PyThread_get_thread_ident();
    return 0;
}

void begin_blocking(struct job *job)
{
    job->released = PyThreadState_Get();
    PyEval_SaveThread();
}

void end_blocking(struct job *job)
{
    PyEval_RestoreThread(job->released);
    job->released = NULL;
    job->poller = 0;
    wake_sleepers(job);
}

PyThreadState *enter_callback(struct job *job)
{
    if (unlikely(job->released))
        PyEval_RestoreThread(job->released);
    return job->released;
}

void leave_callback(struct job *job, PyThreadState *released)
{
    if (likely(!released))
        return;
    wake_sleepers(job);
    PyEval_SaveThread();
}
