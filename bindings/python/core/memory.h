/* Buffers, registered memory, and access to other ranks' memory. */
#ifndef BINDINGS_PYTHON_MEMORY_H
#define BINDINGS_PYTHON_MEMORY_H

#include "job.h"

extern PyTypeObject block_type, region_type;

/* A writable buffer that takes over bytes from malloc, also if it fails. */
PyObject *new_block(void *bytes, size_t size);
/* One on the owner's bytes. It counts in views for as long as it exists. */
PyObject *view_block(void *bytes, size_t size, PyObject *owner, size_t *views);
/* A contiguous view. It refuses Python objects, whose addresses mean nothing on another rank. */
int borrow(PyObject *object, Py_buffer *view, int flags);
/* The address under which libam knows the buffer. It holds until Python code runs. */
void *address_of(const struct job *job, const Py_buffer *view);

/* Before am_finalize, and after it. */
int detach_regions(struct job *job);
void drop_regions(struct job *job);

/* Methods of Job. */
PyObject *allocate_region(struct job *job, PyObject *args);
PyObject *register_region(struct job *job, PyObject *buffer);
PyObject *import_remote(struct job *job, PyObject *args);
PyObject *transfer(struct job *job, PyObject *args);
PyObject *atomic(struct job *job, PyObject *args);

#endif
