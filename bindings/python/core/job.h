/*
 * The state behind libam.Job. The GIL guards all of it.
 *
 * libam is called with the GIL held and never asked to wait: sends use AM_TRY, and collectives take
 * a counter. progress.c does the waiting, so that a signal can end it. Any Python code may finalize
 * the job, so nobody keeps an am_t across such code.
 */
#ifndef BINDINGS_PYTHON_JOB_H
#define BINDINGS_PYTHON_JOB_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <am/am.h>
#include <stdbool.h>
#include <sys/queue.h>

#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
#define METHOD(function) ((PyCFunction)(void (*)(void))(function))
#define TYPE_HEAD .ob_base = {PyObject_HEAD_INIT(NULL) 0}

struct job;

/* A message, or a run of them, from libam or from the queue in phases.c. */
struct delivery {
    am_msg_t msg;
    void *owned; /* msg.data, if it is ours to free */
};

/* What a name is registered with. */
struct receiver {
    struct job *job;
    void (*run)(struct receiver *self, struct delivery *delivery);
    am_id_t id;
};

struct peer {
    uint64_t team_phases, phase_told, phase_heard;
    uint64_t attachments_sent, attachments_received;
    size_t held;
};

struct job {
    PyObject base;
    am_t *am;      /* NULL before the start, and once finalizing has begun */
    am_t *closing; /* for handlers that run inside am_finalize */
    int rank, size;
    bool is_started, is_quiescing;
    struct peer *peers;

    /* progress.c */
    unsigned long poller;    /* the one thread that may be inside a call that runs handlers */
    PyThreadState *released; /* the poller's, while it is without the GIL */
    int source;              /* of the message whose handler runs */
    unsigned starts_since_poll;
    bool has_batches, handlers_batch;
    uint64_t events, reported, spin_ns;
    PyObject *errors, *deaths; /* lists of exceptions that no call has raised yet */
    int death_count;
    LIST_HEAD(, sleeper) sleepers;

    /* phases.c */
    uint64_t phases;
    bool phases_are_lost;
    am_id_t phase_id;
    am_counter_t resumption;
    TAILQ_HEAD(, held) held;

    struct receiver replies, attachments;
    PyObject *attached; /* (source, serial) to Block */
    PyObject *calls;    /* token to Future */
    uint64_t last_token;
    PyObject *served; /* every Function that libam may still call */
    LIST_HEAD(, operation) operations;
    LIST_HEAD(, region) regions;
};

extern PyTypeObject job_type;

static inline bool in_handler(const struct job *job)
{
    return job->poller && job->poller == PyThread_get_thread_ident();
}

/* libam refuses NULL, and raise_status then gives the reason. */
static inline am_t *am_of(const struct job *job)
{
    return likely(job->am) || !in_handler(job) ? job->am : job->closing;
}

static inline PyObject *new_reference(void *object)
{
    Py_INCREF((PyObject *)object);
    return object;
}

/* module.c. These two are libam._wire's functions. */
extern PyObject *pack_value, *unpack_value;
/* Calls a function of libam._wire. The format is for a tuple. */
PyObject *call_wire(const char *name, const char *format, ...);
/* These set an exception, and return NULL. */
PyObject *raise_error(int status, const char *text);
PyObject *raise_status(const struct job *job, int status);
/* Clears the current exception, and returns it with its traceback. */
PyObject *take_exception(void);
PyObject *raise_again(PyObject *exception);

/* A capsule that keeps its job alive. release drops that reference, which is its context. */
PyObject *wrap_handle(struct job *job, void *handle, const char *kind,
                      PyCapsule_Destructor release);
void *unwrap_handle(struct job *job, PyObject *capsule, const char *kind);

#endif
