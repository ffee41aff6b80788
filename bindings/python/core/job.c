/* The base class of libam.Job. Its methods that begin with an underscore serve the subclass. */
#include "function.h"
#include "lifetime.h"
#include "memory.h"
#include "progress.h"
#include "team.h"

/* The end of a call whose purpose is to poll. */
static PyObject *report(struct job *job, uint64_t since)
{
    job->reported = job->events;
    if (raise_kept(job->errors) < 0 || raise_kept(job->deaths) < 0)
        return NULL;
    return PyLong_FromUnsignedLongLong(job->events - since);
}

static PyObject *poll_job(struct job *job, PyObject *Py_UNUSED(unused))
{
    uint64_t since = job->reported;
    return check_may_wait(job) < 0 || poll_once(job) < 0 ? NULL : report(job, since);
}

static bool has_bad_news(const struct job *job)
{
    return PyList_GET_SIZE(job->errors) || PyList_GET_SIZE(job->deaths);
}

static int has_news(struct job *job, void *since)
{
    return job->events != *(uint64_t *)since || has_bad_news(job);
}

static PyObject *wait_job(struct job *job, PyObject *const *args, Py_ssize_t count, PyObject *names)
{
    uint64_t since = job->reported;
    struct goal goal = {has_news, &since, FOR_EVER, false};
    count += names ? PyTuple_GET_SIZE(names) : 0;
    if (count > 1 || (count && names && PyTuple_GET_SIZE(names) &&
                      PyUnicode_CompareWithASCIIString(PyTuple_GET_ITEM(names, 0), "timeout") != 0))
        return PyErr_Format(PyExc_TypeError, "wait takes only a timeout");
    if ((count && !parse_timeout(args[0], &goal.timeout)) || check_may_wait(job) < 0 ||
        wait_once(job) < 0 || wait_for(job, &goal) < 0)
        return NULL;
    return report(job, since);
}

struct condition {
    PyObject *test;
    int holds;
};

static int is_true(struct job *job, void *what)
{
    struct condition *condition = what;
    PyObject *answer = PyObject_CallNoArgs(condition->test);
    condition->holds = answer ? PyObject_IsTrue(answer) : -1;
    Py_XDECREF(answer);
    return condition->holds ? condition->holds : has_bad_news(job);
}

static PyObject *wait_until(struct job *job, PyObject *args, PyObject *keywords)
{
    static char *names[] = {"condition", "timeout", NULL};
    struct condition condition;
    struct goal goal = {is_true, &condition, FOR_EVER, true};
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "O|O&:wait_until", names, &condition.test,
                                     parse_timeout, &goal.timeout) ||
        check_may_wait(job) < 0 || wait_once(job) < 0 || wait_for(job, &goal) < 0)
        return NULL;
    job->reported = job->events;
    if (raise_kept(job->errors) < 0 || (!condition.holds && raise_kept(job->deaths) < 0))
        return NULL;
    return PyBool_FromLong(condition.holds);
}

/* For an event loop: polls, and returns a descriptor to sleep on, or -1 to be called again. */
static PyObject *step(struct job *job, PyObject *Py_UNUSED(unused))
{
    int descriptor;
    uint64_t before = job->events;
    if (check_may_wait(job) < 0 || wait_once(job) < 0 || raise_kept(job->errors) < 0)
        return NULL;
    bool is_idle = job->events == before && !job->poller && am_arm(job->am, &descriptor) == AM_OK;
    return PyLong_FromLong(is_idle ? descriptor : -1);
}

static PyObject *flush(struct job *job, PyObject *Py_UNUSED(unused))
{
    if (become_poller(job) < 0)
        return NULL;
    am_t *am = job->am;
    begin_blocking(job);
    int status = am_flush(am);
    end_blocking(job);
    if (status < 0)
        return raise_status(job, status);
    return raise_kept(job->errors) < 0 ? NULL : new_reference(Py_None);
}

