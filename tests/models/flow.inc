/*
 * Flow control: am/msg/flow.c, and ami_flow_wait in am/msg/admit.c. Rank 0 is the origin. Ranks 1 and 2 have
 * handlers that pass each message on. Messages are all alike, so queues are counts.
 */
#define WINDOW 2
#define RING 1
#define SENDS_BETWEEN_POLLS 1

byte ring[3]; /* on the way from each rank to the next */
byte backlog[3];
bit resume_owed[3];
byte until_left[3], resume_below[3];

/* Pauses and resumes overtake the backlog. */
mtype = { PAUSE, RESUME, FRESH, BINDING };
chan control[3] = [12] of { mtype };
mtype pause[3]; /* at the origin: 0, FRESH, or BINDING once a send has ended since it came */
#define PAUSED (pause[1] == BINDING || pause[2] == BINDING)

inline backlog_add(rank) {
    backlog[rank]++;
    assert(backlog[rank] <= BACKLOG_MAX);
    if
    :: backlog[rank] > WINDOW && !resume_owed[rank] && PAUSES_ORIGIN(rank) ->
        resume_owed[rank] = 1;
        until_left[rank] = backlog[rank];
        resume_below[rank] = backlog[rank] / 2;
        control[rank] ! PAUSE
    :: else
    fi
}

inline backlog_remove(rank) {
    backlog[rank]--;
    until_left[rank] = (until_left[rank] -> until_left[rank] - 1 : 0);
    if
    :: resume_owed[rank] && RESUMES(backlog[rank] <= resume_below[rank], until_left[rank] == 0) ->
        resume_owed[rank] = 0;
        until_left[rank] = 0;
        resume_below[rank] = 0;
        control[rank] ! RESUME
    :: else
    fi
}

#define CAN_PUMP(rank) (backlog[rank] && ring[rank] < RING)

/* Receivers always drain, and a handler's send never waits. */
inline drain(rank, source) {
    do
    :: ring[source] ->
        ring[source]--;
        if
        :: !backlog[rank] && ring[rank] < RING -> ring[rank]++
        :: else -> backlog_add(rank)
        fi
    :: else -> break
    od;
    skip
}

proctype forwarder(byte rank) {
end:
    do
    :: d_step {
        (ring[rank - 1] || (rank == 1 && RETURNING) || CAN_PUMP(rank)) && MAY_POLL(rank) ->
        drain(rank, rank - 1);
        if
        :: rank == 1 && RETURNING -> drain(rank, 2)
        :: else
        fi;
        do
        :: CAN_PUMP(rank) -> ring[rank]++; backlog_remove(rank)
        :: else -> break
        od;
        skip
    }
    od
}

inline hear(rank) {
    do
    :: control[rank] ? PAUSE -> pause[rank] = ON_ARRIVAL
    :: control[rank] ? RESUME -> pause[rank] = 0
    :: empty(control[rank]) -> break
    od;
    skip
}

#define HAS_NEWS (len(control[1]) || len(control[2]))

inline poll() {
    hear(1);
    hear(2);
    since_poll = 0
}

/* The message takes its place first, and then the call waits. */
inline send() {
    do
    :: d_step { ring[0] < RING -> ring[0]++; since_poll++ }; break
    :: d_step { ring[0] == RING && HAS_NEWS -> poll() }
    od;
    if
    :: atomic { since_poll >= SENDS_BETWEEN_POLLS -> ON_OWING_A_POLL }
    :: else
    fi;
    do
    :: d_step { PAUSED && HAS_NEWS -> poll() }
    :: !PAUSED -> break
    od;
    atomic {
        pause[1] = (pause[1] -> BINDING : 0);
        pause[2] = (pause[2] -> BINDING : 0)
    }
}
