/*
 * Agreement: agree.c, ballots.c and notes.c in handlers/coll. Ranks die and links break between any
 * two steps. All that decide, even those that die afterwards, must decide the same, nobody may wait
 * for ever, and a live rank is left out only if a link has broken.
 *
 * A value is the set of members whose votes it has. A note is a variable that its receiver reads at
 * any later time, or never if it loses the sender first. No news of a death crosses a broken link.
 */
#ifndef RANKS
#define RANKS 3
#endif
#ifndef FAULTS
#define FAULTS 2 /* deaths, broken links and a spoiled team together */
#endif
#ifndef BREAKS
#define BREAKS FAULTS /* of those */
#endif

#define BIT(rank) (1 << (rank))
#define ALL (BIT(RANKS) - 1)
#define COUNT(set) (((set) & 1) + ((set) >> 1 & 1) + ((set) >> 2 & 1) + ((set) >> 3 & 1))
#define LOWEST(set) ((set) & 1 -> 0 : ((set) & 2 -> 1 : ((set) & 4 -> 2 : 3)))
#define FIRST_BALLOT 1

/* The sets of ranks that have got so far. */
byte voted, in_barrier, in_later_ballots, decided, decided_at_first, dead, left_job;
byte verdict;
byte breaks;
bit spoiled;
byte unreachable[RANKS]; /* links that carry nothing any more */

/* What a leader has been sent, and has sent. */
typedef Ballot {
    byte reported, alive, accepted;
    byte ballot_of[RANKS], value_of[RANKS], lost_by[RANKS];
    bit probed;
    byte proposal
}
Ballot led_by[RANKS];

/* What a member knows. The first three are sets of those that it has lost. */
typedef Member { byte ended, silent, withdrawn, ballot, value, leader_plus_one }
Member members[RANKS];
hidden byte i, j, best, most, links;

#define ME _pid
#define MINE led_by[ME]
#define MY members[ME]
#define LEADER (MY.leader_plus_one - 1)
#define PRESENT (ALL & ~(MY.ended | MY.silent | MY.withdrawn))
#define HEARS(rank) (PRESENT & ~unreachable[ME] & BIT(rank))
#define ALL_HAVE(set) ((PRESENT & ~(set)) == 0 && (PRESENT & unreachable[ME]) == 0)
#define RUNS (((decided | dead | left_job) & BIT(ME)) == 0)
#define AT_FIRST (RUNS && !(in_later_ballots & BIT(ME)))
#define LATER (RUNS && in_later_ballots & BIT(ME))
#define FOLLOWS (LATER && LEADER == LOWEST(PRESENT))
#ifndef WITHOUT_QUORUM
#define HAS_QUORUM (COUNT(PRESENT) > COUNT(MY.silent) || \
                    (COUNT(PRESENT) == COUNT(MY.silent) && LOWEST(PRESENT | MY.silent) == ME))
#else
#define HAS_QUORUM true
#endif
#define LEADS (FOLLOWS && LEADER == ME && HAS_QUORUM)

inline give_up_links(from, to) {
    for (i : 0 .. RANKS - 1) {
        unreachable[i] = unreachable[i] | ((to) & ~BIT(from) & BIT(i) -> BIT(from) : 0)
    }
    unreachable[from] = unreachable[from] | ((to) & ~BIT(from))
}

/* These two are only for the sake of fewer states. */
inline forget_reports(rank) {
    for (i : 0 .. RANKS - 1) {
        led_by[rank].ballot_of[i] = 0; led_by[rank].value_of[i] = 0; led_by[rank].lost_by[i] = 0
    }
}

inline forget(rank) {
    members[rank].ended = 0; members[rank].silent = 0; members[rank].withdrawn = 0;
    members[rank].ballot = 0; members[rank].value = 0; members[rank].leader_plus_one = 0;
    led_by[rank].reported = 0; led_by[rank].alive = 0; led_by[rank].accepted = 0;
    forget_reports(rank)
}

inline leave_job() {
    assert(breaks);
    left_job = left_job | BIT(ME);
    give_up_links(ME, ALL);
    forget(ME)
}

inline decide(set) {
    assert(!verdict || verdict == set);
    verdict = set;
    assert(breaks || (verdict | dead) == ALL);
    if
    :: verdict & BIT(ME) ->
        decided = decided | BIT(ME); give_up_links(ME, ALL & ~verdict & ~dead); forget(ME)
    :: else -> leave_job()
    fi
}

inline drop_worst_connected() {
    do
    :: most = 0;
       for (i : 0 .. RANKS - 1) {
           links = 0;
           for (j : 0 .. RANKS - 1) {
               links = links + (MINE.proposal >> i & MINE.proposal >> j & 1) *
                               ((MINE.lost_by[i] >> j & 1) + (MINE.lost_by[j] >> i & 1))
           }
           if
           :: links && links >= most && i != ME -> most = links; best = i
           :: else
           fi
       }
       if
       :: most -> MINE.proposal = MINE.proposal & ~BIT(best)
       :: else -> break
       fi
    od
}

inline propose() {
    MINE.proposal = PRESENT;
    drop_worst_connected();
    best = 0;
#ifndef WITHOUT_LATEST_BALLOT
    for (i : 0 .. RANKS - 1) {
        if
        :: PRESENT & BIT(i) && MINE.ballot_of[i] > best ->
            best = MINE.ballot_of[i]; MINE.proposal = MINE.value_of[i]
        :: else
        fi
    }
#endif
    forget_reports(ME)
}