static PyObject *is_alive(struct job *job, PyObject *number)
{
    int rank = rank_in(job, &number, 1);
    if (rank < 0)
        return NULL;
    int status = am_rank_status(am_of(job), rank);
    return status < 0 && status != AM_ERR_PEER ? raise_status(job, status)
                                               : PyBool_FromLong(status == AM_OK);
}

static PyObject *abort_job(struct job *job, PyObject *args)
{
    int status;
    if (PyArg_ParseTuple(args, "i", &status))
        am_abort(am_of(job), status);
    return NULL;
}

static PyObject *check_outside_handler(struct job *job, PyObject *Py_UNUSED(unused))
{
    return check_may_wait(job) < 0 ? NULL : new_reference(Py_None);
}

static PyObject *get_source(PyObject *object, void *Py_UNUSED(unused))
{
    struct job *job = (struct job *)object;
    if (!in_handler(job) || job->source < 0)
        return raise_error(AM_ERR_STATE, "only a handler has a source");
    return PyLong_FromLong(job->source);
}

static PyObject *get_closed(PyObject *object, void *Py_UNUSED(unused))
{
    return PyBool_FromLong(!((struct job *)object)->am);
}

static PyMethodDef methods[] = {
    {"poll", METHOD(poll_job), METH_NOARGS,
     "poll($self, /)\n--\n\n"
     "Never waits. Returns how many handlers have run and futures have finished."},
    {"wait", METHOD(wait_job), METH_FASTCALL | METH_KEYWORDS,
     "wait($self, /, timeout=None)\n--\n\nAs poll, but waits for one. Returns 0 on time-out."},
    {"wait_until", METHOD(wait_until), METH_VARARGS | METH_KEYWORDS,
     "wait_until($self, /, condition, timeout=None)\n--\n\n"
     "Runs handlers until condition() is true. Returns False on time-out."},
    {"is_alive", METHOD(is_alive), METH_O,
     "is_alive($self, rank, /)\n--\n\nFalse once the rank is known to be dead."},
    {"_join", METHOD(join), METH_VARARGS, NULL},
    {"_finalize", METHOD(finalize), METH_NOARGS, NULL},
    {"_disown", METHOD(disown), METH_NOARGS, NULL},
    {"_abort", METHOD(abort_job), METH_VARARGS, NULL},
    {"_step", METHOD(step), METH_NOARGS, NULL},
    {"_flush", METHOD(flush), METH_NOARGS, NULL},
    {"_check_may_wait", METHOD(check_outside_handler), METH_NOARGS, NULL},
    {"_function", METHOD(make_function), METH_VARARGS, NULL},
    {"_array_function", METHOD(make_array_function), METH_VARARGS, NULL},
    {"_allocate", METHOD(allocate_region), METH_VARARGS, NULL},
    {"_register", METHOD(register_region), METH_O, NULL},
    {"_import", METHOD(import_remote), METH_VARARGS, NULL},
    {"_transfer", METHOD(transfer), METH_VARARGS, NULL},
    {"_atomic", METHOD(atomic), METH_VARARGS, NULL},
    {"_split", METHOD(split), METH_VARARGS, NULL},
    {"_collective", METHOD(collective), METH_VARARGS | METH_KEYWORDS, NULL},
    {0},
};

static PyMemberDef members[] = {
    {"rank", T_INT, offsetof(struct job, rank), READONLY, "This process's number, from 0."},
    {"size", T_INT, offsetof(struct job, size), READONLY, "The number of ranks."},
    {"_is_quiescing", T_BOOL, offsetof(struct job, is_quiescing), READONLY, NULL},
    {0},
};

static PyGetSetDef properties[] = {
    {"source", get_source, NULL, "In a handler: the rank that called it.", NULL},
    {"closed", get_closed, NULL, "Whether it has been finalized.", NULL},
    {0},
};

PyTypeObject job_type = {
    TYPE_HEAD,
    .tp_name = "libam._core.Job",
    .tp_basicsize = sizeof(struct job),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .tp_methods = methods,
    .tp_members = members,
    .tp_getset = properties,
    .tp_new = create_job,
    .tp_dealloc = destroy_job,
};
