/*
 * One ring with its two doorbells: transport/ring.h, transport/ring.c, transport/shm/doorbell.c and
 * the sleep in am/progress/sleep.c. Every packet must be read once and in order, and nobody may sleep for
 * ever: here a sleep has no time limit.
 *
 * The writer's plain stores pass through a buffer, in order, and its later loads may overtake them.
 * Its own sequentially consistent operations drain the buffer, and so does the time for which
 * a reader goes on scanning a ring that it no longer watches.
 * Sizes are in cache lines.
 */
#define CAPACITY 5
#define REPORT_INTERVAL 2
#define PACKETS 4

/* A line's first word. Payload is as bad as it can be: it bears the tag of the next lap. */
#define WRAP 0
#define PAYLOAD 3
#define WORD(tag, size, number) ((tag) + 8 * (size) + 32 * (number))
#define TAG(word) ((word) % 8)
#define SIZE(word) ((word) / 8 % 4)
#define NUMBER(word) ((word) / 32)

byte memory[CAPACITY + 1];
#define WAITS CAPACITY /* writer_waits, which passes through the buffer too */
chan buffer = [4] of { byte, byte };
byte consumed;
bit watched, caller;

#define READER 0
#define WRITER 1
bit bell[2], sleeping[2], datagram[2];

inline drain_one() {
    buffer ? address, value;
    memory[address] = value;
    address = 0;
    value = 0
}

inline drain() {
    d_step {
        do
        :: nempty(buffer) -> drain_one()
        :: empty(buffer) -> break
        od;
        skip
    }
}

active proctype cache() {
    byte address, value;
end:
    do
    :: d_step { nempty(buffer) -> drain_one() }
    od
}

inline ring_bell(whose) {
    bell[whose] = 1;
    if
    :: atomic { sleeping[whose] -> sleeping[whose] = 0 }; datagram[whose] = 1
    :: else
    fi
}

inline sleep_unless(whose, due) {
    if
#ifndef WITHOUT_LAST_LOOK_AT_BELL
    :: bell[whose]
#endif
    :: due
    :: else -> atomic { datagram[whose] -> datagram[whose] = 0 }
    fi;
    sleeping[whose] = 0
}

/* ---- The writer ---- */

inline store(line, word) {
    atomic { buffer ! line, word; tags[line] = TAG(word) }
}

inline scrub(line, next_tag) {
    if
#ifndef WITHOUT_SCRUB
    :: tags[line] == next_tag -> store(line, 0)
#endif
    :: else
    fi
}

inline alert_unless_watched() {
    if
    :: !watched -> drain(); watched = 1; caller = 1; ring_bell(READER)
    :: else
    fi
}

inline extend_limit() {
    free_end = consumed + CAPACITY - lap_start;
    if
    :: cursor + size + 1 > CAPACITY && free_end > CAPACITY ->
        scrub(0, tag + 1);
        store(cursor, WORD(tag, WRAP, 0));
        d_step { tag++; lap_start = lap_start + CAPACITY; cursor = 0; free_end = free_end - CAPACITY }
#ifndef WITHOUT_ALERT_AT_WRAP
        alert_unless_watched()
#endif
    :: else
    fi;
    d_step { limit = (free_end < CAPACITY -> free_end : CAPACITY) - 1; free_end = 0 }
}

#define FITS (cursor + size <= limit)

inline make_room() {
    extend_limit();
    if
    :: !FITS && !memory[WAITS] && !(buffer ?? [WAITS, 1]) ->
        buffer ! WAITS, 1;
#ifndef WITHOUT_WRITERS_FENCE
        drain();
#endif
        extend_limit()
    :: else
    fi
}

active proctype writer() {
    byte tags[CAPACITY]; /* what it last stored in each line */
    byte tag = 1, cursor, limit, lap_start, free_end, size, sent, address, value;
    do
    :: sent == PACKETS -> break
    :: else ->
        if
        :: size = 1
        :: size = 2
        fi;
        do
        :: FITS -> break
        :: else ->
            if
            :: bell[WRITER] -> drain(); bell[WRITER] = 0
            :: else
            fi;
            make_room();
            if
            :: !FITS -> drain(); sleeping[WRITER] = 1; sleep_unless(WRITER, false)
            :: else
            fi
        od;
        if
        :: size == 2 -> store(cursor + 1, WORD(tag + 1, PAYLOAD, sent))
        :: else
        fi;
        scrub(cursor + size, tag);
        store(cursor, WORD(tag, size, sent));
        d_step { cursor = cursor + size; sent++; size = 0 }
        alert_unless_watched()
    od
}

/* ---- The reader ---- */

#define READY (TAG(memory[cursor]) == tag)

inline report() {
    d_step {
        report_at = (cursor + REPORT_INTERVAL < CAPACITY -> cursor + REPORT_INTERVAL : CAPACITY - 1);
        consumed = lap_start + cursor
    }
    if
    :: atomic { memory[WAITS] -> memory[WAITS] = 0 }; ring_bell(WRITER)
    :: else
    fi
}

inline read_packet() {
    assert(SIZE(memory[cursor]) != PAYLOAD && NUMBER(memory[cursor]) == received);
    assert(SIZE(memory[cursor]) == 1 || memory[cursor + 1] == WORD(tag + 1, PAYLOAD, received));
    cursor = cursor + SIZE(memory[cursor]);
    received++
}

inline poll() {
    if
    :: bell[READER] ->
        bell[READER] = 0;
        if
        :: atomic { caller -> caller = 0 }; watched = 1; scanned = 1
        :: else
        fi
    :: else
    fi;
    do
    :: scanned && READY ->
        if
        :: SIZE(memory[cursor]) == WRAP ->
            d_step { tag++; lap_start = lap_start + CAPACITY; cursor = 0 }
            report()
        :: else ->
            d_step { read_packet() }
            if
            :: cursor >= report_at -> report()
            :: else
            fi
        fi
    :: else -> break
    od
}

inline park() {
    if
    :: scanned ->
        watched = 0;
#ifndef WITHOUT_NAP
        drain();
#endif
#ifndef WITHOUT_LAST_LOOK_AT_RING
        scanned = READY
#else
        scanned = 0
#endif
    :: else
    fi
}

active proctype reader() {
    byte tag = 1, cursor, report_at = REPORT_INTERVAL, lap_start, received, address, value;
    bit scanned;
    do
    :: received == PACKETS -> break
    :: else ->
        if
        :: skip
        :: park() /* an idle ring, on a large host */
        :: sleeping[READER] = 1; park(); sleep_unless(READER, scanned && READY)
        fi;
        poll()
    od
}
