/* Collectives on bytes. libam.Team adds the types. Every buffer's size is checked here. */
#include "team.h"

#include "future.h"
#include "memory.h"
#include "phases.h"

#define TEAM "libam team"

enum kind {
    /* No member leaves one of these before all have come. */
    QUIESCE,
    BARRIER,
    ALLREDUCE,
    ALLGATHERV,
    ALLTOALL,
    ALLTOALLV,
    ALLGATHER,
    /* A member may leave these early. */
    BROADCAST,
    REDUCE,
    EXSCAN,
    GATHER,
    SCATTER,
    KINDS
};

static const char *const kind_names[KINDS] = {"quiesce",  "barrier",   "allreduce", "allgatherv",
                                              "alltoall", "alltoallv", "allgather", "broadcast",
                                              "reduce",   "exscan",    "gather",    "scatter"};

static const struct number_type number_types[] = {
    [AM_INT8] = {'i', 1},  [AM_INT16] = {'i', 2},  [AM_INT32] = {'i', 4},  [AM_INT64] = {'i', 8},
    [AM_UINT8] = {'u', 1}, [AM_UINT16] = {'u', 2}, [AM_UINT32] = {'u', 4}, [AM_UINT64] = {'u', 8},
    [AM_FLOAT] = {'f', 4}, [AM_DOUBLE] = {'f', 8}};
enum { NUMBER_TYPES = sizeof number_types / sizeof *number_types };

struct call {
    struct operation *operation;
    enum kind kind;
    am_team_t *team;
    int members, rank, root, op;
    struct number_type element;
    am_type_t type;
};

static void release_team(PyObject *capsule)
{
    struct job *job = PyCapsule_GetContext(capsule);
    if (job->am)
        am_team_release(job->am, PyCapsule_GetPointer(capsule, TEAM));
    Py_DECREF(job);
}

static bool find_team(struct job *job, PyObject *handle, am_team_t **team)
{
    *team = handle == Py_None ? NULL : unwrap_handle(job, handle, TEAM);
    return *team || handle == Py_None;
}

static PyObject *members_of(const struct job *job, const am_team_t *team)
{
    PyObject *members = PyList_New(0);
    for (int i = 0; members && i < am_team_size(job->am, team); i++) {
        PyObject *rank = PyLong_FromLong(am_team_member(job->am, team, i));
        if (!rank || PyList_Append(members, rank) < 0)
            Py_CLEAR(members);
        Py_XDECREF(rank);
    }
    return members;
}

PyObject *split(struct job *job, PyObject *args)
{
    PyObject *handle;
    am_team_t *parent, *team;
    int colour, key;
    if (!PyArg_ParseTuple(args, "Oii", &handle, &colour, &key) ||
        !find_team(job, handle, &parent) || become_poller(job) < 0)
        return NULL;
    am_t *am = job->am;
    begin_blocking(job);
    int status = am_team_split(am, parent, colour, key, &team);
    end_blocking(job);
    if (status < 0)
        return raise_status(job, status);
    if (!team)
        Py_RETURN_NONE;
    handle = wrap_handle(job, team, TEAM, release_team);
    return handle ? Py_BuildValue("NN", handle, members_of(job, team)) : NULL;
}

static bool conclude(struct operation *operation, int status)
{
    if (status < 0)
        lose_phases(operation->future->job);
    return true;
}

static bool conclude_phase(struct operation *operation, int status)
{
    PyObject *team = operation->handle;
    end_phase(operation->future->job, team == Py_None ? NULL : PyCapsule_GetPointer(team, TEAM));
    return conclude(operation, status);
}

static bool conclude_quiescence(struct operation *operation, int status)
{
    operation->future->job->is_quiescing = false;
    return conclude_phase(operation, status);
}

/*
 * Quiescence fails on a rank that holds a message for an unknown name. So no rank may send for the
 * next phase, whose names may be new, until all have been checked.
 */
static bool await_the_others(struct operation *operation, int status)
{
    struct job *job = operation->future->job;
    operation->conclude = conclude_quiescence;
    if (status != AM_ERR_PEER && status != AM_ERR_STATE &&
        (status = am_team_barrier(am_of(job), NULL, &operation->counter)) == AM_OK)
        return false;
    if (!operation->failure) {
        raise_status(job, status);
        operation->failure = take_exception();
    }
    return conclude_quiescence(operation, status);
}

static int begin(struct job *job, const struct call *call)
{
    struct operation *operation = call->operation;
    am_t *am = am_of(job);
    am_team_t *team = call->team;
    am_counter_t *done = &operation->counter;
    void *in = address_of(job, &operation->in), *out = address_of(job, &operation->out);
    size_t in_size = (size_t)operation->in.len, out_size = (size_t)operation->out.len;
    size_t count = in_size / (size_t)call->element.size, *sizes = operation->sizes;
    switch (call->kind) {
    case QUIESCE:
        return am_quiesce_start(am, NULL, done);
    case BARRIER:
        return am_team_barrier(am, team, done);
    case ALLREDUCE:
        return am_allreduce(am, team, in, out, count, call->type, call->op, done);
    case REDUCE:
        return am_reduce(am, team, in, out, count, call->type, call->op, call->root, done);
    case EXSCAN:
        return am_exscan(am, team, in, out, count, call->type, call->op, done);
    case BROADCAST:
        return am_broadcast(am, team, out, out_size, call->root, done);
    case GATHER:
        return am_gather(am, team, in, out, in_size, call->root, done);
    case SCATTER:
        return am_scatter(am, team, in, out, out_size, call->root, done);
    case ALLGATHER:
        return am_allgather(am, team, in, out, in_size, done);
    case ALLGATHERV:
        return am_allgatherv(am, team, in, out, sizes + call->members, done);
    case ALLTOALL:
        return am_alltoall(am, team, in, out, in_size / (size_t)call->members, done);
    default:
        return am_alltoallv(am, team, in, sizes, NULL, out, sizes + call->members, NULL, done);
    }
}

