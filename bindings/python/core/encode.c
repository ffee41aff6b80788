/* Writes the commonest values itself, and leaves the others to libam._wire. */
#include "codec.h"
#include "memory.h"

#define TUPLE_DEPTH_MAX 3
#define TUPLE_LENGTH_MAX 32

static int grow(struct writer *out, size_t size)
{
    size_t capacity = 2 * (out->size + size);
    bool is_own = out->data != out->room;
    char *data = realloc(is_own ? out->data : NULL, capacity);
    if (!data)
        return PyErr_NoMemory(), -1;
    if (!is_own)
        memcpy(data, out->room, out->size);
    out->data = data;
    out->capacity = capacity;
    return 0;
}

static inline int append(struct writer *out, const void *bytes, size_t size)
{
    if (unlikely(size > out->capacity - out->size) && grow(out, size) < 0)
        return -1;
    memcpy(out->data + out->size, bytes, size);
    out->size += size;
    return 0;
}

int write_bytes(struct writer *out, const void *bytes, size_t size)
{
    return append(out, bytes, size);
}

static inline int write_tagged(struct writer *out, char tag, const void *bytes, size_t size)
{
    return append(out, &tag, 1) < 0 ? -1 : append(out, bytes, size);
}

static int write_count(struct writer *out, char tag, Py_ssize_t count)
{
    return write_tagged(out, tag, &(uint32_t){(uint32_t)count}, sizeof(uint32_t));
}

static int write_string(struct writer *out, char tag, const char *bytes, Py_ssize_t size)
{
    return write_count(out, tag, size) < 0 ? -1 : append(out, bytes, (size_t)size);
}

static int write_buffer(struct writer *out, PyObject *buffer)
{
    Py_buffer view;
    if (borrow(buffer, &view, 0) < 0)
        return -1;
    int outcome = -1;
    if (view.len < LARGE_SIZE)
        outcome = write_string(out, TAG_BLOCK, view.buf, view.len);
    else if ((out->attachments || (out->attachments = PyList_New(0))) &&
             PyList_Append(out->attachments, buffer) == 0)
        outcome = write_count(out, TAG_ATTACHED, PyList_GET_SIZE(out->attachments) - 1);
    PyBuffer_Release(&view);
    return outcome;
}

static int write_packed(struct writer *out, PyObject *value)
{
    PyObject *packed = PyObject_CallOneArg(pack_value, value), *description, *buffers;
    int outcome = -1;
    if (packed && PyArg_Parse(packed, "(OO!)", &description, &PyTuple_Type, &buffers) &&
        write_tagged(out, TAG_PACKED, "", 0) == 0 && write_value(out, description) == 0)
        outcome = write_count(out, TAG_TUPLE, PyTuple_GET_SIZE(buffers));
    for (Py_ssize_t i = 0; outcome == 0 && i < PyTuple_GET_SIZE(buffers); i++)
        outcome = write_buffer(out, PyTuple_GET_ITEM(buffers, i));
    Py_XDECREF(packed);
    return outcome;
}

/* A contiguous array of native numbers. Only then must the view be released. */
static bool is_small_array(PyObject *value, Py_buffer *view)
{
    if (strcmp(Py_TYPE(value)->tp_name, "numpy.ndarray") != 0)
        return false;
    if (PyObject_GetBuffer(value, view, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT) < 0)
        return PyErr_Clear(), false;
    if (view->len < LARGE_SIZE && is_array_letter(view->format[0]) && !view->format[1])
        return true;
    PyBuffer_Release(view);
    return false;
}

static int write_array(struct writer *out, Py_buffer *view)
{
    int outcome = write_count(out, TAG_ARRAY, view->ndim);
    for (int i = 0; outcome == 0 && i < view->ndim; i++)
        outcome = write_tagged(out, TAG_INTEGER, &(int64_t){view->shape[i]}, sizeof(int64_t));
    if (outcome == 0)
        outcome = write_tagged(out, view->format[0], view->buf, (size_t)view->len);
    PyBuffer_Release(view);
    return outcome;
}

static int write_nested(struct writer *out, PyObject *value, int depth)
{
    Py_ssize_t size;
    if (PyLong_CheckExact(value)) {
        int overflow;
        int64_t integer = PyLong_AsLongLongAndOverflow(value, &overflow);
        if (likely(!overflow))
            return write_tagged(out, TAG_INTEGER, &integer, sizeof integer);
    } else if (PyFloat_CheckExact(value)) {
        return write_tagged(out, TAG_FLOAT, &(double){PyFloat_AS_DOUBLE(value)}, sizeof(double));
    } else if (value == Py_None) {
        return write_tagged(out, TAG_NONE, "", 0);
    } else if (PyBool_Check(value)) {
        return write_tagged(out, value == Py_True ? TAG_TRUE : TAG_FALSE, "", 0);
    } else if (PyBytes_CheckExact(value) && (size = Py_SIZE(value)) < LARGE_SIZE) {
        return write_string(out, TAG_BYTES, PyBytes_AS_STRING(value), size);
    } else if (PyByteArray_CheckExact(value) && (size = Py_SIZE(value)) < LARGE_SIZE) {
        return write_string(out, TAG_BYTEARRAY, PyByteArray_AS_STRING(value), size);
    } else if (PyUnicode_CheckExact(value) && PyUnicode_GetLength(value) < LARGE_SIZE) {
        const char *text = PyUnicode_AsUTF8AndSize(value, &size);
        if (text)
            return write_string(out, TAG_TEXT, text, size);
        PyErr_Clear(); /* pickle takes lone surrogates */
    } else if (PyTuple_CheckExact(value) && depth < TUPLE_DEPTH_MAX &&
               (size = Py_SIZE(value)) <= TUPLE_LENGTH_MAX) {
        int outcome = write_count(out, TAG_TUPLE, size);
        for (Py_ssize_t i = 0; outcome == 0 && i < size; i++)
            outcome = write_nested(out, PyTuple_GET_ITEM(value, i), depth + 1);
        return outcome;
    }
    Py_buffer view;
    return is_small_array(value, &view) ? write_array(out, &view) : write_packed(out, value);
}

int write_value(struct writer *out, PyObject *value)
{
    return write_nested(out, value, 0);
}
