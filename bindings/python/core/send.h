/* Sending. When these return, the buffers are the caller's again; -1 comes with an exception. */
#ifndef BINDINGS_PYTHON_SEND_H
#define BINDINGS_PYTHON_SEND_H

#include "codec.h"
#include "progress.h"

int send_buffer(struct job *job, int rank, am_id_t id, PyObject *buffer, unsigned flags);
int send_in_general(struct job *job, int rank, am_id_t id, const void *data, size_t size,
                    unsigned flags);
int send_with_attachments(struct job *job, int rank, am_id_t id, struct writer *out);

/* A failure here is left for the general path to meet again. */
static inline int send_bytes(struct job *job, int rank, am_id_t id, const void *data, size_t size,
                             unsigned flags)
{
    if (unlikely(++job->starts_since_poll > STARTS_BETWEEN_POLLS || !is_in_phase(job, rank) ||
                 am_send(job->am, rank, id, data, size, flags | AM_TRY) < 0))
        return send_in_general(job, rank, id, data, size, flags);
    if (flags)
        job->has_batches = true;
    return 0;
}

static inline int send_written(struct job *job, int rank, am_id_t id, struct writer *out,
                               unsigned flags)
{
    return likely(!out->attachments) ? send_bytes(job, rank, id, out->data, out->size, flags)
                                     : send_with_attachments(job, rank, id, out);
}

#endif
