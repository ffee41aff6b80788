/* A collective is a list of steps, which arriving packets drive. */
#ifndef HANDLERS_COLL_COLLECTIVE_H
#define HANDLERS_COLL_COLLECTIVE_H

#include "am/progress/progress.h"
#include "am/trace/observe.h"
#include "handlers/coll/match.h"
#include "handlers/coll/team.h"

#define PATIENCE_NS (TICK_MS * NS_PER_MS / 2) /* before a wait is looked into */
#define OFFERED 1
#define RUNNING 1 /* the status of an outcome that is not known yet */

struct collective_head {
    uint64_t team;
    union signature signature;
};

/* Goes round the job while its ranks wait. */
struct token_head {
    uint64_t in_flight;  /* the sum of what each rank had sent, less what it had received */
    uint64_t idle_ranks; /* in a row, that did nothing since its last visit */
};

struct reduction {
    am_combine_t *combine;
    size_t element_size;
    void *user;
};

struct early_fragment {
    struct match match; /* first: the table hands it back */
    struct collective_head head;
    struct fragment fragment;
    uint64_t data[];
};

enum action { SEND, RECEIVE, COPY };

/* Steps begin in order, run side by side, and retire in order. */
struct step {
    struct match match; /* first: the table hands it back */
    enum action action;
    enum { STEP_POSTED, STEP_QUEUED, STEP_DONE } state;
    size_t after; /* it begins once so many steps have retired */
    size_t size;
    const char *from; /* for RECEIVE, if set: into gets this combined with what arrives */
    char *into;

    struct collective *collective;
    struct operation *queued; /* while its message waits to leave */
    size_t combined;          /* bytes; the rest waits in staging until the step retires */
    char *staging;
    uint64_t offered_region; /* held until its receiver answers, or 0 */
    bool fetched;            /* so only an empty message is still to travel */
};

struct collective {
    am_team_t *team;
    uint32_t number;
    struct collective_head head;
    struct reduction reduction;
    char *scratch;
    size_t scratch_size;
    bool short_of_memory;
    bool halted;      /* it will fail, and has no steps under way */
    unsigned fetches; /* that write to its buffers, and cannot be taken back */

    struct step *steps;
    size_t step_count, step_capacity, fence, begun, retired;
    const struct ring_reader *just_read; /* by the last receive that needed no step */
    size_t stalled_at;                   /* the steps that had retired at the last tick */
    uint64_t stalled_ns, remind_ns;

    am_counter_t *counter;
    struct failure *outcome; /* in place of a counter */
    struct observed_collective observed;
    TAILQ_ENTRY(collective) siblings;
    LIST_ENTRY(collective) in_team;
};

struct collectives {
    am_team_t world;
    am_team_t waves;                      /* the world's */
    void *teams_by_id, *teams_by_address; /* trees of those from am_team_split */
    uint32_t teams_made;
    unsigned teams_forming; /* calls of am_team_shrink, whose teams others may be using already */
    LIST_HEAD(, am_team) agreeing;
    TAILQ_HEAD(note_list, note) notes, verdicts; /* see notes.c */
    struct reduction *defined;
    size_t defined_count;

    TAILQ_HEAD(, collective) running;
    LIST_HEAD(, team_quiescence) quiescing;
    struct collective *spare;
    struct wait fresh_wait; /* to copy: clearing one would stall behind the stores of a send */
    struct match_table posted, early; /* steps that wait for a packet, and the reverse */
    struct match_table credits_used;
    uint64_t sent, received, finished; /* messages of steps, and collectives */

    struct deadlock_detector {
        bool has_token;
        bool dirty; /* this rank has done something since the token's last visit */
        struct token_head token;
        uint64_t changes, since_ns, in_flight;
    } detector;

    struct quiescence {
        /* Summed as 64-bit words. The halves cannot carry, since each is 0 or 1 on a rank. */
        struct wave_counts {
            uint64_t sent, received;
            uint32_t busy, waiting, finalizing, unused;
        } mine, sums, previous;
        uint64_t relay_clock; /* when this rank joined the last wave */
        bool finalizes;
        uint8_t *finalizers; /* a bit for each rank, during the wave that gathers them */
        struct failure wave, *outcome;
        am_counter_t *work, *done;
    } quiescence;
};

