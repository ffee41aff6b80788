/*
 * Rank 0 sends any number of messages through ranks 1 and 2 to rank 3, and each rank may be as slow
 * as it likes. No backlog may pass a fixed bound, no send may wait for ever, and in the end nothing
 * may be left in a queue.
 */
#define BACKLOG_MAX 30
#define RETURNING false
#define MAY_POLL(rank) true
#define ON_ARRIVAL FRESH

#ifndef WITHOUT_ORIGINS
#define PAUSES_ORIGIN(rank) true
#else /* a rank pauses only the one before it, which has no outside send to hold back */
#define PAUSES_ORIGIN(rank) (rank == 1)
#endif

#ifndef WITHOUT_RESUME
#define RESUMES(halved, all_left) (halved || all_left)
#else
#define RESUMES(halved, all_left) false
#endif

#ifndef WITHOUT_POLL_BETWEEN_WINDOWS
#define ON_OWING_A_POLL poll()
#else
#define ON_OWING_A_POLL since_poll = 0
#endif

#include "flow.inc"

active proctype last() {
end:
    do
    :: d_step { ring[2] -> ring[2] = 0 }
    od
}

init {
    byte since_poll;
    atomic { run forwarder(1); run forwarder(2) }
    do
    :: true -> send()
    :: true -> break
    od;
    timeout;
    atomic { poll() }
    assert(ring[0] + ring[1] + ring[2] + backlog[1] + backlog[2] == 0 && !pause[1] && !pause[2])
}
