/* Sends a message. A large buffer is lent to libam, except in a handler, which cannot wait. */
#include "send.h"

#include "future.h"
#include "memory.h"

struct sending {
    int rank;
    am_id_t id;
    const void *data;
    size_t size;
    unsigned flags;
    struct operation *lender;
    uint64_t serial; /* if it is an attachment */
};

static int attempt_send(struct job *job, void *what, unsigned flags)
{
    const struct sending *send = what;
    int status = keep_in_phase(job, send->rank, flags);
    if (unlikely(status < 0))
        return status;
    status = am_send(am_of(job), send->rank, send->id, send->data, send->size, flags | send->flags);
    if (send->flags)
        job->has_batches = true;
    return status;
}

int send_in_general(struct job *job, int rank, am_id_t id, const void *data, size_t size,
                    unsigned flags)
{
    return start(job, attempt_send, &(struct sending){rank, id, data, size, flags, NULL, 0});
}

static int attempt_buffer(struct job *job, void *what, unsigned flags)
{
    struct sending *send = what;
    struct operation *lender = send->lender;
    int status = lender ? keep_in_phase(job, send->rank, flags) : attempt_send(job, send, flags);
    if (lender && status == AM_OK)
        status = am_send_zc(am_of(job), send->rank, send->id, address_of(job, &lender->in),
                            send->size, flags, &lender->counter);
    if (status == AM_OK && send->id == job->attachments.id)
        send->serial = job->peers[send->rank].attachments_sent++;
    return status;
}

/* Returns None, or a future that is done when the buffer is free. */
static PyObject *start_buffer(struct job *job, struct sending *send, PyObject *buffer)
{
    Py_buffer view;
    if (borrow(buffer, &view, 0) < 0)
        return NULL;
    send->data = view.buf;
    send->size = (size_t)view.len;
    PyObject *outcome = NULL;
    if (view.len < LARGE_SIZE || in_handler(job)) {
        outcome = start(job, attempt_buffer, send) < 0 ? NULL : new_reference(Py_None);
    } else if ((send->lender = new_operation(job))) {
        if (borrow(buffer, &send->lender->in, 0) == 0)
            outcome = run_operation(send->lender, attempt_buffer, send, false);
        else
            free_operation(send->lender);
    }
    PyBuffer_Release(&view);
    return outcome;
}

static int await_return(PyObject *loan)
{
    struct future *future = (struct future *)loan;
    if (loan == Py_None)
        return 0;
    if (wait_until_done(future, FOR_EVER) < 0)
        return -1;
    future->must_be_seen = false;
    return future->failure ? (raise_again(future->failure), -1) : 0;
}

int send_buffer(struct job *job, int rank, am_id_t id, PyObject *buffer, unsigned flags)
{
    PyObject *loan =
        start_buffer(job, &(struct sending){.rank = rank, .id = id, .flags = flags}, buffer);
    int outcome = loan ? await_return(loan) : -1;
    Py_XDECREF(loan);
    return outcome;
}

/* Each buffer's place in the list then holds its loan. */
static int send_attachments(struct job *job, int rank, struct writer *out)
{
    Py_ssize_t count = PyList_GET_SIZE(out->attachments);
    for (Py_ssize_t i = 0; i < count; i++) {
        struct sending send = {.rank = rank, .id = job->attachments.id};
        PyObject *loan = start_buffer(job, &send, PyList_GET_ITEM(out->attachments, i));
        if (!loan || PyList_SetItem(out->attachments, i, loan) < 0 ||
            write_bytes(out, &send.serial, sizeof send.serial) < 0)
            return -1;
    }
    out->data[0] |= HAS_ATTACHMENTS;
    return write_bytes(out, &(uint64_t){(uint64_t)count}, sizeof(uint64_t));
}

int send_with_attachments(struct job *job, int rank, am_id_t id, struct writer *out)
{
    if (send_attachments(job, rank, out) < 0 ||
        send_bytes(job, rank, id, out->data, out->size, 0) < 0)
        return -1;
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(out->attachments); i++)
        if (await_return(PyList_GET_ITEM(out->attachments, i)) < 0)
            return -1;
    return 0;
}
