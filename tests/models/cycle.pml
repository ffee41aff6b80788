/*
 * Rank 0's messages circulate between ranks 1 and 2 for ever, so their backlogs may never shrink.
 * As long as every rank gets its turns, rank 0 must still finish its sends, and none may be lost.
 */
#define SENDS 9
#define BACKLOG_MAX SENDS
#define RETURNING (ring[2] > 0)
#define PAUSES_ORIGIN(rank) true
#define ON_OWING_A_POLL poll()
/* Keeps the model finite: the origin hears of each pause before two more have followed it. */
#define MAY_POLL(rank) (len(control[rank]) < 4)

#ifndef WITHOUT_RESUME_WHEN_ALL_HAS_LEFT
#define RESUMES(halved, all_left) (halved || all_left)
#else
#define RESUMES(halved, all_left) (halved)
#endif

#ifndef WITHOUT_ONE_SEND_FOR_EACH_RESUME
#define ON_ARRIVAL FRESH
#else
#define ON_ARRIVAL BINDING
#endif

#include "flow.inc"

bit finished;

init {
    byte since_poll, sent;
    atomic { run forwarder(1); run forwarder(2) }
    do
    :: sent < SENDS -> send(); sent++
    :: else -> break
    od;
    assert(ring[0] + ring[1] + ring[2] + backlog[1] + backlog[2] == SENDS);
    finished = 1
}

ltl sends_finish { <> finished }
