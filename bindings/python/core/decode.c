/* Reads what encode.c wrote. */
#include "codec.h"
#include "memory.h"
#include "progress.h"

static PyObject *malformed(void)
{
    return raise_error(AM_ERR_ARG, "a message is not from this version of the Python binding");
}

static inline bool take(struct reader *in, void *to, size_t size)
{
    if (unlikely(size > (size_t)(in->end - in->at)))
        return false;
    memcpy(to, in->at, size);
    in->at += size;
    return true;
}

static bool take_from_end(struct reader *in, uint64_t *word)
{
    if (sizeof *word > (size_t)(in->end - in->at))
        return false;
    in->end -= sizeof *word;
    memcpy(word, in->end, sizeof *word);
    return true;
}

void receive_attachment(struct receiver *self, struct delivery *delivery)
{
    struct job *job = self->job;
    int source = delivery->msg.source;
    unsigned long long serial = job->peers[source].attachments_received++;
    void *bytes = take_bytes(job, delivery);
    PyObject *block = bytes ? new_block(bytes, delivery->msg.size) : NULL;
    PyObject *key = block ? Py_BuildValue("iK", source, serial) : NULL;
    if (!key || PyDict_SetItem(job->attached, key, block) < 0)
        keep_error(job);
    Py_XDECREF(key);
    Py_XDECREF(block);
}

/* All at once, so that none is left behind if a value cannot be read. */
static int claim_attachments(struct reader *in, struct job *job, int source)
{
    uint64_t count, serial;
    if (!take_from_end(in, &count))
        return malformed(), -1;
    if (!(in->attachments = PyList_New(0)))
        return -1;
    for (; count; count--) {
        if (!take_from_end(in, &serial))
            return malformed(), -1;
        PyObject *key = Py_BuildValue("iK", source, (unsigned long long)serial);
        PyObject *block = key ? PyObject_GetItem(job->attached, key) : NULL;
        int outcome = !block || PyDict_DelItem(job->attached, key) < 0
                          ? -1
                          : PyList_Insert(in->attachments, 0, block);
        Py_XDECREF(block);
        Py_XDECREF(key);
        if (outcome < 0)
            return -1;
    }
    return 0;
}

int open_reader(struct reader *in, struct job *job, const am_msg_t *msg)
{
    *in = (struct reader){.at = msg->data, .end = (const char *)msg->data + msg->size};
    unsigned char flags;
    if (!take(in, &flags, 1) || (flags & HAS_TOKEN && !take(in, &in->token, sizeof in->token)))
        return malformed(), -1;
    in->flags = flags;
    return unlikely(flags & HAS_ATTACHMENTS) ? claim_attachments(in, job, msg->source) : 0;
}

static PyObject *read_tuple(struct reader *in, Py_ssize_t count)
{
    PyObject *tuple = PyTuple_New(count);
    if (!tuple || !count)
        return tuple;
    PyObject_GC_UnTrack(tuple); /* so that no code finds it half full */
    for (Py_ssize_t i = 0; i < count; i++) {
        PyObject *item = read_value(in);
        if (!item) {
            Py_DECREF(tuple);
            return NULL;
        }
        PyTuple_SET_ITEM(tuple, i, item);
    }
    PyObject_GC_Track(tuple);
    return tuple;
}

static PyObject *read_packed(struct reader *in)
{
    PyObject *parts[2] = {read_value(in), NULL};
    parts[1] = parts[0] ? read_value(in) : NULL;
    PyObject *value = parts[1] ? PyObject_Vectorcall(unpack_value, parts, 2, NULL) : NULL;
    Py_XDECREF(parts[0]);
    Py_XDECREF(parts[1]);
    return value;
}

/* numpy.empty and a type, for each letter that has come. */
static PyObject *array_maker(char letter)
{
    static PyObject *makers[128];
    PyObject **maker = &makers[(size_t)letter];
    return *maker ? *maker : (*maker = call_wire("array_maker", "(C)", letter));
}

static PyObject *read_array(struct reader *in, Py_ssize_t dimensions)
{
    PyObject *shape = read_tuple(in, dimensions), *array = NULL, *maker;
    char letter;
    if (shape && (!take(in, &letter, 1) || !is_array_letter(letter)))
        malformed();
    else if (shape && (maker = array_maker(letter)))
        array = PyObject_Vectorcall(PyTuple_GET_ITEM(maker, 0),
                                    (PyObject *[]){shape, PyTuple_GET_ITEM(maker, 1)}, 2, NULL);
    Py_XDECREF(shape);
    Py_buffer view;
    if (!array || PyObject_GetBuffer(array, &view, PyBUF_WRITABLE) < 0) {
        Py_XDECREF(array);
        return NULL;
    }
    if (!take(in, view.buf, (size_t)view.len))
        Py_SETREF(array, malformed());
    PyBuffer_Release(&view);
    return array;
}

static PyObject *copy_to_block(const char *bytes, size_t size)
{
    void *copy = malloc(size + 1);
    return copy ? new_block(memcpy(copy, bytes, size), size) : PyErr_NoMemory();
}

static PyObject *read_counted(struct reader *in, enum tag tag)
{
    uint32_t count;
    if (!take(in, &count, sizeof count))
        return malformed();
    if (tag == TAG_ATTACHED)
        return in->attachments ? PySequence_GetItem(in->attachments, count) : malformed();
    if (count > in->end - in->at)
        return malformed();
    if (tag == TAG_TUPLE)
        return read_tuple(in, count);
    if (tag == TAG_ARRAY)
        return read_array(in, count);
    const char *bytes = in->at;
    in->at += count;
    if (tag == TAG_TEXT)
        return PyUnicode_DecodeUTF8(bytes, count, NULL);
    if (tag == TAG_BLOCK)
        return copy_to_block(bytes, count);
    if (tag == TAG_BYTES)
        return PyBytes_FromStringAndSize(bytes, count);
    return tag == TAG_BYTEARRAY ? PyByteArray_FromStringAndSize(bytes, count) : malformed();
}

PyObject *read_value(struct reader *in)
{
    unsigned char tag;
    int64_t integer;
    double real;
    if (!take(in, &tag, 1))
        return malformed();
    switch (tag) {
    case TAG_NONE:
        Py_RETURN_NONE;
    case TAG_FALSE:
    case TAG_TRUE:
        return PyBool_FromLong(tag == TAG_TRUE);
    case TAG_INTEGER:
        return take(in, &integer, sizeof integer) ? PyLong_FromLongLong(integer) : malformed();
    case TAG_FLOAT:
        return take(in, &real, sizeof real) ? PyFloat_FromDouble(real) : malformed();
    case TAG_PACKED:
        return read_packed(in);
    default:
        return read_counted(in, tag);
    }
}
