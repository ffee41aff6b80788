/* One-sided access, in bytes. libam.Remote adds the types. */
#include "future.h"
#include "memory.h"

#define REMOTE "libam remote"

struct access {
    struct operation *operation;
    am_remote_t *remote;
    Py_ssize_t offset; /* a negative one is out of range, and libam says so */
    int op;
    uint64_t operand, expected;
};

static void release_remote(PyObject *capsule)
{
    struct job *job = PyCapsule_GetContext(capsule);
    if (job->am)
        am_remote_release(job->am, PyCapsule_GetPointer(capsule, REMOTE));
    Py_DECREF(job);
}

PyObject *import_remote(struct job *job, PyObject *args)
{
    const char *key;
    Py_ssize_t size;
    am_remote_t *remote;
    if (!PyArg_ParseTuple(args, "y#", &key, &size))
        return NULL;
    int status = am_mem_import(am_of(job), key, (size_t)size, &remote);
    return status < 0 ? raise_status(job, status)
                      : wrap_handle(job, remote, REMOTE, release_remote);
}

static bool begin_access(struct job *job, PyObject *handle, struct access *access)
{
    if (!(access->remote = unwrap_handle(job, handle, REMOTE)) ||
        !(access->operation = new_operation(job)))
        return false;
    access->operation->handle = new_reference(handle);
    return true;
}

static int attempt_put(struct job *job, void *what, unsigned flags)
{
    const struct access *put = what;
    const Py_buffer *from = &put->operation->in;
    return am_put(am_of(job), put->remote, (size_t)put->offset, address_of(job, from),
                  (size_t)from->len, flags, &put->operation->counter);
}

static int attempt_get(struct job *job, void *what, unsigned flags)
{
    const struct access *get = what;
    const Py_buffer *to = &get->operation->out;
    return am_get(am_of(job), address_of(job, to), get->remote, (size_t)get->offset,
                  (size_t)to->len, flags, &get->operation->counter);
}

PyObject *transfer(struct job *job, PyObject *args)
{
    PyObject *handle, *buffer;
    int is_put, waits;
    struct access access;
    if (!PyArg_ParseTuple(args, "OnOpp", &handle, &access.offset, &buffer, &is_put, &waits) ||
        !begin_access(job, handle, &access))
        return NULL;
    struct operation *operation = access.operation;
    if ((is_put ? borrow(buffer, &operation->in, 0)
                : borrow(buffer, &operation->out, PyBUF_WRITABLE)) == 0)
        return run_operation(operation, is_put ? attempt_put : attempt_get, &access, waits);
    free_operation(operation);
    return NULL;
}

static int attempt_atomic(struct job *job, void *what, unsigned flags)
{
    const struct access *access = what;
    struct operation *operation = access->operation;
    return am_atomic(am_of(job), access->remote, (size_t)access->offset,
                     (size_t)operation->old_type.size, (am_atomic_op_t)access->op, access->operand,
                     access->expected, &operation->old, flags, &operation->counter);
}

static int to_bits(struct number_type type, PyObject *number, uint64_t *bits)
{
    uint32_t narrow = 0;
    if (store_number(type, number, type.size == 8 ? (void *)bits : &narrow) < 0)
        return -1;
    if (type.size != 8)
        *bits = narrow;
    return 0;
}

PyObject *atomic(struct job *job, PyObject *args)
{
    PyObject *handle, *operand, *expected;
    struct number_type type;
    struct access access;
    int waits;
    if (!PyArg_ParseTuple(args, "OnCiiOOp", &handle, &access.offset, &type.kind, &type.size,
                          &access.op, &operand, &expected, &waits))
        return NULL;
    if (!is_number_type(type) || type.size < 4)
        return PyErr_Format(PyExc_TypeError, "atomics need integers or floats of 4 or 8 bytes");
    if (to_bits(type, operand, &access.operand) < 0 ||
        to_bits(type, expected, &access.expected) < 0 || !begin_access(job, handle, &access))
        return NULL;
    access.operation->old_type = type;
    return run_operation(access.operation, attempt_atomic, &access, waits);
}