extern const struct protocol ami_collective_protocol, ami_ready_protocol, ami_offer_protocol,
    ami_abort_protocol, ami_reminder_protocol, ami_token_protocol;

/* collective.c: from the call to its end. */
extern const char *const ami_call_names[CALL_COUNT];
/* Takes its place in the team's order, unless the call cannot be made now. */
int ami_collective_create(am_t *am, am_team_t *team, union signature signature,
                          struct collective **collective);
/* Freed with the collective. On failure the collective fails when it is started. */
void *ami_scratch(struct collective *collective, size_t size);
/* Once all its steps are listed. It frees itself when it has finished. */
void ami_collective_start(am_t *am, struct collective *collective, struct failure *outcome);
/* Starts it, and waits for it unless there is a counter. */
int ami_collective_run(am_t *am, struct collective *collective, am_counter_t *counter);
void ami_collective_finish(am_t *am, struct collective *collective, int status);
void ami_collective_destroy(struct collective *collective);
/* Whether one that has not finished will still read or write the memory. */
bool ami_collectives_use(const am_t *am, struct span memory);
/* With a team, the wait ends a phase: its members are then known to have all arrived. */
int ami_await(am_t *am, am_team_t *team, struct failure *outcome);
/* status is that of the collective that ends it. */
void ami_end_phase(am_t *am, am_team_t *team, int status);

/* engine.c: runs the steps. */
int ami_engine_create(am_t *am);
void ami_engine_destroy(am_t *am);
/* The tag tells apart the messages between two ranks that may be under way together. */
void ami_add_step(struct collective *collective, enum action action, int rank, int tag,
                  const char *from, char *into, size_t size);
void ami_advance(am_t *am, struct collective *collective);
/* Takes back the steps that have begun, so that nothing uses their buffers any more. */
void ami_withdraw(am_t *am, struct collective *collective);
struct step *ami_find_posted(am_t *am, const struct fragment *fragment, enum kind kind);
/* Gives a posted receive its bytes, or some of them. */
int ami_absorb(am_t *am, struct step *step, const struct fragment *fragment);
/* Combines all that a receive has not combined yet. operand is the whole message. */
void ami_combine(struct step *step, const char *operand);

/* large.c */
int ami_say_ready(am_t *am, const struct step *step);
/* Whether a send may leave before its receiver is ready. */
bool ami_use_credit(am_t *am, const struct step *step);
/* Whether the KIND_READY is for such a send. */
bool ami_return_credit(am_t *am, const struct match *key);
/* Returns AM_OK if the step is to send now, OFFERED if it waits for another word, or a failure. */
int ami_answer_ready(am_t *am, struct step *step, const struct fragment *ready);
void ami_end_offer(am_t *am, struct step *step);

/* abort.c: ends collectives that cannot finish. The error text says why. */
/* Tells the members that no more of the team's collectives can match. Returns status. */
int ami_team_abort(am_t *am, am_team_t *team, int status);
/* The same for this rank alone. */
void ami_team_break(am_t *am, am_team_t *team, int status);
void ami_tell_abort(am_t *am, int rank, uint64_t team, int status, const char *why);
/* Returns whether the team has failed. If so, tells a member that may not know. */
bool ami_tell_if_failed(am_t *am, am_team_t *team, int rank);
void ami_collective_fail(am_t *am, struct collective *collective, int status);
/* Why the team can start no collective, or AM_OK. */
int ami_team_status(am_t *am, am_team_t *team);
void ami_collectives_tick(am_t *am);
bool ami_collectives_run(const am_t *am);

/* mismatch.c: finds ranks that call different things. */
/* For am_finalize: fails if another rank has called something that this one never will. */
int ami_report_unanswered(const am_t *am);
void ami_watch_stalls(am_t *am);
/* Sends the call's signature to the members that it waits for. */
void ami_remind(am_t *am, const struct collective *collective, bool deadlocked);

