/* libam.Future. */
#include "future.h"

struct future *new_future(struct job *job, int rank)
{
    struct future *future = (struct future *)PyType_GenericAlloc(&future_type, 0);
    if (future) {
        future->job = (struct job *)new_reference(job);
        future->rank = rank;
    }
    return future;
}

void settle(struct future *future, PyObject *value)
{
    future->value = value;
    future->failure = value ? NULL : take_exception();
    future->is_done = true;
    future->job->events++;
    PyObject *callbacks = future->callbacks;
    future->callbacks = NULL;
    for (Py_ssize_t i = 0; callbacks && i < PyList_GET_SIZE(callbacks); i++) {
        PyObject *ignored = PyObject_CallOneArg(PyList_GET_ITEM(callbacks, i), &future->base);
        if (!ignored)
            keep_error(future->job);
        Py_XDECREF(ignored);
    }
    Py_XDECREF(callbacks);
}

int fail_calls(struct job *job)
{
    PyObject *calls = PyDict_Items(job->calls); /* a copy, since callbacks may call again */
    if (!calls)
        return -1;
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(calls); i++) {
        PyObject *call = PyList_GET_ITEM(calls, i);
        struct future *future = (struct future *)PyTuple_GET_ITEM(call, 1);
        int status = am_rank_status(am_of(job), future->rank);
        if (status < 0)
            settle(future, PyDict_DelItem(job->calls, PyTuple_GET_ITEM(call, 0)) < 0
                               ? NULL
                               : raise_status(job, status));
    }
    Py_DECREF(calls);
    return 0;
}

static int is_done(struct job *job, void *future)
{
    (void)job;
    return ((struct future *)future)->is_done;
}

int wait_until_done(struct future *future, double timeout)
{
    int outcome = wait_for(future->job, &(struct goal){is_done, future, timeout, false});
    if (outcome == 0)
        PyErr_SetString(PyExc_TimeoutError, "the future is not done yet");
    return outcome > 0 ? 0 : -1;
}

/* A call that has polled also raises what handlers did meanwhile. */
static int wait_as_caller(struct future *future, double timeout)
{
    if (future->is_done)
        return 0;
    if (wait_until_done(future, timeout) < 0)
        return -1;
    future->job->reported = future->job->events;
    return raise_kept(future->job->errors);
}

static PyObject *result_of(struct future *future, double timeout)
{
    if (wait_as_caller(future, timeout) < 0)
        return NULL;
    future->must_be_seen = false;
    if (future->failure)
        return raise_again(future->failure);
    return new_reference(future->value ? future->value : Py_None);
}

PyObject *consume(struct future *future)
{
    PyObject *value = result_of(future, FOR_EVER);
    Py_DECREF(future);
    return value;
}

static char *timeout_keyword[] = {"timeout", NULL};

static PyObject *result(struct future *self, PyObject *args, PyObject *keywords)
{
    double timeout = FOR_EVER;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "|O&:result", timeout_keyword, parse_timeout,
                                     &timeout))
        return NULL;
    return result_of(self, timeout);
}

static PyObject *exception(struct future *self, PyObject *args, PyObject *keywords)
{
    double timeout = FOR_EVER;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "|O&:exception", timeout_keyword,
                                     parse_timeout, &timeout) ||
        wait_as_caller(self, timeout) < 0)
        return NULL;
    self->must_be_seen = false;
    return new_reference(self->failure ? self->failure : Py_None);
}

static PyObject *done(struct future *self, PyObject *Py_UNUSED(unused))
{
    return PyBool_FromLong(self->is_done);
}

static PyObject *add_done_callback(struct future *self, PyObject *callback)
{
    if (!PyCallable_Check(callback))
        return PyErr_Format(PyExc_TypeError, "%R is not callable", callback);
    PyObject *list = PyList_New(0); /* first, since a collection could let another thread poll */
    if (!list)
        return NULL;
    if (!self->callbacks && !self->is_done)
        self->callbacks = new_reference(list);
    Py_DECREF(list);
    if (!self->is_done)
        return PyList_Append(self->callbacks, callback) < 0 ? NULL : new_reference(Py_None);
    PyObject *ignored = PyObject_CallOneArg(callback, &self->base);
    Py_XDECREF(ignored);
    return ignored ? new_reference(Py_None) : NULL;
}

static PyObject *await(PyObject *self)
{
    PyObject *module = PyImport_ImportModule("libam._asyncio");
    PyObject *job = &((struct future *)self)->job->base;
    PyObject *iterator = module ? PyObject_CallMethod(module, "awaiting", "OO", job, self) : NULL;
    Py_XDECREF(module);
    return iterator;
}

static void report_unseen(PyObject *object)
{
    struct future *self = (struct future *)object;
    if (!self->must_be_seen || !self->failure)
        return;
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    raise_again(self->failure);
    PyErr_WriteUnraisable(object);
    PyErr_Restore(type, value, traceback);
}

static int traverse(PyObject *object, visitproc visit, void *arg)
{
    struct future *self = (struct future *)object;
    Py_VISIT(self->value);
    Py_VISIT(self->failure);
    Py_VISIT(self->callbacks);
    Py_VISIT(self->job);
    return 0;
}

static int clear(PyObject *object)
{
    struct future *self = (struct future *)object;
    Py_CLEAR(self->value);
    Py_CLEAR(self->failure);
    Py_CLEAR(self->callbacks);
    return 0;
}

static void destroy(PyObject *object)
{
    struct future *self = (struct future *)object;
    if (self->must_be_seen && PyObject_CallFinalizerFromDealloc(object) < 0)
        return;
    PyObject_GC_UnTrack(object);
    clear(object);
    Py_XDECREF(self->job);
    PyObject_GC_Del(object);
}

static PyMethodDef methods[] = {
    {"result", METHOD(result), METH_VARARGS | METH_KEYWORDS,
     "result($self, /, timeout=None)\n--\n\n"
     "Runs handlers until it is done, and returns its value or raises its exception."},
    {"exception", METHOD(exception), METH_VARARGS | METH_KEYWORDS,
     "exception($self, /, timeout=None)\n--\n\n"
     "Runs handlers until it is done, and returns its exception or None."},
    {"done", METHOD(done), METH_NOARGS,
     "done($self, /)\n--\n\nWhether it is done. It does not poll."},
    {"add_done_callback", METHOD(add_done_callback), METH_O,
     "add_done_callback($self, callback, /)\n--\n\n"
     "Calls callback(future) once it is done. The callback runs as a handler does."},
    {"__class_getitem__", Py_GenericAlias, METH_O | METH_CLASS, NULL},
    {0},
};

PyTypeObject future_type = {
    TYPE_HEAD,
    .tp_name = "libam.Future",
    .tp_doc = "The outcome of a call or an operation. It can be awaited under asyncio.",
    .tp_basicsize = sizeof(struct future),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC,
    .tp_methods = methods,
    .tp_as_async = &(PyAsyncMethods){.am_await = await},
    .tp_traverse = traverse,
    .tp_clear = clear,
    .tp_finalize = report_unseen,
    .tp_dealloc = destroy,
};
