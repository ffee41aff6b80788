/* Runs a call's handler, answers it, and takes the answer. */
#include "function.h"
#include "future.h"

#define USUAL_ARGUMENTS 8

/* A message that was held back is for whatever serves its name now. */
static PyObject *successor_of(const struct function *closed)
{
    PyObject *served = closed->receiver.job->served;
    for (Py_ssize_t i = PyList_GET_SIZE(served); i--;) {
        const struct function *other = (struct function *)PyList_GET_ITEM(served, i);
        if (other->receiver.id == closed->receiver.id && other->handler)
            return other->handler;
    }
    return raise_error(AM_ERR_HANDLER, "a message came for a handler that has been closed");
}

PyObject *invoke(struct function *function, PyObject *const *args, size_t count, PyObject *names)
{
    function->receiver.job->events++;
    PyObject *handler = likely(function->handler) ? function->handler : successor_of(function);
    if (!handler)
        return NULL;
    Py_INCREF(handler); /* it may close itself */
    PyObject *result = PyObject_Vectorcall(handler, args, count, names);
    Py_DECREF(handler);
    return result;
}

struct values {
    PyObject **all;
    size_t count, capacity;
    PyObject *room[USUAL_ARGUMENTS];
};

static bool make_room(struct values *values, const struct reader *in)
{
    size_t capacity = values->count + (size_t)(in->end - in->at); /* each has a byte or more */
    PyObject **all = malloc(capacity * sizeof(PyObject *));
    if (!all)
        return PyErr_NoMemory(), false;
    values->all = memcpy(all, values->room, sizeof values->room);
    values->capacity = capacity;
    return true;
}

static bool read_arguments(struct reader *in, struct values *values)
{
    for (; in->at < in->end; values->count++)
        if ((values->count == values->capacity && !make_room(values, in)) ||
            !(values->all[values->count] = read_value(in)))
            return false;
    return true;
}

static PyObject *read_and_invoke(struct function *function, struct reader *in)
{
    PyObject *names = NULL, *result = NULL;
    if (unlikely(in->flags & HAS_KEYWORDS) && !(names = read_value(in)))
        return NULL;
    struct values values;
    values.all = values.room;
    values.count = 0;
    values.capacity = USUAL_ARGUMENTS;
    if (read_arguments(in, &values)) {
        size_t named = names ? (size_t)PyTuple_Size(names) : 0;
        result = named <= values.count ? invoke(function, values.all, values.count - named, names)
                                       : raise_error(AM_ERR_ARG, "a call's keywords are malformed");
    }
    for (size_t i = 0; i < values.count; i++)
        Py_DECREF(values.all[i]);
    if (values.all != values.room)
        free(values.all);
    Py_XDECREF(names);
    return result;
}

static int reply(struct job *job, int rank, uint64_t token, int flags, PyObject *value)
{
    if (am_rank_status(am_of(job), rank) == AM_ERR_PEER)
        return 0;
    struct writer out;
    open_writer(&out, HAS_TOKEN | flags, token);
    int outcome =
        write_value(&out, value) < 0 ? -1 : send_written(job, rank, job->replies.id, &out, 0);
    close_writer(&out);
    return outcome;
}

/* Ctrl-C and sys.exit are meant for this rank too. */
static PyObject *take_and_share_exception(struct job *job)
{
    bool is_urgent = !PyErr_ExceptionMatches(PyExc_Exception);
    PyObject *exception = take_exception();
    if (is_urgent) {
        raise_again(exception);
        keep_error(job);
    }
    return exception;
}

static void reply_with_exception(struct job *job, int rank, uint64_t token)
{
    PyObject *report = call_wire("report_exception", "(N)", take_and_share_exception(job));
    if (!report || reply(job, rank, token, HAS_RAISED, report) < 0)
        keep_error(job);
    Py_XDECREF(report);
}

void receive_call(struct receiver *self, struct delivery *delivery)
{
    struct job *job = self->job;
    int source = delivery->msg.source;
    struct reader in;
    PyObject *result =
        open_reader(&in, job, &delivery->msg) < 0 ? NULL : read_and_invoke(function_of(self), &in);
    if (in.flags & HAS_TOKEN && (!result || reply(job, source, in.token, 0, result) < 0))
        reply_with_exception(job, source, in.token);
    else if (unlikely(!result))
        keep_error(job);
    Py_XDECREF(result);
    Py_XDECREF(in.attachments);
}

/* NULL if the call has failed or been withdrawn meanwhile. */
static struct future *claim(struct job *job, uint64_t number)
{
    PyObject *token = PyLong_FromUnsignedLongLong(number);
    PyObject *future = token ? PyDict_GetItem(job->calls, token) : NULL;
    Py_XINCREF(future);
    if (!token || (future && PyDict_DelItem(job->calls, token) < 0))
        keep_error(job);
    Py_XDECREF(token);
    return (struct future *)future;
}

void receive_reply(struct receiver *self, struct delivery *delivery)
{
    struct job *job = self->job;
    struct reader in;
    PyObject *value = open_reader(&in, job, &delivery->msg) < 0 ? NULL : read_value(&in);
    if (value && in.flags & HAS_RAISED) /* this always raises */
        value = call_wire("raise_reported", "(iN)", delivery->msg.source, value);
    PyObject *failure = value ? NULL : take_and_share_exception(job);
    struct future *future = claim(job, in.token);
    if (future) {
        future->must_be_seen = failure;
        settle(future, failure ? raise_again(failure) : new_reference(value));
    }
    Py_XDECREF(future);
    Py_XDECREF(failure);
    Py_XDECREF(value);
    Py_XDECREF(in.attachments);
}
