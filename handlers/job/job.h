/* How a rank joins the job and leaves it, and hears of the deaths of others. */
#ifndef HANDLERS_JOB_JOB_H
#define HANDLERS_JOB_JOB_H

#include "am/peer/connection.h"

extern const struct protocol ami_death_protocol, ami_goodbye_protocol;

/* Connects the links that should not wait for first use. Endpoints of a process do it together. */
int ami_connect_at_start(am_t **ams, int count);
/* Tells other ranks of a death that they may have no way to notice. */
void ami_spread_death(am_t *am, const struct peer *dead);
/* Takes leave of the peers. After a failed quiescence, delivers what it can first. */
void ami_part(am_t *am, bool quiesced);

#endif
