/* Names that can be called on any rank, and that this one may serve. */
#ifndef BINDINGS_PYTHON_FUNCTION_H
#define BINDINGS_PYTHON_FUNCTION_H

#include "numbers.h"
#include "send.h"

#include <structmember.h>

#define FIELDS_MAX 16
#define RECORD_SIZE_MAX 256

struct function {
    PyObject base;
    vectorcallfunc call;
    struct receiver receiver;
    PyObject *name, *handler;

    /* An ArrayFunction's. With no fields, every record goes through convert. */
    PyObject *convert;
    size_t record_size;
    bool takes_words;
    Py_ssize_t field_count;
    struct field {
        struct number_type type;
        size_t offset;
    } fields[FIELDS_MAX];
};

extern PyTypeObject function_type, array_function_type;
extern PyMemberDef function_members[];

static inline struct function *function_of(struct receiver *receiver)
{
    return (struct function *)(void *)((char *)receiver - offsetof(struct function, receiver));
}

struct function *new_function(PyTypeObject *type, struct job *job, PyObject *name);
/* Takes over the function, and returns it. With None as its handler it is only looked up. */
PyObject *bind_function(struct function *function, PyObject *handler, unsigned flags);
PyObject *close_function(struct function *self, PyObject *unused);
void destroy_function(PyObject *object);
PyObject *describe_function(PyObject *object);
int refuse_rank(const struct job *job, long rank, Py_ssize_t count);

/* The rank that a call's first argument names, or -1 with an exception set. */
static inline int rank_in(const struct job *job, PyObject *const *args, Py_ssize_t count)
{
    long rank = count ? PyLong_AsLong(args[0]) : -1;
    return likely(rank >= 0 && rank < job->size) ? (int)rank : refuse_rank(job, rank, count);
}

/* Calls the handler, which may have been closed while its message was held. */
PyObject *invoke(struct function *function, PyObject *const *args, size_t count, PyObject *names);

/* Methods of Job. */
PyObject *make_function(struct job *job, PyObject *args);
PyObject *make_array_function(struct job *job, PyObject *args);

/* serve.c */
void receive_call(struct receiver *self, struct delivery *delivery);
void receive_reply(struct receiver *self, struct delivery *delivery);

#endif
