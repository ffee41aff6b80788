/*
 * A transport between two ranks in one thread, whose packets wait where a test can tamper with
 * them. It takes the place of shm at link time, and leaves all one-sided operations to packets.
 */
#ifndef TESTS_FUZZ_WIRE_H
#define TESTS_FUZZ_WIRE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { WIRE_RANKS = 2, WIRE_PACKET_MAX = 4096, WIRE_QUEUE_MAX = 8 };

struct wire_packet {
    size_t size;
    uint64_t words[WIRE_PACKET_MAX / sizeof(uint64_t)];
};

/* The packets on their way to a rank, oldest first. Senders wait while it is full. */
struct wire_queue {
    size_t count;
    struct wire_packet packets[WIRE_QUEUE_MAX];
};

struct wire_queue *wire_queue_to(int rank);
void wire_remove(struct wire_queue *queue, size_t index);

enum wire_way {
    AS_DATAGRAM, /* as a network hands it over, in a buffer of just its size */
    THROUGH_RING /* where only the header says how long it is */
};
/* Gives the oldest packet to the rank's next poll. False if there is none, or no room. */
bool wire_release(int rank, enum wire_way way);
/* Each rank's next poll finds the other dead. */
void wire_cut(void);

#endif
