#include "lifetime.h"

#include "function.h"
#include "future.h"
#include "memory.h"

PyObject *create_job(PyTypeObject *type, PyObject *Py_UNUSED(args), PyObject *Py_UNUSED(keywords))
{
    struct job *job = (struct job *)type->tp_alloc(type, 0);
    if (!job)
        return NULL;
    job->source = -1;
    TAILQ_INIT(&job->held);
    job->replies = (struct receiver){job, receive_reply, 0};
    job->attachments = (struct receiver){job, receive_attachment, 0};
    if ((job->errors = PyList_New(0)) && (job->deaths = PyList_New(0)) &&
        (job->served = PyList_New(0)) && (job->calls = PyDict_New()) &&
        (job->attached = PyDict_New()))
        return &job->base;
    Py_DECREF(job);
    return NULL;
}

void destroy_job(PyObject *object)
{
    struct job *job = (struct job *)object;
    Py_XDECREF(job->errors);
    Py_XDECREF(job->deaths);
    Py_XDECREF(job->served);
    Py_XDECREF(job->calls);
    Py_XDECREF(job->attached);
    free(job->peers);
    Py_TYPE(object)->tp_free(object);
}

struct exchange {
    PyObject *allgather;
    int rank, size;
    PyThreadState *thread;
};

/* After a failure the exception stays set, and join raises it. */
static int call_allgather(const void *mine, void *all, size_t size, void *user)
{
    struct exchange *exchange = user;
    PyEval_RestoreThread(exchange->thread);
    PyObject *gathered =
        PyErr_Occurred() ? NULL
                         : PyObject_CallFunction(exchange->allgather, "y#", size ? mine : "", size);
    size_t total = size * (size_t)exchange->size;
    bool fits = gathered && PyBytes_Check(gathered) && (size_t)Py_SIZE(gathered) == total;
    if (fits)
        memcpy(all, PyBytes_AS_STRING(gathered), total);
    Py_XDECREF(gathered);
    PyEval_SaveThread();
    return !fits;
}

static int configure(am_config_t *config, PyObject *settings, struct exchange *exchange)
{
    int status = AM_OK;
    for (Py_ssize_t i = 0; status == AM_OK && i < PyTuple_GET_SIZE(settings); i++) {
        const char *name, *value;
        if (!PyArg_Parse(PyTuple_GET_ITEM(settings, i), "(ss)", &name, &value))
            return AM_ERR_ARG;
        status = am_config_set(config, name, value);
    }
    /* A handler may give the GIL to another thread, which then sends. */
    if (status == AM_OK)
        status = am_config_set(config, "threads", "shared");
    if (status == AM_OK && exchange->allgather)
        status = am_config_set_allgather(config, exchange->rank, exchange->size, call_allgather,
                                         exchange);
    return status;
}

static uint64_t spin_ns_of(const am_config_t *config)
{
    am_setting_info_t setting;
    for (int i = 0; am_setting_info(config, i, &setting) > 0; i++)
        if (strcmp(setting.name, "AM_SPIN_US") == 0)
            return 1000 * strtoull(setting.value, NULL, 10);
    return 0;
}

static PyObject *open_job(struct job *job, am_t *am)
{
    if (!(job->peers = calloc((size_t)am_size(am), sizeof *job->peers)))
        return PyErr_NoMemory();
    Py_INCREF(job); /* libam's, until am_finalize */
    job->am = am;
    job->rank = am_rank(am);
    job->size = am_size(am);
    int status = open_phases(job);
    if (status < 0 || (status = serve_name(&job->replies, "(Python reply)", 0)) < 0 ||
        (status = serve_name(&job->attachments, "(Python buffer)", 0)) < 0)
        return raise_status(job, status);
    Py_RETURN_NONE;
}

PyObject *join(struct job *job, PyObject *args)
{
    PyObject *settings;
    struct exchange exchange = {0};
    if (!PyArg_ParseTuple(args, "O!|Oii", &PyTuple_Type, &settings, &exchange.allgather,
                          &exchange.rank, &exchange.size))
        return NULL;
    if (job->is_started)
        return raise_error(AM_ERR_STATE, "a Job starts only once; make another");
    job->is_started = true;
    am_config_t *config = NULL;
    am_t *am = NULL;
    int status = am_config_create(&config, NULL);
    if (status == AM_OK && (status = configure(config, settings, &exchange)) == AM_OK) {
        exchange.thread = PyThreadState_Get();
        PyEval_SaveThread();
        status = am_init(&am, config);
        PyEval_RestoreThread(exchange.thread);
    }
    if (status == AM_OK)
        job->spin_ns = spin_ns_of(config);
    if (config)
        am_config_destroy(config);
    if (PyErr_Occurred())
        return NULL;
    return status < 0 ? raise_error(status, am_last_error()) : open_job(job, am);
}

/* Callbacks and destructors may run here, and find the job closed. */
static void let_go(struct job *job)
{
    drop_held(job);
    drop_regions(job);
    fail_operations(job);
    if (fail_calls(job) < 0)
        keep_error(job);
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(job->served); i++)
        Py_CLEAR(((struct function *)PyList_GET_ITEM(job->served, i))->handler);
    PyList_SetSlice(job->served, 0, PY_SSIZE_T_MAX, NULL);
    PyList_SetSlice(job->deaths, 0, PY_SSIZE_T_MAX, NULL);
    PyDict_Clear(job->attached);
}

PyObject *finalize(struct job *job, PyObject *Py_UNUSED(unused))
{
    if (become_poller(job) < 0)
        return NULL;
    if (detach_regions(job) < 0) {
        job->poller = 0;
        return NULL;
    }
    am_t *am = job->closing = job->am;
    job->am = NULL;
    begin_blocking(job);
    int status = am_finalize(am);
    end_blocking(job);
    job->closing = NULL;
    if (status < 0) {
        raise_error(status, am_last_error());
        keep_error(job);
    }
    let_go(job);
    int outcome = raise_kept(job->errors);
    PyList_SetSlice(job->errors, 0, PY_SSIZE_T_MAX, NULL);
    Py_DECREF(job);
    return outcome < 0 ? NULL : new_reference(Py_None);
}

/* In a child of fork, where the other threads are gone. */
PyObject *disown(struct job *job, PyObject *Py_UNUSED(unused))
{
    job->am = job->closing = NULL;
    Py_RETURN_NONE;
}
