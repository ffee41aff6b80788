/* Methods of Job for teams and collectives. A team is a capsule, or None for the whole job. */
#ifndef BINDINGS_PYTHON_TEAM_H
#define BINDINGS_PYTHON_TEAM_H

#include "job.h"

PyObject *split(struct job *job, PyObject *args);
PyObject *collective(struct job *job, PyObject *args, PyObject *keywords);

#endif
