/*
 * Agreement among a team's live members, whichever of them die meanwhile.
 *
 * It is Paxos. The first ballot is an allreduce, after which a member has accepted the value, and a
 * barrier, after which it knows that all have. If that fails, the lowest live member leads another.
 * tests/models/agree.pml is its model.
 */
#ifndef HANDLERS_COLL_AGREEMENT_H
#define HANDLERS_COLL_AGREEMENT_H

#include "handlers/coll/collective.h"

enum { CALLED_AGREE = 1, CALLED_SHRINK = 2 };
enum { NO_BALLOT, FIRST_BALLOT /* a leader's is its index, and then one more than this */ };

/* What a member brings. They combine by AND. */
struct vote {
    uint64_t bits;
    uint64_t call;
    uint64_t team; /* an id for the survivors, which only the leader's vote has */
};

/* What is agreed on. */
struct verdict {
    struct vote vote;
    uint64_t absent_count;
    struct absentee {
        uint32_t index;
        uint32_t is_expelled; /* otherwise it has finalized, or has released the team */
    } absent[];               /* by rising index */
};

enum note_type {
    /* These two ask for a NOTE_DECIDED or a NOTE_WITHDRAWN in the end. */
    NOTE_QUERY,  /* from a leader */
    NOTE_REPORT, /* to it: a struct report */
    NOTE_PROBE,
    NOTE_PROPOSAL, /* a verdict */
    NOTE_ALIVE,    /* these two answer those two */
    NOTE_ACCEPTED,
    NOTE_DECIDED,   /* a verdict */
    NOTE_WITHDRAWN, /* the sender takes no part, or no more */
    NOTE_EXPELLED,
    NOTE_TYPES
};

/* The head of a KIND_AGREEMENT, whose id is the type. */
struct note_head {
    uint64_t team;
    uint64_t number; /* of the team's agreement */
};

/* A message of the later ballots. */
struct note {
    TAILQ_ENTRY(note) siblings;
    struct note_head head;
    enum note_type type;
    int source;
    size_t size, filled;
    uint64_t data[];
};

/* One member's call. */
struct agreement {
    am_team_t *team;
    uint64_t number;
    struct vote vote;
    uint64_t ballot;      /* in which it last accepted a value */
    struct vote of_first; /* that value, in the first ballot */
};

extern const struct protocol ami_agreement_protocol;

/* ballots.c. Waits for the verdict, which is a NOTE_DECIDED. NULL if this rank has left the job. */
struct note *ami_hold_ballots(am_t *am, struct agreement *agreement);

/* notes.c */
/* NULL if memory is short, and this rank has then left the job. */
struct note *ami_note_create(am_t *am, struct note_head head, enum note_type type, size_t size);
void ami_note_send(am_t *am, int rank, struct note_head head, enum note_type type,
                   struct span data);
/* The oldest for that agreement, which the caller frees; or NULL. */
struct note *ami_note_take(am_t *am, struct note_head head);
/* Keeps it for members that ask later, in place of the team's last. */
void ami_keep_verdict(am_t *am, struct note *decided);
/* The error of a rank that is no longer wanted. It leaves the job. */
void ami_leave_expelled(am_t *am, int teller);

/* write_off.c */
/* Ends the links to the expelled. They are dead to this rank after its next poll. */
void ami_expel(am_t *am, const am_team_t *team, const struct verdict *verdict);
/* For am_team_shrink: frees what is kept for them, and takes their deaths as dealt with. */
void ami_write_off_expelled(am_t *am, const am_team_t *team, const struct verdict *verdict);

static inline size_t verdict_size(size_t absent_count)
{
    return sizeof(struct verdict) + absent_count * sizeof(struct absentee);
}

static inline struct span data_of(const struct note *note)
{
    return (struct span){note->data, note->size};
}

#endif
