/* How a rank joins the job and leaves it, and hears of the deaths of others. */
#ifndef HANDLERS_JOB_JOB_H
#define HANDLERS_JOB_JOB_H

#include "am/peer/connection.h"

extern const struct protocol ami_death_protocol, ami_goodbye_protocol, ami_survivors_protocol;

/* Connects the links that should not wait for first use. Endpoints of a process do it together. */
int ami_connect_at_start(am_t **ams, int count);
/* Tells other ranks of a death that they may have no way to notice. */
void ami_spread_death(am_t *am, const struct peer *dead);
/* The same for this rank, which finalizes before the others have called am_finalize. */
void ami_spread_goodbye(am_t *am);
void ami_tell_first_death(am_t *am, struct peer *to);

/* How far a rank has come in waiting for the other survivors. It starts zeroed. */
struct shutdown {
    enum { ROUND_BEGINS, ROUND_DRAINS, ROUND_MEETS } stage;
    uint64_t round;
    uint64_t events_at_request, events_at_last_request;
    bool active;
    struct ring_report said;
    const struct peer *told;
};
/* Between polls. True once every survivor is here too, and all that they sent has run. */
bool ami_survivors_have_met(am_t *am, struct shutdown *shutdown);

/* Takes leave of the peers. After a failed quiescence, delivers what it can first. */
void ami_shut_down(am_t *am, bool quiesced);

#endif
