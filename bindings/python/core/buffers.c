/* Buffers that Python lends to libam, and those that libam gives to Python. */
#include "memory.h"

struct block {
    PyObject base;
    void *bytes;
    size_t size;
    PyObject *owner; /* of the bytes, unless they are from malloc */
    size_t *views;   /* the owner's count of its blocks */
};

PyObject *view_block(void *bytes, size_t size, PyObject *owner, size_t *views)
{
    struct block *block = PyObject_New(struct block, &block_type);
    if (!block)
        return NULL;
    *block = (struct block){block->base, bytes, size, owner, views};
    if (owner) {
        Py_INCREF(owner);
        ++*views;
    }
    return &block->base;
}

PyObject *new_block(void *bytes, size_t size)
{
    PyObject *block = view_block(bytes, size, NULL, NULL);
    if (!block)
        free(bytes);
    return block;
}

static int export_block(PyObject *object, Py_buffer *view, int flags)
{
    struct block *block = (struct block *)object;
    return PyBuffer_FillInfo(view, object, block->bytes, (Py_ssize_t)block->size, false, flags);
}

static void destroy_block(PyObject *object)
{
    struct block *block = (struct block *)object;
    if (block->owner)
        --*block->views;
    else
        free(block->bytes);
    Py_XDECREF(block->owner);
    PyObject_Free(object);
}

PyTypeObject block_type = {
    TYPE_HEAD,
    .tp_name = "libam._core.Block",
    .tp_doc = "Bytes that nothing can resize or release while an array refers to them.",
    .tp_basicsize = sizeof(struct block),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_as_buffer = &(PyBufferProcs){.bf_getbuffer = export_block},
    .tp_dealloc = destroy_block,
};

/* In a format, the names of fields stand between colons. */
static bool holds_objects(const char *format)
{
    for (bool in_name = false; format && *format; format++) {
        in_name ^= *format == ':';
        if (*format == 'O' && !in_name)
            return true;
    }
    return false;
}

int borrow(PyObject *object, Py_buffer *view, int flags)
{
    if (PyObject_GetBuffer(object, view, flags | PyBUF_C_CONTIGUOUS | PyBUF_FORMAT) < 0) {
        view->obj = NULL;
        return -1;
    }
    if (!holds_objects(view->format))
        return 0;
    PyBuffer_Release(view);
    PyErr_SetString(PyExc_TypeError,
                    "this buffer holds Python objects, which only calls can carry");
    return -1;
}
