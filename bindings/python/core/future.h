/* Futures, and the two things that settle them: replies, and libam's counters. */
#ifndef BINDINGS_PYTHON_FUTURE_H
#define BINDINGS_PYTHON_FUTURE_H

#include "numbers.h"
#include "progress.h"

struct future {
    PyObject base;
    struct job *job;
    PyObject *value, *failure, *callbacks;
    int rank; /* that is to answer */
    bool is_done, must_be_seen;
};

extern PyTypeObject future_type;

struct future *new_future(struct job *job, int rank);
/* Takes over the value. NULL means that the current exception is the outcome. */
void settle(struct future *future, PyObject *value);
/* Only waits. */
int wait_until_done(struct future *future, double timeout);
/* Waits, and returns the value or raises the failure. Either way it drops the reference. */
PyObject *consume(struct future *future);
/* Fails the calls that can get no answer. */
int fail_calls(struct job *job);

/* It keeps what libam has borrowed, even if its waiter is interrupted or its future dropped. */
struct operation {
    am_counter_t counter;
    LIST_ENTRY(operation) others;
    struct future *future;
    Py_buffer in, out;
    PyObject *handle; /* the remote's or the team's */
    size_t *sizes;
    uint64_t old;
    struct number_type old_type;
    PyObject *failure; /* the first */
    /* Optional. Returns false if it has started more on the counter. */
    bool (*conclude)(struct operation *operation, int status);
};

struct operation *new_operation(struct job *job);
void free_operation(struct operation *operation);
/* Takes over the operation. Returns its future, or if it waits, the future's value. */
PyObject *run_operation(struct operation *operation, attempt_t *attempt, void *what, bool waits);
/* After am_finalize. */
void fail_operations(struct job *job);

#endif
