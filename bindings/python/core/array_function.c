/* libam.ArrayFunction: messages are bare records, and the handler takes a run of them at once. */
#include "function.h"
#include "memory.h"
#include "progress.h"

static void receive_run(struct receiver *self, struct delivery *delivery)
{
    size_t size = delivery->msg.size, count = delivery->msg.count, stride = (size + 7) & ~(size_t)7;
    char *bytes = take_bytes(self->job, delivery);
    for (size_t i = 1; bytes && stride != size && i < count; i++)
        memmove(bytes + i * size, bytes + i * stride, size);
    PyObject *block = bytes ? new_block(bytes, count * size) : NULL;
    PyObject *result = block ? invoke(function_of(self), &block, 1, NULL) : NULL;
    if (!result)
        keep_error(self->job);
    Py_XDECREF(result);
    Py_XDECREF(block);
}

static bool are_plain_numbers(PyObject *const *args, Py_ssize_t count)
{
    for (Py_ssize_t i = 0; i < count; i++)
        if (!PyLong_Check(args[i]) && !PyFloat_CheckExact(args[i]))
            return false;
    return true;
}

__attribute__((noinline)) static int send_record(struct function *self, int rank,
                                                 PyObject *const *args, unsigned flags)
{
    char record[RECORD_SIZE_MAX];
    memset(record, 0, self->record_size); /* its padding */
    for (Py_ssize_t i = 0; i < self->field_count; i++)
        if (store_number(self->fields[i].type, args[i], record + self->fields[i].offset) < 0)
            return -1;
    return send_bytes(self->receiver.job, rank, self->receiver.id, record, self->record_size,
                      flags);
}

__attribute__((noinline)) static int send_converted(struct function *self, int rank,
                                                    PyObject *const *args, Py_ssize_t count,
                                                    unsigned flags)
{
    PyObject *records = PyObject_Vectorcall(self->convert, args, (size_t)count, NULL);
    int outcome = records ? 0 : -1;
    if (records && records != Py_None)
        outcome = send_buffer(self->receiver.job, rank, self->receiver.id, records, flags);
    Py_XDECREF(records);
    return outcome;
}

/* The commonest record, which needs no look at its fields. */
static inline bool is_one_word(const struct function *self, PyObject *value, int64_t *word)
{
    int overflow;
    if (!self->takes_words || !PyLong_CheckExact(value))
        return false;
    *word = PyLong_AsLongLongAndOverflow(value, &overflow);
    return !overflow && (*word >= 0 || self->fields[0].type.kind == 'i');
}

__attribute__((always_inline)) static inline PyObject *
send_records(struct function *self, PyObject *const *args, Py_ssize_t count, unsigned flags)
{
    struct job *job = self->receiver.job;
    int rank = rank_in(job, args++, count--), outcome;
    int64_t word;
    if (rank < 0)
        return NULL;
    if (count == 1 && is_one_word(self, args[0], &word))
        outcome = send_bytes(job, rank, self->receiver.id, &word, sizeof word, flags);
    else if (count && count == self->field_count && are_plain_numbers(args, count))
        outcome = send_record(self, rank, args, flags);
    else
        outcome = send_converted(self, rank, args, count, flags);
    return outcome < 0 ? NULL : new_reference(Py_None);
}

static PyObject *send_now(struct function *self, PyObject *const *args, Py_ssize_t count)
{
    return send_records(self, args, count, 0);
}

static PyObject *batch(struct function *self, PyObject *const *args, Py_ssize_t count)
{
    return send_records(self, args, count, AM_BATCH);
}

/* Leaves the count at 0 unless every field is a number that store_number knows. */
static int read_fields(struct function *self, PyObject *fields)
{
    Py_ssize_t count = PyTuple_GET_SIZE(fields);
    if (count > FIELDS_MAX || self->record_size > RECORD_SIZE_MAX)
        return 0;
    for (Py_ssize_t i = 0; i < count; i++) {
        struct field *field = &self->fields[i];
        unsigned char offset;
        if (!PyArg_Parse(PyTuple_GET_ITEM(fields, i), "(Cib)", &field->type.kind, &field->type.size,
                         &offset))
            return -1;
        field->offset = offset;
        if (!is_number_type(field->type) || field->offset + field->type.size > self->record_size)
            return 0;
    }
    self->field_count = count;
    self->takes_words = count == 1 && self->record_size == 8 && self->fields[0].type.size == 8 &&
                        self->fields[0].type.kind != 'f';
    return 0;
}

PyObject *make_array_function(struct job *job, PyObject *args)
{
    PyObject *name, *handler, *convert, *fields;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(args, "UOOnO!", &name, &handler, &convert, &size, &PyTuple_Type, &fields))
        return NULL;
    struct function *function = new_function(&array_function_type, job, name);
    if (!function)
        return NULL;
    function->receiver.run = receive_run;
    function->convert = new_reference(convert);
    function->record_size = (size_t)size;
    if (read_fields(function, fields) == 0)
        return bind_function(function, handler, AM_RUNS);
    Py_DECREF(function);
    return NULL;
}

static PyMethodDef methods[] = {
    {"send", METHOD(send_now), METH_FASTCALL,
     "send($self, rank, /, *fields)\n--\n\nSends one record, or an array of them."},
    {"batch", METHOD(batch), METH_FASTCALL,
     "batch($self, rank, /, *fields)\n--\n\nAs send, but it may wait for company."},
    {"close", METHOD(close_function), METH_NOARGS,
     "close($self, /)\n--\n\nStops serving it on this rank."},
    {0},
};

PyTypeObject array_function_type = {
    TYPE_HEAD,
    .tp_name = "libam.ArrayFunction",
    .tp_doc = "A name whose handler takes a whole batch of records as one array.",
    .tp_basicsize = sizeof(struct function),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_methods = methods,
    .tp_members = function_members,
    .tp_repr = describe_function,
    .tp_dealloc = destroy_function,
};