#ifndef WITHOUT_BARRIER
#define PASSES_BARRIER (in_barrier == ALL)
#else
#define PASSES_BARRIER true
#endif
#ifndef WITHOUT_PROBE
#define PROBE_IS_ANSWERED ALL_HAVE(MINE.alive)
#else
#define PROBE_IS_ANSWERED true
#endif
#ifndef WITHOUT_WAIT_FOR_ACCEPTANCE
#define ALL_ACCEPTED ALL_HAVE(MINE.accepted)
#else
#define ALL_ACCEPTED true
#endif
#ifndef WITHOUT_ANSWERS_AFTER_RETURN
#define ANSWERS(rank) (decided & HEARS(rank) && (LEADER == rank || LEADER == ME))
#else
#define ANSWERS(rank) (decided & ~decided_at_first & HEARS(rank) && LEADER == rank)
#endif
#ifndef WITHOUT_RELEASE
#define IS_ASKED (in_later_ballots & ~unreachable[ME] & ~dead)
#else
#define IS_ASKED false
#endif

/* The steps of a rank that concern one other. */
#define STEPS_WITH(rank) \
    :: d_step { RUNS && PRESENT & dead & ~unreachable[ME] & BIT(rank) -> MY.ended = MY.ended | BIT(rank) } \
    :: d_step { RUNS && PRESENT & unreachable[ME] & BIT(rank) -> MY.silent = MY.silent | BIT(rank) } \
    :: d_step { FOLLOWS && ANSWERS(rank) -> \
        if \
        :: decided_at_first & BIT(rank) -> MY.withdrawn = MY.withdrawn | BIT(rank) \
        :: else -> decide(verdict) \
        fi; skip }

active [RANKS] proctype member() {
end:
    do
    :: d_step { AT_FIRST && !(voted & BIT(ME)) && PRESENT == ALL -> voted = voted | BIT(ME) }
    :: d_step { AT_FIRST && voted == ALL && !MY.ballot ->
        MY.ballot = FIRST_BALLOT; MY.value = ALL; in_barrier = in_barrier | BIT(ME) }
    :: d_step { AT_FIRST && MY.ballot && PASSES_BARRIER ->
        decided_at_first = decided_at_first | BIT(ME); decide(MY.value); skip }
    :: d_step { AT_FIRST && (PRESENT != ALL || IS_ASKED) ->
        in_later_ballots = in_later_ballots | BIT(ME) }

    :: d_step { LATER && LEADER != LOWEST(PRESENT) ->
        MY.leader_plus_one = LOWEST(PRESENT) + 1;
        led_by[LEADER].reported = led_by[LEADER].reported | BIT(ME);
        led_by[LEADER].ballot_of[ME] = MY.ballot;
        led_by[LEADER].value_of[ME] = MY.value;
        led_by[LEADER].lost_by[ME] = MY.ended | MY.silent }
    :: d_step { FOLLOWS && HEARS(LEADER) && led_by[LEADER].probed &&
                !(led_by[LEADER].alive & BIT(ME)) ->
        led_by[LEADER].alive = led_by[LEADER].alive | BIT(ME) }
    :: d_step { FOLLOWS && HEARS(LEADER) && led_by[LEADER].proposal &&
                !(led_by[LEADER].accepted & BIT(ME)) ->
        MY.ballot = FIRST_BALLOT + 1 + LEADER;
        MY.value = led_by[LEADER].proposal;
        led_by[LEADER].accepted = led_by[LEADER].accepted | BIT(ME) }

    :: d_step { FOLLOWS && LEADER == ME && !HAS_QUORUM -> leave_job(); skip }
    :: d_step { LEADS && !MINE.probed && ALL_HAVE(MINE.reported) -> MINE.probed = 1 }
    :: d_step { LEADS && MINE.probed && !MINE.proposal && PROBE_IS_ANSWERED -> propose(); skip }
    :: d_step { LEADS && MINE.proposal && ALL_ACCEPTED -> decide(MINE.proposal); skip }

    STEPS_WITH(0)
    STEPS_WITH(1)
    STEPS_WITH(2)
#if RANKS > 3
    STEPS_WITH(3)
#endif
    od
}

#define MAY_FAIL (COUNT(dead) + breaks + spoiled < FAULTS)
#define DEATH(rank) \
    :: d_step { MAY_FAIL && !(dead & BIT(rank)) -> dead = dead | BIT(rank); forget(rank); skip }
#define BREAK(one, other) \
    :: d_step { MAY_FAIL && breaks < BREAKS && !((unreachable[one] | dead) & BIT(other)) -> \
        breaks++; give_up_links(one, BIT(other)) }

active proctype faults() {
    do
    /* As when members call different collectives. */
    :: d_step { MAY_FAIL && !(in_later_ballots | decided | dead | breaks) ->
        spoiled = 1; in_later_ballots = BIT(1) }
    DEATH(0) DEATH(1) DEATH(2)
    BREAK(0, 1) BREAK(0, 2) BREAK(1, 2)
#if RANKS > 3
    DEATH(3) BREAK(0, 3) BREAK(1, 3) BREAK(2, 3)
#endif
    :: break
    od;
    timeout -> assert((decided | dead | left_job) == ALL)
}