/* deadlock.c: at each tick. */
void ami_pass_token(am_t *am, uint64_t now);

/* describe.c. The first four set the error text, and return AM_ERR_STATE. */
int ami_fail_mismatch(struct caller first, struct caller second) __attribute__((cold));
int ami_fail_other_team(struct caller first, struct caller second);
int ami_fail_unmatched(const am_t *am, struct caller caller, const char *own_call);
int ami_fail_sizes(const am_t *am, const struct step *step, size_t sent);
/* For AM_WATCHDOG. */
void ami_collectives_describe(const am_t *am, FILE *out);

/* barrier.c */
void ami_add_barrier(struct collective *collective);

/* reduce.c */
void ami_add_allreduce(struct collective *collective, const void *in, void *out, size_t count);

/* allgather.c: with sizes NULL, every member brings size bytes. */
int ami_allgather(am_t *am, am_team_t *team, enum call call, const void *in, void *out, size_t size,
                  const size_t *sizes, am_counter_t *done);

/* operators.c */
int ami_find_reduction(const am_t *am, const char *call, am_type_t type, am_op_t op,
                       struct reduction *reduction);

/* summary.c. Collective, once the job is quiet: rank 0 prints AM_STATS's page. */
void ami_print_summary(am_t *am, bool quiesced);

/* quiesce.c. am_finalize passes quiesced, which tells if the job is quiet despite an error. */
int ami_quiesce(am_t *am, bool *quiesced);
/* If work is done, only the caller's own count on it is work. */
int ami_quiesce_start(am_t *am, const char *call, am_counter_t *work, am_counter_t *done);
void ami_quiesce_advance(am_t *am);
/* What a quiescence reports about this rank alone. */
int ami_report_own_failures(am_t *am);

/* agree.c. Whether this rank is in an agreement on a failed team that the rank must still join. */
bool ami_recovery_awaits(const am_t *am, int rank);

/* notes.c. Answers the agreements in which this rank will take no part, or no more. */
void ami_review_notes(am_t *am);
/* Whether an agreement on the team has needed more than its first ballot. */
bool ami_has_verdict(const am_t *am, uint64_t team);
void ami_notes_destroy(am_t *am);

/* write_off.c, for am_finalize. */
/* Whether ranks have died, and an am_team_shrink has left out each of them. */
bool ami_has_recovered(const am_t *am);
/* The job's quiescence would have waited for these. */
void ami_finish_team_calls(am_t *am);
int ami_outcome_after_recovery(am_t *am);

/* team_quiesce.c */
void ami_team_quiesce_advance(am_t *am);

static inline am_team_t *team_or_world(const am_t *am, am_team_t *team)
{
    return team ? team : &am->collectives->world;
}

/* Other members get this text too. */
static inline int ami_fail_short(const am_t *am)
{
    return ami_fail(AM_ERR_NOMEM, "rank %d ran out of memory", am->rank);
}

static inline bool is_same_call(union signature a, union signature b)
{
    a.waits = b.waits;
    return a.bits == b.bits;
}

/* Notes a call, and fails if another member has made a different one in its place. */
static inline int note_caller(am_team_t *team, struct caller caller)
{
    struct caller *first = &team->callers[caller.number % CALLERS_KEPT];
    if ((int32_t)(caller.number - first->number) > 0) /* numbers wrap */
        *first = caller;
    else if (first->number == caller.number && !is_same_call(first->signature, caller.signature))
        return ami_fail_mismatch(*first, caller);
    return AM_OK;
}

static inline struct caller own_call(const struct collective *collective)
{
    return (struct caller){collective->head.signature, collective->number,
                           collective->team->am->rank};
}

static inline struct caller call_in(const struct fragment *fragment)
{
    return (struct caller){((const struct collective_head *)fragment->head)->signature,
                           (uint32_t)(fragment->id >> 32), fragment->source};
}

#endif
