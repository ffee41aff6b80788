/* What libam finishes through a counter: one-sided access, collectives and large sends. */
#include "future.h"

void free_operation(struct operation *operation)
{
    LIST_REMOVE(operation, others);
    PyBuffer_Release(&operation->in);
    PyBuffer_Release(&operation->out);
    Py_XDECREF(operation->handle);
    Py_XDECREF(operation->failure);
    Py_DECREF(operation->future);
    free(operation->sizes);
    free(operation);
}

/* The buffers are free again before a callback sees the future. */
static void end(struct operation *operation, PyObject *value)
{
    struct future *future = (struct future *)new_reference(operation->future);
    PyObject *failure = value ? NULL : take_exception();
    free_operation(operation);
    if (failure)
        raise_again(failure);
    Py_XDECREF(failure);
    future->must_be_seen = !value;
    settle(future, value);
    Py_DECREF(future);
}

static PyObject *outcome_of(const struct operation *operation)
{
    if (operation->failure)
        return raise_again(operation->failure);
    return operation->old_type.size ? load_number(operation->old_type, &operation->old)
                                    : new_reference(Py_None);
}

static void finished(am_t *am, am_counter_t *counter)
{
    struct operation *operation = counter->user;
    struct job *job = operation->future->job;
    PyThreadState *released = enter_callback(job);
    int status = counter->status;
    if (status < 0 && !operation->failure) {
        am_counter_test(am, counter); /* which sets the error's text */
        raise_status(job, status);
        operation->failure = take_exception();
    }
    counter->status = AM_OK;
    if (!operation->conclude || operation->conclude(operation, status))
        end(operation, outcome_of(operation));
    leave_callback(job, released);
}

struct operation *new_operation(struct job *job)
{
    struct future *future = new_future(job, -1);
    struct operation *operation = future ? calloc(1, sizeof *operation) : NULL;
    if (!operation) {
        Py_XDECREF(future);
        PyErr_NoMemory();
        return NULL;
    }
    operation->counter.done = finished;
    operation->counter.user = operation;
    operation->future = future;
    LIST_INSERT_HEAD(&job->operations, operation, others);
    return operation;
}

PyObject *run_operation(struct operation *operation, attempt_t *attempt, void *what, bool waits)
{
    struct future *future = operation->future;
    if ((waits && check_may_wait(future->job) < 0) || start(future->job, attempt, what) < 0) {
        free_operation(operation);
        return NULL;
    }
    Py_INCREF(future);
    return waits ? consume(future) : &future->base;
}

/* One that has not started belongs to a thread that is still trying. */
static struct operation *first_started(struct job *job)
{
    struct operation *operation;
    LIST_FOREACH (operation, &job->operations, others)
        if (operation->counter.pending) // NOLINT(clang-analyzer-unix.Malloc): freed ones have left
            break;
    return operation;
}

void fail_operations(struct job *job)
{
    for (struct operation *operation; (operation = first_started(job));)
        end(operation, raise_status(job, AM_ERR_STATE));
}
