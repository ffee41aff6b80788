/* How a Job is made, joins, leaves and goes. */
#ifndef BINDINGS_PYTHON_LIFETIME_H
#define BINDINGS_PYTHON_LIFETIME_H

#include "job.h"

PyObject *create_job(PyTypeObject *type, PyObject *args, PyObject *keywords);
void destroy_job(PyObject *object);

PyObject *join(struct job *job, PyObject *args);
PyObject *finalize(struct job *job, PyObject *unused);
PyObject *disown(struct job *job, PyObject *unused);

#endif
