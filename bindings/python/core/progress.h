/* Polling and waiting. Calls that return an int give -1 with an exception set. */
#ifndef BINDINGS_PYTHON_PROGRESS_H
#define BINDINGS_PYTHON_PROGRESS_H

#include "job.h"

#define FOR_EVER (-1.0)
#define STARTS_BETWEEN_POLLS 2048

struct goal {
    int (*holds)(struct job *job, void *what); /* 1, 0 or -1 */
    void *what;
    double timeout;
    bool on_memory; /* nothing announces a store, so sleep is short */
};

/* Runs handlers until the goal holds. Returns 1, or 0 on time-out. */
int wait_for(struct job *job, const struct goal *goal);
int check_may_wait(const struct job *job);
/* One poll, unless another thread is polling. */
int poll_once(struct job *job);
/* The same as a wait does it, so that batches leave. */
int wait_once(struct job *job);
int parse_timeout(PyObject *seconds, void *timeout);

/* For the current exception, when it has no future to go to. */
void keep_error(struct job *job);
/* Raises the oldest of them, if there is one. */
int raise_kept(PyObject *exceptions);

/* Around a call of libam that waits by itself. In between, the thread is without the GIL. */
int become_poller(struct job *job);
void begin_blocking(struct job *job);
void end_blocking(struct job *job);
/* Around all that libam calls back. */
PyThreadState *enter_callback(struct job *job);
void leave_callback(struct job *job, PyThreadState *released);

/* Tries to start something, and returns libam's status. */
typedef int attempt_t(struct job *job, void *what, unsigned flags);
int start_after_waiting(struct job *job, attempt_t *attempt, void *what, int status);

/* Repeats the attempt until there is room. If it fails, nothing has been started. */
static inline int start(struct job *job, attempt_t *attempt, void *what)
{
    bool may_wait = !in_handler(job);
    /* Or else a rank that always finds room would never serve the others. */
    if (may_wait && unlikely(++job->starts_since_poll > STARTS_BETWEEN_POLLS) &&
        (poll_once(job) < 0 || raise_kept(job->errors) < 0))
        return -1;
    int status = attempt(job, what, may_wait ? AM_TRY : 0);
    return likely(status >= 0) ? 0 : start_after_waiting(job, attempt, what, status);
}

#endif
