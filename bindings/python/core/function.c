/* libam.Function: its life, and the caller's side of a call. */
#include "function.h"

#include "future.h"

struct function *new_function(PyTypeObject *type, struct job *job, PyObject *name)
{
    struct function *function = (struct function *)PyType_GenericAlloc(type, 0);
    if (function) {
        function->receiver.job = (struct job *)new_reference(job);
        function->name = new_reference(name);
    }
    return function;
}

static int serve_or_look_up(struct function *function, PyObject *handler, unsigned flags)
{
    struct job *job = function->receiver.job;
    const char *name;
    if (!PyArg_Parse(function->name, "s", &name) ||
        (handler != Py_None && PyList_Append(job->served, &function->base) < 0))
        return -1;
    int status = handler == Py_None ? am_lookup(am_of(job), name, &function->receiver.id)
                                    : serve_name(&function->receiver, name, flags);
    if (handler != Py_None && status < 0)
        PySequence_DelItem(job->served, PyList_GET_SIZE(job->served) - 1);
    else if (handler != Py_None)
        function->handler = new_reference(handler);
    return status < 0 ? (raise_status(job, status), -1) : 0;
}

PyObject *bind_function(struct function *function, PyObject *handler, unsigned flags)
{
    if (serve_or_look_up(function, handler, flags) == 0)
        return &function->base;
    Py_DECREF(function);
    return NULL;
}

PyObject *close_function(struct function *self, PyObject *Py_UNUSED(unused))
{
    struct job *job = self->receiver.job;
    int status = self->handler && job->am
                     ? am_register(job->am, PyUnicode_AsUTF8(self->name), NULL, NULL, NULL)
                     : AM_OK;
    if (status < 0)
        return raise_status(job, status);
    Py_CLEAR(self->handler);
    Py_RETURN_NONE;
}

void destroy_function(PyObject *object)
{
    struct function *self = (struct function *)object;
    Py_XDECREF(self->handler);
    Py_XDECREF(self->convert);
    Py_DECREF(self->name);
    Py_DECREF(self->receiver.job);
    PyObject_Free(object);
}

PyObject *describe_function(PyObject *object)
{
    return PyUnicode_FromFormat("<%s %R>", Py_TYPE(object)->tp_name,
                                ((struct function *)object)->name);
}

int refuse_rank(const struct job *job, long rank, Py_ssize_t count)
{
    if (!count || PyErr_ExceptionMatches(PyExc_TypeError))
        PyErr_SetString(PyExc_TypeError, "the first argument of a remote call must be a rank");
    else if (!PyErr_Occurred())
        PyErr_Format(PyExc_ValueError, "there is no rank %ld; the job has ranks 0 to %d", rank,
                     job->size - 1);
    return -1;
}

/* The arguments as vectorcall gives them, the rank first. */
struct arguments {
    PyObject *const *all;
    Py_ssize_t count;
    PyObject *names;
};

static inline int transmit(struct function *self, int rank, struct arguments args, uint64_t token,
                           unsigned flags)
{
    struct writer out;
    open_writer(&out, (token ? HAS_TOKEN : 0) | (args.names ? HAS_KEYWORDS : 0), token);
    int outcome = 0;
    if (unlikely(args.names)) {
        outcome = write_value(&out, args.names);
        args.count += PyTuple_GET_SIZE(args.names);
    }
    for (Py_ssize_t i = 1; i < args.count && outcome == 0; i++)
        outcome = write_value(&out, args.all[i]);
    if (likely(outcome == 0))
        outcome = send_written(self->receiver.job, rank, self->receiver.id, &out, flags);
    close_writer(&out);
    return outcome;
}

static inline PyObject *send_one_way(struct function *self, struct arguments args, unsigned flags)
{
    int rank = rank_in(self->receiver.job, args.all, args.count);
    return rank < 0 || transmit(self, rank, args, 0, flags) < 0 ? NULL : new_reference(Py_None);
}

static PyObject *send_now(struct function *self, PyObject *const *args, Py_ssize_t count,
                          PyObject *names)
{
    return send_one_way(self, (struct arguments){args, count, names}, 0);
}

static PyObject *batch(struct function *self, PyObject *const *args, Py_ssize_t count,
                       PyObject *names)
{
    return send_one_way(self, (struct arguments){args, count, names}, AM_BATCH);
}

static void withdraw(struct job *job, PyObject *token)
{
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    PyDict_DelItem(job->calls, token); /* a death may have removed it already */
    PyErr_Restore(type, value, traceback);
}

static PyObject *call(struct function *self, PyObject *const *args, Py_ssize_t count,
                      PyObject *names)
{
    struct job *job = self->receiver.job;
    int rank = rank_in(job, args, count);
    struct future *future = rank < 0 ? NULL : new_future(job, rank);
    if (!future)
        return NULL;
    uint64_t number = ++job->last_token;
    PyObject *token = PyLong_FromUnsignedLongLong(number);
    if (!token || PyDict_SetItem(job->calls, token, &future->base) < 0) {
        Py_CLEAR(future);
    } else if (transmit(self, rank, (struct arguments){args, count, names}, number, 0) < 0) {
        withdraw(job, token);
        Py_CLEAR(future);
    }
    Py_XDECREF(token);
    return (PyObject *)future;
}

static PyObject *call_and_wait(PyObject *object, PyObject *const *args, size_t count,
                               PyObject *names)
{
    struct function *self = (struct function *)object;
    if (check_may_wait(self->receiver.job) < 0)
        return NULL;
    PyObject *future = call(self, args, PyVectorcall_NARGS(count), names);
    return future ? consume((struct future *)future) : NULL;
}

PyObject *make_function(struct job *job, PyObject *args)
{
    PyObject *name, *handler;
    if (!PyArg_ParseTuple(args, "UO", &name, &handler))
        return NULL;
    struct function *function = new_function(&function_type, job, name);
    if (!function)
        return NULL;
    function->call = call_and_wait;
    function->receiver.run = receive_call;
    return bind_function(function, handler, 0);
}

PyMemberDef function_members[] = {
    {"name", T_OBJECT, offsetof(struct function, name), READONLY, "What libam knows it by."},
    {0},
};

static PyMethodDef methods[] = {
    {"send", METHOD(send_now), METH_FASTCALL | METH_KEYWORDS,
     "send($self, rank, /, *args, **kwargs)\n--\n\nCalls it on the rank, and drops its result."},
    {"batch", METHOD(batch), METH_FASTCALL | METH_KEYWORDS,
     "batch($self, rank, /, *args, **kwargs)\n--\n\nAs send, but it may wait for company."},
    {"call", METHOD(call), METH_FASTCALL | METH_KEYWORDS,
     "call($self, rank, /, *args, **kwargs)\n--\n\nCalls it on the rank, and returns a Future."},
    {"close", METHOD(close_function), METH_NOARGS,
     "close($self, /)\n--\n\nStops serving it on this rank."},
    {"__class_getitem__", Py_GenericAlias, METH_O | METH_CLASS, NULL},
    {0},
};

PyTypeObject function_type = {
    TYPE_HEAD,
    .tp_name = "libam.Function",
    .tp_doc = "A name that can be called on any rank. function(rank, ...) waits for the result.",
    .tp_basicsize = sizeof(struct function),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL,
    .tp_vectorcall_offset = offsetof(struct function, call),
    .tp_call = PyVectorcall_Call,
    .tp_methods = methods,
    .tp_members = function_members,
    .tp_repr = describe_function,
    .tp_dealloc = destroy_function,
};
