/*
 * Calls and replies on the wire: a byte of flags, perhaps a token, and tagged values. Large buffers
 * go ahead as messages of their own, whose serial numbers and count then end the message.
 */
#ifndef BINDINGS_PYTHON_CODEC_H
#define BINDINGS_PYTHON_CODEC_H

#include "phases.h"

#define LARGE_SIZE 16384

enum { HAS_TOKEN = 1, HAS_KEYWORDS = 2, HAS_ATTACHMENTS = 4, HAS_RAISED = 8 };

enum tag {
    TAG_NONE,
    TAG_FALSE,
    TAG_TRUE,
    TAG_INTEGER,
    TAG_FLOAT,
    TAG_TEXT,
    TAG_BYTES,
    TAG_BYTEARRAY,
    TAG_BLOCK,
    TAG_ARRAY, /* a small one of NumPy: its shape, a letter for its type, and its bytes */
    TAG_TUPLE,
    TAG_PACKED, /* by libam._wire: a description, and a tuple of buffers */
    TAG_ATTACHED,
};

static inline bool is_array_letter(char letter)
{
    return letter && strchr("dlfiB?bhHILqQe", letter);
}

struct writer {
    char *data;
    size_t size, capacity;
    PyObject *attachments;
    char room[256];
};

static inline void open_writer(struct writer *out, int flags, uint64_t token)
{
    out->data = out->room;
    out->capacity = sizeof out->room;
    out->attachments = NULL;
    out->room[0] = (char)flags;
    memcpy(out->room + 1, &token, sizeof token);
    out->size = flags & HAS_TOKEN ? 1 + sizeof token : 1;
}

static inline void close_writer(struct writer *out)
{
    if (unlikely(out->data != out->room))
        free(out->data);
    Py_XDECREF(out->attachments);
}

/* These return -1 with an exception set. */
int write_bytes(struct writer *out, const void *bytes, size_t size);
int write_value(struct writer *out, PyObject *value);

struct reader {
    const char *at, *end;
    int flags;
    uint64_t token;
    PyObject *attachments; /* the caller's to drop, also after a failure */
};

int open_reader(struct reader *in, struct job *job, const am_msg_t *msg);
PyObject *read_value(struct reader *in);
void receive_attachment(struct receiver *self, struct delivery *delivery);

#endif
