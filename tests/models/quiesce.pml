/*
 * Quiescence: handlers/coll/quiesce.c. Ranks send before they call am_quiesce, and handlers send at any
 * time. No rank may return while a message is anywhere, and all must return within a few waves once
 * none is.
 */
#define RANKS 3
#define MESSAGES 3
#define WAVES_AFTER_SILENCE_MAX 2

/* A packet counts as sent when it leaves the backlog, and as received when it is deferred. */
byte backlog[RANKS], in_flight[RANKS], deferred[RANKS];
byte sends_left = MESSAGES, unhandled, arrived_at_call;
#define SILENT (unhandled == 0 && arrived_at_call == RANKS)

/* An allreduce. A rank can be one wave ahead of another, so there are two. */
typedef Wave { byte sent, received, busy, joined, judged }
Wave waves[2];
#define WAVE waves[parity]

inline post() {
    sends_left--;
    unhandled++;
    backlog[_pid]++
}

inline join_wave(is_busy) {
    WAVE.sent = WAVE.sent + sent;
    WAVE.received = WAVE.received + received;
#ifndef WITHOUT_BUSY_COUNT
    WAVE.busy = WAVE.busy + is_busy;
#endif
    WAVE.joined++;
    in_wave = 1;
    /* Rank 0 counts the waves that nobody had joined before the silence. */
    late_waves = late_waves + (_pid == 0 && SILENT && WAVE.joined == 1);
    assert(late_waves <= WAVES_AFTER_SILENCE_MAX)
}

inline judge_wave() {
    quiet = !WAVE.busy;
#ifndef WITHOUT_BALANCE
    quiet = quiet && WAVE.sent == WAVE.received;
#endif
#ifndef WITHOUT_SECOND_WAVE
    quiet = quiet && WAVE.sent == last_sent && WAVE.received == last_received && !last_busy;
#endif
    assert(!quiet || unhandled == 0);
    last_sent = WAVE.sent;
    last_received = WAVE.received;
    last_busy = WAVE.busy > 0;
    WAVE.judged++;
    if
    :: WAVE.judged == RANKS ->
        WAVE.sent = 0; WAVE.received = 0; WAVE.busy = 0; WAVE.joined = 0; WAVE.judged = 0
    :: else
    fi;
    parity = !parity;
    in_wave = 0
}

#define IDLE (backlog[_pid] + deferred[_pid] == 0)
#ifndef WITHOUT_WAIT_UNTIL_IDLE
#define MAY_JOIN IDLE
#else
#define MAY_JOIN true
#endif

active [RANKS] proctype rank() {
    byte sent, received, last_sent, last_received, late_waves;
    bit called, in_wave, parity, last_busy, quiet;
    do
    :: d_step { !called && sends_left -> post() }
    :: d_step { !called -> called = 1; arrived_at_call++; join_wave(!IDLE) }
    :: d_step { called && !quiet && !in_wave && MAY_JOIN -> join_wave(0) }
    :: d_step { in_wave && WAVE.joined == RANKS -> judge_wave() }
    :: d_step { backlog[_pid] -> backlog[_pid]--; sent++; in_flight[(_pid + 1) % RANKS]++ }
    :: d_step { in_flight[_pid] -> in_flight[_pid]--; received++; deferred[_pid]++ }
    :: d_step { deferred[_pid] && sends_left -> post() } /* the first message's handler sends */
    :: d_step { deferred[_pid] -> deferred[_pid]--; unhandled-- }
    :: quiet -> break
    od
}
