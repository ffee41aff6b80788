/*
 * Messages whose size, handler and content follow from sender, receiver and number. The receiver
 * therefore knows what must come next, even when that is empty.
 */
#ifndef TESTS_CONFORMANCE_STREAM_H
#define TESTS_CONFORMANCE_STREAM_H

#include "tests/conformance/check.h"

enum call { BY_SEND, BY_RESERVE, BY_SEND_ZC, BY_REGISTERED_ZC, BY_PUT_NOTIFY, BY_SENDV, CALLS };

struct stream;
typedef size_t stream_size_t(uint64_t number, uint64_t random);

struct stream {
    /* Set by the case. */
    stream_size_t *size_of; /* NULL means size bytes, always */
    size_t size;
    void (*then)(struct stream *stream, int source); /* optional; runs in the handler */
    void *user;

    am_t *am;
    am_id_t ids[2], tally_id;
    uint64_t sent[MAX_RANKS], received[MAX_RANKS];
    long arrived, tallies, loans;
    bool in_handler;
    struct segment segment; /* where notified puts land, then room for registered sends */
    size_t lent_bytes;
};

void stream_open(am_t *am, struct stream *stream); /* collective */
/* Returns AM_OK, or with AM_TRY perhaps AM_AGAIN. It spoils its buffer as soon as it may. */
int stream_send(struct stream *stream, int rank, enum call call, unsigned flags);
void stream_send_many(struct stream *stream, int rank, long count, unsigned flags);
/* Quiesces, and checks that each rank received as many as were sent to it. */
void stream_close(struct stream *stream);

#endif