static int attempt_collective(struct job *job, void *what, unsigned flags)
{
    (void)flags;
    const struct call *call = what;
    if (job->is_quiescing && job->am) /* one that was interrupted goes on, and must end first */
        return AM_AGAIN;
    int status = begin(job, call);
    job->is_quiescing = call->kind == QUIESCE && status == AM_OK;
    if (status < 0 && status != AM_ERR_ARG)
        lose_phases(job);
    return status;
}

/* Returns 0 unless there is one for each member, and they add up to the buffer's size. */
static int read_sizes(const struct call *call, PyObject *given, size_t *sizes, Py_ssize_t left)
{
    if (!given || PyTuple_GET_SIZE(given) != call->members)
        return 0;
    for (int i = 0; i < call->members; i++) {
        Py_ssize_t size = PyLong_AsSsize_t(PyTuple_GET_ITEM(given, i));
        if (size < 0 || size > left)
            return 0;
        sizes[i] = (size_t)size;
        left -= size;
    }
    return left == 0;
}

static bool sizes_fit(const struct call *call, PyObject *in_sizes, PyObject *out_sizes)
{
    const struct operation *operation = call->operation;
    Py_ssize_t in = operation->in.len, out = operation->out.len, members = call->members;
    bool is_root = call->rank == call->root;
    size_t *sizes = operation->sizes;
    switch (call->kind) {
    case ALLREDUCE:
    case EXSCAN:
        return in == out;
    case REDUCE:
        return !is_root || in == out;
    case GATHER:
    case ALLGATHER:
        return (call->kind == GATHER && !is_root) || (out % members == 0 && out / members == in);
    case SCATTER:
        return !is_root || (in % members == 0 && in / members == out);
    case ALLTOALL:
        return in == out && in % members == 0;
    case ALLGATHERV:
        return read_sizes(call, out_sizes, sizes + members, out) &&
               sizes[members + call->rank] == (size_t)in;
    case ALLTOALLV:
        return read_sizes(call, in_sizes, sizes, in) &&
               read_sizes(call, out_sizes, sizes + members, out);
    default:
        return true;
    }
}

static bool find_kind_and_type(struct call *call, const char *name)
{
    while (call->kind < KINDS && strcmp(name, kind_names[call->kind]) != 0)
        call->kind++;
    int type = 0;
    while (type < NUMBER_TYPES && (number_types[type].kind != call->element.kind ||
                                   number_types[type].size != call->element.size))
        type++;
    call->type = (am_type_t)type;
    if (call->kind == KINDS)
        PyErr_Format(PyExc_ValueError, "there is no collective called %s", name);
    else if (type == NUMBER_TYPES)
        PyErr_Format(PyExc_TypeError, "%s needs integers, or floats of 4 or 8 bytes", name);
    return !PyErr_Occurred();
}

static bool lend_buffers(struct call *call, PyObject *in, PyObject *out)
{
    struct operation *operation = call->operation;
    if ((in != Py_None && borrow(in, &operation->in, 0) < 0) ||
        (out != Py_None && borrow(out, &operation->out, PyBUF_WRITABLE) < 0))
        return false;
    struct job *job = operation->future->job;
    call->rank = am_team_rank(am_of(job), call->team);
    if ((call->members = am_team_size(am_of(job), call->team)) < 0)
        return raise_status(job, call->members), false;
    if ((call->kind == ALLGATHERV || call->kind == ALLTOALLV) &&
        !(operation->sizes = calloc(2 * (size_t)call->members, sizeof(size_t))))
        return PyErr_NoMemory(), false;
    return true;
}

PyObject *collective(struct job *job, PyObject *args, PyObject *keywords)
{
    static char *names[] = {"",        "",         "",          "",      "root", "op",
                            "element", "in_sizes", "out_sizes", "waits", NULL};
    const char *name;
    PyObject *handle, *in = Py_None, *out = Py_None, *in_sizes = NULL, *out_sizes = NULL;
    struct call call = {.element = {'u', 1}};
    int waits = true;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "sO|OOii(Ci)O!O!p", names, &name, &handle, &in,
                                     &out, &call.root, &call.op, &call.element.kind,
                                     &call.element.size, &PyTuple_Type, &in_sizes, &PyTuple_Type,
                                     &out_sizes, &waits) ||
        !find_kind_and_type(&call, name) || !find_team(job, handle, &call.team) ||
        !(call.operation = new_operation(job)))
        return NULL;
    struct operation *operation = call.operation;
    operation->handle = new_reference(handle);
    operation->conclude = call.kind == QUIESCE    ? await_the_others
                          : call.kind < BROADCAST ? conclude_phase
                                                  : conclude;
    if (lend_buffers(&call, in, out)) {
        if (sizes_fit(&call, in_sizes, out_sizes))
            return run_operation(operation, attempt_collective, &call, waits);
        PyErr_Format(PyExc_ValueError, "%s: %zd bytes in and %zd out do not fit a team of %d", name,
                     operation->in.len, operation->out.len, call.members);
    }
    free_operation(operation);
    return NULL;
}
